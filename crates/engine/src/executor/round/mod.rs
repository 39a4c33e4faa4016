//! One round of executing commands, all with the same timestamp and the same view of the state.

mod outcome;
mod verdicts;

use std::collections::BTreeMap;
use std::time::Duration;

use commands::acl::Principal;
use commands::{Attempt, Context, Error, Flow, Millis, Watchdog};
use prost::Message;
use resp::{Reply, Requests};

use crate::changes::{Changes, Position};
use crate::event::{Now, Output};
use crate::executor::runs::Runs;
use crate::executor::subscribers::Subscribers;
use crate::ids::{LinkId, RunId};
use crate::limits::{LONG_COMMAND, MAX_REPLY_DELAY, TURN, UNCONTENDED_TURN};
use crate::proto::{Answer, Run, ToNode, Transaction};

/// How many expired keys and due messages one round handles before it moves on to the runs.
const SWEEP_STEPS: usize = 256;
/// Deadlines are rounded up to this interval, so that close ones share a batch and its fsync.
const SWEEP_INTERVAL_MS: u64 = 10;

pub(crate) struct Round<'a, 'c> {
    ctx: Context<'c>,
    subscribers: &'c Subscribers,
    runs: &'a mut Runs,
    changes: &'a mut Changes,
    /// Its clock times the turns. `now` stands still.
    watchdog: &'a Watchdog,
    now: Now,
    /// The open batch.
    position: Position,
    has_batches_in_flight: bool,
    /// Tells nodes which of their runs have begun to wait.
    blocked: BTreeMap<LinkId, ToNode>,
    long_commands: Vec<Output>,
}

/// How far the executor's batches have come.
pub(crate) struct Batches {
    pub open: Position,
    /// The sequence number of the last that was applied.
    pub applied: u64,
}

impl<'a, 'c> Round<'a, 'c> {
    pub(crate) fn new(
        mut ctx: Context<'c>,
        subscribers: &'c Subscribers,
        runs: &'a mut Runs,
        changes: &'a mut Changes,
        watchdog: &'a Watchdog,
        now: Now,
        Batches { open: position, applied }: Batches,
    ) -> Self {
        let has_batches_in_flight = position.sequence > applied + 1;
        let (blocked, long_commands) = Default::default();
        ctx.set_audience(subscribers.audience());
        Self {
            ctx,
            subscribers,
            runs,
            changes,
            watchdog,
            now,
            position,
            has_batches_in_flight,
            blocked,
            long_commands,
        }
    }

    /// Executes until the batch is full, nothing is left, or a turn's time has passed. New runs and
    /// committed entries then get their chance. Updates `sweep_at` to when the next sweep is due.
    pub(crate) fn fill(
        mut self,
        sweep_at: &mut Option<Millis>,
    ) -> store::Result<impl Iterator<Item = Output> + use<>> {
        self.record_unblocked_consumers()?;
        while !self.is_full(0)
            && let Some(step) = self.runs.grants.steps.pop_front()
        {
            self.carry_out(step)?;
        }
        // An interrupted script goes next, and nothing may add to the replies that it waits for.
        if !self.runs.queue.has_interrupted() {
            self.execute_all(sweep_at)?;
        } else if !self.owes_replies() && !self.is_full(0) {
            self.take_turn(self.watchdog.now())?;
        }
        self.record_unblocked_consumers()?;
        let new = self.ctx.earliest_new_deadline().map(|deadline| self.sweep_time(deadline));
        *sweep_at = [*sweep_at, new].into_iter().flatten().min();
        let blocked = self.blocked.into_iter().map(|(link, message)| Output::Send(link, message));
        Ok(blocked.chain(self.long_commands))
    }

    fn execute_all(&mut self, sweep_at: &mut Option<Millis>) -> store::Result<()> {
        if sweep_at.is_some_and(|at| at <= self.now.time) && !self.is_full(0) {
            let Runs { waiters, postponed, .. } = self.runs;
            let next =
                commands::sweep(&mut self.ctx, SWEEP_STEPS, &waiters.blocked_consumers, postponed)?;
            self.wake_touched();
            let may_have_more = self.is_full(0) || self.continue_adjusting()?;
            let next = if may_have_more { Some(Millis(0)) } else { next };
            *sweep_at = next.map(|next| self.sweep_time(next));
        }
        self.runs.waiters.wake_due(self.now.time);
        self.serve_waiters(0)?;
        let mut clock = self.watchdog.now();
        let round_ends = clock + TURN;
        while !self.is_full(0) && clock < round_ends && !self.runs.queue.has_interrupted() {
            if let Some((id, waiter)) = self.runs.waiters.next_expired(self.now) {
                self.finish(id, waiter.run.timed_out(), false);
                self.serve_waiters(0)?;
                clock = self.watchdog.now();
            } else if let Some(ended) = self.take_turn(clock)? {
                clock = ended;
            } else {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether more streams have to be adjusted to a new time or new rules.
    fn continue_adjusting(&mut self) -> store::Result<bool> {
        let has_more = commands::continue_adjusting(&mut self.ctx, SWEEP_STEPS)?;
        self.wake_touched();
        Ok(has_more)
    }

    /// Executes the next run, if there is one, and returns when it ended.
    fn take_turn(&mut self, started: Duration) -> store::Result<Option<Duration>> {
        let Some((id, link, run)) = self.runs.queue.pop() else { return Ok(None) };
        let connection = (id.node, run.connection);
        self.execute(id, link, run, started)?;
        let ended = self.watchdog.now();
        self.runs.queue.charge(connection, ended.saturating_sub(started));
        Ok(Some(ended))
    }

    fn owes_replies(&mut self) -> bool {
        self.runs.owes_replies(self.ctx.overlay(), self.has_batches_in_flight)
    }

    fn begin_attempt(&mut self, id: RunId, link: LinkId) {
        let interrupt_after = self.owes_replies().then_some(MAX_REPLY_DELAY);
        self.ctx.begin_attempt(Attempt { request: Some((link.0, id.sequence)), interrupt_after });
    }

    /// Records the consumers that have stopped waiting. Any that do not fit wait for the next
    /// batch, and so does the sweep, which must come after them.
    fn record_unblocked_consumers(&mut self) -> store::Result<()> {
        while !self.is_full(0)
            && commands::record_unblocked_consumer(
                &mut self.ctx,
                &mut self.runs.waiters.blocked_consumers,
            )?
        {}
        Ok(())
    }

    fn sweep_time(&self, deadline: Millis) -> Millis {
        if deadline < self.now.time {
            return self.now.time;
        }
        Millis((deadline.0 / SWEEP_INTERVAL_MS + 1).saturating_mul(SWEEP_INTERVAL_MS))
    }

    /// Executes a run up to its end, the end of its turn, a full batch, or a command that blocks.
    fn execute(
        &mut self,
        id: RunId,
        link: LinkId,
        run: Run,
        started: Duration,
    ) -> store::Result<()> {
        let mut clock = started;
        self.ctx.set_node_audience(self.subscribers.of_node(id.node));
        if let Some(transaction) = &run.transaction {
            self.begin_attempt(id, link);
            let is_done = self.transact(id, &run, transaction)?;
            self.time_command(&mut clock, || "exec");
            if !is_done {
                self.runs.queue.put_back(id, link, run);
            }
            return Ok(());
        }
        let turn_ends = started + if self.runs.queue.is_empty() { UNCONTENDED_TURN } else { TURN };
        let mut reply = Reply::new(run.protocol());
        let (mut executed, mut wrote, mut pops, mut keys_read) = (0, false, None, None);
        let commands = run.commands.clone();
        for arguments in Requests::new(&commands) {
            let is_retry = executed == 0 && run.is_retry();
            let reply_start = reply.len();
            self.begin_attempt(id, link);
            let outcome = self.command(&run, &arguments, is_retry, &mut reply)?;
            self.add_keys_read(&mut keys_read);
            let row = || commands::table::get().lookup(&arguments).ok();
            self.time_command(&mut clock, || row().map_or("unknown", |(row, _)| row.name));
            let redirected = self.ctx.take_redirection();
            match outcome {
                _ if redirected.is_some() && executed == 0 => {
                    self.finish(id, Answer { redirected, ..run.answer(1, reply) }, false);
                    return Ok(());
                }
                _ if self.ctx.was_interrupted() && executed == 0 => {
                    self.runs.queue.put_back(id, link, run);
                    return Ok(());
                }
                _ if self.ctx.was_interrupted() || redirected.is_some() => {
                    reply.truncate(reply_start);
                    break;
                }
                (Flow::Done, command_wrote) => {
                    wrote |= command_wrote;
                    self.note_pop(&mut pops, executed, reply_start..reply.len(), command_wrote);
                }
                (Flow::Wait(wait), _) if executed == 0 => {
                    self.note_outcome();
                    self.blocked.entry(link).or_default().blocked.push(id.sequence);
                    self.runs.waiters.add(id, run, *wait, self.now);
                    return Ok(());
                }
                // End the run here, so that the earlier replies are not delayed. The node resends
                // the blocking command as the first of a new run.
                (Flow::Wait(_), _) => {
                    self.ctx.undo();
                    break;
                }
            }
            executed += 1;
            self.wake_touched();
            self.serve_waiters(reply.len())?;
            if self.is_full(reply.len() + keys_read.as_ref().map_or(0, Message::encoded_len))
                || clock >= turn_ends
            {
                break;
            }
        }
        let messages = if executed == 0 { self.runs.batch.messages() } else { 0 };
        self.finish(id, Answer { messages, pops, keys_read, ..run.answer(executed, reply) }, wrote);
        Ok(())
    }

    /// Moves `clock` from the start of a command to its end, and reports the command if it was long.
    fn time_command(&mut self, clock: &mut Duration, name: impl FnOnce() -> &'static str) {
        let started = std::mem::replace(clock, self.watchdog.now());
        let took = clock.saturating_sub(started);
        if took >= LONG_COMMAND {
            self.long_commands.push(Output::LongCommand { name: name(), took });
        }
    }

    /// Executes a run as one step. Waiters see only its outcome. Returns false if it was interrupted.
    fn transact(&mut self, id: RunId, run: &Run, transaction: &Transaction) -> store::Result<bool> {
        self.ctx.set_principal(&Principal::from_wire(&run.caller))?;
        let writes_before = self.ctx.overlay().urgent_writes();
        let (frames, databases) = (&run.commands, &transaction.databases);
        let mut reply = Reply::new(run.protocol());
        let (mut ends, mut keys_read) = (None, None);
        if self.watches_hold(transaction)? {
            self.ctx.set_tracking(run.tracks_reads, run.author);
            let executed =
                commands::execute_transaction(&mut self.ctx, frames, databases, &mut reply);
            self.ctx.set_tracking(false, 0);
            self.add_keys_read(&mut keys_read);
            match executed {
                Ok(reply_ends) => ends = Some(reply_ends),
                Err(Error::Store(error)) => return Err(error),
                Err(_) if self.ctx.was_interrupted() => return Ok(false),
                Err(Error::Reply(cause)) => {
                    reply.truncate(0);
                    reply.error(
                        [b"EXECABORT Transaction discarded because of: ".as_slice(), &cause]
                            .concat(),
                    );
                }
            }
            self.wake_touched();
        } else {
            reply.null_array();
        }
        let answer = Answer {
            keys_read,
            redirected: self.ctx.take_redirection(),
            aborted: ends.is_none(),
            reply_ends: ends.unwrap_or_default(),
            ..run.answer(databases.len() as u32, reply)
        };
        let wrote = self.ctx.overlay().urgent_writes() > writes_before;
        self.finish(id, answer, wrote);
        self.serve_waiters(0).map(|()| true)
    }

    fn watches_hold(&mut self, transaction: &Transaction) -> store::Result<bool> {
        for watch in &transaction.watches {
            self.ctx.select(watch.db as u8);
            if self.changes.break_watch(watch)
                || !self.ctx.owns(&watch.key)?
                || commands::key_identity(&mut self.ctx, &watch.key)? != watch.identity
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Retries each ready waiter. Any that do not fit in this batch stay ready, and go first in the
    /// next batch.
    fn serve_waiters(&mut self, other_reply_bytes: usize) -> store::Result<()> {
        while !self.is_full(other_reply_bytes)
            && let Some((id, run)) = self.runs.waiters.next_ready()
        {
            let mut reply = Reply::new(run.protocol());
            let arguments = Requests::new(&run.commands).next().unwrap_or_default();
            let (outcome, mut keys_read) =
                (self.command(&run, &arguments, true, &mut reply)?, None);
            self.add_keys_read(&mut keys_read);
            match outcome {
                (Flow::Done, wrote) => {
                    let mut pops = None;
                    self.note_pop(&mut pops, 0, 0..reply.len(), wrote);
                    self.runs.waiters.remove_served(id);
                    self.wake_touched();
                    let redirected = self.ctx.take_redirection();
                    self.finish(
                        id,
                        Answer { pops, keys_read, redirected, ..run.answer(1, reply) },
                        wrote,
                    );
                }
                (Flow::Wait(wait), _) => {
                    self.note_outcome();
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
        self.ctx.set_principal(&Principal::from_wire(&run.caller))?;
        let execute = if is_retry { Context::retry } else { Context::execute };
        self.ctx.set_tracking(run.tracks_reads, run.author);
        let flow = execute(&mut self.ctx, arguments, reply)?;
        self.ctx.set_tracking(false, 0);
        Ok((flow, self.ctx.overlay().urgent_writes() > writes_before))
    }

    fn is_full(&mut self, reply_bytes: usize) -> bool {
        self.runs.is_full(self.ctx.overlay(), reply_bytes)
    }
}
