//! `CLIENT`.

use commands::table::{Command, Flags, Handler};
use commands::{Args, Error};

use crate::clients::{Filter, Unblock};
use crate::connection::{Answered, Connection, End, Replies};
use crate::relay::{self, Scope};

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "client",
    arity: -2,
    summary: "Shows, labels and closes connections.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "client|getname",
        arity: 2,
        summary: "Gives this connection's name, if it has one.",
        handler: local!(get_name),
        ..Command::DEFAULT
    },
    Command {
        name: "client|id",
        arity: 2,
        summary: "Gives this connection's number.",
        handler: local!(id),
        ..Command::DEFAULT
    },
    Command {
        name: "client|info",
        arity: 2,
        summary: "Describes this connection in one line.",
        handler: local!(info),
        ..Command::DEFAULT
    },
    Command {
        name: "client|kill",
        arity: -3,
        flags: Flags::OPERATOR,
        syntax: "[ip:port] [ID client-id] [TYPE <NORMAL | MASTER | SLAVE | REPLICA | PUBSUB>] [USER username] [ADDR ip:port] [LADDR ip:port] [SKIPME <YES | NO>] [MAXAGE maxage]",
        summary: "Closes connections, on any node.",
        handler: local!(async kill),
        ..Command::DEFAULT
    },
    Command {
        name: "client|list",
        arity: -2,
        flags: Flags::OPERATOR,
        syntax: "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [ID client-id [client-id ...]]",
        summary: "Describes the connections of every node that answers.",
        handler: local!(async list),
        ..Command::DEFAULT
    },
    Command {
        name: "client|no-evict",
        arity: 3,
        flags: Flags::OPERATOR,
        syntax: "<ON | OFF>",
        summary: "Makes this connection the last of the stalled ones to be closed for its memory.",
        handler: local!(set_no_evict),
        ..Command::DEFAULT
    },
    Command {
        name: "client|no-touch",
        arity: 3,
        syntax: "<ON | OFF>",
        summary: "Sets the connection's T flag. No command here changes a key's access time.",
        handler: local!(set_no_touch),
        ..Command::DEFAULT
    },
    Command {
        name: "client|reply",
        arity: 3,
        flags: Flags::ALWAYS_REPLIES,
        syntax: "<ON | OFF | SKIP>",
        summary: "Turns replies off, for the next command or until further notice.",
        handler: local!(set_replies),
        ..Command::DEFAULT
    },
    Command {
        name: "client|unblock",
        arity: -3,
        flags: Flags::OPERATOR,
        syntax: "client-id [TIMEOUT | ERROR]",
        summary: "Ends the wait of a blocked client, on any node.",
        handler: local!(async unblock),
        ..Command::DEFAULT
    },
    Command {
        name: "client|setinfo",
        arity: 4,
        syntax: "<LIB-NAME libname | LIB-VER libver>",
        summary: "Records which client library is on this connection.",
        handler: local!(set_library),
        ..Command::DEFAULT
    },
    Command {
        name: "client|setname",
        arity: 3,
        syntax: "connection-name",
        summary: "Names this connection. An empty name removes the name.",
        handler: local!(set_name),
        ..Command::DEFAULT
    },
    Command::help("client|help"),
];

fn get_name(conn: &mut Connection, _: Args) -> commands::Result<()> {
    match conn.session.client.state.lock().name.as_str() {
        "" => conn.reply.null(),
        name => conn.reply.bulk(name),
    }
    Ok(())
}

fn id(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.reply.integer(conn.session.client.id);
    Ok(())
}

fn info(conn: &mut Connection, _: Args) -> commands::Result<()> {
    let mut line = String::new();
    conn.update_activity();
    conn.session.client.describe(&mut line);
    conn.reply.verbatim(line);
    Ok(())
}

async fn kill(conn: &mut Connection, args: Args<'_>) -> Answered {
    let filter = Filter::for_kill(args)?;
    if let Some(user) = filter.user.filter(|it| conn.shared.users.borrow().get(it).is_none()) {
        return Err(Error::quoting("ERR No such user '{}'", &[user]).into());
    }
    conn.update_activity();
    let caller = &conn.session.client;
    let others = relay::kill_clients(&conn.shared, filter.clone(), caller).await;
    // The caller's own connection closes only after its reply.
    let kills_caller = filter.includes_caller && filter.matches(caller);
    match (args.rest(), others + usize::from(kills_caller)) {
        ([_address], 0) => return Err(Error::new("ERR No such client").into()),
        ([_address], _) => conn.reply.ok(),
        (_, count) => conn.reply.integer(count),
    }
    if kills_caller { Err(End::Quit.into()) } else { Ok(()) }
}

async fn list(conn: &mut Connection, args: Args<'_>) -> Answered {
    let filter = Filter::for_list(args)?;
    conn.update_activity();
    conn.reply.verbatim(relay::list_clients(&conn.shared, Scope::AsClientsExpect, filter).await);
    Ok(())
}

fn set_replies(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    let modes = [("ON", Replies::On), ("OFF", Replies::Off), ("SKIP", Replies::SkipNext)];
    let (_, mode) =
        modes.into_iter().find(|(name, _)| args.flag(name)).ok_or_else(Error::syntax)?;
    if (conn.replies, mode) != (Replies::Off, Replies::SkipNext) {
        conn.replies = mode;
    }
    // EXEC has promised a reply for each command.
    if mode == Replies::On || conn.in_exec {
        conn.reply.ok();
    }
    Ok(())
}

fn set_no_evict(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    let is_on = take_switch(&mut args)?;
    conn.session.client.state.lock().no_evict = is_on;
    conn.account().set_spared(is_on);
    conn.reply.ok();
    Ok(())
}

fn set_no_touch(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    conn.session.client.state.lock().no_touch = take_switch(&mut args)?;
    conn.reply.ok();
    Ok(())
}

pub(super) fn take_switch(args: &mut Args) -> commands::Result<bool> {
    let is_on = args.flag("ON");
    if is_on || args.flag("OFF") { Ok(is_on) } else { Err(Error::syntax()) }
}

async fn unblock(conn: &mut Connection, args: Args<'_>) -> Answered {
    let (id, mode) = Unblock::parse(args)?;
    conn.update_activity();
    conn.reply.integer(relay::unblock_client(&conn.shared, id, mode).await);
    Ok(())
}

fn set_library(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    let (attribute, mut state) = (args.take()?, conn.session.client.state.lock());
    let field = if attribute.eq_ignore_ascii_case(b"LIB-NAME") {
        &mut state.library_name
    } else if attribute.eq_ignore_ascii_case(b"LIB-VER") {
        &mut state.library_version
    } else {
        return Err(Error::quoting("ERR Unrecognized option '{}'", &[attribute]));
    };
    *field = label(args.take()?, attribute)?;
    conn.reply.ok();
    Ok(())
}

fn set_name(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    conn.session.client.state.lock().name = label(args.take()?, b"Client names")?;
    conn.reply.ok();
    Ok(())
}

/// Text that is safe to show in a line of `name=value` pairs. `what` names it in the error.
pub(super) fn label(text: &[u8], what: &[u8]) -> commands::Result<String> {
    if !text.iter().all(u8::is_ascii_graphic) {
        let template = "ERR {} cannot contain spaces, newlines or special characters.";
        return Err(Error::quoting(template, &[what]));
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}
