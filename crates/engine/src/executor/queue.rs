//! The runs that wait to execute, in an order that shares the executor's time among connections.
//!
//! This is weighted fair queuing. *Virtual time* is the time that each connection would have had so
//! far, if all those that wait were served at once. A run is due at the virtual time at which it
//! would end, given what its connection has used and an estimate of its cost. So a small write goes
//! ahead of others' pipelines, and every run gets its turn, since virtual time always advances.
//!
//! Estimates can be low, which makes many heavy runs overdue at once. So the negligible runs that are
//! waiting when a heavy one ends go next in any case.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use foldhash::HashMap;

use crate::ids::{LinkId, NodeId, RunId};
use crate::limits::TURN;
use crate::proto::Run;

/// The estimated cost of a command, for a connection whose last run was cheaper.
const COMMAND_COST: Duration = Duration::from_micros(5);
/// Runs that would end within this time execute in order of arrival, and are not charged for.
const NEGLIGIBLE: Duration = Duration::from_micros(500);
/// A longer turn is charged as this long, so that one long script does not hold up its connection's
/// next command for minutes.
const MAX_CHARGE: Duration = Duration::from_millis(50);

/// A slow run among negligible ones has most likely been slow because the thread was preempted. So
/// each negligible run earns some credit, and a slow one that the credit covers is not charged for.
const CREDIT_PER_RUN: Duration = Duration::from_millis(1);
const MAX_CREDIT: Duration = Duration::from_millis(16);

/// A client's node, and its id there.
pub(crate) type ConnectionId = (NodeId, u64);

/// Sorts by due time, and then by arrival.
type Entry = (Duration, u64, RunId, LinkId);

#[derive(Default)]
pub(crate) struct RunQueue {
    /// In both of these, an entry that is not in `runs` has been cancelled.
    heavy: BinaryHeap<Reverse<Entry>>,
    negligible: VecDeque<Entry>,
    /// How many negligible runs go before the next heavy one. `None` just after a heavy one.
    negligible_owed: Option<usize>,
    runs: HashMap<(RunId, LinkId), Run>,
    interrupted: Option<(RunId, LinkId)>,
    arrivals: u64,
    virtual_time: Duration,
    usage: HashMap<ConnectionId, Usage>,
    /// The size of `usage` at which the connections that are no longer ahead are forgotten.
    prune_at: usize,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    /// The virtual time up to which the connection has been served.
    served_until: Duration,
    last_cost: Duration,
    credit: Duration,
}

impl RunQueue {
    pub(crate) fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub(crate) fn push(&mut self, id: RunId, link: LinkId, run: Run) {
        let usage = self.usage.get(&(id.node, run.connection)).copied().unwrap_or_default();
        let estimate = (COMMAND_COST * run.count).min(TURN).max(usage.last_cost);
        let ahead = usage.served_until.saturating_sub(self.virtual_time) + estimate;
        self.arrivals += 1;
        if ahead > NEGLIGIBLE {
            self.heavy.push(Reverse((self.virtual_time + ahead, self.arrivals, id, link)));
        } else {
            self.negligible.push_back((self.virtual_time, self.arrivals, id, link));
        }
        self.runs.insert((id, link), run);
    }

    /// Returns a run whose script was interrupted. It goes before all others.
    pub(crate) fn put_back(&mut self, id: RunId, link: LinkId, run: Run) {
        self.heavy.push(Reverse((Duration::ZERO, 0, id, link)));
        self.negligible_owed = Some(0);
        self.runs.insert((id, link), run);
        self.interrupted = Some((id, link));
    }

    /// Whether the next run has been [put back](Self::put_back).
    pub(crate) fn has_interrupted(&self) -> bool {
        self.interrupted.is_some_and(|key| self.runs.contains_key(&key))
    }

    pub(crate) fn pop(&mut self) -> Option<(RunId, LinkId, Run)> {
        loop {
            let owed = self.negligible_owed.unwrap_or(self.negligible.len());
            let heavy = self.heavy.peek().filter(|_| owed == 0);
            let goes_first = |entry: &mut Entry| heavy.is_none_or(|heavy| *entry < heavy.0);
            let negligible = self.negligible.pop_front_if(goes_first);
            self.negligible_owed = negligible.map(|_| owed.saturating_sub(1));
            let (_, _, id, link) = negligible.or_else(|| Some(self.heavy.pop()?.0))?;
            if let Some(run) = self.runs.remove(&(id, link)) {
                return Some((id, link, run));
            }
        }
    }

    /// Records how long the run that was popped last has executed.
    pub(crate) fn charge(&mut self, connection: ConnectionId, cost: Duration) {
        let (cost, before) = (cost.min(MAX_CHARGE), self.virtual_time);
        self.virtual_time +=
            cost.div_f64(self.runs.len() as f64 + 1.0).max(Duration::from_nanos(1));
        let usage = self.usage.entry(connection).or_default();
        if cost <= NEGLIGIBLE {
            usage.last_cost = Duration::ZERO;
            usage.credit = (usage.credit + CREDIT_PER_RUN).min(MAX_CREDIT);
        } else if let Some(left) = usage.credit.checked_sub(cost.min(MAX_CREDIT / 2)) {
            usage.credit = left;
        } else {
            usage.served_until =
                (usage.served_until.max(before) + cost).min(before + 2 * MAX_CHARGE);
            usage.last_cost = cost;
        }
        if self.usage.len() > self.prune_at {
            self.usage.retain(|_, usage| usage.served_until + usage.last_cost > before);
            self.prune_at = 2 * self.usage.len() + 1024;
        }
    }

    pub(crate) fn get_mut(&mut self, id: RunId, link: LinkId) -> Option<&mut Run> {
        self.runs.get_mut(&(id, link))
    }

    pub(crate) fn remove(&mut self, id: RunId, link: LinkId) {
        self.runs.remove(&(id, link));
    }

    pub(crate) fn remove_node(&mut self, node: NodeId) {
        self.runs.retain(|(id, _), _| id.node != node);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SMALL: Duration = Duration::from_micros(10);

    fn push(queue: &mut RunQueue, connection: u64, count: u32) {
        let id = RunId { node: 1, boot: 1, sequence: queue.arrivals };
        queue.push(id, LinkId(0), Run { connection, count, ..Run::default() });
    }

    /// Serves the next run, and returns its connection.
    fn serve(queue: &mut RunQueue, cost: impl Fn(u64) -> Duration) -> u64 {
        let (id, _, Run { connection, .. }) = queue.pop().unwrap();
        queue.charge((id.node, connection), cost(connection));
        connection
    }

    #[test]
    fn small_runs_keep_their_order_of_arrival() {
        let mut queue = RunQueue::default();
        (0..50).for_each(|connection| push(&mut queue, connection, 50 - connection as u32));
        assert!((0..50).all(|connection| serve(&mut queue, |_| SMALL) == connection));
    }

    #[test]
    fn a_small_write_waits_for_few_of_many_heavy_clients() {
        // Pipelines are known by their length, though it may understate them. Scripts are known once each client has run one.
        for (count, turns_to_learn) in [(1000, 0), (120, 0), (1, 300)] {
            let mut queue = RunQueue::default();
            let cost = |connection| if connection == 0 { SMALL } else { TURN };
            (1..=300).for_each(|connection| push(&mut queue, connection, count));
            let (mut turns_waited, mut longest) = (0, 0);
            for turn in 0..5000 {
                if turn == turns_to_learn {
                    push(&mut queue, 0, 1);
                    turns_waited = 0;
                }
                let connection = serve(&mut queue, cost);
                if connection != 0 {
                    push(&mut queue, connection, count);
                }
                // The small client's reply takes a turn to reach it.
                if connection == 0 {
                    longest = longest.max(std::mem::take(&mut turns_waited));
                    let heavy = serve(&mut queue, cost);
                    push(&mut queue, heavy, count);
                    push(&mut queue, 0, 1);
                } else {
                    turns_waited += 1;
                }
            }
            assert!(longest.max(turns_waited) <= 10, "{count}: {longest}, {turns_waited}");
        }
    }

    #[test]
    fn a_cheap_client_keeps_its_place_after_one_slow_run_but_not_after_two() {
        for (slow_runs, first) in [(1, 0), (2, 1)] {
            let mut queue = RunQueue::default();
            (0..10).for_each(|_| queue.charge((1, 0), SMALL));
            (0..slow_runs).for_each(|_| queue.charge((1, 0), MAX_CHARGE));
            push(&mut queue, 1, 1000);
            push(&mut queue, 0, 1);
            assert_eq!(serve(&mut queue, |_| SMALL), first);
        }
    }

    #[test]
    fn endless_new_clients_do_not_starve_one_that_ran_a_long_script() {
        let mut queue = RunQueue::default();
        (1..=10).for_each(|connection| push(&mut queue, connection, 1));
        queue.charge((1, 0), Duration::from_secs(60));
        push(&mut queue, 0, 1);
        let is_served = (11..20_000).any(|connection| {
            push(&mut queue, connection, 1);
            serve(&mut queue, |_| Duration::from_micros(100)) == 0
        });
        assert!(is_served);
    }

    #[test]
    fn connections_that_have_gone_are_forgotten() {
        let mut queue = RunQueue::default();
        (0..100_000).for_each(|connection| queue.charge((1, connection), TURN));
        assert!(queue.usage.len() < 2000);
    }
}
