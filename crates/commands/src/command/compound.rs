//! A *compound* command is several commands that count as one: a transaction, or a script.

use resp::Reply;
use store::Purpose;

use super::{Context, Flow, Keys, Touched, check_sizes};
use crate::error::{Error, Result};
use crate::throughput::Counts;
use crate::topics::Message;

/// As in Redis, a command that fails leaves the others standing, and none blocks. But if a limit
/// stops one command, all of them are rolled back. Otherwise a message could be taken from one key
/// and never added to the next.
///
/// Once the compound command is dropped, the context is as if one command had done it all, and
/// [`Context::undo`] takes it all back.
pub(crate) struct Compound<'g, 'c> {
    pub ctx: &'g mut Context<'c>,
    db: u8,
    is_nested: bool,
    stopped: bool,
    output_before: usize,
    /// It does not follow from `touched`, since some writes, such as `XACK`, touch no key.
    has_written: bool,
    touched: Vec<Touched>,
    published: Vec<Message>,
    counts: Counts,
    notice_bytes: usize,
}

impl<'g, 'c> Compound<'g, 'c> {
    pub(crate) fn begin(ctx: &'g mut Context<'c>, reply: &Reply) -> Self {
        let is_nested = ctx.overlay().is_in_scope();
        if !is_nested {
            ctx.queue_changes = Default::default();
        }
        ctx.overlay().begin_scope();
        Self {
            db: ctx.db,
            is_nested,
            stopped: false,
            output_before: ctx.txn.open_bytes() + reply.len(),
            has_written: false,
            touched: Vec::new(),
            published: Vec::new(),
            counts: Counts::default(),
            notice_bytes: 0,
            ctx,
        }
    }

    /// Runs a command, whose reply may be an error. After an `Err`, the compound command must be
    /// undone.
    pub(crate) fn execute(&mut self, words: &[&[u8]], reply: &mut Reply) -> Result<()> {
        let (start, writes_before) = (reply.len(), self.ctx.overlay().urgent_writes());
        match self.ctx.execute(words, reply)? {
            Flow::Done => {}
            // A command that moves one element, such as `BLMOVE`, replies as its plain form does.
            Flow::Wait(_) if self.ctx.table.lookup(words)?.0.keys == Keys::Pair => reply.null(),
            Flow::Wait(_) => reply.null_array(),
        }
        self.has_written |= self.ctx.overlay().urgent_writes() > writes_before;
        self.notice_bytes += self.ctx.notice_bytes;
        // A log entry names each key once, so touching the same key again does not count against
        // the limit.
        if let Some(repeated) = self.touched.pop_if(|it| self.ctx.touched.first() == Some(it)) {
            self.notice_bytes -= repeated.logged_bytes();
        }
        self.touched.append(&mut self.ctx.touched);
        self.published.append(&mut self.ctx.published);
        self.ctx.take_throughput().for_each(|(queue, more)| self.counts.add(queue, more));

        let own_reply = &reply.as_bytes()[start..];
        if self.ctx.stopped || Error::is_too_large(own_reply) {
            return Err(Error::new(own_reply[1..].trim_ascii_end()));
        }
        Ok(())
    }

    /// `reply_len` is that of the reply which the compound command began with.
    pub(crate) fn check_output(&self, reply_len: usize) -> Result<()> {
        let output = (self.ctx.txn.open_bytes() + reply_len).saturating_sub(self.output_before);
        check_sizes(output, self.notice_bytes)?;
        Ok(self.ctx.txn.reserve(Purpose::Reply, reply_len)?)
    }

    /// Call this last. A script inside a transaction leaves the verdict to that.
    pub(crate) fn check_quotas(&mut self) -> Result<()> {
        if self.is_nested { Ok(()) } else { std::mem::take(&mut self.ctx.queue_changes).check() }
    }

    /// Counts something else that the compound command will put in the log entry.
    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.notice_bytes += bytes;
    }

    pub(crate) fn has_changed_anything(&self) -> bool {
        self.has_written || !self.published.is_empty()
    }

    pub(crate) fn is_nested(&self) -> bool {
        self.is_nested
    }

    pub(crate) fn stop(&mut self) {
        self.stopped = true;
    }
}

impl Drop for Compound<'_, '_> {
    fn drop(&mut self) {
        self.ctx.overlay().end_scope();
        self.ctx.select(self.db);
        self.ctx.stopped |= self.stopped;
        self.ctx.script_guard.take_if(|_| !self.is_nested);
        self.ctx.output_before = self.output_before;
        self.ctx.notice_bytes = self.notice_bytes;
        self.ctx.touched = std::mem::take(&mut self.touched);
        self.ctx.published = std::mem::take(&mut self.published);
        self.ctx.counts = std::mem::take(&mut self.counts);
    }
}
