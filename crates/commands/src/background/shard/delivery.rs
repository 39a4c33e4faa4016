//! Receives what other shards have [sent](crate::sharding::Envelope), and drops what they have received.

use prost::Message as _;
use resp::{Protocol, Reply, Requests};

use super::Delivery;
use crate::background::give_back::put_back;
use crate::command::{Compound, Context, Popped};
use crate::error::{Error, Result};
use crate::sharding::{Envelope, Kind, Published, ShardState, origin_key, received_key};
use crate::topics::Message;

pub(super) fn receive(
    ctx: &mut Context,
    state: &mut ShardState,
    Delivery { from, envelopes }: Delivery,
) -> Result<()> {
    for Envelope { number, published, command, returned, origin, .. } in envelopes {
        let key =
            received_key(if published.is_some() { Kind::Message } else { Kind::Letter }, &from);
        let last = u64::decode(ctx.txn.get(&key)?.unwrap_or_default())?;
        if number <= last {
            continue;
        }
        ctx.txn.put(&key, number.encode_to_vec());
        if let Some(Published { channel, payload }) = published {
            state.gaps += u64::from(last > 0 && number > last + 1);
            ctx.add_message(Message { sharded: false, channel, payload });
        } else if let Some(returned) = returned {
            put_back(ctx, &Popped::decode(&*returned.popped)?, &returned.words)?;
        } else if let Some(frame) = command {
            let key = origin_key(&origin);
            if origin.number > u64::decode(ctx.txn.get(&key)?.unwrap_or_default())? {
                ctx.txn.put(&key, origin.number.encode_to_vec());
                execute(ctx, &frame)?;
                ctx.pass_on(&frame, &origin)?;
            }
        }
    }
    Ok(())
}

/// A command that fails here, and did not there, shows as drift. Only a full disk is worth waiting for.
fn execute(ctx: &mut Context, frame: &[u8]) -> Result<()> {
    let (words, mut reply) =
        (Requests::new(frame).next().unwrap_or_default(), Reply::new(Protocol::Resp2));
    ctx.shard.is_relayed = true;
    let executed = Compound::begin(ctx, &reply).execute(&words, &mut reply);
    ctx.shard.is_relayed = false;
    if reply.as_bytes().starts_with(b"-OOM") { Err(Error::disk_full()) } else { executed }
}

pub(super) fn drop_letter(ctx: &mut Context, number: u64) {
    ctx.txn.delete(&Kind::Letter.prefix().number(number));
}

pub(super) fn drop_messages(ctx: &mut Context, through: u64) -> Result<()> {
    let prefix = Kind::Message.prefix();
    Ok(ctx.txn.delete_range(prefix.clone()..prefix.number(through).successor())?)
}

/// What a restored shard has for others has long been sent, and may have been superseded.
pub(super) fn drop_all(ctx: &mut Context) -> Result<()> {
    for kind in [Kind::Message, Kind::Letter] {
        ctx.txn.delete_range(kind.prefix().prefix_range())?;
    }
    Ok(())
}
