//! What the next batch will hold, beside the effects in the overlay.

use commands::{GivenBack, Touched, pubsub};
use foldhash::HashSet;
use prost::Message;

use crate::RunId;
use crate::proto::{self, Answer, Batch, Receipt};

/// What a receipt, a message or a touched key takes in an entry, beside its own bytes.
const OVERHEAD_BYTES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct OpenBatch {
    receipts: Vec<Receipt>,
    touched: HashSet<Touched>,
    published: Vec<proto::Published>,
    given_back: GivenBack,
    bytes: usize,
    /// How many messages the batches before this one have published.
    earlier_messages: u64,
}

impl OpenBatch {
    pub(crate) fn after(earlier_messages: u64) -> Self {
        Self { earlier_messages, ..Self::default() }
    }

    /// How many messages have been published so far.
    pub(crate) fn messages(&self) -> u64 {
        self.earlier_messages + self.published.len() as u64
    }

    pub(crate) fn add_message(&mut self, message: pubsub::Message) {
        self.bytes += message.channel.len() + message.payload.len() + OVERHEAD_BYTES;
        self.published.push(message.into());
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn add_receipt(&mut self, run: RunId, answer: Answer) {
        self.bytes += answer.encoded_len() + OVERHEAD_BYTES;
        self.receipts.push(Receipt { node: run.node, boot: run.boot, answer: Some(answer) });
    }

    pub(crate) fn count(&mut self, given_back: GivenBack) {
        self.given_back += given_back;
    }

    /// Returns whether this is new to the batch.
    pub(crate) fn add_touched(&mut self, touched: &Touched) -> bool {
        let is_new = !self.touched.contains(touched) && self.touched.insert(touched.clone());
        if is_new {
            self.bytes += touched.key.as_ref().map_or(0, |key| key.len()) + OVERHEAD_BYTES;
        }
        is_new
    }

    /// Moves the content into a batch, whose other fields are left to the caller.
    pub(crate) fn take(&mut self) -> Batch {
        let next = Self::after(self.messages());
        let Self { receipts, touched, published, given_back, .. } = std::mem::replace(self, next);
        Batch {
            receipts: proto::Receipts { receipts }.encode_to_vec().into(),
            touched: touched.into_iter().map(Into::into).collect(),
            published,
            given_back: given_back.returned,
            dropped: given_back.dropped,
            ..Batch::default()
        }
    }
}
