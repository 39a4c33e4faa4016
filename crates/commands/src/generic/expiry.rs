//! The commands that set and show a key's deadline.

use resp::Reply;

use crate::command::{Access, Args, Command, Context, Events, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::time::Millis;

/// Units, in milliseconds.
const SECONDS: i64 = 1000;
const MILLISECONDS: i64 = 1;
/// Whether a time counts from now, or from 1970.
const FROM_NOW: bool = true;
const FROM_1970: bool = false;

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "expire",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key seconds [NX | XX | GT | LT]",
        summary: "Makes a key expire after some seconds.",
        handler: Handler::Data(expire::<SECONDS, FROM_NOW>),
        ..Command::DEFAULT
    },
    Command {
        name: "pexpire",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key milliseconds [NX | XX | GT | LT]",
        summary: "Makes a key expire after some milliseconds.",
        handler: Handler::Data(expire::<MILLISECONDS, FROM_NOW>),
        ..Command::DEFAULT
    },
    Command {
        name: "expireat",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key unix-time-seconds [NX | XX | GT | LT]",
        summary: "Makes a key expire at a time in seconds.",
        handler: Handler::Data(expire::<SECONDS, FROM_1970>),
        ..Command::DEFAULT
    },
    Command {
        name: "pexpireat",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key unix-time-milliseconds [NX | XX | GT | LT]",
        summary: "Makes a key expire at a time in milliseconds.",
        handler: Handler::Data(expire::<MILLISECONDS, FROM_1970>),
        ..Command::DEFAULT
    },
    Command {
        name: "ttl",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives the seconds that a key has left.",
        handler: Handler::Data(ttl::<SECONDS, FROM_NOW>),
        ..Command::DEFAULT
    },
    Command {
        name: "pttl",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives the milliseconds that a key has left.",
        handler: Handler::Data(ttl::<MILLISECONDS, FROM_NOW>),
        ..Command::DEFAULT
    },
    Command {
        name: "expiretime",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives the time in seconds at which a key expires.",
        handler: Handler::Data(ttl::<SECONDS, FROM_1970>),
        ..Command::DEFAULT
    },
    Command {
        name: "pexpiretime",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives the time in milliseconds at which a key expires.",
        handler: Handler::Data(ttl::<MILLISECONDS, FROM_1970>),
        ..Command::DEFAULT
    },
    Command {
        name: "persist",
        arity: 2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key",
        summary: "Keeps a key from expiring.",
        handler: Handler::Data(persist),
        ..Command::DEFAULT
    },
];

/// When a new deadline replaces the old one. A key without one counts as never expiring.
#[derive(Default)]
struct Condition {
    if_none: bool,
    if_some: bool,
    if_later: bool,
    if_earlier: bool,
}

impl Condition {
    fn parse(options: &[&[u8]]) -> Result<Self> {
        let mut it = Self::default();
        for option in options {
            match option.get(..3).unwrap_or(option).to_ascii_uppercase().as_slice() {
                b"NX" => it.if_none = true,
                b"XX" => it.if_some = true,
                b"GT" => it.if_later = true,
                b"LT" => it.if_earlier = true,
                _ => return Err(Error::quoting("ERR Unsupported option {}", &[option])),
            }
        }
        if it.if_none && (it.if_some || it.if_later || it.if_earlier) {
            return Err(Error::new(
                "ERR NX and XX, GT or LT options at the same time are not compatible",
            ));
        }
        if it.if_later && it.if_earlier {
            return Err(Error::new("ERR GT and LT options at the same time are not compatible"));
        }
        Ok(it)
    }

    fn holds(&self, old: Option<Millis>, new: Millis) -> bool {
        match old {
            None => !(self.if_some || self.if_later),
            Some(old) => {
                !(self.if_none || (self.if_later && new <= old) || (self.if_earlier && new >= old))
            }
        }
    }
}

fn expire<const UNIT: i64, const RELATIVE: bool>(
    ctx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
) -> Result<()> {
    let (name, time) = (args.take()?, args.take()?);
    let condition = Condition::parse(args.rest())?;
    let time = resp::parse_integer(time).ok_or_else(Error::not_an_integer)?;
    let origin = if RELATIVE { ctx.now.0 } else { 0 };
    let Some(deadline) = time.checked_mul(UNIT).and_then(|time| time.checked_add_unsigned(origin))
    else {
        let command = args.whole()[0].to_ascii_lowercase();
        return Err(Error::quoting("ERR invalid expire time in '{}' command", &[&command]));
    };
    let deadline = Millis(deadline.max(0).unsigned_abs());

    let header =
        keyspace::header_of(ctx, name)?.filter(|header| condition.holds(header.deadline, deadline));
    reply.integer(u8::from(header.is_some()));
    match header {
        Some(_) if deadline <= ctx.expiry_time() => _ = keyspace::delete(ctx, name)?,
        Some(header) => {
            keyspace::set_deadline(ctx, name, header, Some(deadline))?;
            ctx.notify(Events::GENERIC, "expire", name)?;
        }
        None => {}
    }
    Ok(())
}

fn ttl<const UNIT: i64, const RELATIVE: bool>(
    ctx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
) -> Result<()> {
    let (origin, unit) = (if RELATIVE { ctx.now } else { Millis(0) }, UNIT.unsigned_abs());
    match keyspace::header_of(ctx, args.take()?)?.map(|header| header.deadline) {
        None => reply.integer(-2),
        Some(None) => reply.integer(-1),
        Some(Some(deadline)) => reply.integer((deadline.since(origin) + unit / 2) / unit),
    }
    Ok(())
}

fn persist(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let name = args.take()?;
    let header = keyspace::header_of(ctx, name)?.filter(|header| header.deadline.is_some());
    reply.integer(u8::from(header.is_some()));
    if let Some(header) = header {
        keyspace::set_deadline(ctx, name, header, None)?;
        ctx.notify(Events::GENERIC, "persist", name)?;
    }
    Ok(())
}
