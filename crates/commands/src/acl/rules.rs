//! The rules of `ACL SETUSER`.

use super::describe::CATEGORIES;
use super::user::{CommandRule, KeyPattern, PasswordHash, Selector, User};
use crate::table::{self, Handler};
use crate::{Error, Result};

const SYNTAX: &str = "Syntax error";
const UNKNOWN: &str = "Unknown command or category name in ACL";
const AFTER_ALL_KEYS: &str = "Adding a pattern after the * pattern (or the 'allkeys' flag) is not \
    valid and does not have any effect. Try 'resetkeys' to start with an empty list of patterns";
const AFTER_ALL_CHANNELS: &str = "Adding a pattern after the * pattern (or the 'allchannels' \
    flag) is not valid and does not have any effect. Try 'resetchannels' to start with an empty \
    list of channels";
const BAD_HASH: &str = "The password hash must be exactly 64 characters and contain only \
    lowercase hexadecimal characters";
const NO_SUCH_PASSWORD: &str = "The password you are trying to remove from the user does not exist";

/// What is wrong with a rule.
type Verdict<T = ()> = std::result::Result<T, &'static str>;

impl User {
    /// After an error the user is half changed, and must not be kept.
    pub(super) fn apply_all(&mut self, words: &[&[u8]]) -> Result<()> {
        join_selectors(words)?.iter().try_for_each(|rule| {
            self.apply(rule).map_err(|why| {
                Error::quoting(
                    "ERR Error in ACL SETUSER modifier '{}': {}",
                    &[rule, why.as_bytes()],
                )
            })
        })
    }

    fn apply(&mut self, rule: &[u8]) -> Verdict {
        match (rule.to_ascii_lowercase().as_slice(), rule) {
            (b"", _) => {}
            (b"on", _) => self.enabled = true,
            (b"off", _) => self.enabled = false,
            (b"nopass", _) => (self.no_password, self.passwords) = (true, Vec::new()),
            (b"resetpass", _) => (self.no_password, self.passwords) = (false, Vec::new()),
            (b"sanitize-payload", _) => self.skips_sanitizing = false,
            (b"skip-sanitize-payload", _) => self.skips_sanitizing = true,
            (b"clearselectors", _) => self.selectors.clear(),
            (b"reset", _) => *self = Self::new(&self.name, self.id),
            (_, [b'>', password @ ..]) => self.add_password(PasswordHash::of(password)),
            (_, [b'#', hash @ ..]) => self.add_password(parse_hash(hash)?),
            (_, [b'<', password @ ..]) => self.remove_password(&PasswordHash::of(password))?,
            (_, [b'!', hash @ ..]) => self.remove_password(&parse_hash(hash)?)?,
            (_, [b'(', rules @ .., b')']) => {
                let mut selector = Selector::default();
                let rules = rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty());
                rules.into_iter().try_for_each(|rule| selector.apply(rule))?;
                self.selectors.push(selector);
            }
            _ => self.root.apply(rule)?,
        }
        Ok(())
    }

    fn remove_password(&mut self, PasswordHash(hash): &PasswordHash) -> Verdict {
        let place = self.passwords.iter().position(|it| it == hash).ok_or(NO_SUCH_PASSWORD)?;
        self.passwords.remove(place);
        Ok(())
    }
}

impl Selector {
    fn apply(&mut self, rule: &[u8]) -> Verdict {
        match (rule.to_ascii_lowercase().as_slice(), rule) {
            (b"allkeys" | b"~*", _) => (self.all_keys, self.keys) = (true, Vec::new()),
            (b"resetkeys", _) => (self.all_keys, self.keys) = (false, Vec::new()),
            (b"allchannels" | b"&*", _) => (self.all_channels, self.channels) = (true, Vec::new()),
            (b"resetchannels", _) => (self.all_channels, self.channels) = (false, Vec::new()),
            (b"allcommands" | b"+@all", _) => {
                (self.all_commands, self.commands) = (true, Vec::new())
            }
            (b"nocommands" | b"-@all", _) => {
                (self.all_commands, self.commands) = (false, Vec::new())
            }
            ([b'+', target @ ..], _) => self.add_command_rule(true, target)?,
            ([b'-', target @ ..], _) => self.add_command_rule(false, target)?,
            (_, [b'~' | b'%', ..]) if self.all_keys => return Err(AFTER_ALL_KEYS),
            (_, [b'~' | b'%', ..]) => self.add_key_pattern(parse_key_pattern(rule)?),
            (_, [b'&', ..]) if self.all_channels => return Err(AFTER_ALL_CHANNELS),
            (_, [b'&', pattern @ ..]) if is_one_word(pattern) => {
                if !self.channels.iter().any(|known| known == pattern) {
                    self.channels.push(pattern.to_vec());
                }
            }
            _ => return Err(SYNTAX),
        }
        Ok(())
    }

    fn add_key_pattern(&mut self, new: KeyPattern) {
        match self.keys.iter_mut().find(|known| known.pattern == new.pattern) {
            Some(known) => {
                (known.read, known.write) = (known.read | new.read, known.write | new.write)
            }
            None => self.keys.push(new),
        }
    }

    /// The new rule replaces those that it makes pointless.
    fn add_command_rule(&mut self, allows: bool, target: &[u8]) -> Verdict {
        check_target(allows, target)?;
        self.commands
            .retain(|rule| !matches!(rule.target.strip_prefix(target), Some([] | [b'|', ..])));
        self.commands.push(CommandRule { allows, target: target.to_vec() });
        Ok(())
    }
}

fn check_target(allows: bool, target: &[u8]) -> Verdict {
    let is_known = match target {
        [b'@', category @ ..] => CATEGORIES.iter().any(|name| name.as_bytes() == category),
        _ => is_row(target),
    };
    let bar = target.iter().rposition(|byte| *byte == b'|');
    let Some(bar) = bar.filter(|_| allows && !is_known) else {
        return if is_known { Ok(()) } else { Err(UNKNOWN) };
    };
    let (command, argument) = (&target[..bar], &target[bar + 1..]);
    match table::find(command) {
        None if is_row(command) => Err("Allowing first-arg of a subcommand is not supported"),
        None => Err(UNKNOWN),
        Some(_) if argument.is_empty() || !is_one_word(argument) => Err(SYNTAX),
        Some(row) if matches!(row.handler, Handler::Subcommands(_)) => Err(UNKNOWN),
        Some(_) => Ok(()),
    }
}

fn is_row(name: &[u8]) -> bool {
    crate::introspection::categories_of(name).is_some()
}

/// `~pattern`, or `%R~pattern` with `R`, `W` or both.
fn parse_key_pattern(rule: &[u8]) -> Verdict<KeyPattern> {
    let mut parts = rule.splitn(2, |byte| *byte == b'~');
    let (access, pattern) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (read, write) = match access.to_ascii_uppercase().as_slice() {
        b"" | b"%RW" | b"%WR" => (true, true),
        b"%R" => (true, false),
        b"%W" => (false, true),
        _ => return Err(SYNTAX),
    };
    is_one_word(pattern)
        .then(|| KeyPattern { pattern: pattern.to_vec(), read, write })
        .ok_or(SYNTAX)
}

fn parse_hash(text: &[u8]) -> Verdict<PasswordHash> {
    let is_hash = text.len() == 64 && text.iter().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'));
    is_hash.then(|| PasswordHash(text.to_vec())).ok_or(BAD_HASH)
}

/// Whether it can stand in a line of `ACL LIST`.
pub(super) fn is_one_word(text: &[u8]) -> bool {
    !text.iter().any(|byte| matches!(byte, 0 | b'\t'..=b'\r' | b' '))
}

/// A selector may come as one word or as several.
fn join_selectors(words: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
    let (mut rules, mut rest) = (Vec::new(), words);
    while let Some(first) = rest.first() {
        let last = match first.starts_with(b"(") {
            true => rest.iter().position(|word| word.ends_with(b")")),
            false => Some(0),
        };
        let unmatched = "ERR Unmatched parenthesis in acl selector starting at '{}'.";
        let (rule, after) =
            rest.split_at(1 + last.ok_or_else(|| Error::quoting(unmatched, &[first]))?);
        rules.push(rule.join(&b' '));
        rest = after;
    }
    Ok(rules)
}
