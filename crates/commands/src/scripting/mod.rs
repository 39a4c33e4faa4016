//! Lua scripts.
//!
//! A script is one command. The leader runs it and replicates its effects, so it need not be
//! deterministic, and one that has to be stopped can be taken back whole.
//!
//! [`registry`] keeps the sources in the replicated state, [`lua`] runs them with the
//! [`libraries`], and [`host`] serves their calls to Redis commands.

mod handlers;
mod host;
mod libraries;
mod lua;
mod registry;
mod script;
mod watchdog;

pub use watchdog::Watchdog;

use crate::connection::ConnectionCommand;
use crate::table::{self, Command, Flags, Handler, Keys};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "eval",
        arity: -3,
        flags: Flags::ON_LEADER,
        keys: Keys::Counted(2),
        syntax: "script numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a Lua script as one command.",
        handler: Handler::Data(handlers::eval),
    },
    Command {
        name: "evalsha",
        arity: -3,
        flags: Flags::ON_LEADER,
        keys: Keys::Counted(2),
        syntax: "sha1 numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a script that the cluster knows.",
        handler: Handler::Data(handlers::evalsha),
    },
    Command {
        name: "eval_ro",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(2),
        syntax: "script numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a Lua script that only reads.",
        handler: Handler::Data(handlers::eval_ro),
    },
    Command {
        name: "evalsha_ro",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(2),
        syntax: "sha1 numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a script that the cluster knows, and that only reads.",
        handler: Handler::Data(handlers::evalsha_ro),
    },
    Command {
        name: "script",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Manages the cluster's scripts.",
        handler: Handler::Subcommands(SUBCOMMANDS),
    },
];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "script|exists",
        arity: -3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "sha1 [sha1 ...]",
        summary: "Says which of these scripts the cluster knows.",
        handler: Handler::Data(handlers::exists),
    },
    Command {
        name: "script|flush",
        arity: -2,
        flags: Flags::ON_LEADER,
        keys: Keys::None,
        syntax: "[ASYNC | SYNC]",
        summary: "Forgets all scripts.",
        handler: Handler::Data(handlers::flush),
    },
    Command {
        name: "script|help",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Lists the subcommands.",
        handler: Handler::Pure(table::help),
    },
    Command {
        name: "script|kill",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Stops the scripts that are running on any node, and drops their effects.",
        handler: Handler::Connection(ConnectionCommand::ScriptKill),
    },
    Command {
        name: "script|load",
        arity: 3,
        flags: Flags::ON_LEADER,
        keys: Keys::None,
        syntax: "script",
        summary: "Keeps a script for EVALSHA, and returns its digest.",
        handler: Handler::Data(handlers::load),
    },
];
