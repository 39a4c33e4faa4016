//! A work queue on a list: no job is handed out twice, and none is lost without a crash to blame.

use std::collections::BTreeSet;

use engine::proto::Answer;
use resp::Value;

use crate::clients::{items, reply_of};

#[derive(Default)]
pub struct Jobs {
    pushed: BTreeSet<u64>,
    delivered: BTreeSet<u64>,
    /// Pops that were under way on a node when it crashed or was removed. Each may cost one job.
    pub unknown_pops: usize,
}

impl Jobs {
    pub fn pushed(&mut self, token: u64) {
        self.pushed.insert(token);
    }

    /// Takes an answer whose first reply, if it has any, is that of a pop and reaches the client.
    pub fn popped(&mut self, answer: &Answer) {
        if answer.executed == 0 {
            return;
        }
        if let Some(job) = items_or_none(&reply_of(answer)).last() {
            assert!(self.delivered.insert(token_of(job)), "{job} was handed out twice");
        }
    }

    pub fn check(&self, list: &[Value]) {
        let mut found = self.delivered.clone();
        for job in list {
            assert!(found.insert(token_of(job)), "{job} was handed out, or queued, twice");
        }
        let lost = Vec::from_iter(self.pushed.difference(&found));
        assert!(lost.len() <= self.unknown_pops, "{lost:?} are lost");
    }
}

fn items_or_none(reply: &Value) -> &[Value] {
    if *reply == Value::NullArray { &[] } else { items(reply) }
}

fn token_of(job: &Value) -> u64 {
    job.to_string().trim_matches('"').parse().unwrap()
}
