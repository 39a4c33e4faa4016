//! What nodes and clients read of a shard.

use prost::Message;
use resp::Reply;

use super::Settings;
use crate::background::queues::{Order, census, measure};
use crate::command::{Args, Context, DATABASES, Rights};
use crate::error::{Error, Result};
use crate::generic::inspect::estimated_bytes;
use crate::keyspace::{self, keys_in};
use crate::printable::printable;
use crate::queue_rules::check_slot_of_dead_letters;
use crate::sharding::{self, Envelope, Kind, SLOTS, Slot, slot_of};

/// How many of the queues that matter most are checked for dead letters across slots.
const CHECKED_QUEUES: usize = 100_000;
/// About how many keys one [`SlotSizes`] covers.
const SIZED_KEYS: usize = 50_000;

/// What an operator needs to know of a shard, or of a cluster that is to become one.
#[derive(Clone, PartialEq, Message)]
pub struct Contents {
    #[prost(uint64, tag = "1")]
    pub keys: u64,
    #[prost(fixed64, tag = "2")]
    pub settings_digest: u64,
    /// Whether it has letters that other shards have not taken yet.
    #[prost(bool, tag = "3")]
    pub has_letters: bool,
    /// Why it cannot become a shard as it is.
    #[prost(string, repeated, tag = "4")]
    pub obstacles: Vec<String>,
    /// It has settings, or has ever had a key. A broker whose queues are drained is not new.
    #[prost(bool, tag = "5")]
    pub is_used: bool,
    #[prost(bool, tag = "6")]
    pub has_settings: bool,
}

pub fn contents(ctx: &mut Context) -> Result<Contents> {
    let settings = Settings::read(ctx)?;
    let mut found = Contents {
        settings_digest: settings.digest(),
        has_letters: !outgoing(ctx, Kind::Letter, 0)?.is_empty(),
        is_used: !settings.is_empty() || ctx.last_id()? > 0,
        has_settings: !settings.is_empty(),
        ..Contents::default()
    };
    for db in 0..DATABASES {
        let keys = keyspace::key_count(ctx, db)?.keys;
        found.keys += keys;
        found.obstacles.extend(
            (db > 0 && keys > 0)
                .then(|| format!("database {db} has keys, and shards have only database 0")),
        );
    }
    if !ctx.is_sharded()? {
        for rule in ctx.queue_rules()?.all() {
            let (pattern, settings) = rule?;
            let refusal = check_slot_of_dead_letters(pattern, &settings).err();
            found.obstacles.extend(refusal.map(|_| {
                format!("the rule for {} may send dead letters to another slot; use {{{{key}}}} in its DEADLETTER", printable(pattern))
            }));
        }
        let mut queues = census(ctx, b"*", &Rights::All, Order::Importance, CHECKED_QUEUES)?;
        queues.queues.retain(|queue| queue.has_groups);
        for queue in measure(ctx, &queues.ids(), usize::MAX, &Default::default())?.queues {
            let keys = queue.groups.iter().flat_map(|group| &group.dead_letter_key);
            if let Some(key) = keys.into_iter().find(|key| slot_of(key) != slot_of(&queue.key)) {
                let (name, key) = (&queue.name, printable(key));
                found.obstacles.push(format!("the dead letters of {name} go to {key}, which is in another slot; use a key such as {{{name}}}:dead"));
            }
        }
    }
    Ok(found)
}

/// About how many bytes some keys have in each slot, and the place at which the other keys begin.
#[derive(Clone, PartialEq, Message)]
pub struct SlotSizes {
    #[prost(uint64, repeated, tag = "1")]
    pub bytes: Vec<u64>,
    #[prost(bytes = "vec", optional, tag = "2")]
    pub next: Option<Vec<u8>>,
}

pub fn slot_sizes(ctx: &mut Context, from: Vec<u8>) -> Result<SlotSizes> {
    let (slots, mut counted) = (ctx.shard_state()?.own_slots(), 0);
    let mut sizes = SlotSizes { bytes: vec![0; SLOTS as usize], next: Some(from) };
    while let Some(place) = sizes.next.take_if(|_| counted < SIZED_KEYS) {
        let keys;
        (keys, sizes.next) = keys_in(ctx, &slots, &place)?;
        counted += keys.len().max(1);
        for key in keys {
            let bytes = ctx.attempt("balance", &key.name, |ctx| estimated_bytes(ctx, &key.name))?;
            let sum = &mut sizes.bytes[slot_of(&key.name) as usize];
            *sum = sum.saturating_add(bytes.flatten().unwrap_or(0));
        }
    }
    Ok(sizes)
}

pub fn outgoing(ctx: &mut Context, kind: Kind, after: u64) -> Result<Vec<Envelope>> {
    Ok(sharding::outgoing(&ctx.txn, kind, after)?)
}

/// `CLUSTER COUNTKEYSINSLOT`.
pub fn count_keys_in_slot(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    ctx.own_slots()?.ok_or_else(Error::not_sharded)?;
    let slot = slot_from(args.take_integer()?).ok_or_else(|| Error::new("ERR Invalid slot"))?;
    reply.integer(visit_slot(ctx, slot, usize::MAX, |_, _| Ok(()))?);
    Ok(())
}

/// `CLUSTER GETKEYSINSLOT`.
pub fn keys_in_slot(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    ctx.own_slots()?.ok_or_else(Error::not_sharded)?;
    let asked = slot_from(args.take_integer()?).zip(usize::try_from(args.take_integer()?).ok());
    let (slot, limit) = asked.ok_or_else(|| Error::new("ERR Invalid slot or number of keys"))?;
    let array = reply.open_array();
    let count = visit_slot(ctx, slot, limit, |ctx, name| {
        reply.bulk(name);
        ctx.check_output(reply)
    })?;
    reply.close_array(array, count);
    Ok(())
}

fn slot_from(number: i64) -> Option<Slot> {
    Slot::try_from(number).ok().filter(|slot| *slot < SLOTS)
}

/// Returns how many keys it has visited.
fn visit_slot(
    ctx: &mut Context,
    slot: Slot,
    limit: usize,
    mut each: impl FnMut(&Context, &[u8]) -> Result<()>,
) -> Result<usize> {
    let (mut from, mut count) =
        (ctx.own_slots()?.filter(|own| own.owns(slot)).map(|_| Vec::new()), 0);
    while let Some(place) = from.filter(|_| count < limit) {
        let keys;
        (keys, from) = keys_in(ctx, &[slot], &place)?;
        for key in keys.iter().take(limit - count) {
            each(ctx, &key.name)?;
            count += 1;
        }
    }
    Ok(count)
}
