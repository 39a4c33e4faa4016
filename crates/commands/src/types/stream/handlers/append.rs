//! `XADD`, and the commands that set how it behaves.

use resp::Reply;

use super::delete::TrimOptions;
use crate::command::args::{integer, is_keyword};
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace::{self, Meta};
use crate::types::stream::header::Stream;
use crate::types::stream::id::{NewId, StreamId};
use crate::types::stream::idempotence::{Identity, MAX_IDMP_MESSAGES, MAX_IDMP_SECONDS};
use crate::types::stream::trim::Trim;

struct Add<'a> {
    key: &'a [u8],
    make_stream: bool,
    trim: Option<Trim>,
    identity: Option<Identity<'a>>,
    id: NewId,
    /// Fields and values in turn.
    words: &'a [&'a [u8]],
}

/// `IDMP producer message`, or `IDMPAUTO producer`.
struct Idmp<'a> {
    producer: &'a [u8],
    message: Option<&'a [u8]>,
}

pub fn xadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let add = Add::parse(args, ctx.is_importing)?;
    let mut stream = match Stream::open(ctx, add.key)? {
        Some(stream) => stream,
        None if add.make_stream => keyspace::create(ctx, add.key)?,
        None => {
            reply.null();
            return Ok(());
        }
    };
    let (txn, now) = (&mut ctx.txn, ctx.now);
    stream.forget_expired(txn, now)?;
    let earlier = match &add.identity {
        // An importer's source has judged the message already. It names the id of a new one.
        Some(identity) if add.id != NewId::Generated => {
            stream.forget(txn, identity).map(|()| None)?
        }
        Some(identity) if ctx.is_importing => {
            stream.recognise(txn, identity, now)?.or(Some(StreamId::ZERO))
        }
        Some(identity) => stream.recognise(txn, identity, now)?,
        None => None,
    };
    let id = earlier.map_or_else(|| add.id.resolve(stream.meta.last_id, now), Ok)?;
    if earlier.is_none() {
        stream.append(txn, id, add.words)?;
        if let Some(identity) = &add.identity {
            stream.remember(txn, identity, id, None)?;
        }
        let mut trimmed = 0;
        if let Some(trim) = add.trim {
            // A stream at its quota could never grow enough for approximate trimming to begin.
            let is_full = ctx.passed_quota(add.key, stream.meta.queue_length())?.is_some();
            trimmed = stream
                .trim(&mut ctx.txn, Trim { approximate: trim.approximate && !is_full, ..trim })?;
        }
        if trimmed == 0 {
            ctx.check_quota(add.key, stream.meta.queue_length())?;
        }
        stream.plan_retention(ctx)?;
        ctx.count_messages(add.key, 1, 0);
        ctx.notify(Events::STREAM, "xadd", add.key)?;
        if trimmed > 0 {
            ctx.notify(Events::STREAM, "xtrim", add.key)?;
        }
    }
    keyspace::save(ctx, &stream);
    id.write(reply);
    Ok(())
}

impl<'a> Add<'a> {
    fn parse(mut args: Args<'a>, is_importing: bool) -> Result<Self> {
        let key = args.take()?;
        let (mut make_stream, mut trim, mut idmp) = (true, TrimOptions::default(), None);
        let id = loop {
            if args.flag("*") {
                break NewId::Generated;
            } else if args.flag("NOMKSTREAM") {
                make_stream = false;
            } else if let Some(option) = Idmp::parse(&mut args, idmp.is_some())? {
                idmp = Some(option);
            } else if !trim.take(&mut args)? {
                break args.take_optional().map_or(Ok(NewId::Generated), NewId::parse)?;
            }
        };
        if idmp.is_some() && id != NewId::Generated && !is_importing {
            return Err(Error::new(
                "ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs",
            ));
        }
        let trim = trim.finish()?;
        let words = args.rest();
        if words.is_empty() || !words.len().is_multiple_of(2) {
            return Err(Error::arity("xadd"));
        }
        if id == NewId::Exactly(StreamId::ZERO) {
            return Err(Error::new("ERR The ID specified in XADD must be greater than 0-0"));
        }
        let identity = idmp.map(|Idmp { producer, message }| match message {
            Some(message) => Identity { producer, message: message.into() },
            None => Identity::of_content(producer, words),
        });
        Ok(Self { key, make_stream, trim, identity, id, words })
    }
}

impl<'a> Idmp<'a> {
    fn parse(args: &mut Args<'a>, already_given: bool) -> Result<Option<Self>> {
        let (name, producer, message) = if let Some(producer) = args.option("IDMPAUTO") {
            ("IDMPAUTO", producer, None)
        } else if args.rest().len() >= 3 && args.flag("IDMP") {
            ("IDMP", args.take()?, Some(args.take()?))
        } else {
            return Ok(None);
        };
        let problem = match (producer, message) {
            _ if already_given => "IDMP/IDMPAUTO specified multiple times".to_owned(),
            (b"", _) => format!("{name} requires a non-empty producer ID"),
            (_, Some(b"")) => format!("{name} requires a non-empty idempotent ID"),
            _ => return Ok(Some(Self { producer, message })),
        };
        Err(Error::new(format!("ERR syntax error, {problem}")))
    }
}

pub fn xidmprecord(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, producer, message) = (args.take()?, args.take()?, args.take()?);
    let id = StreamId::parse(args.take()?)?;
    for (name, text) in [("producer", producer), ("idempotent", message)] {
        if text.is_empty() {
            return Err(Error::new(format!("ERR {name} ID must be non-empty")));
        }
    }
    let (mut stream, txn) = (Stream::open_existing(ctx, key)?, &mut ctx.txn);
    if stream.count(txn, id..=id, 1)? == 0 {
        return Err(Error::new("ERR No such message in stream"));
    }
    let identity = Identity { producer, message: message.into() };
    match stream.recall(txn, &identity, ctx.now)? {
        None => {
            stream.remember(txn, &identity, id, None)?;
            keyspace::save(ctx, &stream);
        }
        Some(earlier) if earlier == id => {}
        Some(_) => {
            return Err(Error::new(
                "ERR IID already exists for this producer with a different stream ID",
            ));
        }
    }
    reply.ok();
    Ok(())
}

pub fn xcfgset(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let mut stream = Stream::open_existing(ctx, args.take()?)?;
    if args.is_empty() {
        return Err(Error::new("ERR At least one parameter must be specified"));
    }
    let (mut seconds, mut max_messages) = (None, None);
    while let Some(word) = args.take_optional() {
        let value = args.take()?;
        let (name, setting, max, unit) = if is_keyword(word, "IDMP-DURATION") {
            ("IDMP-DURATION", &mut seconds, MAX_IDMP_SECONDS, "seconds")
        } else if is_keyword(word, "IDMP-MAXSIZE") {
            ("IDMP-MAXSIZE", &mut max_messages, MAX_IDMP_MESSAGES, "entries")
        } else {
            return Err(Error::syntax());
        };
        if setting.is_some() {
            return Err(Error::new(format!("ERR {name} specified multiple times")));
        }
        *setting = u64::try_from(integer(value)?).ok().filter(|value| (1..=max).contains(value));
        if setting.is_none() {
            return Err(Error::new(format!("ERR {name} must be between 1 and {max} {unit}")));
        }
    }
    if stream.configure_idempotence(&mut ctx.txn, seconds, max_messages)? {
        keyspace::save(ctx, &stream);
    }
    reply.ok();
    Ok(())
}

pub fn xsetid(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, last_id) = (args.take()?, StreamId::parse(args.take()?)?);
    let (mut entries_added, mut max_deleted_id) = (None, None);
    while !args.is_empty() {
        if let Some(added) = args.option("ENTRIESADDED") {
            let added = u64::try_from(integer(added)?);
            entries_added =
                Some(added.map_err(|_| Error::new("ERR entries_added must be positive"))?);
        } else if let Some(id) = args.option("MAXDELETEDID") {
            let id = StreamId::parse(id)?;
            if last_id < id {
                return Err(Error::new(
                    "ERR The ID specified in XSETID is smaller than the provided \
                     max_deleted_entry_id",
                ));
            }
            max_deleted_id = (id != StreamId::ZERO).then_some(id);
        } else {
            return Err(Error::syntax());
        }
    }
    let mut stream = Stream::open_existing(ctx, key)?;
    let before = stream.meta.clone();
    stream.set_counters(&ctx.txn, last_id, entries_added, max_deleted_id)?;
    if stream.meta != before {
        stream.rewind_retention(&mut ctx.txn, last_id)?;
        stream.plan_retention(ctx)?;
        keyspace::save(ctx, &stream);
    }
    ctx.notify(Events::STREAM, "xsetid", key)?;
    reply.ok();
    Ok(())
}
