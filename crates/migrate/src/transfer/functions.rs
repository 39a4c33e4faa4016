//! Copies the libraries of functions, which belong to no database.

use std::collections::BTreeMap;

use anyhow::Result;
use commands::printable;

use crate::client::{Connection, Endpoint, Refused, Reply, words};
use crate::findings::Findings;

/// As with a key, a library that the target has already stays unless it is to be overwritten.
pub fn carry(
    source: &Endpoint,
    target: &Endpoint,
    overwrite: bool,
    findings: &Findings,
) -> Result<()> {
    let (mut source, mut target) = (Connection::greet(source)?.0, Connection::greet(target)?.0);
    let wanted = match Refused::catch(libraries(&mut source))? {
        Ok(wanted) => wanted,
        // Redis 6.2 has no functions.
        Err(Refused(why)) if why.contains("unknown command") => return Ok(()),
        Err(why) => {
            findings.say(&format!("Any functions stay behind, since they cannot be listed: {why}"));
            return Ok(());
        }
    };
    let present = Refused::catch(libraries(&mut target))?.unwrap_or_default();
    for (name, code) in wanted.into_iter().filter(|(name, code)| present.get(name) != Some(code)) {
        let failure = match overwrite || !present.contains_key(&name) {
            true => {
                Refused::catch(target.call(&words!["FUNCTION", "LOAD", "REPLACE", code]))?.err()
            }
            false => Some(Refused(
                "the target has another of that name, which --overwrite replaces".into(),
            )),
        };
        if let Some(why) = failure {
            findings.problem(&format!("function library {}: {why}", printable(&name)));
        }
    }
    Ok(())
}

/// Each one's code, by its name.
fn libraries(connection: &mut Connection) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    let listed = connection.call(&words!["FUNCTION", "LIST", "WITHCODE"])?.items()?;
    let library =
        |it: Reply| Ok((it.field("library_name").bytes()?, it.field("library_code").bytes()?));
    listed.into_iter().map(library).collect()
}
