//! The commands that open, check, reset and close a connection.

use commands::acl::DEFAULT_USER;
use commands::table::{Command, Flags, Handler, Secrets, Table};
use commands::{Args, Context, Error};
use resp::{Protocol, Reply};

use super::client::label;
use crate::clients::{Client, resp_version};
use crate::config::REDIS_VERSION;
use crate::connection::{Answered, Connection, End, Port, Replies};
use crate::login;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "auth",
        arity: -2,
        flags: Flags::FAST.union(Flags::NO_AUTH),
        secrets: Secrets::From(1),
        syntax: "[username] password",
        summary: "Signs in, as the default user unless another is named.",
        handler: local!(async auth),
        ..Command::DEFAULT
    },
    Command {
        name: "echo",
        arity: 2,
        flags: Flags::FAST,
        syntax: "message",
        summary: "Sends the message back.",
        handler: Handler::Pure(echo),
        ..Command::DEFAULT
    },
    Command {
        name: "hello",
        arity: -1,
        flags: Flags::FAST.union(Flags::NO_AUTH),
        secrets: Secrets::From(2),
        syntax: "[protover [AUTH username password] [SETNAME clientname]]",
        summary: "Chooses RESP2 or RESP3, and describes the server.",
        handler: local!(async hello),
        ..Command::DEFAULT
    },
    Command {
        name: "ping",
        arity: -1,
        flags: Flags::FAST.union(Flags::WHILE_SUBSCRIBED),
        syntax: "[message]",
        summary: "Shows that this node is up, with or without a leader.",
        handler: local!(async ping, executor: ping_in_script),
        ..Command::DEFAULT
    },
    Command {
        name: "quit",
        arity: -1,
        flags: Flags::FAST
            .union(Flags::NO_AUTH)
            .union(Flags::WHILE_SUBSCRIBED)
            .union(Flags::NOT_QUEUED),
        summary: "Hangs up once the earlier commands are answered.",
        handler: local!(async quit),
        ..Command::DEFAULT
    },
    Command {
        name: "reset",
        arity: 1,
        flags: Flags::FAST
            .union(Flags::NO_AUTH)
            .union(Flags::WHILE_SUBSCRIBED)
            .union(Flags::NOT_QUEUED)
            .union(Flags::ALWAYS_REPLIES),
        summary: "Makes the connection as good as new, and signs out.",
        handler: local!(reset),
        ..Command::DEFAULT
    },
];

pub(super) const SELECT: &[Command] = &[Command {
    name: "select",
    arity: 2,
    flags: Flags::FAST.union(Flags::SELECTS_DATABASE),
    syntax: "index",
    summary: "Switches to one of the databases 0 to 15.",
    handler: local!(select, executor: select_in_script),
    ..Command::DEFAULT
}];

async fn auth(conn: &mut Connection, args: Args<'_>) -> Answered {
    let (user, password) = match args.rest() {
        [_] if !login::default_needs_password(&conn.shared) => {
            return Err(Error::new(
                "ERR AUTH <password> called without any password configured for the default \
                 user. Are you sure your configuration is correct?",
            )
            .into());
        }
        [password] => (DEFAULT_USER, password),
        [user, password] => (*user, password),
        _ => return Err(Error::syntax().into()),
    };
    conn.session.authenticate(user, password).await?;
    conn.reply.ok();
    Ok(())
}

fn echo(_: &Table, mut args: Args, reply: &mut Reply) -> commands::Result<()> {
    reply.bulk(args.take()?);
    Ok(())
}

async fn hello(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    let mode = conn.shared.mode();
    let Connection { session, reply, port, .. } = conn;
    let protocol = match args.take_optional().map(resp::parse_integer) {
        None => reply.protocol(),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Error::new("NOPROTO unsupported protocol version").into()),
        Some(None) => {
            return Err(Error::new("ERR Protocol version is not an integer or out of range").into());
        }
    };
    let (mut credentials, mut name) = (None, None);
    while let [option, rest @ ..] = args.rest() {
        if rest.len() >= 2 && args.flag("AUTH") {
            credentials = Some((args.take()?, args.take()?));
        } else if let Some(text) = args.option("SETNAME") {
            name = Some(label(text, b"Client names")?);
        } else {
            return Err(Error::quoting("ERR Syntax error in HELLO option '{}'", &[option]).into());
        }
    }

    if let Some((user, password)) = credentials {
        session.authenticate(user, password).await?;
    }
    if !session.is_authenticated() {
        return Err(Error::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise \
             the HELLO <proto> AUTH <user> <pass> option can be used to authenticate the \
             client and select the RESP protocol version at the same time",
        )
        .into());
    }
    if let Some(name) = name {
        session.client.state.lock().name = name;
    }
    reply.set_protocol(protocol);
    describe_server(&session.client, *port, mode, reply);
    Ok(())
}

fn describe_server(client: &Client, port: Port, mode: &str, reply: &mut Reply) {
    let role: &[&str] = match port {
        Port::Client => &["mode", mode, "role", "master"],
        Port::Sentinel => &["mode", "sentinel"],
    };
    reply.map(5 + role.len() / 2);
    // Clients check for this name. `INFO server` says what is really here.
    for word in ["server", "redis", "version", REDIS_VERSION] {
        reply.bulk(word);
    }
    reply.bulk("proto");
    reply.integer(resp_version(reply.protocol()));
    reply.bulk("id");
    reply.integer(client.id);
    role.iter().for_each(|word| reply.bulk(word));
    reply.bulk("modules");
    reply.array(0);
}

async fn ping(conn: &mut Connection, args: Args<'_>) -> Answered {
    if !conn.in_exec {
        conn.deliver_earlier_messages().await?;
    }
    if conn.is_in_subscriber_mode() && args.rest().len() <= 1 {
        conn.reply.array(2);
        conn.reply.bulk("pong");
        conn.reply.bulk(args.rest().first().copied().unwrap_or_default());
        return Ok(());
    }
    Ok(pong(args, &mut conn.reply)?)
}

fn ping_in_script(_: &mut Context, args: Args, reply: &mut Reply) -> commands::Result<()> {
    pong(args, reply)
}

fn pong(args: Args, reply: &mut Reply) -> commands::Result<()> {
    match args.rest() {
        [] => reply.simple("PONG"),
        [message] => reply.bulk(message),
        _ => return Err(Error::arity("ping")),
    }
    Ok(())
}

async fn quit(conn: &mut Connection, _: Args<'_>) -> Answered {
    conn.reply.ok();
    Err(End::Quit.into())
}

/// As in Redis, the library's name and version stay.
fn reset(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.session.db = 0;
    let mut state = conn.session.client.state.lock();
    (state.name, state.no_evict, state.no_touch) = Default::default();
    drop(state);
    conn.account().set_spared(false);
    conn.session.sign_out();
    (conn.queue, conn.watches, conn.subscriber, conn.monitor, conn.switches, conn.tracking) =
        Default::default();
    conn.replies = Replies::On;
    conn.reply.set_protocol(Protocol::Resp2);
    conn.reply.simple("RESET");
    Ok(())
}

fn select(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    conn.session.db = database(conn.shared.is_sharded(), args.take()?)?;
    conn.reply.ok();
    Ok(())
}

/// The database that `SELECT` names.
pub(super) fn database(is_sharded: bool, index: &[u8]) -> commands::Result<u8> {
    match resp::parse_integer(index) {
        Some(number) if is_sharded && number != 0 => Err(Error::not_in_cluster_mode("SELECT")),
        _ => commands::parse_database(index),
    }
}

fn select_in_script(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> commands::Result<()> {
    let db = database(ctx.is_sharded()?, args.take()?)?;
    ctx.select(db);
    reply.ok();
    Ok(())
}
