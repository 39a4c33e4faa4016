//! The cluster's time, as the leader reckons it.
//!
//! Followers report their wall clocks with every reply. The leader uses its own clock while that
//! is close to the latest time that a majority has reached, and otherwise the majority's. So one
//! clock that is ahead expires nothing. Time also never goes back: while the clocks are behind a
//! time already used, it advances by the monotonic clock, so one that is behind freezes nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use commands::Millis;
use engine::{NodeId, Now};
use parking_lot::Mutex;

/// How far the leader's clock may be from the majority's and still be used.
const TOLERATED_SKEW_MS: u64 = 1000;
/// An older report may be of a clock that has since been set.
const REPORT_LIFE: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
    reckoning: Mutex<Reckoning>,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), reckoning: Mutex::default() }
    }

    /// This machine's own opinion.
    pub(crate) fn wall() -> Millis {
        Millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    pub(crate) fn monotonic(&self) -> Duration {
        self.started.elapsed()
    }

    /// Meaningful only on the leader.
    pub(crate) fn now(&self) -> Now {
        let monotonic = self.monotonic();
        Now { time: self.reckoning.lock().time(Self::wall(), monotonic), monotonic }
    }

    pub(crate) fn set_other_voters(&self, voters: Vec<NodeId>) {
        self.reckoning.lock().other_voters = voters;
    }

    pub(crate) fn report(&self, node: NodeId, time: Millis) {
        self.reckoning.lock().reports.insert(node, Reading { time, at: self.monotonic() });
    }

    /// Only a leader hears from the others, so what it heard in an earlier term is stale.
    pub(crate) fn forget_reports(&self) {
        self.reckoning.lock().reports.clear();
    }

    /// Notes a time that is in the log.
    pub(crate) fn witness(&self, time: Millis) {
        self.reckoning.lock().raise_floor(time, self.monotonic());
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    time: Millis,
    at: Duration,
}

#[derive(Debug, Default)]
struct Reckoning {
    other_voters: Vec<NodeId>,
    reports: BTreeMap<NodeId, Reading>,
    floor: Reading,
}

impl Reckoning {
    fn time(&mut self, own: Millis, now: Duration) -> Millis {
        self.reports.retain(|_, report| now.saturating_sub(report.at) < REPORT_LIFE);
        let reported = |voter| {
            let report: Option<&Reading> = self.reports.get(voter);
            report.map_or(Millis(0), |report| report.time + now.saturating_sub(report.at))
        };
        let mut clocks: Vec<Millis> = self.other_voters.iter().map(reported).chain([own]).collect();
        clocks.sort_unstable();
        let majority = clocks[(clocks.len() - 1) / 2];
        let trusted = if own.0.abs_diff(majority.0) <= TOLERATED_SKEW_MS { own } else { majority };
        trusted.max(self.floor_at(now))
    }

    fn raise_floor(&mut self, time: Millis, now: Duration) {
        if time > self.floor_at(now) {
            self.floor = Reading { time, at: now };
        }
    }

    /// The floor runs a little slow, so that the clocks catch up with it in the end.
    fn floor_at(&self, now: Duration) -> Millis {
        let elapsed = now.saturating_sub(self.floor.at);
        self.floor.time + (elapsed - elapsed / 64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRUE: u64 = 1_800_000_000_000;
    const YEAR: u64 = 365 * 86_400_000;

    /// The leader's time `seconds` after the last batch, given the three clocks at that moment.
    fn time(seconds: u64, own: u64, others: [Option<u64>; 2]) -> u64 {
        let now = Duration::from_secs(seconds);
        let mut reckoning = Reckoning { other_voters: vec![0, 1], ..Reckoning::default() };
        reckoning.raise_floor(Millis(TRUE - seconds * 1000), Duration::ZERO);
        for (node, clock) in (0..).zip(others) {
            reckoning.reports.extend(clock.map(|it| (node, Reading { time: Millis(it), at: now })));
        }
        reckoning.time(Millis(own), now).0
    }

    #[test]
    fn a_leader_that_agrees_with_the_majority_uses_its_own_clock() {
        assert_eq!(time(64, TRUE + 5, [Some(TRUE), Some(TRUE - 5)]), TRUE + 5);
    }

    #[test]
    fn one_wrong_clock_is_outvoted() {
        for wrong in [TRUE + YEAR, TRUE - YEAR] {
            assert_eq!(time(64, wrong, [Some(TRUE), Some(TRUE)]), TRUE);
            assert_eq!(time(64, TRUE, [Some(wrong), Some(TRUE)]), TRUE);
        }
    }

    #[test]
    fn of_two_clocks_that_disagree_the_later_is_not_believed() {
        assert_eq!(time(64, TRUE + YEAR, [Some(TRUE), None]), TRUE);
        assert_eq!(time(64, TRUE, [Some(TRUE + YEAR), None]), TRUE);
    }

    #[test]
    fn time_goes_on_while_the_clocks_are_behind_the_log() {
        assert_eq!(time(64, TRUE - YEAR, [Some(TRUE), None]), TRUE - 1000);
    }
}
