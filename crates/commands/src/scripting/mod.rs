//! Lua scripts and functions.
//!
//! A script is one command. The leader runs it and replicates its effects, so it need not be
//! deterministic, and one that has to be stopped can be taken back whole.
//!
//! [`registry`] and [`libraries`] keep the sources in the replicated state, the [`lua`] crate runs
//! them, and [`host`] serves their calls to Redis commands. The server declares `SCRIPT KILL`.

pub(crate) mod functions;
mod handlers;
mod host;
mod libraries;
mod registry;

use crate::command::{Access, Command, Flags, Handler, Keys};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "eval",
        arity: -3,
        flags: Flags::ON_LEADER.union(Flags::NO_SCRIPT).union(Flags::SCRIPT),
        keys: Keys::Counted(2),
        access: Access::ReadWrite,
        syntax: "script numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a Lua script as one command.",
        handler: Handler::Data(handlers::eval),
        ..Command::DEFAULT
    },
    Command {
        name: "evalsha",
        arity: -3,
        flags: Flags::ON_LEADER.union(Flags::NO_SCRIPT).union(Flags::SCRIPT),
        keys: Keys::Counted(2),
        access: Access::ReadWrite,
        syntax: "sha1 numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a script that the cluster knows.",
        handler: Handler::Data(handlers::evalsha),
        ..Command::DEFAULT
    },
    Command {
        name: "eval_ro",
        arity: -3,
        flags: Flags::READ.union(Flags::NO_SCRIPT).union(Flags::SCRIPT),
        keys: Keys::Counted(2),
        access: Access::Read,
        syntax: "script numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a Lua script that only reads.",
        handler: Handler::Data(handlers::eval_ro),
        ..Command::DEFAULT
    },
    Command {
        name: "evalsha_ro",
        arity: -3,
        flags: Flags::READ.union(Flags::NO_SCRIPT).union(Flags::SCRIPT),
        keys: Keys::Counted(2),
        access: Access::Read,
        syntax: "sha1 numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a script that the cluster knows, and that only reads.",
        handler: Handler::Data(handlers::evalsha_ro),
        ..Command::DEFAULT
    },
    Command {
        name: "script",
        arity: -2,
        summary: "Manages the cluster's scripts.",
        handler: Handler::Subcommands(SUBCOMMANDS),
        ..Command::DEFAULT
    },
];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "script|exists",
        arity: -3,
        flags: Flags::NO_SCRIPT,
        syntax: "sha1 [sha1 ...]",
        summary: "Says which of these scripts the cluster knows.",
        handler: Handler::Data(handlers::exists),
        ..Command::DEFAULT
    },
    Command {
        name: "script|flush",
        arity: -2,
        flags: Flags::ON_LEADER.union(Flags::NO_SCRIPT),
        syntax: "[ASYNC | SYNC]",
        summary: "Forgets all scripts.",
        handler: Handler::Data(handlers::flush),
        ..Command::DEFAULT
    },
    Command { flags: Flags::NO_SCRIPT, ..Command::help("script|help") },
    Command {
        name: "script|load",
        arity: 3,
        flags: Flags::ON_LEADER.union(Flags::NO_SCRIPT),
        syntax: "script",
        summary: "Keeps a script for EVALSHA, and returns its digest.",
        handler: Handler::Data(handlers::load),
        ..Command::DEFAULT
    },
];
