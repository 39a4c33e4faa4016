//! What a server keeps beside its keys: rules are carried where they can be, and the rest is named.

use anyhow::Result;
use commands::printable;

use super::users;
use crate::client::{Connection, Refused, words};
use crate::findings::Findings;
use crate::rules::Rules;

const EVENTS: &str = "notify-keyspace-events";

/// Returns the rules that the target has afterwards. It is `None` if it is a file.
pub fn carry_rules(
    source: &mut Connection,
    mut target: Option<&mut Connection>,
    overwrite: bool,
    findings: &Findings,
) -> Result<Rules> {
    let wanted = Refused::catch(Rules::read(source))?.unwrap_or_else(|why| {
        if !why.is_unknown_command() {
            findings.left_behind(&format!("any rules, since they cannot be listed: {why}"));
        }
        Rules::default()
    });
    let present = target.as_mut().map(|it| Refused::catch(Rules::read(it))).transpose()?;
    let (Some(target), Some(Ok(mut present))) = (target, present) else {
        for pattern in wanted.0.keys() {
            findings.problem(&format!("rule {}: the target takes no rules", printable(pattern)));
        }
        return Ok(Rules::default());
    };
    for (pattern, settings) in wanted.0 {
        let outcome = match present.0.get(&pattern) {
            Some(other) if *other == settings => continue,
            Some(_) if !overwrite => Err(Refused(
                "the target has another for that pattern, which --overwrite replaces".into(),
            )),
            _ => {
                let command = settings.clone().set_by(words!["MQ.RULE", pattern, "CLEAR", "ALL"]);
                Refused::catch(target.call(&command))?
            }
        };
        match outcome {
            Ok(_) => _ = present.0.insert(pattern, settings),
            Err(why) => findings.problem(&format!("rule {}: {why}", printable(&pattern))),
        }
    }
    Ok(present)
}

pub fn name_what_stays(
    source: &mut Connection,
    target: Option<&mut Connection>,
    has_users_carried: bool,
    findings: &Findings,
) -> Result<()> {
    if !has_users_carried {
        let hint = if target.is_some() { "; --users carries them" } else { "" };
        match Refused::catch(users::names(source))? {
            Ok(names) if names.is_empty() => {}
            Ok(names) => findings.left_behind(&format!("the users {}{hint}", names.join(", "))),
            Err(_) => findings.left_behind("any users, which this user may not list"),
        }
    }
    let present = target.map(|target| target.setting(EVENTS)).transpose()?.flatten();
    match source.setting(EVENTS)? {
        Some(events) if events.is_empty() || Some(&events) == present.as_ref() => {}
        Some(events) => findings.left_behind(&format!(
            "the setting {EVENTS}; if clients need it, run CONFIG SET {EVENTS} {events}"
        )),
        None => findings.left_behind("the source's settings, which this user may not read"),
    }
    let memory = Refused::catch(source.info("memory"))?.unwrap_or_default();
    if let Some(count) = memory.get("number_of_cached_scripts").filter(|count| *count != "0") {
        findings.left_behind(&format!("{count} cached scripts, which clients load again"));
    }
    Ok(())
}
