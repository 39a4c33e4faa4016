//! What the next batch will hold, in addition to the effects in the overlay.

use bytes::Bytes;
use commands::throughput::{MAX_COUNTED_QUEUES, QueueId, Throughput};
use commands::{GivenBack, Touched, pubsub};
use foldhash::{HashMap, HashSet};
use prost::Message;
use store::Effect;

use crate::ids::RunId;
use crate::proto::{self, Answer, Batch, Notices, Receipt, Receipts};

/// An upper bound on a receipt's size in an entry, excluding its answer.
const RECEIPT_OVERHEAD_BYTES: usize = 40;
/// An upper bound on the size of the effect that stores a verdict.
const VERDICT_BYTES: usize = 40;
/// An upper bound on the size of a queue's throughput, excluding its key.
const THROUGHPUT_BYTES: usize = 32;
/// Further keys are listed each time that they are touched, which takes less memory than a set.
const MAX_REMEMBERED_KEYS: usize = 16_000;

#[derive(Debug, Default)]
pub(crate) struct OpenBatch {
    receipts: Vec<Receipt>,
    touched: HashSet<Touched>,
    notices: Notices,
    given_back: GivenBack,
    throughput: HashMap<Option<QueueId>, Throughput>,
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
        self.earlier_messages + self.notices.messages() as u64
    }

    pub(crate) fn add_message(&mut self, message: pubsub::Message) {
        self.bytes += message.logged_bytes();
        self.notices.add_message(message);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn add_receipt(&mut self, run: RunId, answer: Answer) {
        self.bytes += answer.encoded_len() + RECEIPT_OVERHEAD_BYTES;
        self.receipts.push(Receipt { node: run.node, boot: run.boot, answer: Some(answer) });
    }

    pub(crate) fn count_verdict(&mut self) {
        self.bytes += VERDICT_BYTES;
    }

    pub(crate) fn count(&mut self, given_back: GivenBack) {
        self.given_back += given_back;
    }

    pub(crate) fn add_throughput(&mut self, queue: Option<QueueId>, more: Throughput) {
        let has_room =
            self.throughput.len() < MAX_COUNTED_QUEUES || self.throughput.contains_key(&queue);
        *self.throughput.entry(queue.filter(|_| has_room)).or_insert_with_key(|queue| {
            self.bytes += THROUGHPUT_BYTES + queue.as_ref().map_or(0, |queue| queue.key.len());
            Throughput::default()
        }) += more;
    }

    /// Returns whether the batch did not already list this change.
    pub(crate) fn add_touched(&mut self, touched: &Touched) -> bool {
        if self.touched.contains(touched) {
            return false;
        }
        if self.touched.len() < MAX_REMEMBERED_KEYS {
            self.touched.insert(touched.clone());
        }
        self.bytes += touched.logged_bytes();
        self.notices.add_touched(touched.clone());
        true
    }

    /// Moves the content into a proposal, together with the fields of `head` and the `effects`.
    pub(crate) fn take_proposal<'a>(
        &mut self,
        head: Batch,
        effects: impl Iterator<Item = Effect<&'a [u8]>> + Clone,
    ) -> Bytes {
        let next = Self::after(self.messages());
        let Self { receipts, notices, given_back, throughput, .. } = std::mem::replace(self, next);
        let throughput = throughput.into_iter().map(proto::Throughput::from).collect();
        let GivenBack { returned: given_back, dropped } = given_back;
        let batch = Batch { given_back, dropped, throughput, ..head };
        batch.into_proposal(&Receipts { receipts }, notices, effects)
    }
}

#[cfg(test)]
mod tests {
    use commands::limits::MAX_OUTPUT_BYTES;

    use super::*;

    #[test]
    fn nothing_takes_more_in_an_entry_than_is_counted() {
        // This length's varint is as long as that of any length that an entry can hold.
        let long = Bytes::from(vec![0; 2 << 20]);
        let answer = Answer {
            run: u64::MAX,
            executed: u32::MAX,
            replies: long.clone(),
            timed_out: true,
            reply_ends: vec![MAX_OUTPUT_BYTES as u32; 1000],
            aborted: true,
            messages: u64::MAX,
            ..Answer::default()
        };
        let run = RunId { node: u64::MAX, boot: u64::MAX, sequence: u64::MAX };
        let message =
            pubsub::Message { sharded: true, channel: long.clone(), payload: long.clone() };
        let mut batches = <[OpenBatch; 4]>::default();
        let most = Throughput { added: u64::MAX, removed: u64::MAX };
        batches[3].add_throughput(Some(QueueId { db: 15, key: long.slice(..512) }), most);
        batches[0].add_receipt(run, answer);
        batches[1].add_message(message);
        batches[2].add_touched(&Touched { db: 15, key: Some(long), expired: true, author: 1 });
        let size =
            |batch: &mut OpenBatch| batch.take_proposal(Batch::default(), [].into_iter()).len();
        // The length of the batch itself takes up to three more bytes than an empty one's.
        let own_fields = size(&mut OpenBatch::default()) + 3;
        for mut batch in batches {
            let counted = batch.bytes();
            assert!(size(&mut batch) <= counted + own_fields);
        }
    }
}
