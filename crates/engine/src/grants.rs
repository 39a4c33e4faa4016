//! Decides whether the elements that a run popped go to its client, or back to their key.
//!
//! A node that finds pops in a receipt may not deliver them yet. It *claims* them over its link,
//! and the executor *grants* the claim. Pops are given back only on proof that no client got them:
//!
//! - The run's node says so, because its client has gone or it has stopped waiting.
//! - They were never granted, and the node has claimed nothing for [`CLAIM_TIMEOUT`], has
//!   restarted, or has been removed.
//!
//! A grant of the executor's own pops is kept only in memory, so that it costs no fsync. Hence a
//! later executor cannot tell what was granted, unless the earlier one's node reports what was not.
//! The later one puts its own grants of such pops in the log, so that this report stays true.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::proto::{Answer, Pop, Pops, Ungranted, Verdict};
use crate::receipts::Receipts;
use crate::{LinkId, NodeId, RunId};

const CLAIM_TIMEOUT: Duration = Duration::from_secs(3);

/// A step that must wait for room in a batch, or for a step before it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    /// Gives back the pops whose replies end after the first `sent` bytes. `None` is for pops that
    /// were never granted.
    GiveBack {
        run: RunId,
        sent: Option<u32>,
    },
    /// Answers a run that has pops, and that its node has sent again.
    Answer(RunId, LinkId),
    /// Tells a node that whatever its run had popped is back.
    Confirm(RunId, LinkId),
    Release(RunId),
}

#[derive(Debug, Default)]
pub(crate) struct Grants {
    unclaimed: BTreeMap<NodeId, Unclaimed>,
    pub(crate) steps: VecDeque<Step>,
    runs_with_pops: u64,
}

#[derive(Debug, Default)]
struct Unclaimed {
    /// Each with the batch that must be applied before its node can know of it.
    runs: BTreeMap<RunId, u64>,
    deadline: Option<Duration>,
}

impl Grants {
    /// Starts to wait for the claim of a run in `batch`. Returns the number of its pops.
    pub(crate) fn expect(&mut self, run: RunId, batch: u64) -> u64 {
        self.unclaimed.entry(run.node).or_default().runs.insert(run, batch);
        self.runs_with_pops += 1;
        self.runs_with_pops
    }

    /// Takes an earlier executor's word that it never granted a run's pops.
    pub(crate) fn expect_reported(&mut self, report: &Ungranted, receipts: &mut Receipts) {
        let run = RunId { node: report.node, boot: report.boot, sequence: report.run };
        // If the batch was lost, a later reign may have executed the run again.
        if let Some(stored) = receipts.get_mut(run)
            && stored.answer.pops.as_ref().is_some_and(|pops| pops.reign == report.reign)
            && stored.verdict == Verdict::None
        {
            stored.ungranted = true;
            self.expect(run, 0);
        }
    }

    /// Grants pops that `reign`, the current one, executed. Returns whether it did.
    pub(crate) fn grant(&mut self, run: RunId, reign: u64, receipts: &mut Receipts) -> bool {
        let is_own = |pops: &Pops| pops.reign == reign;
        let stored = receipts.get_mut(run).filter(|it| it.answer.pops.iter().any(is_own));
        let Some(stored) = stored.filter(|_| self.stop_expecting(run)) else { return false };
        stored.ungranted = false;
        true
    }

    /// Returns whether the run was unclaimed.
    pub(crate) fn stop_expecting(&mut self, run: RunId) -> bool {
        let Some(node) = self.unclaimed.get_mut(&run.node) else { return false };
        let was_unclaimed = node.runs.remove(&run).is_some();
        if was_unclaimed {
            node.deadline = None;
        }
        was_unclaimed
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

    /// The last popped goes back first, which leaves a list in its old order.
    pub(crate) fn give_back(&mut self, mut runs: Vec<(RunId, Option<u32>)>, receipts: &Receipts) {
        runs.sort_by_cached_key(|(run, _)| {
            let pops = receipts.get(*run).and_then(|stored| stored.answer.pops.as_ref());
            Reverse(pops.map(|pops| (pops.reign, pops.number)))
        });
        self.steps.extend(runs.into_iter().map(|(run, sent)| Step::GiveBack { run, sent }));
    }

    /// Gives back the pops of the nodes that have fallen silent, and returns those nodes.
    pub(crate) fn time_out(
        &mut self,
        applied: u64,
        now: Duration,
        receipts: &Receipts,
    ) -> Vec<NodeId> {
        for node in self.unclaimed.values_mut() {
            if node.deadline.is_none() && node.runs.values().any(|batch| *batch <= applied) {
                node.deadline = Some(now + CLAIM_TIMEOUT);
            }
        }
        let is_silent = |_: &NodeId, it: &mut Unclaimed| it.deadline.is_some_and(|at| at <= now);
        let silent: Vec<_> = self.unclaimed.extract_if(.., is_silent).collect();
        let runs = silent.iter().flat_map(|(_, node)| node.runs.keys().map(|run| (*run, None)));
        self.give_back(runs.collect(), receipts);
        silent.into_iter().map(|(node, _)| node).collect()
    }

    pub(crate) fn next_deadline(&self) -> Option<Duration> {
        self.unclaimed.values().filter_map(|node| node.deadline).min()
    }
}

/// What the node of an executor that is ending reports to the next.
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

impl Answer {
    /// The pops whose replies end after the first `sent` bytes.
    pub fn pops_after(&self, sent: u32) -> impl DoubleEndedIterator<Item = &Pop> {
        self.pops.iter().flat_map(|pops| &pops.pops).filter(move |pop| pop.reply_end > sent)
    }

    /// The answer as if the run had been cut short before its first pop, for its node to go on from.
    pub(crate) fn without_pops(&self) -> Self {
        let Some(first) = self.pops_after(0).next() else { return self.clone() };
        Self {
            run: self.run,
            executed: first.command,
            replies: self.replies.slice(..first.reply_start as usize),
            interrupted: self.pops.iter().any(|pops| pops.later_writes),
            ..Self::default()
        }
    }
}
