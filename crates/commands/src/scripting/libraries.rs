//! The libraries of functions that the cluster has. Changing this changes the data format.
//!
//! ```text
//! f l name      a library: its functions, with their flags and descriptions
//! f s name      its source, which a thread reads only to load it
//! f f name      a function, by its name in lower case: which library has it. Each call reads this.
//! ```

use bytes::Bytes;
use lua::{Compiled, Digest};
use prost::Message;
use store::{Direction, Key, Txn, layout};

use crate::command::check_effects;
use crate::error::{Error, Result};

#[derive(Message)]
pub(super) struct Library {
    #[prost(message, repeated, tag = "1")]
    pub functions: Vec<Function>,
}

#[derive(Message)]
pub(super) struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint32, tag = "2")]
    pub flags: u32,
    #[prost(bytes = "vec", optional, tag = "3")]
    pub description: Option<Vec<u8>>,
}

/// Where a function is.
#[derive(Message)]
pub(super) struct Place {
    #[prost(bytes = "vec", tag = "1")]
    pub library: Vec<u8>,
    /// The digest of the library's source.
    #[prost(bytes = "vec", tag = "2")]
    digest: Vec<u8>,
}

impl Place {
    pub(super) fn digest(&self) -> Result<Digest> {
        Ok(Digest::parse(&self.digest).ok_or_else(malformed)?)
    }
}

pub(super) fn place_of(txn: &Txn, function: &[u8]) -> Result<Option<Place>> {
    Ok(txn.get(&place_key(function))?.map(Place::decode).transpose()?)
}

pub(super) fn exists(txn: &Txn, library: &[u8]) -> Result<bool> {
    Ok(txn.get(&library_key(library))?.is_some())
}

/// The source of a library that exists.
pub(super) fn source(txn: &Txn, library: &[u8]) -> Result<Bytes> {
    Ok(txn.get(&source_key(library))?.ok_or_else(malformed)?)
}

/// Each with its name.
pub(super) fn all<'a>(txn: &'a Txn<'a>) -> impl Iterator<Item = Result<(Bytes, Library)>> {
    txn.scan(library_key(b"").prefix_range(), Direction::Forward).map(|record| {
        let (key, value) = record?;
        Ok((key.slice(library_key(b"").len()..), Library::decode(value)?))
    })
}

/// Stores a library whose name is free.
pub(super) fn add(txn: &mut Txn, name: &[u8], source: &[u8], functions: &[Compiled]) -> Result<()> {
    let place = Place { library: name.to_vec(), digest: Digest::of(source).as_bytes().to_vec() };
    for Compiled { name: function, .. } in functions {
        if place_of(txn, function.as_bytes())?.is_some_and(|other| other.library != name) {
            return Err(Error::new(format!("ERR Function {function} already exists")));
        }
        txn.put(&place_key(function.as_bytes()), place.encode_to_vec());
        check_effects(txn)?;
    }
    let stored = |it: &Compiled| Function {
        name: it.name.clone(),
        flags: it.flags.unwrap_or_default().0,
        description: it.description.clone(),
    };
    txn.put(
        &library_key(name),
        Library { functions: functions.iter().map(stored).collect() }.encode_to_vec(),
    );
    txn.put(&source_key(name), source.to_vec());
    Ok(())
}

/// Returns whether it existed.
pub(super) fn remove(txn: &mut Txn, name: &[u8]) -> Result<bool> {
    let Some(library) = txn.get(&library_key(name))? else { return Ok(false) };
    for function in Library::decode(library)?.functions {
        txn.delete(&place_key(function.name.as_bytes()));
    }
    txn.delete(&library_key(name));
    txn.delete(&source_key(name));
    Ok(true)
}

pub(super) fn clear(txn: &mut Txn) -> Result<()> {
    Ok(txn.delete_range(layout::functions().prefix_range())?)
}

fn library_key(name: &[u8]) -> Key {
    layout::functions().byte(b'l').tail(name)
}

fn source_key(name: &[u8]) -> Key {
    layout::functions().byte(b's').tail(name)
}

fn place_key(function: &[u8]) -> Key {
    layout::functions().byte(b'f').tail(&function.to_ascii_lowercase())
}

fn malformed() -> store::Error {
    store::Error::inconsistent("a record of a function is missing or malformed")
}
