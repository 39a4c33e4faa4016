//! Applies committed entries. This is all that a follower does with a write.

use std::cell::Cell;

use bytes::Bytes;
use commands::acl::Users;
use commands::throughput::{QueueId, Throughput};
use commands::{GivenBack, Touched, pubsub};
use prost::Message;
use store::{Effect, Format, Key, LARGE_WRITE_BYTES, Store, View, layout};

use crate::changes::{Changes, Position};
use crate::ids::NodeId;
use crate::outbox::OwnRuns;
use crate::proto::{self, EncodedBatch, Progress, Receipts, decode, proposal};
use crate::stored_replies::detached;

/// A log entry that holds an encoded [`proto::Proposal`].
#[derive(Clone, Debug)]
pub struct Committed {
    pub index: u64,
    pub proposal: Bytes,
}

impl Committed {
    /// The format version that this entry makes active, if it is an upgrade.
    pub fn upgrade(&self) -> store::Result<Option<Format>> {
        /// Decoding this skips over a batch, however large it is.
        #[derive(Message)]
        struct OnlyUpgrade {
            #[prost(message, optional, tag = "3")]
            upgrade: Option<proto::Upgrade>,
        }
        let upgrade = decode::<OnlyUpgrade>(self.proposal.clone())?.upgrade;
        upgrade.map(|upgrade| readable(upgrade.format)).transpose()
    }
}

/// The proposal that makes `format` the active version.
pub fn upgrade_to(format: Format) -> Bytes {
    proposal::Kind::Upgrade(proto::Upgrade { format: format.number() }).into_bytes()
}

fn readable(format: u32) -> store::Result<Format> {
    Format::readable(format)
        .map_err(|it| store::Error::Io(format!("the cluster has moved to {it}")))
}

/// The results of applying some entries that matter to this node's clients.
#[derive(Debug, Default)]
pub struct Applied {
    pub own_runs: OwnRuns,
    pub given_back: GivenBack,
    pub throughput: Vec<(Option<QueueId>, Throughput)>,
    pub touched: Vec<Touched>,
    /// The messages that the entries published, in order. Messages are numbered from zero, so the
    /// last one here has the number `Progress::messages - 1`.
    pub messages: Vec<pubsub::Message>,
    pub users_changed: bool,
    /// The shard's own record has changed, or what it exchanges with other shards.
    pub shard_changed: bool,
    pub exchange_changed: bool,
    pub(crate) openings: Vec<proto::Opening>,
    /// Whether a batch of the current reign was skipped because its parent had not been applied.
    pub(crate) broken_chain: bool,
}

pub fn load_progress(view: &View) -> store::Result<Progress> {
    decode(view.get(&layout::progress())?.unwrap_or_default())
}

/// Writes the entries' effects, the new `progress` and `also` as one atomic change. A large entry
/// takes least memory if it comes alone.
pub(crate) fn apply(
    store: &Store,
    node: NodeId,
    progress: &mut Progress,
    changes: &mut Changes,
    entries: Vec<Committed>,
    mut also: Vec<Effect>,
) -> store::Result<Applied> {
    let mut applied = Applied::default();
    let entry_bytes: usize = entries.iter().map(|entry| entry.proposal.len()).sum();
    let mut batches = Vec::new();
    for entry in &entries {
        let Some(encoded) = EncodedBatch::of(&entry.proposal)? else {
            apply_other(entry, progress, &mut applied)?;
            continue;
        };
        match encoded.head()? {
            head if head.reign != progress.reign => {}
            head if head.sequence != progress.sequence + 1 => applied.broken_chain = true,
            head => {
                progress.rewinds += u64::from(head.rewinds);
                (progress.sequence, progress.time) = (head.sequence, head.time);
                progress.messages += encoded.published().count() as u64;
                let (slot, position) =
                    (layout::receipts().number(head.receipt_slot), Position::of(progress));
                batches.push(Applicable { head, encoded, slot, position });
            }
        }
    }

    let [users_changed, shard_changed, exchange_changed] = <[Cell<bool>; 3]>::default();
    let (shard, exchange) = (layout::shard(), layout::exchange());
    also.push(Effect::put(&layout::progress(), progress.encode_to_vec()));
    let effects = batches.iter().flat_map(Applicable::effects);
    let effects = effects.chain(also.iter().map(|effect| Ok(effect.borrowed())));
    let effects = effects.inspect(|effect| {
        users_changed.update(|before| before || effect.as_ref().is_ok_and(Users::are_changed_by));
        if let Ok(Effect::Put { key, .. } | Effect::Delete { key }) = effect {
            shard_changed.update(|before| before || **key == *shard);
            exchange_changed.update(|before| before || key.first() == exchange.first());
        }
    });
    if entries.len() == 1 && entry_bytes >= LARGE_WRITE_BYTES {
        store.write_large(effects)?;
    } else {
        store.apply(effects)?;
    }
    applied.users_changed = users_changed.get();
    (applied.shard_changed, applied.exchange_changed) =
        (shard_changed.get(), exchange_changed.get());

    for Applicable { head, encoded, position, .. } in &batches {
        for touched in encoded.touched() {
            let touched = touched?;
            changes.record_applied(&touched, *position);
            applied.touched.push(touched);
        }
        for message in encoded.published() {
            applied.messages.push(message?);
        }
        applied.throughput.extend(head.throughput.iter().map(Into::into));
        applied.given_back += GivenBack { returned: head.given_back, dropped: head.dropped };
        let receipts = decode::<Receipts>(head.receipts.clone())?.receipts;
        for mut receipt in receipts.into_iter().filter(|receipt| receipt.node == node) {
            if let Some(answer) = &mut receipt.answer {
                answer.replies = detached(&answer.replies, entry_bytes);
                answer.detach();
            }
            applied.own_runs.receipts.push((receipt, head.receipt_slot));
        }
    }
    Ok(applied)
}

/// A batch that directly follows its parent.
struct Applicable {
    head: proto::Batch,
    encoded: EncodedBatch,
    /// The key of its receipts.
    slot: Key,
    position: Position,
}

impl Applicable {
    /// With the one that stores its receipts.
    fn effects(&self) -> impl Iterator<Item = store::Result<Effect<&[u8]>>> + Clone {
        let (key, value) = (&*self.slot, &*self.head.receipts);
        let receipts = (!value.is_empty()).then_some(Effect::Put { key, value });
        self.encoded.effects().chain(receipts.into_iter().map(Ok))
    }
}

fn apply_other(
    entry: &Committed,
    progress: &mut Progress,
    applied: &mut Applied,
) -> store::Result<()> {
    match decode::<proto::Proposal>(entry.proposal.clone())?.kind {
        Some(proposal::Kind::Opening(opening)) => {
            let (reign, leader) = (entry.index, opening.leader);
            *progress = Progress { reign, leader, sequence: 0, ..*progress };
            applied.openings.push(opening);
        }
        Some(proposal::Kind::Upgrade(upgrade)) => {
            progress.format = progress.format.max(readable(upgrade.format)?.number());
        }
        _ => return Err(store::Error::Io("the log holds an entry of a later version".into())),
    }
    Ok(())
}
