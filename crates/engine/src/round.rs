//! One stretch of executing commands, at one time and over one view of the state.

use std::collections::BTreeMap;

use commands::{Context, Flow};
use resp::{Reply, Requests};

use crate::proto::{Answer, Run, ToNode};
use crate::runs::Runs;
use crate::{LinkId, Now, RunId};

pub(crate) struct Round<'a, 'c> {
    ctx: Context<'c>,
    runs: &'a mut Runs,
    now: Now,
    proposed: u64,
    /// Tells nodes which of their runs have begun to wait.
    blocked: BTreeMap<LinkId, ToNode>,
}

impl<'a, 'c> Round<'a, 'c> {
    /// `proposed` is the sequence number of the last batch proposed.
    pub(crate) fn new(ctx: Context<'c>, runs: &'a mut Runs, now: Now, proposed: u64) -> Self {
        Self { ctx, runs, now, proposed, blocked: BTreeMap::new() }
    }

    /// Executes until the batch is full or nothing is left. Returns what to tell the nodes.
    pub(crate) fn fill(mut self) -> store::Result<BTreeMap<LinkId, ToNode>> {
        self.runs.waiters.wake_due(self.now.time);
        self.serve_waiters(0)?;
        while !self.is_full(0) {
            if let Some((id, waiter)) = self.runs.waiters.next_expired(self.now) {
                self.finish(id, waiter.run.timed_out(), false);
                self.serve_waiters(0)?;
            } else if let Some(next @ (id, link)) = self.runs.order.pop_front() {
                if let Some(run) = self.runs.queued.remove(&next) {
                    self.execute(id, link, run)?;
                }
            } else {
                break;
            }
        }
        Ok(self.blocked)
    }

    /// Executes a run up to its end, a full batch, or a command that blocks.
    fn execute(&mut self, id: RunId, link: LinkId, run: Run) -> store::Result<()> {
        let mut reply = Reply::new(run.protocol());
        let (mut executed, mut wrote) = (0, false);
        let commands = run.commands.clone();
        for arguments in Requests::new(&commands) {
            let is_retry = executed == 0 && run.waited_ms > 0;
            match self.command(&run, &arguments, is_retry, &mut reply)? {
                (Flow::Done, command_wrote) => wrote |= command_wrote,
                (Flow::Wait(wait), _) if executed == 0 => {
                    self.note_touched();
                    self.blocked.entry(link).or_default().blocked.push(id.sequence);
                    self.runs.waiters.add(id, run, *wait, self.now);
                    return Ok(());
                }
                // The replies so far must not wait with it. It comes again, first in its run.
                (Flow::Wait(_), _) => {
                    self.ctx.undo();
                    break;
                }
            }
            executed += 1;
            self.wake_touched();
            self.serve_waiters(reply.len())?;
            if self.is_full(reply.len()) {
                break;
            }
        }
        self.finish(id, run.answer(executed, reply), wrote);
        Ok(())
    }

    /// Gives each ready waiter another try. Those that do not fit stay ready, and go first in
    /// the next batch.
    fn serve_waiters(&mut self, other_reply_bytes: usize) -> store::Result<()> {
        while !self.is_full(other_reply_bytes)
            && let Some((id, run)) = self.runs.waiters.next_ready()
        {
            let mut reply = Reply::new(run.protocol());
            let arguments = Requests::new(&run.commands).next().unwrap_or_default();
            match self.command(&run, &arguments, true, &mut reply)? {
                (Flow::Done, wrote) => {
                    self.runs.waiters.remove(id);
                    self.wake_touched();
                    self.finish(id, run.answer(1, reply), wrote);
                }
                (Flow::Wait(wait), _) => {
                    self.note_touched();
                    self.runs.waiters.set_wake(id, wait.wake_at);
                }
            }
        }
        Ok(())
    }

    /// Executes one command, and says whether it wrote anything that must be durable.
    fn command(
        &mut self,
        run: &Run,
        arguments: &[&[u8]],
        is_retry: bool,
        reply: &mut Reply,
    ) -> store::Result<(Flow, bool)> {
        let writes_before = self.ctx.overlay().urgent_writes();
        self.ctx.select(run.database());
        let execute = if is_retry { Context::retry } else { Context::execute };
        let flow = execute(&mut self.ctx, arguments, reply)?;
        Ok((flow, self.ctx.overlay().urgent_writes() > writes_before))
    }

    fn note_touched(&mut self) {
        self.ctx.touched().iter().for_each(|touched| self.runs.batch.add_touched(touched));
    }

    fn wake_touched(&mut self) {
        self.note_touched();
        self.ctx.touched().iter().for_each(|touched| self.runs.waiters.wake(touched));
    }

    fn finish(&mut self, id: RunId, answer: Answer, wrote: bool) {
        if wrote {
            self.runs.receipts.add(id, answer.clone());
            self.runs.batch.add_receipt(id, answer);
        } else if let Some(link) = self.runs.links.of(id.node) {
            let batch_follows = self.ctx.overlay().urgent_writes() > 0;
            self.runs.held.push(link, answer, self.proposed, batch_follows);
        }
    }

    fn is_full(&mut self, reply_bytes: usize) -> bool {
        self.runs.is_full(self.ctx.overlay(), reply_bytes)
    }
}
