//! Buffers local replies and messages, so that several share one write.

use bytes::Bytes;
use cluster::{LARGE_REPLY_BYTES, Subscriber};
use resp::Reply;

use super::Connection;
use crate::socket::Disconnect;

const BUFFER_BYTES: usize = 64 << 10;
const STEP_BYTES: usize = 256 << 10;

impl Connection {
    pub(super) fn has_full_buffer(&self) -> bool {
        self.reply.len() >= BUFFER_BYTES || !self.earlier_replies.is_empty()
    }

    /// Adds to the replies. If `bytes` is long, it must count against the pool already.
    pub fn append_shared(&mut self, bytes: Bytes) {
        if bytes.len() < BUFFER_BYTES {
            return self.reply.raw(&bytes);
        }
        let before = self.take_reply();
        self.earlier_replies.extend([before, bytes]);
    }

    pub(super) fn discard_replies(&mut self) {
        self.earlier_replies.clear();
        self.reply.truncate(0);
    }

    pub(super) async fn flush(&mut self) -> Result<(), Disconnect> {
        if self.reply.is_empty() && self.earlier_replies.is_empty() {
            return Ok(());
        }
        let (last, share) = (self.take_reply(), self.account().for_reply());
        if last.len() >= LARGE_REPLY_BYTES {
            // The memory is in use already, but waiting for it makes stalled clients give way.
            Box::pin(share.grow_to(last.len())).await;
        }
        for bytes in std::mem::take(&mut self.earlier_replies).into_iter().chain([last]) {
            // In steps, so that a subscriber that reads a long message is not taken for stalled.
            for step in bytes.chunks(STEP_BYTES) {
                self.socket.write(step).await?;
                self.subscriber.iter().for_each(Subscriber::note_progress);
            }
        }
        self.subscriber.iter().for_each(Subscriber::note_sent);
        Ok(())
    }

    fn take_reply(&mut self) -> Bytes {
        let empty = Reply::new(self.reply.protocol());
        std::mem::replace(&mut self.reply, empty).into_bytes()
    }
}
