//! What `SORT`, `MEMORY` and monitoring need of lists.

use std::ops::Range;

use bytes::Bytes;
use store::Direction;

use super::elements::List;
use super::end::End;
use super::layout::{Second, stored_size};
use crate::command::Context;
use crate::error::Result;
use crate::keyspace;
use crate::time::Millis;
use crate::types::figures::Queue;
use crate::types::footprint::{Footprint, SAMPLES};
use crate::types::selection::Budget;

/// A list's figures, less its name.
pub(crate) fn measure(ctx: &mut Context, key: &[u8]) -> Result<Option<Queue>> {
    let Some(list) = List::open(ctx, key)? else { return Ok(None) };
    let length = list.len();
    let arrived = list.records.first_arrival(&ctx.txn, list.spine, Second::MAX)?;
    let arrived = Millis::from_stored(arrived.saturating_mul(1000));
    let oldest_waiting_ms = arrived.map(|arrived| ctx.now.since(arrived));
    Ok(Some(Queue { length, oldest_waiting_ms, ..Queue::default() }))
}

/// The elements at those of `positions` that exist, counted in `direction`.
pub(crate) fn elements_of(
    ctx: &mut Context,
    key: &[u8],
    direction: Direction,
    positions: Range<u64>,
) -> Result<Vec<Bytes>> {
    let Some(list) = List::open(ctx, key)? else { return Ok(Vec::new()) };
    let from = if direction == Direction::Forward { End::Left } else { End::Right };
    let (mut elements, mut budget) = (Vec::new(), Budget::default());
    list.read(&ctx.txn, from, positions, |element| {
        elements.push(budget.keep(&ctx.txn, element)?);
        Ok(())
    })?;
    Ok(elements)
}

/// Replaces whatever `key` holds with `elements`.
pub(crate) fn store(ctx: &mut Context, key: &[u8], elements: &[Bytes], event: &str) -> Result<()> {
    if elements.is_empty() {
        return keyspace::delete(ctx, key).map(drop);
    }
    let elements: Vec<&[u8]> = elements.iter().map(AsRef::as_ref).collect();
    let object = keyspace::replace(ctx, key)?;
    let mut list = List::new(ctx, object);
    list.push(&mut ctx.txn, End::Right, &elements)?;
    list.save(ctx, event)
}

pub(crate) fn footprint(ctx: &mut Context, key: &[u8]) -> Result<Option<Footprint>> {
    let Some(list) = List::open(ctx, key)? else { return Ok(None) };
    let mut sizes = Vec::new();
    list.read(&ctx.txn, End::Left, 0..SAMPLES, |element| {
        sizes.push(Ok(stored_size(element)));
        Ok(())
    })?;
    let encoding = if list.spine.len() == 1 { "listpack" } else { "quicklist" };
    Footprint::sampled(encoding, list.len(), sizes.into_iter()).map(Some)
}
