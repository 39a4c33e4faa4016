//! Copies users, with their rules and the hashes of their passwords.

use std::collections::BTreeSet;

use anyhow::Result;
use commands::IMPORT_PREFIX;
use commands::printable;

use crate::client::{Connection, Refused, Reply, Words, words};
use crate::findings::Findings;

const DEFAULT: &[u8] = b"default";

/// All but the default user, fit to be printed.
pub fn names(source: &mut Connection) -> Result<Vec<String>> {
    let names = source.call(&words!["ACL", "USERS"])?.strings()?;
    Ok(names.iter().filter(|it| *it != DEFAULT).map(|it| printable(it).to_string()).collect())
}

/// As with a key, a user that the target has already stays unless it is to be overwritten.
pub fn carry(
    sources: &mut [Connection],
    target: &mut Connection,
    overwrite: bool,
    findings: &Findings,
) -> Result<()> {
    let mut listed = BTreeSet::new();
    for source in sources {
        match Refused::catch(source.call(&words!["ACL", "LIST"]))? {
            Ok(lines) => listed.extend(lines.strings()?),
            Err(why) => findings.problem(&format!("the users, since they cannot be listed: {why}")),
        }
    }
    let own_name = Refused::catch(target.call(&words!["ACL", "WHOAMI"]).and_then(Reply::bytes))?;
    for line in listed {
        // Valkey 9 says so of a user who is not kept to some databases.
        let words = line.split(|byte| *byte == b' ').filter(|word| *word != b"alldbs");
        let words: Words = words.skip(1).map(<[u8]>::to_vec).collect();
        let Some((name, rules)) = words.split_first() else { continue };
        if name == DEFAULT {
            findings.left_behind("the user default, which keeps the target's password and rights");
            continue;
        }
        // Replacing the user that is signed in could end the import.
        let may_replace = overwrite && own_name.as_ref().is_ok_and(|own| own != name);
        if let Err(why) = Refused::catch(carry_one(target, name, rules, may_replace))? {
            findings.problem(&format!("user {}: {why}", printable(name)));
        }
    }
    Ok(())
}

fn carry_one(target: &mut Connection, name: &[u8], rules: &[Vec<u8>], replace: bool) -> Result<()> {
    let set = |name: &[u8]| [&words!["ACL", "SETUSER", name, "reset"], rules].concat();
    let present = target.call(&words!["ACL", "GETUSER", name])?;
    if replace || present == Reply::Nil {
        return target.call(&set(name)).map(drop);
    }
    // Servers spell the same rules in different ways, so the target spells both. The user that is
    // made for that cannot sign in.
    let scratch = format!("{IMPORT_PREFIX}user");
    target.call(&[set(scratch.as_bytes()), words!["off"]].concat())?;
    let wanted = target.call(&words!["ACL", "GETUSER", scratch])?;
    target.call(&words!["ACL", "DELUSER", scratch])?;
    let has_flag = |flag: &[u8]| {
        present.field("flags").strings().is_ok_and(|flags| flags.iter().any(|it| it == flag))
    };
    let is_alike = ["passwords", "commands", "keys", "channels", "selectors"]
        .iter()
        .all(|field| wanted.field(field) == present.field(field))
        && [&b"on"[..], b"nopass"].iter().all(|it| has_flag(it) == rules.contains(&it.to_vec()));
    let why = "the target has another of that name; --overwrite replaces any but the one signed in";
    anyhow::ensure!(is_alike, Refused(why.into()));
    Ok(())
}
