//! The steps of a move, at its source and at its target.
//!
//! The source alone decides a step: it hands the slots over at the step's epoch, or keeps them at that
//! epoch. The target learns which as it learns anything else, and then serves the keys or deletes them.

use prost::Message;

use super::{Complete, Expect, StepId, Store, checksum_with};
use crate::command::Context;
use crate::error::{Error, Result};
use crate::keyspace::{self, Piece};
use crate::sharding::{Arrival, Move, SLOTS, ShardState, Slot, Topology};

pub(super) fn learn(state: &mut ShardState, heard: &Topology) -> Result<()> {
    if heard.id != state.topology.id {
        return Err(Error::new(format!("ERR {} is a shard of another cluster", state.name)));
    }
    let mut had = state.stored_slots();
    state.topology.merge(heard);
    let (name, topology) = (&state.name, &state.topology);
    let is_decided = |it: &mut Arrival| {
        it.step.slots.iter().all(|slot| topology.claim(*slot).1 >= it.step.epoch)
    };
    let mut unwanted = Vec::new();
    if let Some(Arrival { step, is_complete, .. }) = state.arriving.take_if(is_decided) {
        let is_ours = |slot: &Slot| is_complete && topology.claim(*slot) == (name, step.epoch);
        let (ours, others): (Vec<_>, Vec<_>) = step.slots.iter().copied().partition(is_ours);
        (had, unwanted) = (union(had, ours), others);
    }
    state.missing = topology
        .slots_of(name)
        .into_iter()
        .filter(|slot| had.binary_search(slot).is_err())
        .collect();
    state.wanted.retain(|wanted| topology.takes_slots(&wanted.peer));
    delete_later(state, unwanted);
    Ok(())
}

/// Whatever the shard was doing when its backup was made is over. Its slots get an epoch above that of any step
/// that it may have begun since, which ends the wait of that step's target.
pub(super) fn rejoin(state: &mut ShardState, heard: &Topology, cluster: u64) -> Result<()> {
    let mut had = state.stored_slots();
    learn(state, heard)?;
    state.topology.update_member(&state.name, |member| member.cluster = cluster);
    let own = state.topology.slots_of(&state.name);
    had.retain(|slot| own.binary_search(slot).is_err());
    let unfinished = state.arriving.take().map(|arrival| arrival.step.slots).unwrap_or_default();
    delete_later(state, union(had, unfinished));
    state.topology.assign(&own, &state.name, state.topology.epoch() + 2);
    (state.wanted, state.leaving, state.is_frozen, state.cluster) =
        (Vec::new(), None, false, cluster);
    Ok(())
}

/// It replaces any earlier wish for those slots. With none, it only forgets the last failure.
pub(super) fn want(state: &mut ShardState, mut wanted: Move) -> Result<()> {
    if !wanted.slots.is_empty() && !state.topology.takes_slots(&wanted.peer) {
        return Err(Error::new(format!("ERR {} is no shard, or is being removed", wanted.peer)));
    }
    wanted.slots = union(wanted.slots, Vec::new());
    forget_wanted(state, &wanted.slots);
    let own = state.own_slots();
    wanted.slots.retain(|slot| own.binary_search(slot).is_ok() && wanted.peer != state.name);
    state.wanted.extend(Some(wanted).filter(|it| !it.slots.is_empty()));
    state.failure.clear();
    Ok(())
}

pub(super) fn give_up(state: &mut ShardState, reason: String) {
    state.wanted.drain(..state.wanted.len().min(1));
    state.failure = reason;
}

pub(super) fn begin(state: &mut ShardState, step: Move) -> Result<()> {
    let own = state.own_slots();
    let is_ours =
        |slot: &Slot| own.binary_search(slot).is_ok() && state.topology.claim(*slot).1 < step.epoch;
    if state.leaving.is_some() || !step.slots.is_sorted() || !step.slots.iter().all(is_ours) {
        return Err(superseded());
    }
    state.leaving = Some(step);
    Ok(())
}

pub(super) fn freeze(state: &mut ShardState, epoch: u64) -> Result<()> {
    state.leaving.as_ref().filter(|step| step.epoch == epoch).ok_or_else(superseded)?;
    state.is_frozen = true;
    Ok(())
}

pub(super) fn hand_over(state: &mut ShardState, epoch: u64) -> Result<()> {
    let is_frozen = std::mem::take(&mut state.is_frozen);
    let step =
        state.leaving.take_if(|step| is_frozen && step.epoch == epoch).ok_or_else(superseded)?;
    state.topology.assign(&step.slots, &step.peer, epoch);
    forget_wanted(state, &step.slots);
    delete_later(state, step.slots);
    Ok(())
}

pub(super) fn undo(state: &mut ShardState, epoch: u64) {
    if let Some(step) = state.leaving.take_if(|step| step.epoch == epoch) {
        state.topology.assign(&step.slots, &state.name, epoch);
        state.is_frozen = false;
    }
}

pub(super) fn expect(state: &mut ShardState, Expect { step, topology }: Expect) -> Result<()> {
    learn(state, &topology)?;
    if state.arriving.as_ref().is_some_and(|arrival| arrival.step == step) {
        return Ok(());
    }
    if !state.topology.takes_slots(&state.name) || state.is_replaced() {
        return Err(Error::new(format!("ERR {} has been removed or replaced", state.name)));
    }
    let is_open = |slot: &Slot| {
        *slot < SLOTS
            && matches!(state.topology.claim(*slot), (owner, epoch) if owner == step.peer && epoch < step.epoch)
    };
    if !step.slots.is_sorted() || !step.slots.iter().all(is_open) {
        return Err(superseded());
    }
    if state.arriving.is_some() || state.to_delete.iter().any(|slot| step.has(*slot)) {
        return Err(Error::new(format!("TRYAGAIN {} is busy with an earlier move", state.name)));
    }
    state.arriving = Some(Arrival { step, ..Arrival::default() });
    Ok(())
}

pub(super) fn store(
    ctx: &mut Context,
    state: &mut ShardState,
    Store { step, number, piece }: Store,
) -> Result<()> {
    if ctx.disk_full {
        return Err(Error::new(format!("ERR a disk of {} is nearly full", state.name)));
    }
    let arrival = arrival(state, &step).filter(|it| number <= it.pieces).ok_or_else(superseded)?;
    if number == arrival.pieces {
        (arrival.pieces, arrival.checksum) = (number + 1, checksum_with(arrival.checksum, &piece));
        keyspace::store_piece(ctx, &arrival.step.slots, Piece::decode(piece)?)?;
    }
    Ok(())
}

pub(super) fn complete(
    ctx: &mut Context,
    state: &mut ShardState,
    complete: Complete,
) -> Result<()> {
    // Otherwise a key that had expired at the source could be there again.
    if ctx.now.0 < complete.frozen_at {
        return Err(Error::new(format!(
            "TRYAGAIN the clocks of {} are behind the source's",
            state.name
        )));
    }
    let arrival = arrival(state, &complete.step).ok_or_else(superseded)?;
    if (arrival.pieces, arrival.checksum) != (complete.pieces, complete.checksum) {
        return Err(Error::new("ERR the target does not have what the source has sent"));
    }
    arrival.is_complete = true;
    Ok(ctx.skip_ids_through(complete.last_id)?)
}

pub(super) fn delete_some(ctx: &mut Context, state: &mut ShardState) -> Result<()> {
    match keyspace::delete_some(ctx, &state.to_delete, &state.deleted_through)? {
        Some(next) => state.deleted_through = next,
        None => (state.to_delete, state.deleted_through) = Default::default(),
    }
    Ok(())
}

fn arrival<'s>(state: &'s mut ShardState, id: &StepId) -> Option<&'s mut Arrival> {
    state.arriving.as_mut().filter(|it| (&it.step.peer, it.step.epoch) == (&id.source, id.epoch))
}

fn forget_wanted(state: &mut ShardState, slots: &[Slot]) {
    state
        .wanted
        .iter_mut()
        .for_each(|it| it.slots.retain(|slot| slots.binary_search(slot).is_err()));
    state.wanted.retain(|wanted| !wanted.slots.is_empty());
}

fn delete_later(state: &mut ShardState, slots: Vec<Slot>) {
    if !slots.is_empty() {
        state.to_delete = union(std::mem::take(&mut state.to_delete), slots);
        state.deleted_through.clear();
    }
}

fn union(mut slots: Vec<Slot>, more: Vec<Slot>) -> Vec<Slot> {
    slots.extend(more);
    slots.sort_unstable();
    slots.dedup();
    slots
}

fn superseded() -> Error {
    Error::new("ERR this step of the move has been superseded")
}
