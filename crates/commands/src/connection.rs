//! The rows of the commands about a connection or a node, which the server answers itself.

use resp::Reply;

use crate::table::{Command, Flags, Handler, Keys, help};
use crate::{Args, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionCommand {
    Auth,
    ClientGetName,
    ClientId,
    ClientInfo,
    ClientSetInfo,
    ClientSetName,
    Hello,
    Info,
    Ping,
    Quit,
    Reset,
    Select,
    Time,
}

pub(crate) const CONNECTION_COMMANDS: &[Command] = &[
    Command {
        name: "auth",
        arity: -2,
        flags: Flags::FAST.union(Flags::NO_AUTH),
        keys: Keys::None,
        syntax: "[username] password",
        summary: "Signs in. The only user is called default.",
        handler: Handler::Connection(ConnectionCommand::Auth),
    },
    Command {
        name: "client",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Shows and labels this connection.",
        handler: Handler::Subcommands(CLIENT_SUBCOMMANDS),
    },
    Command {
        name: "echo",
        arity: 2,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "message",
        summary: "Sends the message back.",
        handler: Handler::Pure(echo),
    },
    Command {
        name: "hello",
        arity: -1,
        flags: Flags::FAST.union(Flags::NO_AUTH),
        keys: Keys::None,
        syntax: "[protover [AUTH username password] [SETNAME clientname]]",
        summary: "Chooses RESP2 or RESP3, and describes the server.",
        handler: Handler::Connection(ConnectionCommand::Hello),
    },
    Command {
        name: "ping",
        arity: -1,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "[message]",
        summary: "Shows that this node is up, with or without a leader.",
        handler: Handler::Connection(ConnectionCommand::Ping),
    },
    Command {
        name: "quit",
        arity: -1,
        flags: Flags::FAST.union(Flags::NO_AUTH),
        keys: Keys::None,
        syntax: "",
        summary: "Hangs up once the earlier commands are answered.",
        handler: Handler::Connection(ConnectionCommand::Quit),
    },
    Command {
        name: "reset",
        arity: 1,
        flags: Flags::FAST.union(Flags::NO_AUTH),
        keys: Keys::None,
        syntax: "",
        summary: "Goes back to RESP2 and database 0, drops the name, and signs out.",
        handler: Handler::Connection(ConnectionCommand::Reset),
    },
    Command {
        name: "select",
        arity: 2,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "index",
        summary: "Switches to one of the databases 0 to 15.",
        handler: Handler::Connection(ConnectionCommand::Select),
    },
];

const CLIENT_SUBCOMMANDS: &[Command] = &[
    Command {
        name: "client|getname",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Gives this connection's name, if it has one.",
        handler: Handler::Connection(ConnectionCommand::ClientGetName),
    },
    Command {
        name: "client|id",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Gives this connection's number.",
        handler: Handler::Connection(ConnectionCommand::ClientId),
    },
    Command {
        name: "client|info",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Describes this connection in one line.",
        handler: Handler::Connection(ConnectionCommand::ClientInfo),
    },
    Command {
        name: "client|setinfo",
        arity: 4,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "<LIB-NAME libname | LIB-VER libver>",
        summary: "Records which client library is on this connection.",
        handler: Handler::Connection(ConnectionCommand::ClientSetInfo),
    },
    Command {
        name: "client|setname",
        arity: 3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "connection-name",
        summary: "Names this connection. An empty name removes the name.",
        handler: Handler::Connection(ConnectionCommand::ClientSetName),
    },
    Command {
        name: "client|help",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Lists the subcommands.",
        handler: Handler::Pure(help),
    },
];

pub(crate) const SERVER_COMMANDS: &[Command] = &[
    Command {
        name: "info",
        arity: -1,
        flags: Flags::DANGEROUS,
        keys: Keys::None,
        syntax: "[section [section ...]]",
        summary: "Reports on this node, with or without a leader.",
        handler: Handler::Connection(ConnectionCommand::Info),
    },
    Command {
        name: "time",
        arity: 1,
        flags: Flags::FAST,
        keys: Keys::None,
        syntax: "",
        summary: "Reads this node's clock, as seconds and microseconds.",
        handler: Handler::Connection(ConnectionCommand::Time),
    },
];

fn echo(mut args: Args, reply: &mut Reply) -> Result<()> {
    reply.bulk(args.take()?);
    Ok(())
}
