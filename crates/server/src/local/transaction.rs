//! `MULTI`, `EXEC` and `WATCH`.
//!
//! The queued data commands go to the leader as one run. Local commands, such as
//! `SELECT`, are answered here afterwards, each in its place among the replies.

use std::ops::Range;
use std::time::Instant;

use bytes::Bytes;
use cluster::{Reads, Tracked, Transacted, Transaction, Watch, Workload};
use commands::limits::MAX_OUTPUT_BYTES;
use commands::sharding::common_slot;
use commands::table::{Access, Command, Flags, Keys};
use commands::{Args, Error};
use resp::Requests;

use crate::connection::{Answered, Connection, Failure, OnClose, QueuedCommands, Replies, Watches};

/// The memory that a watch takes beside its key.
const WATCH_BYTES: usize = 64;
const MAX_WATCHED_BYTES: usize = 16 << 20;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "multi",
        arity: 1,
        flags: Flags::FAST.union(Flags::NOT_QUEUED),
        summary: "Queues the commands that follow.",
        handler: local!(multi),
        ..Command::DEFAULT
    },
    Command {
        name: "exec",
        arity: 1,
        flags: Flags::NOT_QUEUED.union(Flags::ENDS_TRANSACTION),
        summary: "Runs the queued commands as one, unless a watched key has changed.",
        handler: local!(async exec),
        ..Command::DEFAULT
    },
    Command {
        name: "discard",
        arity: 1,
        flags: Flags::FAST.union(Flags::NOT_QUEUED),
        summary: "Drops the queued commands, and the watches.",
        handler: local!(discard),
        ..Command::DEFAULT
    },
    Command {
        name: "watch",
        arity: -2,
        flags: Flags::FAST.union(Flags::NOT_QUEUED),
        keys: Keys::From(1),
        access: Access::Metadata,
        syntax: "key [key ...]",
        summary: "Makes the next EXEC fail if any of these keys changes.",
        handler: local!(async watch),
        ..Command::DEFAULT
    },
    Command {
        name: "unwatch",
        arity: 1,
        flags: Flags::FAST,
        summary: "Drops the watches.",
        handler: local!(unwatch),
        ..Command::DEFAULT
    },
];

fn multi(conn: &mut Connection, _: Args) -> commands::Result<()> {
    if conn.queue.is_some() {
        return Err(Error::new("ERR MULTI calls can not be nested"));
    }
    conn.queue = Some(QueuedCommands::default());
    conn.reply.ok();
    Ok(())
}

fn discard(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.queue.take().ok_or_else(|| Error::new("ERR DISCARD without MULTI"))?;
    conn.watches = Watches::default();
    conn.reply.ok();
    Ok(())
}

async fn watch(conn: &mut Connection, args: Args<'_>) -> Answered {
    if conn.queue.is_some() {
        return Err(Error::new("ERR WATCH inside MULTI is not allowed").into());
    }
    let (db, account, watches) = (conn.session.db, conn.account().clone(), &mut conn.watches);
    let (was_broken, mut keys) = (std::mem::replace(&mut watches.broken, true), Vec::new());
    let copies = args.rest().iter().map(|key| Bytes::copy_from_slice(key));
    for key in copies.filter(|key| !watches.by_key.contains_key(&(db, key.clone()))) {
        watches.bytes += key.len() + WATCH_BYTES;
        if watches.bytes > MAX_WATCHED_BYTES {
            let limit = MAX_WATCHED_BYTES >> 20;
            let message = format!("ERR the watched keys may be at most {limit} MiB");
            return Err(Error::new(message).into());
        }
        keys.push(key);
    }
    watches.memory.grow_to(&account, watches.bytes).await;
    let started = conn.shared.node.watch(db, keys.clone()).await?;
    watches.by_key.extend(keys.into_iter().map(|key| (db, key)).zip(started));
    watches.broken = was_broken;
    conn.reply.ok();
    Ok(())
}

fn unwatch(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.watches = Watches::default();
    conn.reply.ok();
    Ok(())
}

async fn exec(conn: &mut Connection, _: Args<'_>) -> Answered {
    let queue = conn.queue.take().ok_or_else(|| Error::new("ERR EXEC without MULTI"))?;
    let watches = std::mem::take(&mut conn.watches);
    let frames = queue.frames.freeze();
    if conn.shared.is_sharded() {
        // Each command was checked as it was queued, so one of its keys stands for all.
        let keys = Requests::new(&frames)
            .filter_map(|words| conn.shared.table.lookup(&words).ok()?.0.keys.among(&words).pop());
        common_slot(keys)?;
    }
    if queue.failed {
        return Err(
            Error::new("EXECABORT Transaction discarded because of previous errors.").into()
        );
    }
    if watches.broken {
        conn.reply.null_array();
        return Ok(());
    }

    let (mut tracked, mut keys_read, started) =
        (conn.take_tracked(), Reads::default(), Instant::now());
    tracked.reads |= queue.changes_tracking;
    let transaction = transaction(conn, &frames, watches.by_key.into_values().collect(), tracked);
    let (mut replies, mut ends) = (Bytes::new(), Vec::new().into_iter());
    if !transaction.commands.is_empty() || !transaction.watches.is_empty() {
        let (node, account) = (conn.shared.node.clone(), conn.account().clone());
        let on_close = match conn.replies {
            Replies::Off => OnClose::Execute,
            _ => OnClose::CancelIfTimedOut,
        };
        (replies, ends, keys_read) = loop {
            let (transacted, _) =
                conn.await_command(node.transact(transaction.clone(), &account), on_close).await?;
            let transacted = transacted.inspect_err(|it| conn.shared.meters.failed(*it))?;
            conn.shared.meters.answered(true, started.elapsed());
            conn.shared.slow_log.record(
                &conn.session.client,
                Requests::new(&frames),
                started.elapsed(),
            );
            match transacted {
                Transacted::Executed { replies, ends, reads } => {
                    break (replies, ends.into_iter(), reads);
                }
                Transacted::Redirected(slot) => conn.locate(slot).await?.map_or(Ok(()), Err)?,
                Transacted::Aborted(reply) => {
                    conn.reply.raw(&reply);
                    return Ok(());
                }
            }
        };
    }

    let time_for_each = started.elapsed() / queue.len.max(1) as u32;
    conn.reply.array(queue.len);
    // The replies of neighbouring data commands are added in one piece.
    let (mut ending, mut unwritten) = (Ok(()), 0..0);
    for words in Requests::new(&frames) {
        let (command, args) = conn.shared.table.lookup(&words)?;
        conn.shared.meters.received(command.name, 1);
        conn.shared.meters.timed(command.name, 1, time_for_each);
        if command.is_data_command() {
            let start = unwritten.end;
            unwritten.end = ends.next().map_or(start, |end| end as usize);
            if let Some([b'-', message @ ..]) = replies.get(start..unwritten.end) {
                conn.note_error(&words, message);
            }
            continue;
        }
        conn.append_shared(replies.slice(unwritten.clone()));
        unwritten.start = unwritten.end;
        if conn.reply.len() > MAX_OUTPUT_BYTES {
            conn.reply.error(Error::output_too_large().message());
            continue;
        }
        let denial = conn.rights().and_then(|rights| {
            rights.check(command, &words).map_err(|denial| denial.error_in_transaction())
        });
        conn.in_exec = true;
        let answered = match denial {
            Ok(()) => conn.dispatch(command, args).await,
            Err(error) => Err(error.into()),
        };
        conn.in_exec = false;
        match answered {
            Ok(()) => {}
            Err(Failure::Error(error)) => {
                conn.note_error(&words, &error.message());
                conn.reply.error(error.message());
            }
            Err(Failure::Unavailable(cause)) => {
                let message = conn.refuse(cause)?;
                conn.reply.error(message);
            }
            end @ Err(Failure::End(_)) => ending = end,
        }
    }
    conn.append_shared(replies.slice(unwritten));
    conn.track(keys_read);
    ending
}

/// The queued data commands, each with the database that the `SELECT`s before it leave.
fn transaction(
    conn: &Connection,
    frames: &Bytes,
    watches: Vec<Watch>,
    tracked: Tracked,
) -> Transaction {
    let (mut stretches, mut databases, mut db) =
        (Vec::<Range<usize>>::new(), Vec::new(), conn.session.db);
    let mut requests = Requests::new(frames);
    while let (before, Some(words)) = (requests.rest(), requests.next()) {
        let Ok((command, args)) = conn.shared.table.lookup(&words) else { continue };
        if command.is_data_command() {
            let (start, end) = (frames.len() - before.len(), frames.len() - requests.rest().len());
            let start = stretches.pop_if(|last| last.end == start).map_or(start, |it| it.start);
            stretches.push(start..end);
            databases.push(db);
        } else if command.flags.contains(Flags::SELECTS_DATABASE)
            && let [index] = args.rest()
        {
            db = super::session::database(conn.shared.is_sharded(), index).unwrap_or(db);
        }
    }
    let commands = match &stretches[..] {
        [only] => frames.slice(only.clone()),
        _ => Vec::from_iter(stretches.into_iter().map(|it| &frames[it])).concat().into(),
    };
    let connection = conn.session.client.id;
    Transaction {
        workload: Workload { connection, commands: databases.len(), ..Workload::default() },
        principal: conn.session.principal(),
        protocol: conn.reply.protocol(),
        commands,
        databases,
        watches,
        tracked,
    }
}
