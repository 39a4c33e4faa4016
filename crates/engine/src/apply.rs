//! Applies committed entries. This is all that a follower does with a write.

use bytes::Bytes;
use commands::acl::Users;
use commands::{GivenBack, Touched, pubsub};
use prost::Message;
use store::{Effect, Format, Store, View, Write, layout};

use crate::changes::{Changes, Position};
use crate::ids::NodeId;
use crate::outbox::OwnRuns;
use crate::proto::{self, Progress, Receipts, decode, proposal};

/// Room in a write for what applying adds to an entry's effects: its receipts' key, and the progress.
const OWN_EFFECTS_BYTES: usize = 128;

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
    pub touched: Vec<Touched>,
    /// The messages that the entries published, in order. Messages are numbered from zero, so the
    /// last one here has the number `Progress::messages - 1`.
    pub messages: Vec<pubsub::Message>,
    pub users_changed: bool,
    pub(crate) openings: Vec<proto::Opening>,
    /// Whether a batch of the current reign was skipped because its parent had not been applied.
    pub(crate) broken_chain: bool,
}

pub fn load_progress(view: &View) -> store::Result<Progress> {
    decode(view.get(&layout::progress())?.unwrap_or_default())
}

/// Writes the entries' effects, the new `progress` and `also` as one atomic change.
pub(crate) fn apply(
    store: &Store,
    node: NodeId,
    progress: &mut Progress,
    changes: &mut Changes,
    entries: Vec<Committed>,
    also: Vec<Effect>,
) -> store::Result<Applied> {
    let mut applied = Applied::default();
    let sizes =
        entries.iter().map(|entry| entry.proposal.len()).chain(also.iter().map(Effect::size));
    let mut write = Write::with_capacity(sizes.map(|bytes| bytes + OWN_EFFECTS_BYTES).sum());
    also.into_iter().for_each(|effect| write.add(effect));
    for entry in entries {
        match decode::<proto::Proposal>(entry.proposal)?.kind {
            Some(proposal::Kind::Opening(opening)) => {
                let (reign, leader) = (entry.index, opening.leader);
                *progress = Progress { reign, leader, sequence: 0, ..*progress };
                applied.openings.push(opening);
            }
            Some(proposal::Kind::Batch(batch)) if batch.reign != progress.reign => {}
            Some(proposal::Kind::Batch(batch)) if batch.sequence != progress.sequence + 1 => {
                applied.broken_chain = true;
            }
            Some(proposal::Kind::Batch(batch)) => {
                progress.rewinds += u64::from(batch.rewinds);
                (progress.sequence, progress.time) = (batch.sequence, batch.time);
                for encoded in batch.effects {
                    let effect = Effect::from(decode::<proto::Effect>(encoded)?);
                    applied.users_changed |= Users::are_changed_by(&effect);
                    write.add(effect);
                }
                for touched in batch.touched.into_iter().map(Touched::from) {
                    changes.record(&touched, Position::of(progress));
                    applied.touched.push(touched);
                }
                applied.given_back +=
                    GivenBack { returned: batch.given_back, dropped: batch.dropped };
                progress.messages += batch.published.len() as u64;
                applied.messages.extend(batch.published.into_iter().map(Into::into));
                if !batch.receipts.is_empty() {
                    let receipts = decode::<Receipts>(batch.receipts.clone())?.receipts;
                    applied
                        .own_runs
                        .receipts
                        .extend(receipts.into_iter().filter(|it| it.node == node));
                    let slot = layout::receipts().number(batch.receipt_slot);
                    write.add(Effect::put(&slot, batch.receipts));
                }
            }
            Some(proposal::Kind::Upgrade(upgrade)) => {
                progress.format = progress.format.max(readable(upgrade.format)?.number());
            }
            None => {
                return Err(store::Error::Io("the log holds an entry of a later version".into()));
            }
        }
    }
    write.add(Effect::put(&layout::progress(), progress.encode_to_vec()));
    store.commit(write)?;
    Ok(applied)
}
