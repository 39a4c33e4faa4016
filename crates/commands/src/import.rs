//! `MQ.IMPORT`: what a program needs of the server to follow another one, as a replica would.
//!
//! ```text
//! MQ.IMPORT CLAIM importer hold-ms [TAKEOVER]     → the status, with a new token
//! MULTI
//! MQ.IMPORT ADVANCE token 1 position [STRICT]     → OK; the next batch is number 2
//! … the source's writes …
//! EXEC
//! MQ.IMPORT RENEW token                           → OK; for when there is no batch to send
//! MQ.IMPORT STATUS                                → the status, or nil
//! MQ.IMPORT CLEAR [token]                         → 1, or 0 if there was no import
//! ```
//!
//! A cluster has one [import](Import), which is outside the keyspace. The status is
//! a map of `importer`, `token`, `batch`, `position`, `written-at`, `hold` (`on` or `lapsed`),
//! `hold-until` and `stale` (0 or 1). The importer's name and its position are any bytes.
//!
//! **Fencing.** `CLAIM` keeps the position, and voids every earlier token, so batches that are still
//! on their way apply nothing. An importer claims again after each broken connection, and goes on
//! from the position in the reply. If another importer has claimed meanwhile, that fails with
//! `IMPORTBUSY`, unless it says `TAKEOVER`. Each token numbers its batches from 1. An old token, or
//! any number but the next, gets `IMPORTFENCED`.
//!
//! If `ADVANCE` fails for any reason, `EXEC` replies `EXECABORT`, with that error, and nothing in the
//! transaction takes effect. With `STRICT`, the same goes for every command after it. Without, an
//! error is only that command's reply, and the position moves all the same.
//!
//! **The hold.** `CLAIM`, `ADVANCE` and `RENEW` keep the sweep from deleting any key or field for
//! `hold-ms`. What has expired is still hidden from clients, so their locks and caches work as ever.
//! But the commands *after `ADVANCE` in its transaction* are treated as a replica treats its
//! master's:
//!
//! - Nothing has expired for them, and a deadline in the past is stored like any other. So every
//!   write of an importer belongs in such a transaction, those that load a snapshot too, and so does a
//!   `SCAN` for keys to prune.
//! - `XADD` with `IDMP` or `IDMPAUTO` may name its id. With `*`, which is how Redis passes on a
//!   duplicate, it appends nothing.
//!
//! A hold that is not renewed lapses. The importer may still go on, until the sweep first deletes
//! something, which the source may have extended. That voids the token and makes the import `stale`
//! until the next `ADVANCE`. An importer that finds it stale must load a snapshot again.

use resp::Reply;

use crate::command::{Args, Command, Context, Flags, Handler, Import};
use crate::error::{Error, Result};
use crate::limits::{MAX_IMPORT_HOLD_MS, MAX_IMPORT_TEXT_BYTES};
use crate::printable::printable;

/// They change no key, so a user who has only `@write` does not get them.
const WRITES: Flags = Flags::OPERATOR.union(Flags::ON_LEADER);

pub(crate) const COMMANDS: &[Command] = &[Command {
    name: "mq.import",
    arity: -2,
    summary: "Keeps the position of a live import.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "mq.import|claim",
        arity: -4,
        flags: WRITES,
        syntax: "importer hold-ms [TAKEOVER]",
        summary: "Begins or resumes an import with a new token, and holds off expiry.",
        handler: Handler::Data(claim),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.import|advance",
        arity: -5,
        flags: WRITES.union(Flags::GUARDS_TRANSACTION),
        syntax: "token batch position [STRICT]",
        summary: "Stores the import's position with a transaction, or else discards that.",
        handler: Handler::Data(advance),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.import|renew",
        arity: 3,
        flags: WRITES,
        syntax: "token",
        summary: "Goes on holding off expiry.",
        handler: Handler::Data(renew),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.import|status",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Shows the import's position, and whether it holds off expiry.",
        handler: Handler::Data(status),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.import|clear",
        arity: -2,
        flags: WRITES,
        syntax: "[token]",
        summary: "Forgets the import, and lets keys expire.",
        handler: Handler::Data(clear),
        ..Command::DEFAULT
    },
    Command::help("mq.import|help"),
];

fn claim(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (importer, hold_ms) = (take_text(&mut args)?, args.take_integer()?);
    let takes_over = args.flag("TAKEOVER");
    args.finish()?;
    let hold_ms = u64::try_from(hold_ms).ok().filter(|ms| (1..=MAX_IMPORT_HOLD_MS).contains(ms));
    let hold_ms = hold_ms.ok_or_else(|| {
        Error::new(format!("ERR the hold must be from 1 to {MAX_IMPORT_HOLD_MS} milliseconds"))
    })?;
    if !ctx.format.has_imports() {
        return Err(Error::needs_upgrade("MQ.IMPORT needs"));
    }
    let earlier = Import::load(ctx)?;
    if let Some(other) = earlier.as_ref().filter(|it| it.importer != importer && !takes_over) {
        let other = printable(&other.importer);
        return Err(Error::new(format!("IMPORTBUSY the import belongs to '{other}'")));
    }
    let token = ctx.next_id()?;
    let mut import = Import { importer, token, batch: 0, hold_ms, ..earlier.unwrap_or_default() };
    import.renew(ctx);
    write_status(&import, reply);
    Ok(())
}

fn advance(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (token, batch) = (args.take_integer()?, args.take_integer()?);
    let (position, is_strict) = (take_text(&mut args)?, args.flag("STRICT"));
    args.finish()?;
    let mut import = claimed_with(ctx, token)?;
    import.batch += 1;
    if u64::try_from(batch) != Ok(import.batch) {
        let next = import.batch;
        return Err(Error::new(format!("IMPORTFENCED the next batch is {next}, not {batch}")));
    }
    (import.position, import.is_stale) = (position, false);
    import.renew(ctx);
    if ctx.overlay().is_in_scope() {
        (ctx.is_importing, ctx.is_strict) = (true, is_strict);
    }
    reply.ok();
    Ok(())
}

fn renew(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    claimed_with(ctx, args.take_integer()?)?.renew(ctx);
    reply.ok();
    Ok(())
}

fn status(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    match Import::load(ctx)? {
        Some(import) => write_status(&import, reply),
        None => reply.null(),
    }
    Ok(())
}

fn clear(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let token = (!args.is_empty()).then(|| args.take_integer()).transpose()?;
    args.finish()?;
    let exists = Import::exists(ctx)?;
    if exists {
        token.map(|token| claimed_with(ctx, token)).transpose()?;
        Import::clear(ctx);
    }
    reply.integer(u8::from(exists));
    Ok(())
}

fn claimed_with(ctx: &Context, token: i64) -> Result<Import> {
    let cause = match Import::load(ctx)? {
        Some(import) if token > 0 && import.token == token.unsigned_abs() => return Ok(import),
        Some(import) if import.token == 0 => "the hold has lapsed, and keys have expired since",
        Some(_) => "the import has been claimed with another token",
        None => "there is no import",
    };
    Err(Error::new(format!("IMPORTFENCED {cause}")))
}

fn take_text(args: &mut Args) -> Result<Vec<u8>> {
    let text = args.take()?;
    if text.len() > MAX_IMPORT_TEXT_BYTES {
        return Err(Error::new(format!(
            "ERR an importer's name or position may be at most {MAX_IMPORT_TEXT_BYTES} bytes"
        )));
    }
    Ok(text.to_vec())
}

fn write_status(import: &Import, reply: &mut Reply) {
    reply.map(8);
    let texts = [
        ("importer", &import.importer[..]),
        ("position", &import.position),
        ("written-at", &import.written_at),
        ("hold", import.hold().as_bytes()),
    ];
    for (name, text) in texts {
        reply.bulk(name);
        reply.bulk(text);
    }
    let numbers = [
        ("hold-until", import.held_until),
        ("token", import.token),
        ("batch", import.batch),
        ("stale", import.is_stale.into()),
    ];
    for (name, number) in numbers {
        reply.bulk(name);
        reply.integer(number);
    }
}
