//! Streams and their consumer groups.
//!
//! [`handlers`] parse commands and shape replies. The other modules are the data type, and read
//! well in this order:
//!
//! - [`layout`]: which key holds what.
//! - [`header`]: a stream's counters.
//! - [`chunk`], [`span`] and [`entries`]: how entries are stored, found and removed.
//! - [`finder`]: looking up many entries by id.
//! - [`group`], [`record`], [`pending`] and [`lag`]: cursors, consumers, and what they have yet to
//!   acknowledge.
//! - [`trim`]: deleting entries with regard to the groups.
//! - [`idempotence`]: recognising a message that its producer sends twice.
//! - [`mq`]: what Redis lacks: redelivery, ordering, dead letters, scheduled messages and retention.
//! - [`adjust`]: following the time when it goes back, and the rules when they change.
//! - [`dump`](mod@dump): `DUMP` and `RESTORE`.
//! - [`readers`] and [`figures`]: what monitoring shows of a stream.

mod adjust;
mod chunk;
mod dump;
mod entries;
mod figures;
mod finder;
mod group;
mod handlers;
mod header;
mod id;
mod idempotence;
mod lag;
mod layout;
mod mq;
mod pending;
mod readers;
mod record;
mod span;
mod trim;

use crate::error::Result;
pub(crate) use adjust::begin_adjusting;
pub use adjust::{begin_rewind, continue_adjusting};
pub(crate) use dump::{dump, restore};
pub(crate) use figures::{DeadLetterCounts, footprint, measure, measure_consumers};
pub use handlers::readers_of;
pub(crate) use handlers::{COMMANDS, MQ_COMMANDS};
pub use mq::{BlockedConsumers, Origin, origin_of, record_unblocked_consumer};
pub(crate) use mq::{follow_rules, run_timer};
pub use readers::{LIVE_FOR, ReaderId, Readers};

/// Flattens a result that holds an iterator: yields the iterator's items, or else the error.
fn flatten<T>(items: Result<impl Iterator<Item = Result<T>>>) -> impl Iterator<Item = Result<T>> {
    let (items, failure) = match items {
        Ok(items) => (Some(items), None),
        Err(error) => (None, Some(Err(error))),
    };
    items.into_iter().flatten().chain(failure)
}

/// Turns a predicate on items into a predicate on results that is true for errors, so that `filter`
/// and `take_while` do not swallow them.
fn failed_or<T>(test: impl Fn(&T) -> bool) -> impl Fn(&Result<T>) -> bool {
    move |item| item.as_ref().map_or(true, &test)
}
