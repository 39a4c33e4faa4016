//! The rows of the commands about the nodes themselves, which the server answers.

use crate::connection::ConnectionCommand;
use crate::table::{Command, Flags, Handler, Keys, help};

/// What a client can ask a node in its role as a sentinel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sentinel {
    Address,
    Master,
    Masters,
    Replicas,
    Sentinels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlowLog {
    Get,
    Len,
    Reset,
}

pub(crate) const COMMANDS: &[Command] = &[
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
    Command {
        name: "monitor",
        arity: 1,
        flags: Flags::ADMIN.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "",
        summary: "Shows the commands that clients send, to any node.",
        handler: Handler::Connection(ConnectionCommand::Monitor),
    },
    Command {
        name: "role",
        arity: 1,
        flags: Flags::FAST.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "",
        summary: "Says that this node is a master, as every node does.",
        handler: Handler::Connection(ConnectionCommand::Role),
    },
    Command {
        name: "sentinel",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Answers as a Sentinel would, naming this node as the master.",
        handler: Handler::Subcommands(SENTINEL_SUBCOMMANDS),
    },
    Command {
        name: "slowlog",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Shows the commands that clients of any node waited long for.",
        handler: Handler::Subcommands(SLOWLOG_SUBCOMMANDS),
    },
];

const SENTINEL_SUBCOMMANDS: &[Command] = &[
    Command {
        name: "sentinel|get-master-addr-by-name",
        arity: 3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "master-name",
        summary: "Gives this node's address, while it has a leader.",
        handler: Handler::Connection(ConnectionCommand::Sentinel(Sentinel::Address)),
    },
    Command {
        name: "sentinel|master",
        arity: 3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "master-name",
        summary: "Describes this node as the master.",
        handler: Handler::Connection(ConnectionCommand::Sentinel(Sentinel::Master)),
    },
    Command {
        name: "sentinel|masters",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "The same, as a list of one.",
        handler: Handler::Connection(ConnectionCommand::Sentinel(Sentinel::Masters)),
    },
    Command {
        name: "sentinel|replicas",
        arity: 3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "master-name",
        summary: "Lists none, since every node takes writes.",
        handler: Handler::Connection(ConnectionCommand::Sentinel(Sentinel::Replicas)),
    },
    Command {
        name: "sentinel|slaves",
        arity: 3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "master-name",
        summary: "The older name of SENTINEL REPLICAS.",
        handler: Handler::Connection(ConnectionCommand::Sentinel(Sentinel::Replicas)),
    },
    Command {
        name: "sentinel|sentinels",
        arity: 3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "master-name",
        summary: "Lists the other nodes that answer.",
        handler: Handler::Connection(ConnectionCommand::Sentinel(Sentinel::Sentinels)),
    },
    Command {
        name: "sentinel|help",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Lists the subcommands.",
        handler: Handler::Pure(help),
    },
];

const SLOWLOG_SUBCOMMANDS: &[Command] = &[
    Command {
        name: "slowlog|get",
        arity: -2,
        flags: Flags::ADMIN.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "[count]",
        summary: "Gives the latest entries: ten, or with -1 all.",
        handler: Handler::Connection(ConnectionCommand::SlowLog(SlowLog::Get)),
    },
    Command {
        name: "slowlog|len",
        arity: 2,
        flags: Flags::ADMIN.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "",
        summary: "Counts the entries.",
        handler: Handler::Connection(ConnectionCommand::SlowLog(SlowLog::Len)),
    },
    Command {
        name: "slowlog|reset",
        arity: 2,
        flags: Flags::ADMIN.union(Flags::DANGEROUS),
        keys: Keys::None,
        syntax: "",
        summary: "Drops the entries.",
        handler: Handler::Connection(ConnectionCommand::SlowLog(SlowLog::Reset)),
    },
    Command {
        name: "slowlog|help",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Lists the subcommands.",
        handler: Handler::Pure(help),
    },
];
