//! What a queue needs and Redis's streams lack. None of it costs anything until it is set.
//!
//! - [`timers`]: how a stream does background work, with no command to start it.
//! - [`policy`]: a group's settings, its own and those from rules.
//! - [`timeouts`]: releasing what was not acknowledged in time, and retries whose delay has ended.
//! - [`held`] and [`lanes`]: letting out one entry at a time for each value of a field.
//! - [`expiry`]: giving up on what has waited too long.
//! - [`dead_letters`] and [`replay`]: moving what has failed to another stream, and back.
//! - [`purge`]: dropping all that a group has yet to finish.
//! - [`idle_consumers`]: removing idle consumers.
//! - [`schedule`]: messages that are appended later.
//! - [`retention`]: removing entries that no group needs.
//! - [`trailer`]: carrying all this through `DUMP` and `RESTORE`.

mod dead_letters;
mod expiry;
mod held;
mod idle_consumers;
mod lanes;
mod policy;
mod purge;
mod replay;
mod retention;
mod schedule;
mod timeouts;
mod timers;
mod trailer;

use self::timers::Work;
use super::group::Group;
use super::header::Stream;
use super::id::NewId;
use crate::command::{Context, Events};
use crate::error::Result;
pub use dead_letters::{Origin, origin_of};
pub use idle_consumers::{BlockedConsumers, record_unblocked_consumer};
pub use lanes::{Intake, Standing};
pub use policy::Policy;
pub(crate) use policy::follow_rules;
pub use retention::{Retention, RetentionPolicy, Revisits};
pub(crate) use timers::run_timer;

/// How much one read may do for entries that it does not deliver.
const READ_STEPS: usize = 512;
const READ_BYTES: usize = 4 << 20;

impl Stream<'_> {
    /// Does some of what must be done before a group delivers anything. Returns whether that is all.
    pub fn prepare_to_deliver(&self, ctx: &mut Context, group: &mut Group) -> Result<bool> {
        let mut work = Work::default();
        work.allow(&ctx.txn, READ_STEPS, READ_BYTES);
        Ok(self.sort_into_lanes(&mut ctx.txn, group, &mut work)?
            && self.expire(ctx, group, &mut work)?.is_none_or(|next| next > ctx.now))
    }

    /// Appends an entry as `XADD *` does, unless the ids have run out. Returns whether it did. The
    /// caller must save the stream.
    fn push(&mut self, ctx: &mut Context, words: &[&[u8]]) -> Result<bool> {
        let Ok(id) = NewId::Generated.resolve(self.meta.last_id, ctx.now) else { return Ok(false) };
        self.append(&mut ctx.txn, id, words)?;
        self.plan_retention(ctx)?;
        ctx.count_messages(self.name, 1, 0);
        ctx.notify(Events::STREAM, "xadd", self.name)?;
        Ok(true)
    }
}
