//! Holds answers that have no receipt until they are safe to send.
//!
//! A run that changed nothing still revealed state. Its answer waits until the batches that the run
//! read from are applied, and until it is certain that this node was still the leader when the run
//! executed. Either a later batch being applied or a majority's confirmation proves that.

use std::collections::{BTreeMap, VecDeque};

use crate::event::Output;
use crate::ids::LinkId;
use crate::limits::FULL_BYTES;
use crate::proto::{Answer, ToNode};

#[derive(Debug)]
struct HeldAnswer {
    link: LinkId,
    answer: Answer,
    /// The last batch proposed before the run executed.
    after: u64,
    /// The number of the confirmation that would release the answer. `None` if the run may have
    /// read from the open batch, in which case the answer must wait for that batch to be applied.
    confirmation: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Held {
    answers: VecDeque<HeldAnswer>,
    bytes: usize,
    requested: u64,
    confirmed: u64,
}

impl Held {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.answers.is_empty()
    }

    pub(crate) fn push(&mut self, link: LinkId, answer: Answer, after: u64, batch_follows: bool) {
        self.bytes += answer.replies.len();
        let confirmation = (!batch_follows).then_some(self.requested + 1);
        self.answers.push_back(HeldAnswer { link, answer, after, confirmation });
    }

    /// Whether to request a confirmation now. Only one is outstanding at a time, and it serves all
    /// the answers that were held before it was requested.
    pub(crate) fn start_confirmation(&mut self, proposed: u64) -> bool {
        let wanted = self
            .answers
            .back()
            .is_some_and(|held| held.after == proposed && held.confirmation > Some(self.requested));
        let start = wanted && self.requested == self.confirmed;
        self.requested += u64::from(start);
        start
    }

    pub(crate) fn confirmed(&mut self) {
        self.confirmed = self.requested;
    }

    /// Sends the answers that are safe to send, now that the batches up to `applied` are applied.
    pub(crate) fn release(&mut self, applied: u64, outputs: &mut Vec<Output>) {
        let confirmed = self.confirmed;
        let is_safe = |held: &mut HeldAnswer| {
            applied > held.after
                || (applied == held.after && held.confirmation.is_some_and(|it| it <= confirmed))
        };
        let mut messages = BTreeMap::<LinkId, (ToNode, usize)>::new();
        while let Some(HeldAnswer { link, answer, .. }) = self.answers.pop_front_if(is_safe) {
            self.bytes -= answer.replies.len();
            let (message, bytes) = messages.entry(link).or_default();
            if *bytes >= FULL_BYTES {
                outputs.push(Output::Send(link, std::mem::take(message)));
                *bytes = 0;
            }
            *bytes += answer.replies.len();
            message.answers.push(answer);
        }
        outputs
            .extend(messages.into_iter().map(|(link, (message, _))| Output::Send(link, message)));
    }
}
