//! What a command puts in the log beside its effects and its reply: the names of the keys that it
//! touched or popped from, and the messages that it published.
//!
//! Once those alone pass the limit, they are counted but not kept. The command is sure to be
//! refused by then, so no loop has to check for itself that it is not filling the memory.

use bytes::Bytes;

use crate::limits::{MAX_LOGGED_BYTES, NOTICE_OVERHEAD_BYTES};
use crate::pop::Popped;
use crate::pubsub::Message;
use crate::{Context, Touched};

impl Touched {
    /// The most that it takes in a log entry.
    pub fn logged_bytes(&self) -> usize {
        self.key.as_ref().map_or(0, Bytes::len) + NOTICE_OVERHEAD_BYTES
    }
}

impl Message {
    /// The most that it takes in a log entry.
    pub fn logged_bytes(&self) -> usize {
        self.channel.len() + self.payload.len() + NOTICE_OVERHEAD_BYTES
    }
}

impl Context<'_> {
    pub(crate) fn add_touched(&mut self, touched: Touched) {
        // An entry names a key once, so a loop over one key must not use up the limit.
        if self.touched.last() != Some(&touched) && self.count_notice(touched.logged_bytes()) {
            self.touched.push(touched);
        }
    }

    pub(crate) fn add_message(&mut self, message: Message) {
        if self.count_notice(message.logged_bytes()) {
            self.published.push(message);
        }
    }

    pub(crate) fn set_popped(&mut self, popped: Popped) {
        if self.count_notice(popped.key.len()) {
            self.popped = Some(popped);
        }
    }

    /// What work without a reply has added to the log entry since [`Self::begin_command`].
    pub(crate) fn logged_bytes(&self) -> usize {
        self.txn.open_bytes().saturating_sub(self.output_before) + self.notice_bytes
    }

    pub(crate) fn has_room_for_notices(&self) -> bool {
        self.notice_bytes <= MAX_LOGGED_BYTES
    }

    pub(crate) fn clear_notices(&mut self) {
        self.touched.clear();
        self.published.clear();
        (self.popped, self.notice_bytes) = (None, 0);
    }

    /// Returns whether to keep it.
    fn count_notice(&mut self, bytes: usize) -> bool {
        self.notice_bytes += bytes;
        self.has_room_for_notices()
    }
}
