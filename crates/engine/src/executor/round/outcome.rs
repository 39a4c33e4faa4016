//! Records what a command has done: in the batch, in its run's answer, and for the waiters.

use std::ops::Range;

use super::Round;
use crate::changes::Position;
use crate::ids::{LinkId, RunId};
use crate::limits::MAX_HELD_REPLY_BYTES;
use crate::proto::{Answer, KeysRead, Pop, Pops};

impl Round<'_, '_> {
    /// Puts into the batch what the last command changed and published.
    pub(super) fn note_outcome(&mut self) {
        for touched in self.ctx.touched() {
            if self.runs.batch.add_touched(touched) {
                self.changes.record_executed(touched, self.position);
            }
        }
        self.ctx.take_published().for_each(|message| self.runs.batch.add_message(message));
        self.ctx
            .take_throughput()
            .for_each(|(queue, it)| self.runs.batch.add_throughput(queue, it));
    }

    pub(super) fn wake_touched(&mut self) {
        self.note_outcome();
        self.ctx.touched().iter().for_each(|touched| self.runs.waiters.wake(touched));
    }

    /// Adds what the last command has read to its run's keys. The open batch may yet change them, so
    /// they count as read before it.
    pub(super) fn add_keys_read(&mut self, all: &mut Option<KeysRead>) {
        let before = Position { sequence: self.position.sequence - 1, ..self.position };
        match (before.keys_read(&mut self.ctx), all) {
            (Some(more), Some(all)) => all.keys.extend(more.keys),
            (more @ Some(_), all) => *all = more,
            (None, _) => {}
        }
    }

    /// Adds what the last command popped to its run's `pops`.
    pub(super) fn note_pop(
        &mut self,
        pops: &mut Option<Pops>,
        command: u32,
        reply: Range<usize>,
        wrote: bool,
    ) {
        match (self.ctx.take_popped(reply.start), pops) {
            (Some(popped), pops) => pops.get_or_insert_default().pops.push(Pop {
                command,
                reply_start: reply.start as u32,
                reply_end: reply.end as u32,
                popped: popped.into(),
            }),
            (None, Some(pops)) => pops.later_writes |= wrote,
            (None, None) => {}
        }
    }

    pub(super) fn finish(&mut self, id: RunId, mut answer: Answer, wrote: bool) {
        if let Some(pops) = &mut answer.pops {
            pops.reign = self.position.reign;
            pops.number = self.runs.grants.expect(id, self.position.sequence, answer.replies.len());
        }
        if wrote || answer.replies.len() > MAX_HELD_REPLY_BYTES {
            self.ctx.overlay().require_batch();
            self.runs.receipts.add(id, answer.clone(), self.position.sequence);
            self.runs.batch.add_receipt(id, answer);
        } else if let Some(link) = self.runs.links.of(id.node) {
            self.hold(link, answer);
        }
    }

    pub(super) fn hold(&mut self, link: LinkId, answer: Answer) {
        let batch_follows = self.ctx.overlay().urgent_writes() > 0;
        self.runs.held.push(link, answer, self.position.sequence - 1, batch_follows);
    }
}
