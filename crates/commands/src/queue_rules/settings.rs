//! The settings of `MQ.POLICY`, `MQ.RETENTION` and `MQ.RULE`, in a form that can be laid over another.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use resp::Reply;

use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Setting {
    pub keyword: &'static str,
    pub takes: Takes,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Takes {
    Nothing,
    NumberFrom(u64),
    Name,
}

impl Setting {
    pub const ACK_WAIT: Self = Self::new("ACKWAIT", Takes::NumberFrom(1));
    pub const BACKOFF: Self = Self::new("BACKOFF", Takes::NumberFrom(1));
    pub const MAX_DELIVER: Self = Self::new("MAXDELIVER", Takes::NumberFrom(1));
    pub const DEAD_LETTER: Self = Self::new("DEADLETTER", Takes::Name);
    pub const CONSUMER_TTL: Self = Self::new("CONSUMERTTL", Takes::NumberFrom(1));
    pub const ORDER_BY: Self = Self::new("ORDERBY", Takes::Name);
    pub const RETRY_DELAY: Self = Self::new("RETRYDELAY", Takes::NumberFrom(0));
    pub const MAX_PENDING: Self = Self::new("MAXPENDING", Takes::NumberFrom(1));
    pub const TTL: Self = Self::new("TTL", Takes::NumberFrom(1));
    pub const ACKED: Self = Self::new("ACKED", Takes::Nothing);
    pub const MAX_AGE: Self = Self::new("MAXAGE", Takes::NumberFrom(1));
    pub const MAX_LEN: Self = Self::new("MAXLEN", Takes::NumberFrom(0));
    pub const QUOTA: Self = Self::new("QUOTA", Takes::NumberFrom(1));

    pub const OF_POLICY: &[Self] = &[
        Self::ACK_WAIT,
        Self::BACKOFF,
        Self::MAX_DELIVER,
        Self::DEAD_LETTER,
        Self::CONSUMER_TTL,
        Self::ORDER_BY,
        Self::RETRY_DELAY,
        Self::MAX_PENDING,
        Self::TTL,
    ];
    pub const OF_RETENTION: &[Self] = &[Self::ACKED, Self::MAX_AGE, Self::MAX_LEN];

    const fn new(keyword: &'static str, takes: Takes) -> Self {
        Self { keyword, takes }
    }
}

/// Each setting that is of no use without one of some others, and why.
const NEEDS: &[(Setting, &[Setting], &str)] = &[
    (Setting::MAX_DELIVER, &[Setting::DEAD_LETTER], "DEADLETTER, the stream for what fails"),
    (Setting::TTL, &[Setting::DEAD_LETTER], "DEADLETTER, the stream for what expires"),
    (Setting::MAX_DELIVER, &[Setting::ACK_WAIT], "ACKWAIT, or nothing is delivered again"),
    (
        Setting::DEAD_LETTER,
        &[Setting::MAX_DELIVER, Setting::TTL],
        "MAXDELIVER, the number of deliveries, or TTL",
    ),
    (Setting::BACKOFF, &[Setting::ACK_WAIT], "ACKWAIT, the wait that it doubles"),
    (Setting::RETRY_DELAY, &[Setting::ACK_WAIT], "ACKWAIT, or nothing is delivered again"),
    (Setting::ORDER_BY, &[Setting::ACK_WAIT], "ACKWAIT, or a dead worker blocks its keys for ever"),
];

/// By keyword. A setting that takes nothing is the number 1.
#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Settings {
    #[prost(btree_map = "string, uint64", tag = "1")]
    numbers: BTreeMap<String, u64>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    names: BTreeMap<String, Vec<u8>>,
}

impl Settings {
    pub fn is_empty(&self) -> bool {
        self.numbers.is_empty() && self.names.is_empty()
    }

    pub fn has(&self, setting: Setting) -> bool {
        self.numbers.contains_key(setting.keyword) || self.names.contains_key(setting.keyword)
    }

    pub fn number(&self, setting: Setting) -> Option<u64> {
        self.numbers.get(setting.keyword).copied()
    }

    pub fn name(&self, setting: Setting) -> Option<&[u8]> {
        self.names.get(setting.keyword).map(Vec::as_slice)
    }

    pub fn with_number(mut self, setting: Setting, number: Option<u64>) -> Self {
        self.numbers.extend(number.map(|number| (setting.keyword.to_owned(), number)));
        self
    }

    pub fn with_name(mut self, setting: Setting, name: Option<Bytes>) -> Self {
        self.names.extend(name.map(|name| (setting.keyword.to_owned(), name.into())));
        self
    }

    /// Returns whether it was set.
    pub fn remove(&mut self, setting: Setting) -> bool {
        self.numbers.remove(setting.keyword).is_some()
            | self.names.remove(setting.keyword).is_some()
    }

    /// These, and those of `base` that these lack.
    pub fn over(&self, mut base: Self) -> Self {
        base.numbers.extend(self.numbers.clone());
        base.names.extend(self.names.clone());
        base
    }

    pub fn only(mut self, settings: &[Setting]) -> Self {
        let is_wanted = |keyword: &String| settings.iter().any(|it| it.keyword == keyword);
        self.numbers.retain(|keyword, _| is_wanted(keyword));
        self.names.retain(|keyword, _| is_wanted(keyword));
        self
    }

    /// Whether a command that takes the `known` settings could have set these.
    pub fn are_among(&self, known: &[Setting]) -> bool {
        let is_valid = |setting: &&Setting| match (setting.takes, self.number(**setting)) {
            (Takes::Nothing, number) => number == Some(1),
            (Takes::NumberFrom(min), Some(number)) => (min..=i64::MAX as u64).contains(&number),
            (Takes::NumberFrom(_), None) => false,
            (Takes::Name, _) => self.name(**setting).is_some(),
        };
        known.iter().filter(is_valid).count() == self.numbers.len() + self.names.len()
    }

    /// Checks that each of these has what it needs among `all` the settings that would apply.
    pub fn check(&self, all: &Self) -> Result<()> {
        for (setting, needed, why) in NEEDS {
            if self.has(*setting) && !needed.iter().any(|it| all.has(*it)) {
                return Err(Error::new(format!("ERR {} needs {why}", setting.keyword)));
            }
        }
        let first =
            if all.has(Setting::RETRY_DELAY) { Setting::RETRY_DELAY } else { Setting::ACK_WAIT };
        if self.number(Setting::BACKOFF).is_some_and(|longest| Some(longest) < all.number(first)) {
            let first = first.keyword;
            return Err(Error::new(format!(
                "ERR BACKOFF is the longest wait, so it must be at least {first}"
            )));
        }
        Ok(())
    }

    /// Drops those whose needs went with a rule. `ORDERBY` stays, since a key that is blocked is
    /// better than one that is out of order.
    pub fn usable(mut self) -> Self {
        for (setting, needed, _) in NEEDS.iter().filter(|it| it.0 != Setting::ORDER_BY) {
            if !needed.iter().any(|it| self.has(*it)) {
                self.remove(*setting);
            }
        }
        self
    }

    /// Writes a map, which ends with the `more` pairs that the caller writes next.
    pub fn write(&self, more: usize, reply: &mut Reply) {
        reply.map(self.numbers.len() + self.names.len() + more);
        for (keyword, number) in &self.numbers {
            reply.bulk(keyword.to_lowercase());
            reply.integer(*number);
        }
        for (keyword, name) in &self.names {
            reply.bulk(keyword.to_lowercase());
            reply.bulk(name);
        }
    }
}
