//! Work across the data types that no client asks for: the sweep, giving back undelivered pops,
//! measuring the queues, and moving slots.

mod give_back;
pub mod queues;
pub mod shard;

pub use self::give_back::{GivenBack, give_back};
use crate::command::Context;
use crate::keyspace::{self, Due, Postponed};
use crate::time::Millis;
use crate::types::hash;
use crate::types::stream::{self, BlockedConsumers};

/// Deletes what has expired and runs the timers that are due, as if that were a command. It takes
/// about `limit` steps: one for each key, field or message. Returns the earliest deadline that
/// remains.
pub fn sweep(
    ctx: &mut Context,
    limit: usize,
    blocked_consumers: &BlockedConsumers,
    postponed: &mut Postponed,
) -> store::Result<Option<Millis>> {
    keyspace::sweep(ctx, limit, postponed, &|ctx, key, due| match due {
        Due::Timer => stream::run_timer(ctx, key, blocked_consumers),
        Due::Fields { limit } => Ok(hash::delete_expired_fields(ctx, key, limit)?),
    })
}
