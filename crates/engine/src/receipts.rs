//! The executor's index of the receipts in the state.
//!
//! The receipts of one batch are stored together, in a numbered *slot*. A slot is reused once all
//! its receipts are released, so they leave no trail of tombstones for the next leader to scan.

use std::collections::{BTreeMap, BTreeSet};

use store::{Direction, Effect, Overlay, Txn, View, layout};

use crate::proto::{self, Answer, Receipt};
use crate::{RunId, decode};

#[derive(Debug, Default)]
pub(crate) struct Receipts {
    by_run: BTreeMap<RunId, (u64, Answer)>,
    /// How many unreleased receipts each occupied slot has.
    occupied: BTreeMap<u64, usize>,
    /// Slots that are free, though the state still has their content.
    stale: BTreeSet<u64>,
    /// The slot of the open batch, once it has a receipt.
    open_slot: Option<u64>,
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
                let answer = answer.unwrap_or_default();
                receipts.insert(RunId { node, boot, sequence: answer.run }, slot, answer);
            }
        }
        Ok(receipts)
    }

    pub(crate) fn get(&self, run: RunId) -> Option<&Answer> {
        self.by_run.get(&run).map(|(_, answer)| answer)
    }

    /// Records a receipt of the open batch.
    pub(crate) fn add(&mut self, run: RunId, answer: Answer) {
        let lowest_free = || (0..).find(|slot| !self.occupied.contains_key(slot)).unwrap_or(0);
        let slot = *self.open_slot.get_or_insert_with(lowest_free);
        self.insert(run, slot, answer);
    }

    pub(crate) fn release(&mut self, run: RunId) {
        let Some((slot, _)) = self.by_run.remove(&run) else { return };
        if let Some(count) = self.occupied.get_mut(&slot) {
            *count -= 1;
            if *count == 0 {
                self.occupied.remove(&slot);
                self.stale.insert(slot);
            }
        }
    }

    pub(crate) fn release_where(&mut self, unwanted: impl Fn(&RunId) -> bool) {
        let runs: Vec<RunId> = self.by_run.keys().copied().filter(unwanted).collect();
        runs.into_iter().for_each(|run| self.release(run));
    }

    /// Ends the open batch. Returns its slot, and effects that clear the stale ones.
    pub(crate) fn seal(&mut self) -> (u64, Vec<Effect>) {
        let slot = self.open_slot.take();
        let cleared = self.stale.extract_if(.., |stale| Some(*stale) != slot);
        let effects = cleared.map(|stale| Effect::delete(&layout::receipts().number(stale)));
        (slot.unwrap_or_default(), effects.collect())
    }

    fn insert(&mut self, run: RunId, slot: u64, answer: Answer) {
        self.by_run.insert(run, (slot, answer));
        *self.occupied.entry(slot).or_default() += 1;
        self.stale.remove(&slot);
    }
}
