//! `MQ.SHARD`: the changes that nodes make to a shard's state. Each is one entry of the shard's log, and
//! may safely be sent again.

mod delivery;
mod inspect;
mod moves;
mod settings;

use prost::{Message, Oneof};
use resp::{Reply, Request};
use store::layout;

pub use self::inspect::{
    Contents, SlotSizes, contents, count_keys_in_slot, keys_in_slot, outgoing, slot_sizes,
};
pub use self::settings::Settings;
use crate::command::{Args, Context, DATABASES, Touched};
use crate::error::{Error, Result};
use crate::keyspace;
pub use crate::keyspace::{Cursor, Piece, read_piece};
use crate::sharding::{Envelope, Move, SLOTS, ShardState, Topology};
use crate::time::Millis;
use crate::types::stream;

#[derive(Clone, PartialEq, Message)]
struct Wrapper {
    #[prost(
        oneof = "Change",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18"
    )]
    change: Option<Change>,
}

/// A number alone is the epoch of a step, unless it says otherwise.
#[derive(Clone, PartialEq, Oneof)]
pub enum Change {
    /// Makes the cluster a shard.
    #[prost(message, tag = "1")]
    Join(Join),
    /// Takes in what another shard knows.
    #[prost(message, tag = "2")]
    Learn(Topology),
    #[prost(message, tag = "3")]
    ReplaceSettings(Settings),

    // At the source of a move, in this order.
    #[prost(message, tag = "4")]
    Want(Move),
    #[prost(message, tag = "5")]
    Begin(Move),
    #[prost(uint64, tag = "6")]
    Freeze(u64),
    /// The commit point of a step.
    #[prost(uint64, tag = "7")]
    HandOver(u64),
    #[prost(uint64, tag = "8")]
    Undo(u64),
    /// Drops the first move that is wanted, for this reason.
    #[prost(string, tag = "9")]
    GiveUp(String),

    // At the target, in this order.
    #[prost(message, tag = "10")]
    Expect(Expect),
    #[prost(message, tag = "11")]
    Store(Store),
    #[prost(message, tag = "12")]
    Complete(Complete),
    /// At either: deletes some of the keys that have left, or will not stay.
    #[prost(message, tag = "13")]
    DeleteSome(()),

    #[prost(message, tag = "14")]
    Deliver(Delivery),
    /// Drops the letter with this number, and the messages up to this one.
    #[prost(uint64, tag = "15")]
    DropLetter(u64),
    #[prost(uint64, tag = "16")]
    DropMessages(u64),

    /// After a restore or a recovery, with all that the other shards know.
    #[prost(message, tag = "17")]
    Rejoin(Join),
    /// Serves the slots whose keys are missing, as empty.
    #[prost(message, tag = "18")]
    AcceptLoss(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct Join {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, required, tag = "2")]
    pub topology: Topology,
    /// Without any, it keeps its own.
    #[prost(message, optional, tag = "3")]
    pub settings: Option<Settings>,
    #[prost(fixed64, tag = "4")]
    pub cluster: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Expect {
    #[prost(message, required, tag = "1")]
    pub step: Move,
    /// The source's, which shows what has become of its earlier steps.
    #[prost(message, required, tag = "2")]
    pub topology: Topology,
}

#[derive(Clone, PartialEq, Message)]
pub struct Store {
    #[prost(message, required, tag = "1")]
    pub step: StepId,
    /// From zero on.
    #[prost(uint64, tag = "2")]
    pub number: u64,
    /// An encoded [`Piece`].
    #[prost(bytes = "bytes", tag = "3")]
    pub piece: bytes::Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct Complete {
    #[prost(message, required, tag = "1")]
    pub step: StepId,
    #[prost(uint64, tag = "2")]
    pub pieces: u64,
    #[prost(fixed64, tag = "3")]
    pub checksum: u64,
    /// The source's time when it froze the slots, and the last id that it had given out.
    #[prost(uint64, tag = "4")]
    pub frozen_at: u64,
    #[prost(uint64, tag = "5")]
    pub last_id: u64,
}

/// Two sources may use the same epoch.
#[derive(Clone, PartialEq, Message)]
pub struct StepId {
    #[prost(string, tag = "1")]
    pub source: String,
    #[prost(uint64, tag = "2")]
    pub epoch: u64,
}

/// Some messages, or one letter.
#[derive(Clone, PartialEq, Message)]
pub struct Delivery {
    /// It has the id of the sender's cluster too, since a restore sets its numbers back.
    #[prost(string, tag = "1")]
    pub from: String,
    #[prost(message, repeated, tag = "2")]
    pub envelopes: Vec<Envelope>,
}

impl Change {
    pub fn into_request(self) -> Request {
        Request::new(&[&b"MQ.SHARD"[..], &Wrapper { change: Some(self) }.encode_to_vec()])
    }
}

pub fn checksum_with(checksum: u64, piece: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(piece, checksum)
}

/// Replies with the cluster's time.
pub fn change(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let change =
        Wrapper::decode(args.take()?).ok().and_then(|it| it.change).filter(|_| ctx.is_node);
    let change = change
        .ok_or_else(|| Error::new("ERR MQ.SHARD is for the nodes' own use; see raftmq shards"))?;
    reply.integer(ctx.now.0);
    let (before, mut state) = match &change {
        Change::Join(join) if !ctx.is_sharded()? => (None, self::join(ctx, join)?),
        _ => ctx.shard_state().map(|state| (Some(state.clone()), state))?,
    };
    match change {
        Change::Join(Join { topology, .. }) | Change::Learn(topology) => {
            moves::learn(&mut state, &topology)?
        }
        Change::Rejoin(Join { cluster, .. }) if cluster == state.cluster => {}
        Change::Rejoin(Join { topology, cluster, settings, .. }) => {
            settings.map_or(Ok(()), |settings| settings.replace(ctx))?;
            moves::rejoin(&mut state, &topology, cluster)?;
            delivery::drop_all(ctx)?;
        }
        Change::AcceptLoss(()) => state.missing.clear(),
        Change::ReplaceSettings(settings) => settings.replace(ctx)?,
        Change::Want(wanted) => moves::want(&mut state, wanted)?,
        Change::Begin(step) => moves::begin(&mut state, step)?,
        Change::Freeze(epoch) => moves::freeze(&mut state, epoch)?,
        Change::HandOver(epoch) => moves::hand_over(&mut state, epoch)?,
        Change::Undo(epoch) => moves::undo(&mut state, epoch),
        Change::GiveUp(reason) => moves::give_up(&mut state, reason),
        Change::Expect(expect) => moves::expect(&mut state, expect)?,
        Change::Store(store) => moves::store(ctx, &mut state, store)?,
        Change::Complete(complete) => moves::complete(ctx, &mut state, complete)?,
        Change::DeleteSome(()) => moves::delete_some(ctx, &mut state)?,
        Change::Deliver(delivery) => delivery::receive(ctx, &mut state, delivery)?,
        Change::DropLetter(number) => delivery::drop_letter(ctx, number),
        Change::DropMessages(through) => delivery::drop_messages(ctx, through)?,
    }
    if before.as_ref() == Some(&state) { Ok(()) } else { save(ctx, &state) }
}

/// A cluster that has keys can only become a shard that owns every slot.
fn join(
    ctx: &mut Context,
    Join { name, topology, settings, cluster }: &Join,
) -> Result<ShardState> {
    if !ctx.format.has_shards() {
        return Err(Error::needs_upgrade("shards need"));
    }
    let owned = topology.slots_of(name);
    for db in 0..DATABASES {
        match keyspace::key_count(ctx, db)?.keys {
            0 => keyspace::flush(ctx, db)?,
            _ if db > 0 => {
                return Err(Error::new(format!(
                    "ERR database {db} of {name} has keys, and shards have only database 0"
                )));
            }
            _ if owned.len() < SLOTS as usize => {
                return Err(Error::new(format!(
                    "ERR {name} has keys, so it can only be the first shard"
                )));
            }
            _ => {}
        }
    }
    if let Some(settings) = settings {
        let own = Settings::read(ctx)?;
        if !own.is_empty() && own.digest() != settings.digest() {
            return Err(Error::new(format!("ERR {name} has users, functions or rules of its own")));
        }
        settings.clone().replace(ctx)?;
    }
    // Unless the slots were planned for this very cluster, they have had keys that it does not have.
    let (mut topology, mut missing) = (topology.clone(), Vec::new());
    topology.update_member(name, |member| {
        if member.cluster != *cluster {
            (member.cluster, member.is_removed, missing) = (*cluster, false, owned);
        }
    });
    Ok(ShardState {
        name: name.clone(),
        topology,
        missing,
        cluster: *cluster,
        ..ShardState::default()
    })
}

fn save(ctx: &mut Context, state: &ShardState) -> Result<()> {
    ctx.txn.put(&layout::shard(), state.encode_to_vec());
    let before = ctx.own_slots()?.cloned();
    let version = before.as_ref().map_or(0, |it| it.version);
    if before != Some(state.for_commands(version)) {
        let own_slots = state.for_commands(version + 1);
        ctx.txn.put(&layout::own_slots(), own_slots.encode_to_vec());
        let (was_served, is_served) = (
            |slot| before.as_ref().is_none_or(|it| it.serves(slot)),
            |slot| own_slots.serves(slot),
        );
        if (0..SLOTS).any(|slot| was_served(slot) && !is_served(slot)) {
            // This wakes all waiters, so that those of these slots leave, and fails no watch.
            ctx.add_touched(Touched { db: 0, key: None, expired: true, author: 0 });
        }
        if (0..SLOTS).any(|slot| is_served(slot) && !was_served(slot)) {
            stream::begin_adjusting(ctx)?;
        }
        ctx.shard.own_slots = Some(Some(own_slots));
        ctx.sweep_by(Millis(0));
    }
    Ok(())
}
