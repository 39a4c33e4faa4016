//! Checks a command against a user's permissions.

use std::sync::Arc;

use super::access::Need;
use super::{Access, Flags, Row};
use crate::error::Error;
use crate::glob;
use crate::user::{CommandRule, NO_USER, Selector, User};

/// What a principal may do.
#[derive(Clone)]
pub enum Rights {
    /// Everything, which costs nothing to check.
    All,
    Limited(Arc<User>),
    None,
}

/// Why a user may not run a command.
pub struct Denial<'a> {
    user: &'a [u8],
    command: &'static str,
    reason: Reason<'a>,
}

/// In the order in which they are checked. A key or a channel comes with its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reason<'a> {
    Command,
    Key(usize, &'a [u8]),
    Channel(usize, &'a [u8]),
}

impl Rights {
    pub fn of(user: &Arc<User>) -> Self {
        let Selector { all_commands, commands, all_keys, all_channels, .. } = &user.root;
        let is_unlimited = *all_commands && commands.is_empty() && *all_keys && *all_channels;
        if is_unlimited { Self::All } else { Self::Limited(user.clone()) }
    }

    pub fn check<'a>(&'a self, command: &Row, words: &[&'a [u8]]) -> Result<(), Denial<'a>> {
        let user = match self {
            Self::All => return Ok(()),
            _ if command.flags.contains(Flags::NO_AUTH) => return Ok(()),
            Self::Limited(user) => user,
            Self::None => {
                return Err(Denial {
                    user: NO_USER,
                    command: command.name,
                    reason: Reason::Command,
                });
            }
        };
        // The selector that got furthest explains the denial.
        let mut reason = Reason::Command;
        for selector in user.all_selectors() {
            let Some(met) = reason_to_deny(selector, command, words) else { return Ok(()) };
            reason = reason.max(met);
        }
        Err(Denial { user: &user.name, command: command.name, reason })
    }

    /// Whether a subscription that exists may stay.
    pub fn may_subscribe(&self, name: &[u8], is_pattern: bool) -> bool {
        self.any_selector(|selector| allows_channel(selector, name, is_pattern))
    }

    /// Whether a command may go on to read keys that it has not named.
    pub(crate) fn may_read_any_key(&self, command: &Row, words: &[&[u8]]) -> bool {
        self.any_selector(|it| {
            let reads_all =
                it.all_keys || it.keys.iter().any(|key| key.read && key.pattern == b"*");
            reads_all && reason_to_deny(it, command, words).is_none()
        })
    }

    /// Whether a command may go on to change keys that it has not named.
    pub(crate) fn may_change_any_key(&self, command: &Row, words: &[&[u8]]) -> bool {
        self.any_selector(|it| it.all_keys && reason_to_deny(it, command, words).is_none())
    }

    fn any_selector(&self, allows: impl Fn(&Selector) -> bool) -> bool {
        match self {
            Self::All => true,
            Self::Limited(user) => user.all_selectors().any(allows),
            Self::None => false,
        }
    }
}

fn reason_to_deny<'a>(
    selector: &Selector,
    command: &Row,
    words: &[&'a [u8]],
) -> Option<Reason<'a>> {
    let deciding = selector.commands.iter().rfind(|rule| rule_matches(rule, command, words));
    if !deciding.map_or(selector.all_commands, |rule| rule.allows) {
        return Some(Reason::Command);
    }
    let keys =
        if selector.all_keys { Vec::new() } else { command.access.keys(command.keys, words) };
    if let Some(place) = keys.iter().position(|(key, need)| !allows_key(selector, key, *need)) {
        return Some(Reason::Key(place, keys[place].0));
    }
    let channels = command.access.channels(words);
    let are_patterns = command.access == Access::SubscribeToPatterns;
    let place = channels.iter().position(|name| !allows_channel(selector, name, are_patterns))?;
    Some(Reason::Channel(place, channels[place]))
}

/// As in Redis, one pattern must give all that is needed.
fn allows_key(selector: &Selector, key: &[u8], need: Need) -> bool {
    let mut enough =
        selector.keys.iter().filter(|it| it.read >= need.read && it.write >= need.write);
    enough.any(|it| glob::matches(&it.pattern, key))
}

/// To subscribe to a pattern, a user must have exactly that pattern.
fn allows_channel(selector: &Selector, name: &[u8], is_pattern: bool) -> bool {
    let allows = |it: &Vec<u8>| if is_pattern { it == name } else { glob::matches(it, name) };
    selector.all_channels || selector.channels.iter().any(allows)
}

fn rule_matches(rule: &CommandRule, command: &Row, words: &[&[u8]]) -> bool {
    let (target, name) = (rule.target.as_slice(), command.name.as_bytes());
    if let [b'@', category @ ..] = target {
        return command.categories.has_named(category);
    }
    match (name.strip_prefix(target), target.strip_prefix(name)) {
        (Some([] | [b'|', ..]), _) => true,
        (_, Some([b'|', first @ ..])) => {
            words.get(1).is_some_and(|word| word.eq_ignore_ascii_case(first))
        }
        _ => false,
    }
}

impl Denial<'_> {
    pub fn error(&self) -> Error {
        Error::quoting("NOPERM {}", &[&self.brief()])
    }

    pub(crate) fn error_in_script(&self) -> Error {
        Error::quoting("ERR ACL failure in script: {}", &[&self.brief()])
    }

    /// For a command that was allowed when it was queued.
    pub fn error_in_transaction(&self) -> Error {
        let lacking = match self.reason {
            Reason::Command => "execute the command or subcommand",
            Reason::Key(..) => "touch the specified keys",
            Reason::Channel(..) => "access one of the channels used as arguments",
        };
        Error::new(format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the \
             EXEC call. This command is no longer allowed for the following reason: no permission \
             to {lacking}"
        ))
    }

    /// What was denied, as `ACL LOG` says it: `command`, `key` or `channel`, and its name.
    pub fn object(&self) -> (&'static str, &[u8]) {
        match self.reason {
            Reason::Command => ("command", self.command.as_bytes()),
            Reason::Key(_, key) => ("key", key),
            Reason::Channel(_, channel) => ("channel", channel),
        }
    }

    /// This names the key or the channel.
    pub(crate) fn in_full(&self) -> Vec<u8> {
        let (template, name) = match self.reason {
            Reason::Command => {
                ("User {} has no permissions to run the '{}' command", self.command.as_bytes())
            }
            Reason::Key(_, key) => ("User {} has no permissions to access the '{}' key", key),
            Reason::Channel(_, channel) => {
                ("User {} has no permissions to access the '{}' channel", channel)
            }
        };
        Error::quoting(template, &[self.user, name]).message()
    }

    fn brief(&self) -> Vec<u8> {
        match self.reason {
            Reason::Command => self.in_full(),
            Reason::Key(..) => "No permissions to access a key".into(),
            Reason::Channel(..) => "No permissions to access a channel".into(),
        }
    }
}
