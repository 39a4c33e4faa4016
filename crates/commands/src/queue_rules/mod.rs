//! Rules give settings to the queues whose names match a pattern. They belong to no database.
//!
//! A stream or a group stores the settings that apply to it, with the *stamp* of the rules that they
//! came from. So a command needs only to compare stamps to know that they still apply.

mod settings;

use bytes::Bytes;
use memchr::memmem;
use prost::Message;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub(crate) use self::settings::{Setting, Settings, Takes};
use crate::error::{Error, Result};
use crate::glob;
use crate::limits::{MAX_RULE_BYTES, MAX_RULES};
use crate::sharding::{has_tag, slot_of, slot_of_pattern};

/// An import builds keys under names that begin so. No rule matches them, or it would act on a queue that
/// is not whole yet.
pub const IMPORT_PREFIX: &str = "raftmq-import-in-progress:";
/// In a rule's `DEADLETTER`, this stands for the name of the stream.
const KEY_PLACEHOLDER: &[u8] = b"{key}";
/// And this for the name with a hash tag: its own, or else braces around it.
const TAGGED_PLACEHOLDER: &[u8] = b"{{key}}";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Rules {
    /// The shortest pattern is first, and a later rule wins over an earlier one.
    #[prost(message, repeated, tag = "1")]
    rules: Vec<Rule>,
}

/// Most commands need only its last two fields, so its settings stay encoded.
#[derive(Clone, PartialEq, Message)]
struct Rule {
    #[prost(bytes = "bytes", tag = "1")]
    pattern: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    settings: Bytes,
    #[prost(uint64, optional, tag = "3")]
    quota: Option<u64>,
    /// A hash of the pattern and of the settings other than the quota, or zero if there are none.
    #[prost(fixed64, tag = "4")]
    hash: u64,
}

impl Rule {
    fn matches(&self, key: &[u8]) -> bool {
        glob::matches(&self.pattern, key) && !key.starts_with(IMPORT_PREFIX.as_bytes())
    }
}

impl Rules {
    /// Each pattern, with its settings.
    pub fn all(&self) -> impl ExactSizeIterator<Item = Result<(&[u8], Settings)>> {
        self.rules.iter().map(|rule| Ok((&*rule.pattern, Settings::decode(&*rule.settings)?)))
    }

    pub fn get(&self, pattern: &[u8]) -> Result<Settings> {
        let rule = self.rules.iter().find(|rule| rule.pattern == pattern);
        Ok(Settings::decode(rule.map_or(&[][..], |rule| &rule.settings))?)
    }

    /// A rule with no settings is deleted.
    pub fn set(&mut self, pattern: &[u8], settings: &Settings) -> Result<()> {
        self.rules.retain(|rule| rule.pattern != pattern);
        if settings.is_empty() {
            return Ok(());
        }
        if self.rules.len() >= MAX_RULES || pattern.len() + settings.encoded_len() > MAX_RULE_BYTES
        {
            return Err(Error::new(format!(
                "ERR there may be at most {MAX_RULES} rules, of {MAX_RULE_BYTES} bytes each"
            )));
        }
        let target = settings.name(Setting::DEAD_LETTER).unwrap_or_default();
        if target == KEY_PLACEHOLDER
            || target.windows(KEY_PLACEHOLDER.len()).filter(|it| *it == KEY_PLACEHOLDER).count() > 1
        {
            return Err(Error::new(
                "ERR DEADLETTER may have {key} once, with something before or after it",
            ));
        }
        let mut others = settings.clone();
        others.remove(Setting::QUOTA);
        let hash = xxh3_64_with_seed(&others.encode_to_vec(), xxh3_64(pattern));
        self.rules.push(Rule {
            pattern: Bytes::copy_from_slice(pattern),
            settings: settings.encode_to_vec().into(),
            quota: settings.number(Setting::QUOTA),
            hash: if others.is_empty() { 0 } else { hash },
        });
        self.rules.sort_by_key(|rule| (rule.pattern.len(), rule.pattern.clone()));
        Ok(())
    }

    pub fn quota(&self, key: &[u8]) -> Option<u64> {
        self.rules.iter().rev().find_map(|rule| rule.quota.filter(|_| rule.matches(key)))
    }

    /// It changes whenever the settings for this stream do, and is zero if there are none.
    pub fn stamp(&self, key: &[u8]) -> u64 {
        match self.for_stream(key).fold(0, |all, rule| all ^ rule.hash) {
            0 => 0,
            hashes => xxh3_64_with_seed(key, hashes) | 1,
        }
    }

    /// What the rules give to this stream, or to its groups.
    pub fn settings(&self, key: &[u8], wanted: &[Setting]) -> Result<Settings> {
        let mut all = Settings::default();
        for rule in self.for_stream(key) {
            all = Settings::decode(&*rule.settings)?.over(all);
        }
        // A pattern may match the dead-letter stream too, whose own groups must not feed it.
        let target =
            all.name(Setting::DEAD_LETTER).map(|it| fill_in(it, key)).filter(|it| it != key);
        all.remove(Setting::DEAD_LETTER);
        Ok(all.with_name(Setting::DEAD_LETTER, target).only(wanted))
    }

    fn for_stream(&self, key: &[u8]) -> impl Iterator<Item = &Rule> {
        self.rules.iter().filter(move |rule| rule.hash != 0 && rule.matches(key))
    }
}

/// The dead-letter key that a rule's `DEADLETTER` gives to the stream `key`.
pub fn fill_in(template: &[u8], key: &[u8]) -> Bytes {
    let keeps_its_tag = has_tag(key) && memmem::find(template, TAGGED_PLACEHOLDER).is_some();
    let placeholder = if keeps_its_tag { TAGGED_PLACEHOLDER } else { KEY_PLACEHOLDER };
    match memmem::find(template, placeholder) {
        Some(at) => [&template[..at], key, &template[at + placeholder.len()..]].concat().into(),
        None => Bytes::copy_from_slice(template),
    }
}

/// In a shard, every stream that a rule matches must have its dead letters in its own slot.
pub(crate) fn check_slot_of_dead_letters(pattern: &[u8], settings: &Settings) -> Result<()> {
    let Some(template) = settings.name(Setting::DEAD_LETTER) else { return Ok(()) };
    let from_first_brace = &template[memchr::memchr(b'{', template).unwrap_or(0)..];
    let is_plain = !pattern.iter().any(|byte| b"?[\\".contains(byte));
    let has_one_slot =
        is_plain && slot_of_pattern(pattern) == Some(slot_of(&fill_in(template, pattern)));
    if from_first_brace.starts_with(TAGGED_PLACEHOLDER) || has_one_slot {
        return Ok(());
    }
    Err(Error::new(
        "CROSSSLOT dead letters must be in their stream's slot, as with DEADLETTER {{key}}:dead",
    ))
}
