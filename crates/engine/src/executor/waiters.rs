//! Blocked writes, first come first served.
//!
//! There is one queue of waiters for each key and class. A change to a key makes
//! only the head of each of the key's queues *ready* for a retry, and the next waiter is retried
//! when the head leaves. So a command costs the same whether ten clients wait or ten thousand.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use commands::{BlockedConsumers, ConsumerName, Millis, Touched, Wait};
use foldhash::HashMap;

use crate::event::Now;
use crate::ids::{NodeId, RunId};
use crate::proto::Run;

/// A place in a queue. A waiter sent again after a failover keeps its place, give or take the
/// network's delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    waiting_since_micros: i128,
    number: u64,
    run: RunId,
}

#[derive(Debug)]
pub(crate) struct Waiter {
    /// The waiter's run, whose `commands` hold only the command to retry.
    pub(crate) run: Run,
    position: Position,
    keys: Vec<Bytes>,
    class: Bytes,
    consumer: Option<ConsumerName>,
    deadline: Option<Duration>,
    wake_at: Option<Millis>,
}

type WaitQueues = HashMap<Bytes, BTreeSet<Position>>;

#[derive(Debug, Default)]
pub(crate) struct Waiters {
    by_run: BTreeMap<RunId, Waiter>,
    by_key: HashMap<(u8, Bytes), WaitQueues>,
    ready: BTreeSet<Position>,
    deadlines: BTreeSet<(Duration, RunId)>,
    wakes: BTreeSet<(Millis, Position)>,
    arrivals: u64,
    pub(crate) blocked_consumers: BlockedConsumers,
}

impl Waiters {
    pub(crate) fn add(&mut self, id: RunId, run: Run, wait: Wait, now: Now) {
        let waited = Duration::from_millis(run.waited_ms);
        self.arrivals += 1;
        let position = Position {
            waiting_since_micros: now.monotonic.as_micros() as i128 - waited.as_micros() as i128,
            number: self.arrivals,
            run: id,
        };
        for key in &wait.keys {
            let queues = self.by_key.entry((run.database(), key.clone())).or_default();
            queues.entry(wait.class.clone()).or_default().insert(position);
        }
        if let Some(consumer) = &wait.consumer {
            self.blocked_consumers.block(run.database(), &wait.keys, consumer);
        }
        let remaining = wait.timeout.map(|timeout| timeout.saturating_sub(waited));
        let remaining = if run.unblocked { Some(Duration::ZERO) } else { remaining };
        let deadline = remaining.and_then(|remaining| now.monotonic.checked_add(remaining));
        self.deadlines.extend(deadline.map(|deadline| (deadline, id)));

        let run = run.retrying(&wait);
        let (keys, class, consumer) = (wait.keys, wait.class, wait.consumer);
        let waiter = Waiter { run, position, keys, class, consumer, deadline, wake_at: None };
        self.by_run.insert(id, waiter);
        self.set_wake(id, wait.wake_at);
    }

    pub(crate) fn set_wake(&mut self, id: RunId, wake_at: Option<Millis>) {
        let Some(waiter) = self.by_run.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(&mut waiter.wake_at, wake_at) {
            self.wakes.remove(&(old, waiter.position));
        }
        self.wakes.extend(wake_at.map(|time| (time, waiter.position)));
    }

    /// Makes a waiter time out at the next opportunity.
    pub(crate) fn expire(&mut self, id: RunId) {
        let Some(waiter) = self.by_run.get_mut(&id) else { return };
        if let Some(old) = waiter.deadline.replace(Duration::ZERO) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.insert((Duration::ZERO, id));
    }

    /// Removes a waiter that got nothing.
    pub(crate) fn remove(&mut self, id: RunId) -> Option<Waiter> {
        self.take(id, false)
    }

    pub(crate) fn remove_served(&mut self, id: RunId) {
        self.take(id, true);
    }

    fn take(&mut self, id: RunId, served: bool) -> Option<Waiter> {
        self.set_wake(id, None);
        let waiter = self.by_run.remove(&id)?;
        if let Some(consumer) = &waiter.consumer {
            self.blocked_consumers.unblock(waiter.run.database(), &waiter.keys, consumer, served);
        }
        self.ready.remove(&waiter.position);
        if let Some(deadline) = waiter.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        for key in &waiter.keys {
            let key = (waiter.run.database(), key.clone());
            let Some(queues) = self.by_key.get_mut(&key) else { continue };
            let Some(queue) = queues.get_mut(&waiter.class) else { continue };
            queue.remove(&waiter.position);
            match queue.first() {
                Some(head) => self.ready.insert(*head),
                None => queues.remove(&waiter.class).is_some(),
            };
            if queues.is_empty() {
                self.by_key.remove(&key);
            }
        }
        Some(waiter)
    }

    pub(crate) fn remove_node(&mut self, node: NodeId) {
        let ids: Vec<RunId> = self.by_run.range(RunId::all_of(node)).map(|(id, _)| *id).collect();
        for id in ids {
            self.remove(id);
        }
    }

    pub(crate) fn wake(&mut self, touched: &Touched) {
        if self.by_key.is_empty() {
            return;
        }
        let mut wake =
            |queues: &WaitQueues| self.ready.extend(queues.values().filter_map(BTreeSet::first));
        match &touched.key {
            Some(key) => self.by_key.get(&(touched.db, key.clone())).into_iter().for_each(wake),
            None => {
                let in_db = self.by_key.iter().filter(|((db, _), _)| *db == touched.db);
                in_db.for_each(|(_, queues)| wake(queues));
            }
        }
    }

    /// Readies the waiters that asked to be woken by `time`.
    pub(crate) fn wake_due(&mut self, time: Millis) {
        while let Some(&(at, position)) = self.wakes.first()
            && at <= time
        {
            self.set_wake(position.run, None);
            self.ready.insert(position);
        }
    }

    /// The earliest ready waiter. It stays in its queues until it is removed.
    pub(crate) fn next_ready(&mut self) -> Option<(RunId, Run)> {
        let id = self.ready.pop_first()?.run;
        Some((id, self.by_run.get(&id)?.run.clone()))
    }

    pub(crate) fn next_expired(&mut self, now: Now) -> Option<(RunId, Waiter)> {
        let &(_, id) = self.deadlines.first().filter(|(at, _)| *at <= now.monotonic)?;
        Some((id, self.remove(id)?))
    }

    /// How soon a waiter needs attention, if nothing is written meanwhile.
    pub(crate) fn next_due(&self, now: Now) -> Option<Duration> {
        let timeout = self.deadlines.first().map(|(at, _)| at.saturating_sub(now.monotonic));
        let wake =
            self.wakes.first().map(|(at, _)| Duration::from_millis(at.since(now.time).max(1)));
        let ready = self.ready.first().map(|_| Duration::ZERO);
        [timeout, wake, ready].into_iter().flatten().min()
    }
}
