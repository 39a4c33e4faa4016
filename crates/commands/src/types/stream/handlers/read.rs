//! `XREAD`, and what `XREADGROUP` shares with it.

use std::time::Duration;

use bytes::Bytes;
use resp::{OpenArray, Protocol, Reply, Request};
use store::Direction;

use super::count_or_all;
use crate::command::args::{integer, integer_or};
use crate::command::{Args, ConsumerName, Context, Flow, Wait, parse_timeout_ms};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::limits::{MAX_READ_ENTRIES, MAX_REDELIVERED_ENTRIES, READ_BUDGET_BYTES};
use crate::time::Millis;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;

pub fn xread(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<Flow> {
    let read = Read::parse(args, false, ctx.now)?;
    let mut sources = Vec::with_capacity(read.keys.len());
    for (key, id) in read.keys.iter().zip(read.ids) {
        // A reader that is already blocked goes on waiting while the key is of another type.
        let stream = if ctx.is_retry() {
            keyspace::open_if_of_kind(ctx, key)?
        } else {
            Stream::open(ctx, key)?
        };
        let after = resolve(ctx, stream.as_ref(), id)?;
        sources.push((stream, after));
    }

    let mut answer = Answer::new(reply, read.count);
    for (stream, after) in &sources {
        let Some(stream) = stream else { continue };
        let mut entries = stream.entries(&ctx.txn, after.onward(), Direction::Forward);
        answer.section(stream.name, false, |section| {
            while section.has_room()
                && let Some(entry) = entries.next()
            {
                let reply = section.add();
                entry?.write(reply)?;
                ctx.check_output(reply)?;
            }
            Ok(())
        })?;
    }
    if answer.finish(read.block.is_some()) {
        return Ok(Flow::Done);
    }

    let ids: Vec<_> = sources.iter().map(|(_, after)| after.to_string()).collect();
    let mut words = args.whole()[..args.whole().len() - ids.len()].to_vec();
    words.extend(ids.iter().map(String::as_bytes));
    let retry = Request::new(&words);
    // Readers want the same thing only if they ask for the same entries.
    let class = Request::new(&words[words.len() - 2 * ids.len()..]).frame().clone();
    Ok(read.wait(class, None, retry))
}

/// The id after which `XREAD` starts.
fn resolve(ctx: &Context, stream: Option<&Stream>, id: &[u8]) -> Result<StreamId> {
    match (id, stream) {
        (b"$" | b"+", None) => Ok(StreamId::ZERO),
        (b"$", Some(stream)) => Ok(stream.meta.last_id),
        (b"+", Some(stream)) => {
            Ok(stream.newest_id(&ctx.txn)?.and_then(StreamId::previous).unwrap_or_default())
        }
        (b">", _) => Err(Error::new(
            "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
             <consumer> option.",
        )),
        _ => StreamId::parse(id),
    }
}

/// The arguments of `XREAD` or `XREADGROUP`.
#[derive(Default)]
pub struct Read<'a> {
    /// The most entries to return from each stream.
    pub count: usize,
    /// Zero waits for ever.
    pub block: Option<Duration>,
    pub group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    pub claim_min_idle: Option<u64>,
    pub no_ack: bool,
    pub keys: &'a [&'a [u8]],
    pub ids: &'a [&'a [u8]],
}

impl<'a> Read<'a> {
    pub fn parse(mut args: Args<'a>, for_group: bool, now: Millis) -> Result<Self> {
        let group_only = |option: &str| {
            for_group.then_some(()).ok_or_else(|| {
                Error::new(format!(
                    "ERR The {option} option is only supported by XREADGROUP. You called XREAD \
                     instead."
                ))
            })
        };
        let mut read = Self { count: usize::MAX, ..Self::default() };
        while !(args.rest().len() >= 2 && args.flag("STREAMS")) {
            if let Some(count) = args.option("COUNT") {
                read.count = count_or_all(integer(count)?);
            } else if let Some(timeout) = args.option("BLOCK") {
                read.block = Some(parse_timeout_ms(timeout, now)?);
            } else if args.rest().len() >= 3 && args.flag("GROUP") {
                group_only("GROUP")?;
                read.group_and_consumer = Some((args.take()?, args.take()?));
            } else if let Some(min_idle) = args.option("CLAIM") {
                group_only("CLAIM")?;
                read.claim_min_idle = Some(parse_min_idle(min_idle)?);
            } else if args.flag("NOACK") {
                group_only("NOACK")?;
                read.no_ack = true;
            } else {
                return Err(Error::syntax());
            }
        }
        (read.keys, read.ids) = args.rest().split_at(args.rest().len() / 2);
        if read.keys.len() != read.ids.len() {
            let (command, ids) =
                if for_group { ("xreadgroup", "ID or '>'") } else { ("xread", "ID, '+', or '$'") };
            return Err(Error::new(format!(
                "ERR Unbalanced '{command}' list of streams: for each stream key an {ids} must be \
                 specified."
            )));
        }
        Ok(read)
    }

    pub fn wait(&self, class: Bytes, wake_at: Option<Millis>, retry: Request) -> Flow {
        let keys = self.keys.iter().map(|key| Bytes::copy_from_slice(key)).collect();
        let timeout = self.block.filter(|timeout| !timeout.is_zero());
        let consumer = self.group_and_consumer.map(|(group, name)| ConsumerName::new(group, name));
        Flow::Wait(Box::new(Wait { keys, class, consumer, timeout, wake_at, retry }))
    }
}

fn parse_min_idle(text: &[u8]) -> Result<u64> {
    u64::try_from(integer_or(text, "ERR min-idle-time is not an integer or out of range")?)
        .map_err(|_| Error::new("ERR min-idle-time must be a positive integer"))
}

/// The reply to a read: a section for each stream that has something. It stops growing at the
/// read budget, though not before it has an entry, and at the limits on entries.
pub struct Answer<'r> {
    reply: &'r mut Reply,
    whole: OpenArray,
    full_at: usize,
    count: usize,
    sections: usize,
    /// In the current section, and in all of them.
    entries: usize,
    total_entries: usize,
    /// How many of all the entries were pending already.
    redelivered: usize,
    /// It has an entry that must be its only one.
    is_closed: bool,
}

impl<'r> Answer<'r> {
    /// Each section takes up to `count` entries.
    pub fn new(reply: &'r mut Reply, count: usize) -> Self {
        let (whole, full_at) = (reply.open_array(), reply.len() + READ_BUDGET_BYTES);
        Self {
            reply,
            whole,
            full_at,
            count,
            sections: 0,
            entries: 0,
            total_entries: 0,
            redelivered: 0,
            is_closed: false,
        }
    }

    /// Lets `fill` add the entries of one stream. With no room left the stream is not mentioned,
    /// since an empty section would say that it has nothing.
    pub fn section<T>(
        &mut self,
        key: &[u8],
        even_if_empty: bool,
        fill: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.entries = 0;
        let start = self.reply.len();
        if self.reply.protocol() == Protocol::Resp2 {
            self.reply.array(2);
        }
        self.reply.bulk(key);
        let (entries, had_room) = (self.reply.open_array(), self.has_room());
        let outcome = fill(self)?;
        if self.entries > 0 || even_if_empty && had_room {
            self.reply.close_array(entries, self.entries);
            self.sections += 1;
        } else {
            self.reply.truncate(start);
        }
        Ok(outcome)
    }

    pub fn has_room(&self) -> bool {
        !self.is_closed
            && self.entries < self.count
            && self.total_entries < MAX_READ_ENTRIES
            && self.redelivered < MAX_REDELIVERED_ENTRIES
            && (self.total_entries == 0 || self.reply.len() < self.full_at)
    }

    pub fn is_empty(&self) -> bool {
        self.total_entries == 0
    }

    pub fn is_section_empty(&self) -> bool {
        self.entries == 0
    }

    /// Leaves no room for further entries.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Where to write one more entry.
    pub fn add(&mut self) -> &mut Reply {
        self.entries += 1;
        self.total_entries += 1;
        self.reply
    }

    /// Where to write one more entry that was pending already.
    pub fn add_redelivered(&mut self) -> &mut Reply {
        self.redelivered += 1;
        self.add()
    }

    /// Returns whether it replied, which it does unless it has nothing and `may_wait`.
    pub fn finish(self, may_wait: bool) -> bool {
        match (self.sections, self.reply.protocol()) {
            (0, _) if may_wait => return false,
            (0, _) => self.reply.null_array(),
            (sections, Protocol::Resp2) => self.reply.close_array(self.whole, sections),
            (sections, Protocol::Resp3) => self.reply.close_map(self.whole, sections),
        }
        true
    }
}
