//! `WAIT` and `WAITAOF`.

use commands::table::{Command, Flags};
use commands::{Args, Context, Error, Millis, parse_timeout_ms};
use resp::Reply;
use tokio::time::sleep;

use crate::clients::Unblock;
use crate::connection::{Answered, Connection, Failure, OnClose, UNBLOCKED, while_blocked};
use crate::process::unix_time;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "wait",
        arity: 3,
        flags: Flags::BLOCKS,
        syntax: "numreplicas timeout",
        summary: "Waits until so many nodes, beside the first, have the writes so far.",
        handler: local!(async wait, executor: wait_in_script),
        ..Command::DEFAULT
    },
    Command {
        name: "waitaof",
        arity: 4,
        flags: Flags::BLOCKS,
        syntax: "numlocal numreplicas timeout",
        summary: "The same as WAIT, since a node has a write only once it is fsynced.",
        handler: local!(async wait_aof, executor: wait_aof_in_script),
        ..Command::DEFAULT
    },
];

async fn wait(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    let replicas = wait_for_replicas(conn, args.take_integer()?, args.take()?).await?;
    conn.reply.integer(replicas);
    Ok(())
}

/// No other node has a script's writes before it ends.
fn wait_in_script(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> commands::Result<()> {
    args.take_integer()?;
    parse_timeout_ms(args.take()?, ctx.now())?;
    reply.integer(0);
    Ok(())
}

async fn wait_aof(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    let replicas = wait_for_replicas(conn, take_counts(&mut args)?, args.take()?).await?;
    conn.reply.array(2);
    conn.reply.integer(1);
    conn.reply.integer(replicas);
    Ok(())
}

/// No node has fsynced a script's writes before it ends.
fn wait_aof_in_script(
    ctx: &mut Context,
    mut args: Args,
    reply: &mut Reply,
) -> commands::Result<()> {
    take_counts(&mut args)?;
    parse_timeout_ms(args.take()?, ctx.now())?;
    reply.array(2);
    reply.integer(0);
    reply.integer(0);
    Ok(())
}

/// Takes the two counts of `WAITAOF`, and returns that of the replicas.
fn take_counts(args: &mut Args) -> commands::Result<i64> {
    if !(0..=1).contains(&args.take_integer()?) {
        return Err(Error::new("ERR value is out of range, value must between 0 and 1"));
    }
    let wanted = args.take_integer().ok().filter(|wanted| *wanted >= 0);
    wanted.ok_or_else(|| Error::new("ERR value is out of range, must be positive"))
}

/// How many nodes, beside the first, have the writes so far. It does not block inside a
/// transaction.
async fn wait_for_replicas(
    conn: &mut Connection,
    wanted: i64,
    timeout: &[u8],
) -> Result<usize, Failure> {
    let limit = parse_timeout_ms(timeout, Millis(0) + unix_time())?;
    let may_block = !conn.in_exec;
    let (node, client) = (conn.shared.node.clone(), conn.session.client.clone());
    let give_up = async {
        if may_block {
            tokio::select! {
                () = while_blocked(client) => {}
                () = sleep(limit), if !limit.is_zero() => {}
            }
        }
    };
    let replicas = node.replicas(usize::try_from(wanted).unwrap_or(0), give_up);
    let (replicas, unblock) = if may_block {
        conn.await_command(replicas, OnClose::CancelIfTimedOut).await?
    } else {
        (replicas.await, None)
    };
    if unblock == Some(Unblock::Error) {
        return Err(Error::new(UNBLOCKED).into());
    }
    Ok(replicas?)
}
