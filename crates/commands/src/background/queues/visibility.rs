//! A user sees those figures of a queue that commands would show it: a length as by `LLEN`, and
//! groups as by `XINFO GROUPS`.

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

    pub fn show_length(&self, kind: &str, key: &[u8]) -> bool {
        let command: &[u8] = match kind {
            "stream" => b"XLEN",
            "list" => b"LLEN",
            _ => b"ZCARD",
        };
        self.allow(&[command, key])
    }

    pub fn show_groups(&self, key: &[u8]) -> bool {
        self.allow(&[b"XINFO", b"GROUPS", key])
    }
}

impl Summary {
    pub fn seen_with(self, rights: &Rights) -> Option<Self> {
        if !rights.show_length(self.kind, &self.id.key) {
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
            if group.dead_letter_key.take_if(|key| !rights.show_length("stream", key)).is_some() {
                group.dead_now = None;
            }
        }
        rights.show_length(&self.kind, &self.key).then_some(self)
    }
}
