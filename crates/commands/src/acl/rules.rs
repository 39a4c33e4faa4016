//! The rules of `ACL SETUSER`.

use crate::command::{Categories, Table, missing_commands};
use crate::error::{Error, Result};
use crate::user::{CommandRule, KeyPattern, PasswordHash, Selector, User};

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
type RuleResult<T = ()> = std::result::Result<T, &'static str>;

/// After an error the user is half changed, and must not be kept.
pub(super) fn apply_all(table: &Table, user: &mut User, words: &[&[u8]]) -> Result<()> {
    join_selectors(words)?.iter().try_for_each(|rule| {
        apply(table, user, rule).map_err(|why| {
            Error::quoting("ERR Error in ACL SETUSER modifier '{}': {}", &[rule, why.as_bytes()])
        })
    })
}

fn apply(table: &Table, user: &mut User, rule: &[u8]) -> RuleResult {
    match (rule.to_ascii_lowercase().as_slice(), rule) {
        (b"", _) => {}
        (b"on", _) => user.enabled = true,
        (b"off", _) => user.enabled = false,
        (b"nopass", _) => (user.no_password, user.passwords) = (true, Vec::new()),
        (b"resetpass", _) => (user.no_password, user.passwords) = (false, Vec::new()),
        (b"sanitize-payload", _) => user.skips_sanitizing = false,
        (b"skip-sanitize-payload", _) => user.skips_sanitizing = true,
        (b"clearselectors", _) => user.selectors.clear(),
        (b"reset", _) => *user = User::new(&user.name, user.id),
        (_, [b'>', password @ ..]) => user.add_password(PasswordHash::of(password)),
        (_, [b'#', hash @ ..]) => user.add_password(parse_hash(hash)?),
        (_, [b'<', password @ ..]) => remove_password(user, &PasswordHash::of(password))?,
        (_, [b'!', hash @ ..]) => remove_password(user, &parse_hash(hash)?)?,
        (_, [b'(', rules @ .., b')']) => {
            let mut selector = Selector::default();
            let rules = rules.split(u8::is_ascii_whitespace).filter(|rule| !rule.is_empty());
            rules.into_iter().try_for_each(|rule| apply_to_selector(table, &mut selector, rule))?;
            user.selectors.push(selector);
        }
        _ => apply_to_selector(table, &mut user.root, rule)?,
    }
    Ok(())
}

fn remove_password(user: &mut User, PasswordHash(hash): &PasswordHash) -> RuleResult {
    let place = user.passwords.iter().position(|it| it == hash).ok_or(NO_SUCH_PASSWORD)?;
    user.passwords.remove(place);
    Ok(())
}

fn apply_to_selector(table: &Table, selector: &mut Selector, rule: &[u8]) -> RuleResult {
    match (rule.to_ascii_lowercase().as_slice(), rule) {
        (b"allkeys" | b"~*", _) => (selector.all_keys, selector.keys) = (true, Vec::new()),
        (b"resetkeys", _) => (selector.all_keys, selector.keys) = (false, Vec::new()),
        (b"allchannels" | b"&*", _) => {
            (selector.all_channels, selector.channels) = (true, Vec::new())
        }
        (b"resetchannels", _) => (selector.all_channels, selector.channels) = (false, Vec::new()),
        (b"allcommands" | b"+@all", _) => {
            (selector.all_commands, selector.commands) = (true, Vec::new())
        }
        (b"nocommands" | b"-@all", _) => {
            (selector.all_commands, selector.commands) = (false, Vec::new())
        }
        ([b'+', target @ ..], _) => add_command_rule(table, selector, true, target)?,
        ([b'-', target @ ..], _) => add_command_rule(table, selector, false, target)?,
        (_, [b'~' | b'%', ..]) if selector.all_keys => return Err(AFTER_ALL_KEYS),
        (_, [b'~' | b'%', ..]) => add_key_pattern(selector, parse_key_pattern(rule)?),
        (_, [b'&', ..]) if selector.all_channels => return Err(AFTER_ALL_CHANNELS),
        (_, [b'&', pattern @ ..]) if is_one_word(pattern) => {
            if !selector.channels.iter().any(|known| known == pattern) {
                selector.channels.push(pattern.to_vec());
            }
        }
        _ => return Err(SYNTAX),
    }
    Ok(())
}

fn add_key_pattern(selector: &mut Selector, new: KeyPattern) {
    match selector.keys.iter_mut().find(|known| known.pattern == new.pattern) {
        Some(known) => (known.read, known.write) = (known.read | new.read, known.write | new.write),
        None => selector.keys.push(new),
    }
}

/// The new rule replaces those that it makes pointless.
fn add_command_rule(
    table: &Table,
    selector: &mut Selector,
    allows: bool,
    target: &[u8],
) -> RuleResult {
    check_target(table, allows, target)?;
    selector
        .commands
        .retain(|rule| !matches!(rule.target.strip_prefix(target), Some([] | [b'|', ..])));
    selector.commands.push(CommandRule { allows, target: target.to_vec() });
    Ok(())
}

fn check_target(table: &Table, allows: bool, target: &[u8]) -> RuleResult {
    let names = || table.rows().map(|row| row.name).chain(missing_commands()).map(str::as_bytes);
    let exists = |name: &[u8]| table.named(name).is_some() || names().any(|it| it == name);
    let is_known = match target {
        [b'@', category @ ..] => Categories::named(category).is_some(),
        _ => exists(target),
    };
    let bar = target.iter().rposition(|byte| *byte == b'|');
    let Some(bar) = bar.filter(|_| allows && !is_known) else {
        return if is_known { Ok(()) } else { Err(UNKNOWN) };
    };
    let (command, argument) = (&target[..bar], &target[bar + 1..]);
    let is_subcommand = |name: &[u8]| matches!(name.strip_prefix(command), Some([b'|', ..]));
    match () {
        () if !exists(command) => Err(UNKNOWN),
        () if command.contains(&b'|') => Err("Allowing first-arg of a subcommand is not supported"),
        () if argument.is_empty() || !is_one_word(argument) => Err(SYNTAX),
        () if names().any(is_subcommand) => Err(UNKNOWN),
        () => Ok(()),
    }
}

/// `~pattern`, or `%R~pattern` with `R`, `W` or both.
fn parse_key_pattern(rule: &[u8]) -> RuleResult<KeyPattern> {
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

fn parse_hash(text: &[u8]) -> RuleResult<PasswordHash> {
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
