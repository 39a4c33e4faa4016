//! Copies the libraries of functions, which belong to no database.

use std::collections::BTreeMap;

use anyhow::Result;
use commands::printable;

use crate::client::{Connection, Refused, Reply, words};
use crate::findings::Findings;

/// Each one's code, by its name.
type Libraries = BTreeMap<Vec<u8>, Vec<u8>>;

pub fn read(source: &mut Connection, findings: &Findings) -> Result<Libraries> {
    Ok(Refused::catch(list(source))?.unwrap_or_else(|why| {
        // Redis 6.2 has no functions.
        if !why.is_unknown_command() {
            findings.say(&format!("Any functions stay behind, since they cannot be listed: {why}"));
        }
        Libraries::new()
    }))
}

/// A dump has only each library's code, whose first line gives the name.
pub fn by_name(codes: &[Vec<u8>]) -> Libraries {
    let name = |code: &[u8]| {
        let mut words = code.split(u8::is_ascii_whitespace);
        let name = words.find_map(|word| word.strip_prefix(b"name="));
        name.unwrap_or(code).iter().copied().filter(|byte| !b"'\"".contains(byte)).collect()
    };
    codes.iter().map(|code| (name(code), code.clone())).collect()
}

/// As with a key, a library that the target has already stays unless it is to be overwritten.
pub fn carry(
    wanted: Libraries,
    target: &mut Connection,
    overwrite: bool,
    findings: &Findings,
) -> Result<()> {
    let present = Refused::catch(list(target))?.unwrap_or_default();
    for (name, code) in wanted.into_iter().filter(|(name, code)| present.get(name) != Some(code)) {
        let failure = if overwrite {
            Refused::catch(target.call(&words!["FUNCTION", "LOAD", "REPLACE", code]))?.err()
        } else if present.contains_key(&name) {
            Some(Refused("the target has another of that name, which --overwrite replaces".into()))
        } else {
            Refused::catch(target.call(&words!["FUNCTION", "LOAD", code]))?.err()
        };
        if let Some(why) = failure {
            let why = if why.is_unknown_command() { "the target has no functions" } else { &why.0 };
            findings.problem(&format!("function library {}: {why}", printable(&name)));
        }
    }
    Ok(())
}

fn list(connection: &mut Connection) -> Result<Libraries> {
    let listed = connection.call(&words!["FUNCTION", "LIST", "WITHCODE"])?.items()?;
    let library =
        |it: Reply| Ok((it.field("library_name").bytes()?, it.field("library_code").bytes()?));
    listed.into_iter().map(library).collect()
}
