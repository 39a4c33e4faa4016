//! The settings of raftmq's queues, and the rules that give them by pattern.

use std::collections::BTreeMap;

use anyhow::Result;
use commands::{dead_letter_key, glob};

use crate::client::{Connection, Reply, Words, words};

/// As `MQ.POLICY`, `MQ.RETENTION` and `MQ.RULE` show them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Settings(BTreeMap<String, Vec<u8>>);

impl Settings {
    pub fn parse(reply: Reply) -> Result<Self> {
        let setting = |(name, value): (Reply, Reply)| Ok((name.parse()?, value.bytes()?));
        reply.pairs()?.into_iter().map(setting).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn dead_letter_key(&self) -> Option<&[u8]> {
        self.0.get("deadletter").map(Vec::as_slice)
    }

    /// Returns whether it was set.
    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    /// Completes `command` with the options that set these.
    pub fn set_by(self, mut command: Words) -> Words {
        for (name, value) in self.0 {
            let value = (name != "acked").then_some(value);
            command.extend([name.into_bytes()].into_iter().chain(value));
        }
        command
    }
}

/// By pattern.
#[derive(Default)]
pub struct Rules(pub BTreeMap<Vec<u8>, Settings>);

impl Rules {
    pub fn read(connection: &mut Connection) -> Result<Self> {
        let rule =
            |(pattern, settings): (Reply, _)| Ok((pattern.bytes()?, Settings::parse(settings)?));
        let rules = connection.call(&words!["MQ.RULE"])?.pairs()?;
        rules.into_iter().map(rule).collect::<Result<_>>().map(Self)
    }

    /// Those of a stream's settings that no rule gives it. The others must not become its own, or
    /// it would not follow a later change of the rule.
    pub fn own(&self, key: &[u8], mut settings: Settings) -> Settings {
        let mut matching: Vec<_> = self.0.iter().filter(|it| glob::matches(it.0, key)).collect();
        matching.sort_by_key(|(pattern, _)| std::cmp::Reverse(pattern.len()));
        settings.0.retain(|name, value| {
            let given = matching.iter().find_map(|(_, rule)| rule.0.get(name));
            given.is_none_or(|given| dead_letter_key(given, key) != *value)
        });
        settings
    }
}
