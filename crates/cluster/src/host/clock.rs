//! The cluster's time, as the leader estimates it.
//!
//! Followers report their wall clocks with every reply. The leader uses its own clock while that
//! is close to the latest time that a majority has reached, and otherwise the majority's. So one
//! clock that is ahead expires nothing.
//!
//! Two more rules cover clocks that all go wrong together:
//!
//! - Each node ignores a large jump of its own clock until it has lasted for a while.
//! - While the clocks are behind a time already used, time advances by the monotonic clock. Once a
//!   majority has stayed well behind, the executor is told to set the time back.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use commands::Millis;
use engine::proto::Progress;
use engine::{NodeId, Now};
use parking_lot::Mutex;

/// How far the leader's clock may be from the majority's and still be used.
const TOLERATED_SKEW_MS: u64 = 1000;
/// A report expires after this long, since the follower's clock may have been set since.
const REPORT_LIFE: Duration = Duration::from_secs(10);
/// A larger change of a clock is a jump.
const JUMP_MS: u64 = 60_000;
/// How long a clock must keep to a new time before it is believed.
const SETTLING_TIME: Duration = Duration::from_secs(10);
/// How long to wait for fresh reports to replace any that were delayed in the network.
const REPORT_DELAY: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
    own: Mutex<JumpFilter>,
    estimator: Mutex<Estimator>,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), own: Mutex::default(), estimator: Mutex::default() }
    }

    /// This machine's wall clock, ignoring any recent jump. Call this several times a second, since
    /// the duration of a jump is measured from these readings.
    pub(crate) fn wall(&self) -> Millis {
        self.own.lock().read(system_time(), self.monotonic())
    }

    pub(crate) fn monotonic(&self) -> Duration {
        self.started.elapsed()
    }

    /// The cluster's time. It is meaningful only on the leader.
    pub(crate) fn now(&self) -> Now {
        self.estimator.lock().now(self.wall(), self.monotonic())
    }

    /// On the leader: by how many seconds each known clock is ahead of the cluster's time. The node
    /// `None` is the leader itself.
    pub(crate) fn skews(&self) -> Vec<(Option<NodeId>, f64)> {
        let now = self.now();
        let skew = |clock: Millis| (clock.0 as f64 - now.time.0 as f64) / 1000.0;
        let estimator = self.estimator.lock();
        let others = estimator.reports.iter();
        let others = others.map(|(node, report)| (Some(*node), skew(report.at(now.monotonic))));
        others.chain([(None, skew(system_time()))]).collect()
    }

    pub(crate) fn set_other_voters(&self, voters: Vec<NodeId>) {
        self.estimator.lock().other_voters = voters;
    }

    pub(crate) fn report(&self, node: NodeId, time: Millis) {
        self.estimator.lock().reports.insert(node, Reading { time, taken: self.monotonic() });
    }

    /// Only a leader gets reports, so any that this node has from an earlier term are stale.
    pub(crate) fn forget_reports(&self) {
        self.estimator.lock().reports.clear();
    }

    /// Notes the time that the log has reached.
    pub(crate) fn observe_log(&self, applied: &Progress) {
        self.estimator.lock().observe_log(Millis(applied.time), applied.rewinds, self.monotonic());
    }
}

fn system_time() -> Millis {
    Millis(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    time: Millis,
    /// When the reading was taken, on the monotonic clock.
    taken: Duration,
}

impl Reading {
    /// What the same clock should say by `now`.
    fn at(self, now: Duration) -> Millis {
        self.time + now.saturating_sub(self.taken)
    }

    fn agrees_with(self, time: Millis, now: Duration) -> bool {
        self.at(now).0.abs_diff(time.0) <= JUMP_MS
    }
}

/// Follows a clock, except through jumps that do not last.
#[derive(Debug, Default)]
struct JumpFilter {
    believed: Option<Reading>,
    /// The first reading since the clock jumped.
    jump: Option<Reading>,
}

impl JumpFilter {
    fn read(&mut self, time: Millis, now: Duration) -> Millis {
        let reading = Reading { time, taken: now };
        if let Some(believed) = self.believed.filter(|it| !it.agrees_with(time, now)) {
            let jump = self.jump.filter(|jump| jump.agrees_with(time, now)).unwrap_or(reading);
            self.jump = Some(jump);
            if now.saturating_sub(jump.taken) < SETTLING_TIME {
                return believed.at(now);
            }
        }
        (self.believed, self.jump) = (Some(reading), None);
        time
    }
}

#[derive(Debug, Default)]
struct Estimator {
    other_voters: Vec<NodeId>,
    reports: BTreeMap<NodeId, Reading>,
    /// The latest time in the log since the time was last set back, and how often it has been.
    floor: Reading,
    rewinds: u64,
    /// Since when a majority of the clocks has been well behind the floor.
    behind_since: Option<Duration>,
}

impl Estimator {
    fn now(&mut self, own: Millis, now: Duration) -> Now {
        self.reports.retain(|_, report| now.saturating_sub(report.taken) < REPORT_LIFE);
        // A voter that has not reported counts as a vote against moving the time, in either
        // direction.
        let sorted = |unknown: Millis| {
            let reported = |voter| self.reports.get(voter).map_or(unknown, |it| it.at(now));
            let mut clocks: Vec<_> = self.other_voters.iter().map(reported).chain([own]).collect();
            clocks.sort_unstable();
            clocks
        };
        let own_if_near =
            |time: Millis| if own.0.abs_diff(time.0) <= TOLERATED_SKEW_MS { own } else { time };
        let clocks = self.other_voters.len() + 1;
        let reached = own_if_near(sorted(Millis(0))[(clocks - 1) / 2]);
        let time = reached.max(self.floor_at(now));
        let not_passed =
            if time == reached { time } else { own_if_near(sorted(Millis(u64::MAX))[clocks / 2]) };
        let is_due = self.has_stayed_behind(time.since(not_passed), now);
        Now { time, monotonic: now, rewind_to: is_due.then_some(not_passed) }
    }

    fn has_stayed_behind(&mut self, behind_ms: u64, now: Duration) -> bool {
        let is_behind = behind_ms > 2 * TOLERATED_SKEW_MS;
        self.behind_since = is_behind.then(|| self.behind_since.unwrap_or(now));
        // Each node has already waited for a jump to settle, unless it started during the jump.
        let has_settled = behind_ms > JUMP_MS && now >= SETTLING_TIME;
        let delay = if has_settled { REPORT_DELAY } else { SETTLING_TIME };
        self.behind_since.is_some_and(|since| now.saturating_sub(since) >= delay)
    }

    fn observe_log(&mut self, time: Millis, rewinds: u64, now: Duration) {
        let went_back = std::mem::replace(&mut self.rewinds, rewinds) != rewinds;
        if went_back || time > self.floor_at(now) {
            self.floor = Reading { time, taken: now };
        }
    }

    /// The floor runs a little slow, so that clocks that are only just behind catch up with it.
    fn floor_at(&self, now: Duration) -> Millis {
        let elapsed = now.saturating_sub(self.floor.taken);
        self.floor.time + (elapsed - elapsed / 64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRUE: u64 = 1_800_000_000_000;
    const YEAR: u64 = 365 * 86_400_000;

    /// A leader whose log had reached `logged` when it started.
    fn leader(logged: u64) -> Estimator {
        let mut estimator = Estimator { other_voters: vec![0, 1], ..Estimator::default() };
        estimator.observe_log(Millis(logged), 0, Duration::ZERO);
        estimator
    }

    /// The leader's estimate from three clocks, `seconds` after its start.
    fn estimate(leader: &mut Estimator, seconds: u64, own: u64, others: [Option<u64>; 2]) -> Now {
        let taken = Duration::from_secs(seconds);
        for (node, clock) in (0..).zip(others) {
            leader.reports.extend(clock.map(|it| (node, Reading { time: Millis(it), taken })));
        }
        leader.now(Millis(own), taken)
    }

    /// The leader's time `seconds` after the last batch, given the three clocks at that moment.
    fn time(seconds: u64, own: u64, others: [Option<u64>; 2]) -> u64 {
        estimate(&mut leader(TRUE - seconds * 1000), seconds, own, others).time.0
    }

    /// The first second, from `start` on, at which a leader that is `ahead` wants to go back.
    fn first_rewind(start: u64, ahead: u64, others: [Option<u64>; 2]) -> Option<u64> {
        let mut leader = leader(TRUE + ahead);
        (start..start + 30).find(|second| {
            let clock = |offset: u64| TRUE + offset + second * 1000;
            let to =
                estimate(&mut leader, *second, clock(0), others.map(|it| it.map(clock))).rewind_to;
            to.inspect(|to| assert_eq!(to.0, clock(0))).is_some()
        })
    }

    #[test]
    fn time_goes_back_only_once_a_majority_has_stayed_behind() {
        assert_eq!(first_rewind(20, YEAR, [Some(0), None]), Some(21));
        assert_eq!(first_rewind(0, YEAR, [Some(0), Some(YEAR)]), Some(10));
        assert_eq!(first_rewind(20, 30_000, [Some(0), Some(0)]), Some(30));
        assert_eq!(first_rewind(20, 1500, [Some(0), Some(0)]), None);
        assert_eq!(first_rewind(20, YEAR, [Some(YEAR), None]), None);
        assert_eq!(first_rewind(20, YEAR, [None, None]), None);
    }

    #[test]
    fn a_jump_counts_only_once_it_has_lasted() {
        let mut filter = JumpFilter::default();
        let mut shown_shift = |second: u64, shift: i64| {
            let time = TRUE + second * 1000;
            let read = Millis(time.saturating_add_signed(shift));
            filter.read(read, Duration::from_secs(second)).0 as i64 - time as i64
        };
        let year = YEAR as i64;
        for (second, shift, shown) in [
            (0, 0, 0),
            (1, year, 0),
            (10, year, 0),
            (11, 0, 0),
            (12, year, 0),
            (20, -year, 0),
            (29, -year, 0),
            (30, -year, -year),
            (31, 30_000 - year, 30_000 - year),
        ] {
            assert_eq!(shown_shift(second, shift), shown, "at {second} s");
        }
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
