//! `XREADGROUP`.

use std::ops::Range;

use bytes::Bytes;
use resp::{Reply, Request};

use super::read::{Answer, Read};
use super::reader::{Outlook, Reader};
use super::{find_group, register_poll};
use crate::command::{Args, Context, Flow};
use crate::error::{Error, Result};
use crate::time::Millis;
use crate::types::stream::id::StreamId;
use crate::types::stream::readers::ReaderId;

pub fn xreadgroup(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<Flow> {
    let read = Read::parse(args, true, ctx.now)?;
    let (group, consumer) = read
        .group_and_consumer
        .ok_or_else(|| Error::new("ERR Missing GROUP option for XREADGROUP"))?;
    let start = reply.len();
    let mut attempt = read_streams(ctx, &read, (group, consumer), 0..read.keys.len(), reply)?;
    // An entry that must go alone would wait for ever behind a stream that always has others.
    if let Some(stream) = attempt.crowded_out {
        ctx.undo();
        reply.truncate(start);
        attempt = read_streams(ctx, &read, (group, consumer), stream..stream + 1, reply)?;
    }
    if attempt.has_replied {
        return Ok(Flow::Done);
    }

    // Readers that differ in these may be served by different changes.
    let min_idle = read.claim_min_idle.map(|ms| ms.to_string()).unwrap_or_default();
    let options = [read.no_ack.into(), read.block.is_some().into()];
    let class = Request::new(&[b"group", group, min_idle.as_bytes(), &options]).frame().clone();
    Ok(read.wait(class, attempt.outlook.wake_at, Request::new(args.whole())))
}

/// The consumers that a command with [`Flags::GROUP_READ`](crate::table::Flags::GROUP_READ) reads as.
pub fn readers_of<'a>(db: u8, words: &'a [&'a [u8]]) -> impl Iterator<Item = ReaderId> + 'a {
    let read = Read::parse(Args::new(words, 1), true, Millis(0)).unwrap_or_default();
    let (group, consumer) = read.group_and_consumer.unwrap_or_default();
    read.keys.iter().map(move |key| ReaderId::new(db, key, group, consumer))
}

#[derive(Default)]
struct Attempt {
    has_replied: bool,
    outlook: Outlook,
    /// The first of the streams whose next entry had to go alone, and could not.
    crowded_out: Option<usize>,
}

/// An error at a later stream takes back what was done at the earlier ones.
fn read_streams(
    ctx: &mut Context,
    read: &Read,
    (group_name, consumer): (&[u8], &[u8]),
    streams: Range<usize>,
    reply: &mut Reply,
) -> Result<Attempt> {
    let (mut answer, mut attempt) = (Answer::new(reply, read.count), Attempt::default());
    let consumer = Bytes::copy_from_slice(consumer);
    for (index, key, id) in streams.map(|index| (index, read.keys[index], read.ids[index])) {
        let found = find_group(ctx, key, group_name)?;
        let (mut stream, mut group) = found.ok_or_else(|| no_group(key, group_name))?;
        let history_after = parse_id(id)?;
        stream.update_policy(ctx, &mut group)?;
        if read.no_ack && group.policy().is_ordered {
            let template = "ERR the group of '{}' has ORDERBY, so it cannot be read with NOACK";
            return Err(Error::quoting(template, &[key]));
        }
        register_poll(ctx, &stream, &mut group, &consumer)?;
        answer.section(key, history_after.is_some(), |section| {
            let outlook = &mut attempt.outlook;
            Reader::new(read, &consumer, &stream, &mut group, section, outlook)
                .read(ctx, history_after)
        })?;
        attempt.crowded_out =
            attempt.crowded_out.or(attempt.outlook.is_crowded_out.then_some(index));
        stream.save_group(ctx, &mut group)?;
    }
    // Even a read without `BLOCK` waits rather than say that there is nothing before it has looked.
    attempt.has_replied = answer.finish(read.block.is_some() || attempt.outlook.has_more_to_do);
    Ok(attempt)
}

/// `None` stands for `>`.
fn parse_id(id: &[u8]) -> Result<Option<StreamId>> {
    match id {
        b">" => Ok(None),
        b"$" | b"+" => Err(Error::quoting(
            "ERR The {} ID is meaningless in the context of XREADGROUP: you want to read the \
             history of this consumer by specifying a proper ID, or use the > ID to get new \
             messages. The {} ID would just return an empty result set.",
            &[id, id],
        )),
        _ => StreamId::parse(id).map(Some),
    }
}

fn no_group(key: &[u8], group: &[u8]) -> Error {
    Error::quoting(
        "NOGROUP No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option",
        &[key, group],
    )
}
