//! A shard's leader takes what the shard has for others to them, and then drops it.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cluster::Error;
use commands::shard::{Change, Delivery, outgoing};
use commands::sharding::{Envelope, Kind, ShardState};
use futures::future::join_all;
use tokio::time::sleep;

use super::RETRY_DELAY;
use crate::shard::Shard;

const DROP_INTERVAL: Duration = Duration::from_secs(1);
/// A shard that has not taken a message in this time misses it, and disconnects its subscribers.
const MESSAGE_LIFE_MS: u64 = 30_000;

/// Each shard is served by itself, so that one that is down holds up no other.
pub(super) async fn deliver(shard: &Shard) {
    let names = |state: &ShardState| {
        Vec::from_iter(
            state
                .topology
                .members
                .iter()
                .map(|it| (it.name.clone(), !state.topology.is_active(&it.name))),
        )
    };
    loop {
        let members = names(&*shard.state_when(|_| true).await);
        let listeners =
            members.iter().filter(|(name, is_removed)| !is_removed && *name != shard.config.name);
        let sent = BTreeMap::from_iter(listeners.map(|(name, _)| (name, AtomicU64::new(0))));
        let messages = join_all(sent.iter().map(|(name, sent)| send_messages(shard, name, sent)));
        let letters = join_all(
            members.iter().map(|(name, is_removed)| send_letters(shard, name, *is_removed)),
        );
        let taken_by_all = || sent.values().map(|sent| sent.load(Relaxed)).min().unwrap_or(0);
        tokio::select! {
            _ = shard.state_when(|state| names(state) != members) => {}
            _ = async { tokio::join!(messages, letters, drop_messages(shard, taken_by_all)) } => {}
        }
    }
}

async fn send_messages(shard: &Shard, to: &str, sent: &AtomicU64) {
    loop {
        let envelopes = next(shard, Kind::Message, sent.load(Relaxed)).await;
        let last = envelopes.last().map_or(0, |envelope| envelope.number);
        match send(shard, to, envelopes).await {
            Ok(()) => sent.store(last, Relaxed),
            Err(_) => sleep(RETRY_DELAY).await,
        }
    }
}

async fn send_letters(shard: &Shard, to: &str, is_removed: bool) {
    let mut after = 0;
    loop {
        for letter in next(shard, Kind::Letter, after).await {
            after = letter.number;
            if letter.to != to {
                continue;
            }
            // A shard writes to itself what has to wait for the end of a move.
            if to == shard.config.name {
                sleep(RETRY_DELAY).await;
            }
            let is_needed = !is_removed || letter.returned.is_some();
            while (is_needed && send(shard, to, vec![letter.clone()]).await.is_err())
                || shard.change(Change::DropLetter(letter.number)).await.is_err()
            {
                sleep(RETRY_DELAY).await;
            }
        }
    }
}

async fn send(shard: &Shard, to: &str, envelopes: Vec<Envelope>) -> Result<(), Error> {
    shard
        .change_in(
            to,
            Change::Deliver(Delivery {
                from: format!("{}/{:x}", shard.config.name, shard.cluster()),
                envelopes,
            }),
        )
        .await
}

/// Waits until there are some envelopes after this number.
async fn next(shard: &Shard, kind: Kind, after: u64) -> Vec<Envelope> {
    let mut changes = shard.node.admin().exchange();
    loop {
        match shard.node.admin().inspect(move |ctx| outgoing(ctx, kind, after)).await {
            Ok(envelopes) if !envelopes.is_empty() => return envelopes,
            Ok(_) if changes.changed().await.is_ok() => {}
            _ => sleep(RETRY_DELAY).await,
        }
    }
}

async fn drop_messages(shard: &Shard, taken_by_all: impl Fn() -> u64) {
    let mut dropped = 0;
    loop {
        next(shard, Kind::Message, dropped).await;
        sleep(DROP_INTERVAL).await;
        let mut through = taken_by_all().max(dropped);
        let through = shard.node.admin().inspect(move |ctx| {
            let now = ctx.now().0;
            let is_old = |envelope: &&Envelope| envelope.time.abs_diff(now) > MESSAGE_LIFE_MS;
            while let Some(old) =
                outgoing(ctx, Kind::Message, through)?.iter().take_while(is_old).last()
            {
                through = old.number;
            }
            Ok(through)
        });
        if let Ok(through) = through.await
            && through > dropped
            && shard.change(Change::DropMessages(through)).await.is_ok()
        {
            dropped = through;
        }
    }
}
