//! Answers that have no receipt, on their way out.
//!
//! A run that changed nothing still showed state. Its answer waits until the batches that it read
//! from are applied, and until it is certain that this node still led when it ran: either a later
//! batch is applied too, or a majority confirms the leadership.

use std::collections::{BTreeMap, VecDeque};

use crate::event::Output;
use crate::ids::LinkId;
use crate::limits::FULL_BYTES;
use crate::proto::{Answer, ToNode};

#[derive(Debug)]
struct HeldAnswer {
    link: LinkId,
    answer: Answer,
    /// The last batch proposed before it ran.
    after: u64,
    /// The confirmation that would release it. `None` if it read from the batch after `after`.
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

    pub(crate) fn push(&mut self, link: LinkId, answer: Answer, after: u64, batch_follows: bool) {
        self.bytes += answer.replies.len();
        let confirmation = (!batch_follows).then_some(self.requested + 1);
        self.answers.push_back(HeldAnswer { link, answer, after, confirmation });
    }

    /// Whether to ask for a confirmation now. One is asked for at a time, for all who wait.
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

    /// Sends what may go, now that the batches up to `applied` are applied.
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
