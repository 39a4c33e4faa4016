//! A node's unanswered runs and its subscriptions, which it sends again over each new link.
//!
//! A run with pops stays here after it is answered, until the node knows whether its client got the
//! reply. The run's receipt must last that long, because the executor needs the receipt to [give
//! the pops back](crate::executor). So does a run whose replies are [left in its
//! receipt](StoredReplies).

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::time::Duration;

use bytes::Bytes;
use commands::pubsub::Topic;

use crate::ids::{NodeId, RunId};
use crate::limits::FULL_BYTES;
use crate::proto::{
    Answer, Hello, Progress, Receipt, Run, Subscribers, ToLeader, ToNode, Undelivered, Ungranted,
};
use crate::stored_replies::{LARGE_REPLY_BYTES, StoredReplies};

/// What some newly applied entries say about this node's runs, for its [`Outbox`].
#[derive(Debug, Default)]
pub struct OwnRuns {
    /// Each with its slot.
    pub(crate) receipts: Vec<(Receipt, u64)>,
    /// On the leader: the runs whose pops are already granted and need no claim, in ascending
    /// order.
    pub(crate) granted: Vec<u64>,
    /// If this node's reign has ended: the pops that it had not granted.
    pub(crate) ungranted: Vec<Ungranted>,
}

/// An answer that may now be delivered.
#[derive(Debug)]
pub struct Arrival<T> {
    pub client: T,
    pub answer: Answer,
    /// Where the replies are, if they have been taken out of `answer`.
    pub stored: Option<StoredReplies>,
}

impl<T> Arrival<T> {
    /// Whether [`Outbox::delivered`] must follow.
    pub fn needs_report(&self) -> bool {
        self.answer.pops.is_some() || self.stored.is_some()
    }
}

/// `T` is whatever the node needs to reach the client of a run.
#[derive(Debug)]
pub struct Outbox<T> {
    node: NodeId,
    boot: u64,
    links_opened: u64,
    last_sequence: u64,
    runs: BTreeMap<u64, Unanswered<T>>,
    /// The last run sent over the current link, and the last run sent over any link.
    sent_on_link: u64,
    sent_ever: u64,
    /// Answered runs whose receipts are still needed.
    delivering: BTreeSet<u64>,
    /// Runs whose replies did not all reach their clients, each with the number of bytes that were
    /// sent. A run stays here until the executor confirms the report.
    undelivered: BTreeMap<u64, u32>,
    /// What this node's last executor had not granted, for each new link to report.
    ungranted: Vec<Ungranted>,
    /// Whether the executor of the current link understands `Undelivered`.
    gives_back_pops: bool,
    /// What is waiting to be sent over the current link, other than runs and subscriber counts.
    unsent: ToLeader,
    subscribers: BTreeMap<Topic, u64>,
    /// The topics whose subscriber count has not yet been sent over the current link.
    unreported: BTreeSet<Topic>,
}

#[derive(Debug)]
struct Unanswered<T> {
    run: Run,
    client: T,
    blocked_since: Option<Duration>,
    /// The run's answer, kept here while its pops are claimed but not yet granted.
    claimed: Option<Box<(Answer, Option<StoredReplies>)>>,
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
            delivering: BTreeSet::new(),
            undelivered: BTreeMap::new(),
            gives_back_pops: false,
            ungranted: Vec::new(),
            unsent: ToLeader::default(),
            subscribers: BTreeMap::new(),
            unreported: BTreeSet::new(),
        }
    }

    /// Numbers a run, and keeps it until it is released.
    pub fn submit(&mut self, run: Run, client: T) -> u64 {
        self.last_sequence += 1;
        let run = Run { sequence: self.last_sequence, ..run };
        self.runs.insert(
            self.last_sequence,
            Unanswered { run, client, blocked_since: None, claimed: None },
        );
        self.last_sequence
    }

    /// Starts a new link. Whatever still comes over an earlier one must be ignored.
    pub fn open_link(&mut self, applied: &Progress) -> Hello {
        self.links_opened += 1;
        self.sent_on_link = 0;
        self.gives_back_pops = applied.active_format().gives_back_pops();
        let undelivered = self.undelivered.iter().map(|(&run, &sent)| Undelivered { run, sent });
        self.unsent = ToLeader { undelivered: undelivered.collect(), ..ToLeader::default() };
        self.unreported = self.subscribers.keys().cloned().collect();
        let sent = self.runs.range(..=self.sent_ever).map(|(sequence, _)| sequence);
        let unanswered = sent.chain(&self.delivering).chain(self.undelivered.keys());
        Hello {
            node: self.node,
            boot: self.boot,
            link: self.links_opened,
            reign: applied.reign,
            time: applied.time,
            unanswered: unanswered.copied().collect(),
            ungranted: self.ungranted.clone(),
            knows_busy: true,
        }
    }

    /// The next message for a link that the leader has accepted.
    pub fn next_message(&mut self, now: Duration) -> Option<ToLeader> {
        let mut message = take(&mut self.unsent);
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

    /// Makes a blocked run stop waiting. The run is still answered: with its result if it was
    /// served first, and otherwise as timed out.
    pub fn unblock(&mut self, sequence: u64) {
        if let Some(unanswered) = self.runs.get_mut(&sequence) {
            unanswered.run.unblocked = true;
            self.unsent.unblocked.push(sequence);
        }
    }

    /// Sets a topic's subscriber count. The leader gets it before any run that is submitted later.
    pub fn set_subscribers(&mut self, topic: Topic, count: u64) {
        match count {
            0 => self.subscribers.remove(&topic),
            _ => self.subscribers.insert(topic.clone(), count),
        };
        self.unreported.insert(topic);
    }

    /// Whether a run may have reached a leader. An unsent run that is abandoned never executes.
    pub fn was_sent(&self, sequence: u64) -> bool {
        sequence <= self.sent_ever
    }

    /// Takes a message from the current link. Returns the answers that may now be delivered, and
    /// tells `on_blocked` of the clients whose runs have begun to wait.
    pub fn receive(
        &mut self,
        message: ToNode,
        now: Duration,
        mut on_blocked: impl FnMut(&mut T),
    ) -> Vec<Arrival<T>> {
        for sequence in message.blocked {
            if let Some(unanswered) = self.runs.get_mut(&sequence) {
                unanswered.blocked_since.get_or_insert(now);
                on_blocked(&mut unanswered.client);
            }
        }
        let mut answers = Vec::from_iter(message.granted.iter().filter_map(|run| self.grant(*run)));
        answers.extend(message.answers.into_iter().filter_map(|answer| self.answer(answer, None)));
        answers
    }

    /// Takes what applied entries say of this node's runs. Returns what [`Self::receive`] does.
    ///
    /// `admit` gets each client's replies if they are large, and returns them if there is memory to
    /// keep them.
    pub fn applied(
        &mut self,
        OwnRuns { receipts, granted, ungranted }: OwnRuns,
        mut admit: impl FnMut(&T, Bytes) -> Option<Bytes>,
    ) -> Vec<Arrival<T>> {
        // Keep the previous report if a brief reign has none, since no executor may have seen it.
        if !ungranted.is_empty() {
            self.ungranted = ungranted;
        }
        let arrival = |(receipt, slot)| self.receipt(receipt, slot, &granted, &mut admit);
        receipts.into_iter().filter_map(arrival).collect()
    }

    /// Ends a run that [needs a report](Arrival::needs_report). `only` is how many bytes of its replies may have reached the client,
    /// if that was not all of them.
    pub fn delivered(&mut self, sequence: u64, only: Option<u32>) {
        if self.delivering.remove(&sequence) {
            match only {
                Some(sent) => self.report_undelivered(sequence, sent),
                None => self.unsent.released.push(sequence),
            }
        }
    }

    /// Ends a run that has no answer, and returns its client if it had not ended already.
    pub fn abandon(&mut self, sequence: u64) -> Option<T> {
        let unanswered = self.runs.remove(&sequence)?;
        if self.was_sent(sequence) && self.gives_back_pops {
            self.report_undelivered(sequence, 0);
        } else if self.was_sent(sequence) {
            self.unsent.released.push(sequence);
        }
        Some(unanswered.client)
    }

    /// Whether claims or undelivered runs are waiting. Those must be sent at once, unlike releases.
    pub fn has_urgent_requests(&self) -> bool {
        !self.unsent.claimed.is_empty() || !self.unsent.undelivered.is_empty()
    }

    /// Returns a receipt's answer, unless it has pops that are not yet `granted`. In that case the
    /// pops are claimed, and the answer is kept until the grant arrives.
    fn receipt(
        &mut self,
        Receipt { node, boot, answer }: Receipt,
        slot: u64,
        granted: &[u64],
        admit: impl FnOnce(&T, Bytes) -> Option<Bytes>,
    ) -> Option<Arrival<T>> {
        let mut answer = answer.filter(|_| (node, boot) == (self.node, self.boot))?;
        let (run, bytes, mut stored) = (answer.run, answer.replies.len(), None);
        if bytes >= LARGE_REPLY_BYTES {
            match admit(&self.runs.get(&run)?.client, take(&mut answer.replies)) {
                Some(replies) => answer.replies = replies,
                None => {
                    let run = RunId { node, boot, sequence: run };
                    stored = Some(StoredReplies { run, slot, bytes });
                }
            }
        }
        if answer.pops.is_none() || granted.binary_search(&run).is_ok() {
            return self.answer(answer, stored);
        }
        self.runs.get_mut(&run)?.claimed = Some(Box::new((answer, stored)));
        self.unsent.claimed.push(run);
        None
    }

    fn grant(&mut self, sequence: u64) -> Option<Arrival<T>> {
        let (answer, stored) = *self.runs.get_mut(&sequence)?.claimed.take()?;
        self.answer(answer, stored)
    }

    fn answer(&mut self, answer: Answer, stored: Option<StoredReplies>) -> Option<Arrival<T>> {
        if answer.granted {
            return self.grant(answer.run);
        }
        if answer.withdrawn {
            self.unsent.released.extend(self.undelivered.remove(&answer.run).map(|_| answer.run));
            return None;
        }
        let run = answer.run;
        let arrival = Arrival { client: self.runs.remove(&run)?.client, answer, stored };
        match arrival.needs_report() {
            true => _ = self.delivering.insert(run),
            false => self.unsent.released.push(run),
        }
        Some(arrival)
    }

    fn report_undelivered(&mut self, run: u64, sent: u32) {
        self.undelivered.insert(run, sent);
        self.unsent.undelivered.push(Undelivered { run, sent });
    }
}
