//! `ACL`.

use std::cmp::Reverse;
use std::sync::Arc;

use cluster::{Run, Unavailable};
use commands::acl::{self, DEFAULT_USER, Users};
use commands::table::{Command, Flags, Handler, Secrets};
use commands::{Args, Error};
use resp::Request;
use tracing::info;

use crate::connection::{Answered, Connection, End};
use crate::shared::Shared;
use crate::{login, relay};

const DEFAULT_LOG_ENTRIES: usize = 10;
const DEFAULT_PASSWORD_BITS: i64 = 256;
const MAX_PASSWORD_BITS: i64 = 4096;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "acl",
    arity: -2,
    summary: "Shows and changes the cluster's users.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "acl|cat",
        arity: -2,
        syntax: "[category]",
        summary: "Names the categories, or the commands in one.",
        handler: local!(categories),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|deluser",
        arity: -3,
        flags: Flags::OPERATOR.union(Flags::EVERY_SHARD),
        secrets: Secrets::PasswordRules,
        syntax: "username [username ...]",
        summary: "Deletes users, and closes their connections on every node.",
        handler: local!(async delete_users, executor: acl::delete_users),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|dryrun",
        arity: -4,
        flags: Flags::OPERATOR,
        secrets: Secrets::AfterUserName,
        syntax: "username command [arg [arg ...]]",
        summary: "Says whether a user may run a command, without running it.",
        handler: local!(async dry_run),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|genpass",
        arity: -2,
        syntax: "[bits]",
        summary: "Makes up a password, of 256 random bits unless told otherwise.",
        handler: local!(generate_password),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|getuser",
        arity: 3,
        flags: Flags::OPERATOR,
        secrets: Secrets::PasswordRules,
        syntax: "username",
        summary: "Describes one user.",
        handler: local!(async get_user),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|list",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Gives each user as the rules that would make it.",
        handler: local!(async list),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|log",
        arity: -2,
        flags: Flags::OPERATOR,
        syntax: "[count | RESET]",
        summary: "Gives the logins and commands that any node has lately refused: ten, unless told otherwise.",
        handler: local!(async log),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|setuser",
        arity: -3,
        flags: Flags::OPERATOR.union(Flags::EVERY_SHARD),
        secrets: Secrets::AfterUserName,
        syntax: "username [rule [rule ...]]",
        summary: "Makes or changes a user, for the whole cluster and for good.",
        handler: local!(async set_user, executor: acl::set_user),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|users",
        arity: 2,
        flags: Flags::OPERATOR,
        summary: "Names the users.",
        handler: local!(async users),
        ..Command::DEFAULT
    },
    Command {
        name: "acl|whoami",
        arity: 2,
        summary: "Names this connection's user.",
        handler: local!(who_am_i),
        ..Command::DEFAULT
    },
    Command::help("acl|help"),
];

fn categories(conn: &mut Connection, args: Args) -> commands::Result<()> {
    acl::categories(conn.shared.table, args, &mut conn.reply)
}

async fn dry_run(conn: &mut Connection, args: Args<'_>) -> Answered {
    let users = current_users(&conn.shared).await?;
    Ok(acl::dry_run(conn.shared.table, &users, args, &mut conn.reply)?)
}

async fn get_user(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    match current_users(&conn.shared).await?.get(args.take()?) {
        Some(user) => login::with_node_password(&conn.shared, user).describe(&mut conn.reply),
        None => conn.reply.null(),
    }
    Ok(())
}

async fn list(conn: &mut Connection, _: Args<'_>) -> Answered {
    let users = current_users(&conn.shared).await?;
    conn.reply.array(users.all().len());
    for user in users.all() {
        conn.reply.bulk(login::with_node_password(&conn.shared, user).as_rules());
    }
    Ok(())
}

async fn log(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    let count = match args.rest().len() {
        0 => DEFAULT_LOG_ENTRIES,
        1 if args.flag("RESET") => {
            relay::reset_acl_logs(&conn.shared).await;
            conn.reply.ok();
            return Ok(());
        }
        1 => args.take_integer()?.try_into().unwrap_or(0),
        _ => return Err(Error::subcommand_syntax(args.whole()).into()),
    };
    let mut entries = relay::acl_log_entries(&conn.shared).await;
    entries.sort_by_key(|entry| Reverse(entry.last_at));
    entries.truncate(count);
    conn.reply.array(entries.len());
    entries.iter().for_each(|entry| entry.write(&mut conn.reply));
    Ok(())
}

async fn users(conn: &mut Connection, _: Args<'_>) -> Answered {
    let users = current_users(&conn.shared).await?;
    conn.reply.array(users.all().len());
    users.all().for_each(|user| conn.reply.bulk(&user.name));
    Ok(())
}

fn who_am_i(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.reply.bulk(conn.session.client.state.lock().user());
    Ok(())
}

/// This node's copy of the users, once it has every change that has been acknowledged.
async fn current_users(shared: &Shared) -> Result<Arc<Users>, Unavailable> {
    shared.node.catch_up().await?;
    Ok(shared.users.borrow().clone())
}

async fn set_user(conn: &mut Connection, args: Args<'_>) -> Answered {
    if conn.shared.config.password.is_some() {
        check_own_password_stays(args.rest())?;
    }
    change_users(conn, args, "set", &args.rest()[..1]).await
}

async fn delete_users(conn: &mut Connection, args: Args<'_>) -> Answered {
    change_users(conn, args, "deleted", args.rest()).await
}

/// Has the leader execute the command, and logs the change with `verb` and the users' `names`.
async fn change_users(
    conn: &mut Connection,
    args: Args<'_>,
    verb: &str,
    names: &[&[u8]],
) -> Answered {
    let (node, client) = (&conn.shared.node, &conn.session.client);
    let commands = Request::new(args.whole()).frame().clone();
    let run = Run {
        db: 0,
        protocol: conn.reply.protocol(),
        commands,
        on_leader: true,
        workload: Default::default(),
        tracked: Default::default(),
    };

    // A client that deletes its own user gets its reply first.
    client.state.lock().is_changing_users = true;
    let outcome =
        node.execute(conn.session.principal(), run, conn.account(), std::future::pending()).await;
    if outcome.as_ref().is_ok_and(|outcome| !outcome.replies.starts_with(b"-")) {
        // Each node checks local commands against its own copy of the users.
        relay::catch_up_everywhere(&conn.shared).await;
        let names = Secrets::PasswordRules.redact(names).join(&b' ');
        let by = client.state.lock().user().to_vec();
        let (users, by) = (names[..names.len().min(256)].escape_ascii(), by.escape_ascii());
        info!(%users, %by, peer = %client.peer, "{verb} users");
    }
    client.state.lock().is_changing_users = false;

    let replies = outcome?.replies;
    let missed = if replies.starts_with(b"-") { None } else { conn.shared.missed_shards().await };
    match missed {
        Some(error) => conn.reply.error(error.message()),
        None => conn.reply.raw(&replies),
    }
    if conn.is_still_authorized() { Ok(()) } else { Err(End::Quit.into()) }
}

/// Refuses the rules that seem to remove the default user's `--password`, which no rule can do.
fn check_own_password_stays(words: &[&[u8]]) -> commands::Result<()> {
    let [DEFAULT_USER, rules @ ..] = words else { return Ok(()) };
    let drops_passwords = |rule: &&&[u8]| {
        ["nopass", "resetpass", "reset"].iter().any(|it| rule.eq_ignore_ascii_case(it.as_bytes()))
    };
    rules.iter().find(drops_passwords).map_or(Ok(()), |rule| {
        Err(Error::quoting(
            "ERR Error in ACL SETUSER modifier '{}': The default user keeps the password from \
             --password. Change that flag, or turn the user off",
            &[rule],
        ))
    })
}

fn generate_password(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    let bits = match args.rest() {
        [] => DEFAULT_PASSWORD_BITS,
        [_] => args.take_integer()?,
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(Error::new(format!(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to {MAX_PASSWORD_BITS}"
        )));
    }
    let mut digits = vec![0; (bits as usize).div_ceil(4)];
    tls::fill_randomly(&mut digits).map_err(|error| Error::new(format!("ERR {error}")))?;
    digits.iter_mut().for_each(|digit| *digit = b"0123456789abcdef"[usize::from(*digit % 16)]);
    conn.reply.bulk(digits);
    Ok(())
}
