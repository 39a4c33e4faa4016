//! The scripts that the cluster knows.
//!
//! ```text
//! s k digest          that a script is known, and for how long. Each call reads this.
//! s s digest          its source, which a thread reads only to compile it
//! s q                 the ends of the queue of cached scripts, and their total size
//! s q number          one place in that queue
//! ```
//!
//! Cached scripts leave oldest first. Evicting the least used would make every call a write.

use bytes::Bytes;
use lua::Digest;
use prost::Message;
use store::{Key, Txn, layout};

use crate::error::Result;
use crate::limits::{MAX_CACHED_SCRIPT_BYTES, MAX_CACHED_SCRIPTS};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Persistence {
    /// Until newer scripts push it out.
    Cached = 0,
    /// Until `SCRIPT FLUSH`.
    Loaded = 1,
}

#[derive(Message)]
struct Queue {
    #[prost(uint64, tag = "1")]
    first: u64,
    #[prost(uint64, tag = "2")]
    end: u64,
    #[prost(uint64, tag = "3")]
    bytes: u64,
}

#[derive(Message)]
struct Place {
    #[prost(bytes = "vec", tag = "1")]
    digest: Vec<u8>,
    #[prost(uint64, tag = "2")]
    bytes: u64,
}

pub(super) fn persistence(txn: &Txn, digest: Digest) -> Result<Option<Persistence>> {
    let decode = |it: Bytes| {
        if *it == [Persistence::Loaded as u8] { Persistence::Loaded } else { Persistence::Cached }
    };
    Ok(txn.get(&persistence_key(digest))?.map(decode))
}

/// The source of a script that is known.
pub(super) fn source(txn: &Txn, digest: Digest) -> Result<Bytes> {
    Ok(txn.get(&source_key(digest))?.ok_or_else(malformed)?)
}

/// Writes nothing if the script is already known for at least that long.
pub(super) fn add(txn: &mut Txn, digest: Digest, source: &[u8], wanted: Persistence) -> Result<()> {
    if persistence(txn, digest)? >= Some(wanted) {
        return Ok(());
    }
    txn.put(&persistence_key(digest), vec![wanted as u8]);
    txn.put(&source_key(digest), source.to_vec());
    match wanted {
        Persistence::Cached => enqueue(txn, digest, source.len() as u64),
        Persistence::Loaded => Ok(()),
    }
}

pub(super) fn clear(txn: &mut Txn) -> Result<()> {
    Ok(txn.delete_range(layout::scripts().prefix_range())?)
}

fn enqueue(txn: &mut Txn, digest: Digest, bytes: u64) -> Result<()> {
    let mut queue = Queue::decode(txn.get(&queue_key())?.unwrap_or_default())?;
    let place = Place { digest: digest.as_bytes().to_vec(), bytes };
    txn.put(&queue_key().number(queue.end), place.encode_to_vec());
    queue.end += 1;
    queue.bytes += bytes;
    while queue.end - queue.first > MAX_CACHED_SCRIPTS || queue.bytes > MAX_CACHED_SCRIPT_BYTES {
        queue.bytes -= evict(txn, &queue_key().number(queue.first))?;
        queue.first += 1;
    }
    txn.put(&queue_key(), queue.encode_to_vec());
    Ok(())
}

/// Empties a place in the queue, and returns its size. A script that has since been loaded stays.
fn evict(txn: &mut Txn, key: &Key) -> Result<u64> {
    let place = Place::decode(txn.get(key)?.ok_or_else(malformed)?)?;
    let digest = Digest::parse(&place.digest).ok_or_else(malformed)?;
    txn.delete(key);
    if persistence(txn, digest)? == Some(Persistence::Cached) {
        txn.delete(&persistence_key(digest));
        txn.delete(&source_key(digest));
    }
    Ok(place.bytes)
}

fn persistence_key(digest: Digest) -> Key {
    layout::scripts().byte(b'k').tail(digest.as_bytes())
}

fn source_key(digest: Digest) -> Key {
    layout::scripts().byte(b's').tail(digest.as_bytes())
}

fn queue_key() -> Key {
    layout::scripts().byte(b'q')
}

fn malformed() -> store::Error {
    store::Error::inconsistent("a record of a script is missing or malformed")
}
