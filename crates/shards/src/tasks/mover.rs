//! The source's leader moves the slots that are wanted elsewhere, a step at a time.
//!
//! A step that it finds under way, whether from an earlier leader or from its own failure, is undone
//! and taken again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::Error;
use commands::shard::{Change, Complete, Cursor, Expect, StepId, Store, checksum_with, read_piece};
use commands::sharding::{Move, ShardState};
use prost::Message;
use tokio::time::sleep;

use super::RETRY_DELAY;
use crate::shard::Shard;

/// A step's slots pause while they are copied. Their size is not known beforehand, so each step takes as
/// many as would have made this much in the last one.
const STEP_BYTES: usize = 4 << 20;
const FIRST_STEP_SLOTS: usize = 4;
const MAX_STEP_SLOTS: usize = 512;
/// A move whose steps have failed for this long is given up.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long a step waits for a target that is busy, and with its slots frozen for one whose clocks are behind.
const BUSY_WAIT: Duration = Duration::from_secs(20);
const CLOCK_WAIT: Duration = Duration::from_secs(3);
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(20);

pub(super) async fn move_slots(shard: &Shard) {
    let (mut count, mut failing_since) = (FIRST_STEP_SLOTS, None);
    loop {
        let state =
            shard.state_when(|state| state.leaving.is_some() || !state.wanted.is_empty()).await;
        let outcome = match (&state.leaving, state.wanted.first()) {
            (None, Some(Move { slots, peer, .. })) => {
                let slots = slots[..slots.len().min(count)].to_vec();
                let step = Move { slots, peer: peer.clone(), epoch: state.topology.epoch() + 1 };
                let (taken, is_last) = (step.slots.len(), state.wanted[0].slots.len() <= count);
                take_step(shard, &state, step).await.map(|bytes| {
                    let next =
                        (taken * STEP_BYTES / bytes.max(1)).clamp(1, MAX_STEP_SLOTS.min(4 * taken));
                    (count, failing_since) = (if is_last { FIRST_STEP_SLOTS } else { next }, None);
                })
            }
            (step, _) => {
                shard.change(Change::Undo(step.as_ref().map_or(0, |it| it.epoch))).await.map(drop)
            }
        };
        let Err(error) = outcome else { continue };
        // The slots thaw before anything else is waited for.
        if let Some(step) = shard.state().and_then(|state| state.leaving.clone()) {
            shard.change(Change::Undo(step.epoch)).await.ok();
        }
        if failing_since.is_none() {
            tracing::warn!(%error, "a step of a move of slots has failed, and will be taken again");
        }
        if failing_since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE {
            tracing::warn!(%error, "gave up a move of slots");
            shard.change(Change::GiveUp(error.to_string())).await.ok();
            failing_since = None;
        }
        sleep(RETRY_DELAY).await;
    }
}

/// Returns how many bytes it has copied.
async fn take_step(shard: &Shard, state: &ShardState, step: Move) -> Result<usize, Error> {
    let Move { slots, peer: target, epoch } = step.clone();
    let (id, slots) = (StepId { source: state.name.clone(), epoch }, Arc::<[_]>::from(slots));
    shard.change(Change::Begin(step.clone())).await?;
    let expect = Expect {
        step: Move { peer: state.name.clone(), ..step },
        topology: state.topology.clone(),
    };
    insist(shard, &target, Change::Expect(expect), BUSY_WAIT).await?;

    let (started, frozen_at) = (Instant::now(), shard.change(Change::Freeze(epoch)).await?);
    let (mut next, mut pieces, mut checksum, mut bytes) = (Some(Cursor::default()), 0, 0, 0);
    while let Some(cursor) = next {
        let slots = slots.clone();
        let (piece, after) =
            shard.node.admin().inspect(move |ctx| read_piece(ctx, &slots, &cursor)).await?;
        let piece = piece.encode_to_vec();
        next = after;
        if !piece.is_empty() {
            (checksum, bytes) = (checksum_with(checksum, &piece), bytes + piece.len());
            shard
                .change_in(
                    &target,
                    Change::Store(Store { step: id.clone(), number: pieces, piece: piece.into() }),
                )
                .await?;
            pieces += 1;
        }
    }
    let last_id = shard.node.admin().inspect(|ctx| Ok(ctx.last_id()?)).await?;
    let complete = Complete { step: id, pieces, checksum, frozen_at, last_id };
    insist(shard, &target, Change::Complete(complete), CLOCK_WAIT).await?;
    shard.change(Change::HandOver(epoch)).await?;

    // The target would hear of it anyway, but its clients are waiting.
    if let Some(state) = shard.state() {
        shard.change_in(&target, Change::Learn(state.topology.clone())).await.ok();
    }
    let paused_ms = started.elapsed().as_millis() as u64;
    tracing::info!(
        first = slots.first(),
        count = slots.len(),
        to = target,
        bytes,
        paused_ms,
        "handed over slots"
    );
    Ok(bytes)
}

/// Makes a change in the target, which may ask to be tried again for up to `limit`.
async fn insist(shard: &Shard, target: &str, change: Change, limit: Duration) -> Result<(), Error> {
    let started = Instant::now();
    loop {
        match shard.change_in(target, change.clone()).await {
            Err(Error::Config(refusal))
                if refusal.starts_with("TRYAGAIN") && started.elapsed() < limit =>
            {
                sleep(BUSY_RETRY_DELAY).await;
            }
            outcome => return outcome,
        }
    }
}

pub(super) async fn delete_keys(shard: &Shard) {
    loop {
        shard.state_when(|state| !state.to_delete.is_empty()).await;
        if shard.change(Change::DeleteSome(())).await.is_err() {
            sleep(RETRY_DELAY).await;
        }
    }
}
