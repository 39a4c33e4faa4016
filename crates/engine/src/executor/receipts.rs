//! The executor's index of the receipts in the state.
//!
//! The receipts of one batch are stored together, in a numbered *slot*. A slot is reused once all
//! its receipts are released, so receipts leave no tombstones for the next leader to scan. Until
//! the slot is cleared or reused, a new leader also loads its released receipts. So a *verdict* on
//! a receipt's pops must stay stored for as long as the slot holds the receipt, even after a
//! release.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use store::{Direction, Effect, Key, Overlay, Txn, View, layout};

use crate::ids::RunId;
use crate::proto::{self, Answer, Receipt, Verdict, decode};
use crate::stored_replies::{LARGE_REPLY_BYTES, StoredReplies};

/// Limits the effects that clearing slots adds to a batch. Other stale slots wait for the next one.
const MAX_CLEARING_EFFECTS: usize = 10_000;

#[derive(Debug)]
pub(crate) struct Stored {
    slot: u64,
    /// Without its replies, if those are large and in the state. See [`Receipts::whole_answer`].
    pub(crate) answer: Answer,
    pub(crate) reply_bytes: usize,
    pub(crate) verdict: Verdict,
    /// The reign that executed its pops is known not to have granted them.
    pub(crate) ungranted: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Receipts {
    by_run: BTreeMap<RunId, Stored>,
    /// How many unreleased receipts each occupied slot has.
    occupied: BTreeMap<u64, usize>,
    /// Slots that are free, but whose old receipts have not yet been deleted from the state.
    stale: BTreeSet<u64>,
    /// The slot of the open batch, once it has a receipt.
    open_slot: Option<u64>,
    /// The runs in each slot that have a verdict in the state.
    verdicts_by_slot: BTreeMap<u64, Vec<RunId>>,
    /// Changes to verdicts, for the open batch.
    effects: Vec<Effect>,
    /// The runs whose large replies are still in memory, each after its batch's number.
    large: VecDeque<(u64, RunId)>,
}

impl Receipts {
    pub(crate) fn load(view: &View) -> store::Result<Self> {
        let mut receipts = Self::default();
        let mut overlay = Overlay::default();
        let txn = Txn::new(view, &mut overlay);
        for record in txn.scan(layout::receipts().prefix_range(), Direction::Forward) {
            let (key, value) = record?;
            let slot = layout::receipts().parts_of(&key)?.number()?;
            for Receipt { node, boot, answer } in decode::<proto::Receipts>(value)?.receipts {
                let mut answer = answer.unwrap_or_default();
                let reply_bytes = answer.replies.len();
                // Slices would keep the whole slot in memory.
                let kept = if reply_bytes < LARGE_REPLY_BYTES { &*answer.replies } else { &[] };
                answer.replies = Bytes::copy_from_slice(kept);
                answer.detach();
                let run = RunId { node, boot, sequence: answer.run };
                let verdict = match answer.pops {
                    Some(_) => decode(txn.get(&verdict_key(run))?.unwrap_or_default())?,
                    None => 0,
                };
                let verdict = Verdict::try_from(verdict).map_err(store::Error::damaged)?;
                if verdict != Verdict::None {
                    receipts.verdicts_by_slot.entry(slot).or_default().push(run);
                }
                receipts
                    .insert(run, Stored { slot, answer, reply_bytes, verdict, ungranted: false });
            }
        }
        Ok(receipts)
    }

    pub(crate) fn get(&self, run: RunId) -> Option<&Stored> {
        self.by_run.get(&run)
    }

    pub(crate) fn get_mut(&mut self, run: RunId) -> Option<&mut Stored> {
        self.by_run.get_mut(&run)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (RunId, &Stored)> {
        self.by_run.iter().map(|(run, stored)| (*run, stored))
    }

    /// A run's answer with its replies, which may have to be read from the state.
    pub(crate) fn whole_answer(&self, run: RunId, view: &View) -> store::Result<Option<Answer>> {
        let Some(Stored { slot, answer, reply_bytes, .. }) = self.get(run) else { return Ok(None) };
        if answer.replies.len() == *reply_bytes {
            return Ok(Some(answer.clone()));
        }
        let replies = StoredReplies { run, slot: *slot, bytes: *reply_bytes }.load(view)?;
        let replies = replies.ok_or_else(|| store::Error::damaged("a receipt is missing"))?;
        Ok(Some(Answer { replies, ..answer.clone() }))
    }

    /// Drops the large replies of the batches up to `last`, which must be applied before any answer
    /// is asked for.
    pub(crate) fn free_large_replies(&mut self, last: u64) {
        while let Some((_, run)) = self.large.pop_front_if(|(batch, _)| *batch <= last) {
            self.by_run.entry(run).and_modify(|stored| stored.answer.replies = Bytes::new());
        }
    }

    /// Records a receipt of the open batch, whose number is `batch`.
    pub(crate) fn add(&mut self, run: RunId, answer: Answer, batch: u64) {
        let slot = self.open_slot.unwrap_or_else(|| {
            let lowest_free = (0..).find(|slot| !self.occupied.contains_key(slot)).unwrap_or(0);
            self.forget_verdicts(lowest_free);
            lowest_free
        });
        self.open_slot = Some(slot);
        let (ungranted, reply_bytes) = (answer.pops.is_some(), answer.replies.len());
        self.large.extend((reply_bytes >= LARGE_REPLY_BYTES).then_some((batch, run)));
        self.insert(run, Stored { slot, answer, reply_bytes, verdict: Verdict::None, ungranted });
    }

    /// Records a verdict in the open batch.
    pub(crate) fn record_verdict(&mut self, run: RunId, verdict: Verdict) {
        let Some(stored) = self.by_run.get_mut(&run) else { return };
        if std::mem::replace(&mut stored.verdict, verdict) == Verdict::None {
            self.verdicts_by_slot.entry(stored.slot).or_default().push(run);
        }
        let value = prost::Message::encode_to_vec(&i32::from(verdict));
        self.effects.push(Effect::put(&verdict_key(run), value));
    }

    pub(crate) fn release(&mut self, run: RunId) {
        let Some(Stored { slot, .. }) = self.by_run.remove(&run) else { return };
        if let Some(count) = self.occupied.get_mut(&slot) {
            *count -= 1;
            if *count == 0 {
                self.occupied.remove(&slot);
                self.stale.insert(slot);
            }
        }
    }

    /// Ends the open batch. Returns its slot, and effects that store its verdicts and clear the
    /// stale slots.
    pub(crate) fn seal(&mut self) -> (u64, Vec<Effect>) {
        let slot = self.open_slot.take();
        while self.effects.len() < MAX_CLEARING_EFFECTS
            && let Some(&stale) = self.stale.iter().find(|stale| Some(**stale) != slot)
        {
            self.stale.remove(&stale);
            self.effects.push(Effect::delete(&layout::receipts().number(stale)));
            self.forget_verdicts(stale);
        }
        (slot.unwrap_or_default(), std::mem::take(&mut self.effects))
    }

    fn insert(&mut self, run: RunId, stored: Stored) {
        *self.occupied.entry(stored.slot).or_default() += 1;
        self.stale.remove(&stored.slot);
        self.by_run.insert(run, stored);
    }

    /// Deletes the verdicts of a slot whose receipts the open batch deletes or overwrites.
    fn forget_verdicts(&mut self, slot: u64) {
        let runs = self.verdicts_by_slot.remove(&slot).into_iter().flatten();
        self.effects.extend(runs.map(|run| Effect::delete(&verdict_key(run))));
    }
}

fn verdict_key(run: RunId) -> Key {
    layout::verdicts().number(run.node).number(run.boot).number(run.sequence)
}
