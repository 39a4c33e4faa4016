//! The rows of the set commands.

use super::{change, combine, read};
use crate::command::{Access, Command, Flags, Handler, Keys};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "sadd",
        arity: -3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key member [member ...]",
        summary: "Adds members to a set.",
        handler: Handler::Data(change::sadd),
        ..Command::DEFAULT
    },
    Command {
        name: "srem",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key member [member ...]",
        summary: "Removes members from a set.",
        handler: Handler::Data(change::srem),
        ..Command::DEFAULT
    },
    Command {
        name: "smove",
        arity: 4,
        flags: Flags::FAST_WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "source destination member",
        summary: "Moves a member from one set to another.",
        handler: Handler::Data(change::smove),
        ..Command::DEFAULT
    },
    Command {
        name: "spop",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [count]",
        summary: "Removes and returns members at random.",
        handler: Handler::Data(change::spop),
        ..Command::DEFAULT
    },
    Command {
        name: "scard",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Counts a set's members.",
        handler: Handler::Data(read::scard),
        ..Command::DEFAULT
    },
    Command {
        name: "sismember",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key member",
        summary: "Says whether a set has a member.",
        handler: Handler::Data(read::sismember),
        ..Command::DEFAULT
    },
    Command {
        name: "smismember",
        arity: -3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key member [member ...]",
        summary: "Says which of several members a set has.",
        handler: Handler::Data(read::smismember),
        ..Command::DEFAULT
    },
    Command {
        name: "smembers",
        arity: 2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Lists a set's members.",
        handler: Handler::Data(read::smembers),
        ..Command::DEFAULT
    },
    Command {
        name: "srandmember",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key [count]",
        summary: "Picks members at random. A negative count lets them repeat.",
        handler: Handler::Data(read::srandmember),
        ..Command::DEFAULT
    },
    Command {
        name: "sscan",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key cursor [MATCH pattern] [COUNT count]",
        summary: "Lists a set's members a page at a time.",
        handler: Handler::Data(read::sscan),
        ..Command::DEFAULT
    },
    Command {
        name: "sunion",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::From(1),
        access: Access::Read,
        syntax: "key [key ...]",
        summary: "Lists the members that are in any of the sets.",
        handler: Handler::Data(combine::sunion),
        ..Command::DEFAULT
    },
    Command {
        name: "sinter",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::From(1),
        access: Access::Read,
        syntax: "key [key ...]",
        summary: "Lists the members that are in all of the sets.",
        handler: Handler::Data(combine::sinter),
        ..Command::DEFAULT
    },
    Command {
        name: "sdiff",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::From(1),
        access: Access::Read,
        syntax: "key [key ...]",
        summary: "Lists the members of the first set that are in no other.",
        handler: Handler::Data(combine::sdiff),
        ..Command::DEFAULT
    },
    Command {
        name: "sunionstore",
        arity: -3,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndRest(1),
        access: Access::DestinationFirst,
        syntax: "destination key [key ...]",
        summary: "Replaces a key with a union of sets.",
        handler: Handler::Data(combine::sunionstore),
        ..Command::DEFAULT
    },
    Command {
        name: "sinterstore",
        arity: -3,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndRest(1),
        access: Access::DestinationFirst,
        syntax: "destination key [key ...]",
        summary: "Replaces a key with an intersection of sets.",
        handler: Handler::Data(combine::sinterstore),
        ..Command::DEFAULT
    },
    Command {
        name: "sdiffstore",
        arity: -3,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndRest(1),
        access: Access::DestinationFirst,
        syntax: "destination key [key ...]",
        summary: "Replaces a key with a difference of sets.",
        handler: Handler::Data(combine::sdiffstore),
        ..Command::DEFAULT
    },
    Command {
        name: "sintercard",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(1),
        access: Access::Read,
        syntax: "numkeys key [key ...] [LIMIT limit]",
        summary: "Counts the members that are in all of the sets.",
        handler: Handler::Data(combine::sintercard),
        ..Command::DEFAULT
    },
];
