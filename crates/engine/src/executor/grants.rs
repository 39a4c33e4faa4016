//! Decides whether the elements that a run popped go to its client, or back to their key.
//!
//! A node that finds pops in a receipt may not deliver them yet. It *claims* them over its link,
//! and the executor *grants* the claim. Pops are given back only on proof that no client got them:
//!
//! - The run's node says so, because its client has gone or it has stopped waiting.
//! - They were never granted, and the node has claimed nothing for [`CLAIM_TIMEOUT`], has
//!   restarted, or has been removed.
//!
//! A prompt claim of the executor's own pops is granted only in memory, so that it costs no fsync.
//! A later executor cannot know of such grants, so it needs proof that there was none:
//!
//! - Once a node has claimed nothing for [`WITHHOLD_AFTER`], its pops are *withheld* in the log.
//! - When a reign ends, its node reports the pops that it had not granted.
//!
//! Any other grant is written to the log, so that neither kind of proof can become false.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::links::Links;
use super::receipts::Receipts;
use crate::ids::{LinkId, NodeId, RunId};
use crate::proto::{Pops, Ungranted, Verdict};

const WITHHOLD_AFTER: Duration = Duration::from_millis(200);
const CLAIM_TIMEOUT: Duration = Duration::from_secs(3);
/// A linked node's claim timeout is extended by the time that its replies take at this throughput.
const MIN_BYTES_PER_SECOND: usize = 32 << 10;

/// A queued action on pops. Steps are carried out in order, when the open batch has room.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// Gives back the pops whose replies end after the first `sent` bytes. `None` is for pops that
    /// were never granted.
    GiveBack {
        run: RunId,
        sent: Option<u32>,
    },
    Withhold(RunId),
    /// Grants a claim of pops that have been withheld.
    Grant(RunId, LinkId),
    /// Answers a run that has a receipt, and that its node has sent again.
    Answer(RunId, LinkId),
    /// Confirms to a node that whatever its run had popped has been given back.
    Confirm(RunId, LinkId),
    Release(RunId),
}

#[derive(Debug, Default)]
pub(crate) struct Grants {
    unclaimed: BTreeMap<NodeId, Unclaimed>,
    pub(crate) steps: VecDeque<Step>,
    runs_with_pops: u64,
}

/// One node's pops that await their claims.
#[derive(Debug, Default)]
struct Unclaimed {
    runs: BTreeMap<RunId, Expected>,
    /// The size of their replies.
    bytes: usize,
    /// Since when the node has had pops to claim, and has claimed none.
    silent_since: Option<Duration>,
}

#[derive(Debug)]
struct Expected {
    /// The batch that must be applied before the run's node can know of it.
    batch: u64,
    bytes: usize,
    is_withheld: bool,
}

impl Unclaimed {
    fn deadline(&self, is_linked: bool) -> Option<Duration> {
        let transfer = if is_linked { self.bytes / MIN_BYTES_PER_SECOND } else { 0 };
        Some(self.silent_since? + CLAIM_TIMEOUT + Duration::from_secs(transfer as u64))
    }
}

impl Grants {
    /// The grants of a new executor, which expects claims for the pops that earlier reigns
    /// withheld.
    pub(crate) fn after(receipts: &Receipts) -> Self {
        let mut grants = Self::default();
        for (run, stored) in receipts.iter().filter(|(_, it)| it.verdict == Verdict::Withheld) {
            grants.expect(run, 0, stored.reply_bytes);
        }
        grants
    }

    /// Starts to wait for the claim of a run in `batch`, whose replies take `bytes`. Returns a
    /// sequence number that orders this reign's runs with pops.
    pub(crate) fn expect(&mut self, run: RunId, batch: u64, bytes: usize) -> u64 {
        let node = self.unclaimed.entry(run.node).or_default();
        let before = node.runs.insert(run, Expected { batch, bytes, is_withheld: false });
        node.bytes += bytes - before.map_or(0, |it| it.bytes);
        self.runs_with_pops += 1;
        self.runs_with_pops
    }

    /// Accepts an earlier executor's report that it never granted a run's pops, and expects a
    /// claim.
    pub(crate) fn expect_reported(&mut self, report: &Ungranted, receipts: &mut Receipts) {
        let run = RunId { node: report.node, boot: report.boot, sequence: report.run };
        // If the batch was lost, a later reign may have executed the run again.
        if let Some(stored) = receipts.get_mut(run)
            && stored.answer.pops.as_ref().is_some_and(|pops| pops.reign == report.reign)
            && stored.verdict == Verdict::None
        {
            stored.ungranted = true;
            self.expect(run, 0, stored.reply_bytes);
        }
    }

    /// Grants a run's pops without a log entry, if the current `reign` executed them and has not
    /// withheld them. Returns whether they were granted.
    pub(crate) fn grant(&mut self, run: RunId, reign: u64, receipts: &mut Receipts) -> bool {
        let is_own = |pops: &Pops| pops.reign == reign;
        let stored = receipts.get_mut(run).filter(|it| it.verdict == Verdict::None);
        let stored = stored.filter(|it| it.answer.pops.iter().any(is_own));
        let Some(stored) = stored.filter(|_| self.stop_expecting(run)) else { return false };
        stored.ungranted = false;
        true
    }

    /// Returns whether the run was unclaimed.
    pub(crate) fn stop_expecting(&mut self, run: RunId) -> bool {
        let Some(node) = self.unclaimed.get_mut(&run.node) else { return false };
        let Some(expected) = node.runs.remove(&run) else { return false };
        (node.bytes, node.silent_since) = (node.bytes - expected.bytes, None);
        true
    }

    /// Releases receipts, after giving back the pops among them that were never granted.
    pub(crate) fn release(&mut self, runs: Vec<RunId>, receipts: &mut Receipts) {
        let unclaimed = runs.iter().filter(|run| self.stop_expecting(**run));
        let unclaimed = unclaimed.map(|run| (*run, None)).collect();
        self.give_back(unclaimed, receipts);
        match self.steps.is_empty() {
            true => runs.into_iter().for_each(|run| receipts.release(run)),
            false => self.steps.extend(runs.into_iter().map(Step::Release)),
        }
    }

    /// Whether a node is likely to claim some pops at any moment.
    pub(crate) fn expects_claims(&self) -> bool {
        self.unclaimed.values().flat_map(|node| node.runs.values()).any(|it| !it.is_withheld)
    }

    /// Queues the runs' pops to be given back, newest first, which restores a list's old order.
    pub(crate) fn give_back(&mut self, mut runs: Vec<(RunId, Option<u32>)>, receipts: &Receipts) {
        runs.sort_by_cached_key(|(run, _)| {
            let pops = receipts.get(*run).and_then(|stored| stored.answer.pops.as_ref());
            Reverse(pops.map(|pops| (pops.reign, pops.number)))
        });
        self.steps.extend(runs.into_iter().map(|(run, sent)| Step::GiveBack { run, sent }));
    }

    /// Withholds the pops of the nodes that are slow to claim them, and gives back the pops of the
    /// nodes that have timed out. Returns the nodes that have timed out.
    pub(crate) fn time_out(
        &mut self,
        applied: u64,
        now: Duration,
        links: &Links,
        receipts: &Receipts,
    ) -> Vec<NodeId> {
        for node in self.unclaimed.values_mut() {
            if node.silent_since.is_none() && node.runs.values().any(|it| it.batch <= applied) {
                node.silent_since = Some(now);
            }
            if node.silent_since.is_some_and(|since| since + WITHHOLD_AFTER <= now) {
                for (run, expected) in node.runs.iter_mut().filter(|(_, it)| !it.is_withheld) {
                    expected.is_withheld = true;
                    self.steps.push_back(Step::Withhold(*run));
                }
            }
        }
        let has_timed_out = |id: &NodeId, node: &mut Unclaimed| {
            node.deadline(links.of(*id).is_some()).is_some_and(|deadline| deadline <= now)
        };
        let silent: Vec<_> = self.unclaimed.extract_if(.., has_timed_out).collect();
        let runs = silent.iter().flat_map(|(_, node)| node.runs.keys().map(|run| (*run, None)));
        self.give_back(runs.collect(), receipts);
        silent.into_iter().map(|(node, _)| node).collect()
    }

    /// How soon [`Self::time_out`] has more to do, if nothing is claimed meanwhile.
    pub(crate) fn next_due(&self, now: Duration, links: &Links) -> Option<Duration> {
        let next = |(id, node): (&NodeId, &Unclaimed)| {
            let withholding = Some(node.silent_since? + WITHHOLD_AFTER).filter(|at| *at > now);
            withholding.or_else(|| node.deadline(links.of(*id).is_some()))
        };
        self.unclaimed.iter().filter_map(next).min().map(|at| at.saturating_sub(now))
    }
}

/// The pops that have not been granted. When a reign ends, its node reports them to the next one.
pub(crate) fn ungranted(receipts: &Receipts) -> Vec<Ungranted> {
    let ungranted = receipts.iter().filter(|(_, stored)| stored.ungranted);
    let report = |(RunId { node, boot, sequence }, pops): (RunId, &Pops)| Ungranted {
        node,
        boot,
        run: sequence,
        reign: pops.reign,
    };
    ungranted.filter_map(|(run, it)| Some((run, it.answer.pops.as_ref()?))).map(report).collect()
}
