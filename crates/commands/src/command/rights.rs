//! Judges a command.

use std::sync::Arc;

use super::needs::{self, Need};
use super::user::{CommandRule, Selector, User};
use crate::table::{Command, Flags};
use crate::{Error, glob, introspection};

/// What some commands may do. The default is everything, which costs nothing to check.
#[derive(Clone, Default)]
pub struct Rights(Option<Arc<User>>);

pub struct Denial<'a> {
    user: &'a [u8],
    command: &'static str,
    obstacle: Obstacle<'a>,
}

/// In the order in which they are met. A key or a channel comes with its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle<'a> {
    Command,
    Key(usize, &'a [u8]),
    Channel(usize, &'a [u8]),
}

impl Rights {
    pub fn of(user: &Arc<User>) -> Self {
        let Selector { all_commands, commands, all_keys, all_channels, .. } = &user.root;
        let is_unlimited = *all_commands && commands.is_empty() && *all_keys && *all_channels;
        Self((!is_unlimited).then(|| user.clone()))
    }

    pub fn check<'a>(&'a self, command: &Command, words: &[&'a [u8]]) -> Result<(), Denial<'a>> {
        let Some(user) = self.0.as_ref().filter(|_| !command.flags.contains(Flags::NO_AUTH)) else {
            return Ok(());
        };
        // The selector that got furthest explains the denial.
        let mut obstacle = Obstacle::Command;
        for selector in user.all_selectors() {
            let Some(met) = selector.obstacle_to(command, words) else { return Ok(()) };
            obstacle = obstacle.max(met);
        }
        Err(Denial { user: &user.name, command: command.name, obstacle })
    }

    /// Whether a subscription that exists may stay.
    pub fn may_listen(&self, name: &[u8], is_pattern: bool) -> bool {
        self.any_selector(|selector| selector.allows_channel(name, is_pattern))
    }

    /// Whether a command may go on to read keys that it has not named.
    pub(crate) fn may_read_any_key(&self, command: &Command, words: &[&[u8]]) -> bool {
        self.any_selector(|it| {
            let reads_all =
                it.all_keys || it.keys.iter().any(|key| key.read && key.pattern == b"*");
            reads_all && it.obstacle_to(command, words).is_none()
        })
    }

    fn any_selector(&self, allows: impl Fn(&Selector) -> bool) -> bool {
        self.0.as_ref().is_none_or(|user| user.all_selectors().any(allows))
    }
}

impl Selector {
    fn obstacle_to<'a>(&self, command: &Command, words: &[&'a [u8]]) -> Option<Obstacle<'a>> {
        let deciding = self.commands.iter().rfind(|rule| rule.matches(command, words));
        if !deciding.map_or(self.all_commands, |rule| rule.allows) {
            return Some(Obstacle::Command);
        }
        let keys = if self.all_keys { Vec::new() } else { needs::keys(command, words) };
        if let Some(place) = keys.iter().position(|(key, need)| !self.allows_key(key, *need)) {
            return Some(Obstacle::Key(place, keys[place].0));
        }
        let (channels, are_patterns) = needs::channels(command, words);
        let place = channels.iter().position(|name| !self.allows_channel(name, are_patterns))?;
        Some(Obstacle::Channel(place, channels[place]))
    }

    /// As in Redis, one pattern must give all that is needed.
    fn allows_key(&self, key: &[u8], need: Need) -> bool {
        let mut enough =
            self.keys.iter().filter(|it| it.read >= need.read && it.write >= need.write);
        enough.any(|it| glob::matches(&it.pattern, key))
    }

    /// A pattern must be one of those allowed, to the letter.
    fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        let allows = |it: &Vec<u8>| if is_pattern { it == name } else { glob::matches(it, name) };
        self.all_channels || self.channels.iter().any(allows)
    }
}

impl CommandRule {
    fn matches(&self, command: &Command, words: &[&[u8]]) -> bool {
        let (target, name) = (self.target.as_slice(), command.name.as_bytes());
        if let [b'@', category @ ..] = target {
            let categories = introspection::categories_of(name).unwrap_or_default();
            return categories.iter().any(|it| it.as_bytes() == category);
        }
        match (name.strip_prefix(target), target.strip_prefix(name)) {
            (Some([] | [b'|', ..]), _) => true,
            (_, Some([b'|', first @ ..])) => {
                words.get(1).is_some_and(|word| word.eq_ignore_ascii_case(first))
            }
            _ => false,
        }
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
        let lacking = match self.obstacle {
            Obstacle::Command => "execute the command or subcommand",
            Obstacle::Key(..) => "touch the specified keys",
            Obstacle::Channel(..) => "access one of the channels used as arguments",
        };
        Error::new(format!(
            "NOPERM ACLs rules changed between the moment the transaction was accumulated and the \
             EXEC call. This command is no longer allowed for the following reason: no permission \
             to {lacking}"
        ))
    }

    /// This names the key or the channel.
    pub(super) fn in_full(&self) -> Vec<u8> {
        let (template, name) = match self.obstacle {
            Obstacle::Command => {
                ("User {} has no permissions to run the '{}' command", self.command.as_bytes())
            }
            Obstacle::Key(_, key) => ("User {} has no permissions to access the '{}' key", key),
            Obstacle::Channel(_, channel) => {
                ("User {} has no permissions to access the '{}' channel", channel)
            }
        };
        Error::quoting(template, &[self.user, name]).message()
    }

    fn brief(&self) -> Vec<u8> {
        match self.obstacle {
            Obstacle::Command => self.in_full(),
            Obstacle::Key(..) => "No permissions to access a key".into(),
            Obstacle::Channel(..) => "No permissions to access a channel".into(),
        }
    }
}
