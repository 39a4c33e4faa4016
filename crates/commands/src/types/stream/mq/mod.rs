//! What a queue needs and Redis's streams lack. None of it costs anything until it is set.
//!
//! - [`timers`]: how a stream does background work, with no command to start it.
//! - [`policy`]: a group's settings, which the next three carry out.
//! - [`timeouts`]: releasing what was not acknowledged in time.
//! - [`dead_letters`]: moving what has failed too often to another stream, and back.
//! - [`idle_consumers`]: removing idle consumers.
//! - [`schedule`]: messages that are appended later.
//! - [`retention`]: removing entries that no group needs.

mod dead_letters;
mod idle_consumers;
mod policy;
mod retention;
mod schedule;
mod timeouts;
mod timers;

use super::header::Stream;
use super::id::NewId;
use crate::command::{Context, Events};
use crate::error::Result;
pub use idle_consumers::{BlockedConsumers, record_unblocked_consumer};
pub use policy::{Policy, Settings};
pub use retention::{Retention, Revisits, Rules};
pub(crate) use timers::run_timer;

impl Stream<'_> {
    /// Appends an entry as `XADD *` does, unless the ids have run out. Returns whether it did. The
    /// caller must save the stream.
    fn push(&mut self, ctx: &mut Context, words: &[&[u8]]) -> Result<bool> {
        let Ok(id) = NewId::Generated.resolve(self.meta.last_id, ctx.now) else { return Ok(false) };
        self.append(&mut ctx.txn, id, words)?;
        self.plan_retention(ctx)?;
        ctx.notify(Events::STREAM, "xadd", self.name)?;
        Ok(true)
    }
}
