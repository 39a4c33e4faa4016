//! A stream has one timer, in the index of deadlines that it shares with key expiry. The timer is
//! set to the earliest of its first scheduled message, the first of its groups' alarms, and its
//! next look at retention.
//!
//! Commands only ever bring a timer or an alarm forward, so `XACK` need not touch either. A timer
//! that fires with nothing to do only reschedules itself, and that write waits until something else
//! needs a batch.

use std::time::Duration;

use store::{Key, Txn};

use super::BlockedConsumers;
use crate::command::Context;
use crate::error::Result;
use crate::keyspace;
use crate::time::Millis;
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;

/// The most that each task may do when the timer fires, so that it delays neither the other tasks
/// nor clients.
const TASK_STEPS: usize = 128;
const TASK_BYTES: usize = 256 << 10;

/// How soon to retry appending a message to a stream that could not take it.
pub(super) const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The work that one firing of the timer has done, and the limits of its current task.
#[derive(Default)]
pub(super) struct Work {
    steps: usize,
    /// Whether it has done anything that a command can see.
    pub changed: bool,
    /// Where the current task began, and where it must end.
    first_step: usize,
    max_steps: usize,
    max_open_bytes: usize,
}

impl Work {
    pub fn begin_task(&mut self, txn: &Txn) -> &mut Self {
        self.allow(txn, TASK_STEPS, TASK_BYTES)
    }

    pub fn allow(&mut self, txn: &Txn, steps: usize, bytes: usize) -> &mut Self {
        (self.first_step, self.max_steps) = (self.steps, self.steps + steps);
        self.max_open_bytes = txn.open_bytes() + bytes;
        self
    }

    /// Counts a step, if the task may take one more. It may always take its first.
    pub fn step(&mut self, txn: &Txn) -> bool {
        let allowed = self.steps == self.first_step
            || self.steps < self.max_steps && txn.open_bytes() < self.max_open_bytes;
        self.steps += usize::from(allowed);
        allowed
    }

    /// Counts extra steps, for one that has cost as much as several.
    pub fn charge(&mut self, steps: usize) {
        self.steps += steps;
    }
}

/// Does some of what is due in a stream, and sets its timer anew. Returns how many steps it took.
pub(crate) fn run_timer(
    ctx: &mut Context,
    key: &[u8],
    blocked_consumers: &BlockedConsumers,
) -> Result<usize> {
    let (mut stream, mut work) = (Stream::open_existing(ctx, key)?, Work::default());
    let next = [
        stream.append_due(ctx, &mut work)?,
        stream.run_alarm(ctx, blocked_consumers, &mut work)?,
        stream.apply_retention(ctx, &mut work)?,
    ];
    keyspace::set_timer(ctx, &mut stream, next.into_iter().flatten().min())?;
    keyspace::save_unnoticed(ctx, &stream);
    if !work.changed {
        ctx.overlay().defer();
    }
    Ok(work.steps)
}

impl Stream<'_> {
    /// Saves a group, and sets the timers that its changes call for.
    pub fn save_group(&mut self, ctx: &mut Context, group: &mut Group) -> Result<()> {
        if let Some(at) = group.requested_alarm.take().map(|at| at.max(ctx.now))
            && group.state.alarm.is_none_or(|alarm| at.0 < alarm)
        {
            self.set_alarm(&mut ctx.txn, group, Some(at))?;
            self.wake_by(ctx, at)?;
        }
        ctx.count_messages(self.name, 0, group.finished_since_saved());
        if group.has_finished_any() {
            ctx.note_removal();
        }
        self.wake_readers(ctx, group);
        if group.save(&mut ctx.txn) {
            self.plan_retention(ctx)?;
        }
        Ok(())
    }

    fn wake_readers(&self, ctx: &mut Context, group: &mut Group) {
        if std::mem::take(&mut group.wakes_readers) {
            ctx.touch(self.name);
        }
    }

    pub fn set_alarm(&self, txn: &mut Txn, group: &mut Group, at: Option<Millis>) -> Result<()> {
        let place = |at: u64| Key::default().number(at).tail(&group.name);
        if let Some(old) = group.state.alarm {
            self.keys().alarms().delete(txn, &place(old))?;
        }
        if let Some(new) = at {
            self.keys().alarms().put(txn, &place(new.0), b"")?;
        }
        group.state.alarm = at.map(|at| at.0);
        Ok(())
    }

    /// Makes the stream's timer fire no later than `at`, and stores its header.
    pub(super) fn wake_by(&mut self, ctx: &mut Context, at: Millis) -> Result<()> {
        if self.timer().is_none_or(|timer| at.max(ctx.now) < timer) {
            keyspace::set_timer(ctx, self, Some(at))?;
        }
        keyspace::save_unnoticed(ctx, self);
        Ok(())
    }

    /// Carries out the policy of the group whose alarm is first, if that has gone off. Returns the
    /// time of the alarm that is first then.
    fn run_alarm(
        &mut self,
        ctx: &mut Context,
        blocked_consumers: &BlockedConsumers,
        work: &mut Work,
    ) -> Result<Option<Millis>> {
        let name = match self.first_alarm(&ctx.txn)? {
            Some((at, name)) if at <= ctx.now => name,
            later => return Ok(later.map(|(at, _)| at)),
        };
        let group = self.group(&ctx.txn, &name)?;
        let mut group = group.ok_or_else(|| store::Error::inconsistent("an alarm has no group"))?;
        self.update_policy(ctx, &mut group)?;
        let cursor = group.state.last_delivered;
        let next = [
            self.time_out(ctx, &mut group, work.begin_task(&ctx.txn))?,
            self.end_delays(ctx, &mut group, work.begin_task(&ctx.txn))?,
            self.expire(ctx, &mut group, work.begin_task(&ctx.txn))?,
            self.move_dead_letters(ctx, &mut group, work.begin_task(&ctx.txn))?,
            self.remove_idle_consumers(
                ctx,
                &mut group,
                blocked_consumers,
                work.begin_task(&ctx.txn),
            )?,
        ];
        self.set_alarm(&mut ctx.txn, &mut group, next.into_iter().flatten().min())?;
        if group.has_finished_any() || group.state.last_delivered > cursor {
            self.plan_retention(ctx)?;
        }
        self.wake_readers(ctx, &mut group);
        group.save(&mut ctx.txn);
        Ok(self.first_alarm(&ctx.txn)?.map(|(at, _)| at))
    }

    fn first_alarm(&self, txn: &Txn) -> Result<Option<(Millis, Vec<u8>)>> {
        let Some((place, _)) = self.keys().alarms().first_from(txn, b"")? else { return Ok(None) };
        let mut parts = Key::default().parts_of(&place)?;
        Ok(Some((Millis(parts.number()?), parts.tail().to_vec())))
    }
}

impl Group {
    pub fn request_alarm(&mut self, at: Millis) {
        self.requested_alarm = Some(self.requested_alarm.map_or(at, |wanted| wanted.min(at)));
    }
}

pub(super) fn after(time: Millis, ms: u64) -> Millis {
    time + Duration::from_millis(ms)
}
