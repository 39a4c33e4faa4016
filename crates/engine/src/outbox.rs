//! A node's unanswered runs and its subscriptions, which it sends again over each new link.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use commands::pubsub::Topic;

use crate::proto::{Hello, Progress, Receipt, Run, Subscribers, ToLeader};
use crate::{FULL_BYTES, NodeId};

/// `T` is whatever the node needs to reach the client of a run.
#[derive(Debug)]
pub struct Outbox<T> {
    node: NodeId,
    boot: u64,
    links_opened: u64,
    last_sequence: u64,
    runs: BTreeMap<u64, Unanswered<T>>,
    /// The runs up to this one have gone over the current link, and over any link.
    sent_on_link: u64,
    sent_ever: u64,
    released: Vec<u64>,
    unblocked: Vec<u64>,
    subscribers: BTreeMap<Topic, u64>,
    /// The topics whose count the current link has yet to carry.
    unreported: BTreeSet<Topic>,
}

#[derive(Debug)]
struct Unanswered<T> {
    run: Run,
    client: T,
    blocked_since: Option<Duration>,
}

impl<T> Outbox<T> {
    /// `boot` must be greater than on any earlier start of this node.
    pub fn new(node: NodeId, boot: u64) -> Self {
        Self {
            node,
            boot,
            links_opened: 0,
            last_sequence: 0,
            runs: BTreeMap::new(),
            sent_on_link: 0,
            sent_ever: 0,
            released: Vec::new(),
            unblocked: Vec::new(),
            subscribers: BTreeMap::new(),
            unreported: BTreeSet::new(),
        }
    }

    /// Numbers a run, and keeps it until it is released.
    pub fn submit(&mut self, run: Run, client: T) -> u64 {
        self.last_sequence += 1;
        let run = Run { sequence: self.last_sequence, ..run };
        self.runs.insert(self.last_sequence, Unanswered { run, client, blocked_since: None });
        self.last_sequence
    }

    /// Starts a new link. Whatever still comes over an earlier one must be ignored.
    pub fn open_link(&mut self, applied: &Progress) -> Hello {
        self.links_opened += 1;
        self.sent_on_link = 0;
        self.released.clear();
        self.unblocked.clear();
        self.unreported = self.subscribers.keys().cloned().collect();
        let unanswered =
            self.runs.range(..=self.sent_ever).map(|(sequence, _)| *sequence).collect();
        Hello {
            node: self.node,
            boot: self.boot,
            link: self.links_opened,
            reign: applied.reign,
            time: applied.time,
            unanswered,
        }
    }

    /// The next message for a link that the leader has accepted.
    pub fn next_message(&mut self, now: Duration) -> Option<ToLeader> {
        let (released, unblocked) =
            (std::mem::take(&mut self.released), std::mem::take(&mut self.unblocked));
        let mut message = ToLeader { released, unblocked, ..ToLeader::default() };
        let mut bytes = 0;
        while let Some(topic) = self.unreported.pop_first() {
            bytes += topic.name.len();
            let count = self.subscribers.get(&topic).copied().unwrap_or(0);
            message.subscribers.push(Subscribers::new(topic, count));
            if bytes >= FULL_BYTES {
                return Some(message);
            }
        }
        for (&sequence, unanswered) in self.runs.range(self.sent_on_link + 1..) {
            let waited = now.saturating_sub(unanswered.blocked_since.unwrap_or(now));
            message
                .runs
                .push(Run { waited_ms: waited.as_millis() as u64, ..unanswered.run.clone() });
            self.sent_on_link = sequence;
            bytes += unanswered.run.commands.len();
            if bytes >= FULL_BYTES {
                break;
            }
        }
        self.sent_ever = self.sent_ever.max(self.sent_on_link);
        (message != ToLeader::default()).then_some(message)
    }

    /// Notes that a run has begun to wait.
    pub fn blocked(&mut self, sequence: u64, now: Duration) -> Option<&mut T> {
        let unanswered = self.runs.get_mut(&sequence)?;
        unanswered.blocked_since.get_or_insert(now);
        Some(&mut unanswered.client)
    }

    /// Makes a run stop waiting. It is still answered: with what it got first, or as timed out.
    pub fn unblock(&mut self, sequence: u64) {
        if let Some(unanswered) = self.runs.get_mut(&sequence) {
            unanswered.run.unblocked = true;
            self.unblocked.push(sequence);
        }
    }

    /// The leader hears of this before any run that is submitted later.
    pub fn set_subscribers(&mut self, topic: Topic, count: u64) {
        match count {
            0 => self.subscribers.remove(&topic),
            _ => self.subscribers.insert(topic.clone(), count),
        };
        self.unreported.insert(topic);
    }

    /// Whether a run may have reached a leader. If not, and it is released, it never executes.
    pub fn was_sent(&self, sequence: u64) -> bool {
        sequence <= self.sent_ever
    }

    /// Whether a receipt is for a run of this outbox, rather than of an earlier boot.
    pub fn issued(&self, receipt: &Receipt) -> bool {
        (receipt.node, receipt.boot) == (self.node, self.boot)
    }

    /// Ends a run, answered or not, and returns its client if it had not ended already.
    pub fn release(&mut self, sequence: u64) -> Option<T> {
        let unanswered = self.runs.remove(&sequence)?;
        if self.was_sent(sequence) {
            self.released.push(sequence);
        }
        Some(unanswered.client)
    }
}
