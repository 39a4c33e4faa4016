//! Applies committed entries. This is all that a follower does with a write.

use bytes::Bytes;
use commands::Touched;
use prost::Message;
use store::{Effect, Store, layout};

use crate::proto::{self, Progress, Receipt, Receipts, proposal};
use crate::{NodeId, decode};

/// A log entry that holds an encoded [`proto::Proposal`].
#[derive(Clone, Debug)]
pub struct Committed {
    pub index: u64,
    pub proposal: Bytes,
}

/// What some entries mean for this node's clients.
#[derive(Debug, Default)]
pub struct Applied {
    /// The receipts of this node's runs.
    pub receipts: Vec<Receipt>,
    pub touched: Vec<Touched>,
    pub(crate) openings: Vec<proto::Opening>,
    /// Whether a batch of its reign came without its parent.
    pub(crate) broken_chain: bool,
}

pub(crate) fn load_progress(store: &Store) -> store::Result<Progress> {
    decode(store.state().view().get(&layout::progress())?.unwrap_or_default())
}

/// Writes the entries' effects, the new `progress` and `also` as one atomic change.
pub(crate) fn apply(
    store: &Store,
    node: NodeId,
    progress: &mut Progress,
    entries: Vec<Committed>,
    also: Vec<Effect>,
) -> store::Result<Applied> {
    let mut applied = Applied::default();
    let mut effects = also;
    for entry in entries {
        match decode::<proto::Proposal>(entry.proposal)?.kind {
            Some(proposal::Kind::Opening(opening)) => {
                let (reign, leader) = (entry.index, opening.leader);
                *progress = Progress { reign, leader, sequence: 0, time: progress.time };
                applied.openings.push(opening);
            }
            Some(proposal::Kind::Batch(batch)) if batch.reign != progress.reign => {}
            Some(proposal::Kind::Batch(batch)) if batch.sequence != progress.sequence + 1 => {
                applied.broken_chain = true;
            }
            Some(proposal::Kind::Batch(batch)) => {
                (progress.sequence, progress.time) = (batch.sequence, batch.time);
                effects.extend(batch.effects.into_iter().map(Effect::from));
                applied.touched.extend(batch.touched.into_iter().map(Touched::from));
                if !batch.receipts.is_empty() {
                    let receipts = decode::<Receipts>(batch.receipts.clone())?.receipts;
                    applied.receipts.extend(receipts.into_iter().filter(|it| it.node == node));
                    let slot = layout::receipts().number(batch.receipt_slot);
                    effects.push(Effect::put(&slot, batch.receipts));
                }
            }
            None => {
                return Err(store::Error::Io("the log holds an entry of a later version".into()));
            }
        }
    }
    effects.push(Effect::put(&layout::progress(), progress.encode_to_vec()));
    store.write(effects)?;
    Ok(applied)
}

impl From<proto::Effect> for Effect {
    fn from(proto::Effect { key, kind }: proto::Effect) -> Self {
        match kind {
            Some(proto::effect::Kind::Value(value)) => Effect::Put { key, value },
            Some(proto::effect::Kind::DeleteUntil(end)) => Effect::DeleteRange { start: key, end },
            None => Effect::Delete { key },
        }
    }
}

impl From<Effect> for proto::Effect {
    fn from(effect: Effect) -> Self {
        use proto::effect::Kind;
        let (key, kind) = match effect {
            Effect::Put { key, value } => (key, Some(Kind::Value(value))),
            Effect::DeleteRange { start, end } => (start, Some(Kind::DeleteUntil(end))),
            Effect::Delete { key } => (key, None),
        };
        Self { key, kind }
    }
}

impl From<proto::Touched> for Touched {
    fn from(touched: proto::Touched) -> Self {
        Self { db: u8::try_from(touched.db).unwrap_or_default(), key: touched.key }
    }
}

impl From<Touched> for proto::Touched {
    fn from(touched: Touched) -> Self {
        Self { db: touched.db.into(), key: touched.key }
    }
}
