//! A user sees those figures of a queue that commands would show it: a length as by `LLEN` or
//! `LRANGE`, and groups as by `XINFO GROUPS`.

use super::Summary;
use crate::command::Rights;
use crate::table;
use crate::types::figures::Queue;

impl Rights {
    /// Whether they allow this command.
    pub fn allow(&self, words: &[&[u8]]) -> bool {
        matches!(self, Self::All)
            || table::get().resolve(words).is_ok_and(|(row, _)| self.check(row, words).is_ok())
    }

    /// A connection begins in database 0.
    pub fn show_database(&self, db: u8) -> bool {
        db == 0 || self.allow(&[b"SELECT", db.to_string().as_bytes()])
    }

    pub fn show_length(&self, kind: &str, db: u8, key: &[u8]) -> bool {
        let commands: [&[u8]; 2] = match kind {
            "stream" => [b"XLEN", b"XRANGE"],
            "list" => [b"LLEN", b"LRANGE"],
            _ => [b"ZCARD", b"ZRANGE"],
        };
        commands.iter().any(|command| self.allow(&[command, key])) && self.show_database(db)
    }

    pub fn show_groups(&self, key: &[u8]) -> bool {
        self.allow(&[b"XINFO", b"GROUPS", key])
    }
}

impl Summary {
    pub fn seen_with(self, rights: &Rights) -> Option<Self> {
        if !rights.show_length(self.kind, self.id.db, &self.id.key) {
            return None;
        }
        if !self.has_groups || rights.show_groups(&self.id.key) {
            return Some(self);
        }
        Some(Self {
            backlog: 0,
            oldest_ms: None,
            has_groups: false,
            has_dead_letters: false,
            is_held_up: false,
            ..self
        })
    }
}

impl Queue {
    pub fn seen_with(mut self, rights: &Rights) -> Option<Self> {
        if !rights.show_groups(&self.key) {
            self.groups.clear();
        }
        for group in &mut self.groups {
            if group
                .dead_letter_key
                .take_if(|key| !rights.show_length("stream", self.db as u8, key))
                .is_some()
            {
                group.dead_now = None;
            }
        }
        rights.show_length(&self.kind, self.db as u8, &self.key).then_some(self)
    }
}
