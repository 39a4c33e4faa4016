//! What the next batch will hold, beside the effects in the overlay.

use commands::Touched;
use foldhash::HashSet;
use prost::Message;

use crate::RunId;
use crate::proto::{self, Answer, Batch, Receipt};

/// What a receipt or a touched key takes in an entry, beside its own bytes.
const OVERHEAD_BYTES: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct OpenBatch {
    receipts: Vec<Receipt>,
    touched: HashSet<Touched>,
    bytes: usize,
}

impl OpenBatch {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn add_receipt(&mut self, run: RunId, answer: Answer) {
        self.bytes += answer.replies.len() + OVERHEAD_BYTES;
        self.receipts.push(Receipt { node: run.node, boot: run.boot, answer: Some(answer) });
    }

    pub(crate) fn add_touched(&mut self, touched: &Touched) {
        if !self.touched.contains(touched) {
            self.bytes += touched.key.as_ref().map_or(0, |key| key.len()) + OVERHEAD_BYTES;
            self.touched.insert(touched.clone());
        }
    }

    /// Moves the content into a batch, whose other fields are left to the caller.
    pub(crate) fn take(&mut self) -> Batch {
        let Self { receipts, touched, .. } = std::mem::take(self);
        Batch {
            receipts: proto::Receipts { receipts }.encode_to_vec().into(),
            touched: touched.into_iter().map(Into::into).collect(),
            ..Batch::default()
        }
    }
}
