//! The string commands' rows in the table.

use super::{count, get, increx, lcs, range, set};
use crate::command::{Access, Command, Flags, Handler, Keys};

const ADD: Flags = Flags::WRITE.union(Flags::ADDS_DATA);

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "get",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives a string.",
        handler: Handler::Data(get::get),
        ..Command::DEFAULT
    },
    Command {
        name: "mget",
        arity: -2,
        flags: Flags::FAST_READ,
        keys: Keys::From(1),
        access: Access::Read,
        syntax: "key [key ...]",
        summary: "Gives several strings, with null for a key that is not one.",
        handler: Handler::Data(get::mget),
        ..Command::DEFAULT
    },
    Command {
        name: "getex",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST]",
        summary: "Gives a string, and changes its deadline.",
        handler: Handler::Data(get::getex),
        ..Command::DEFAULT
    },
    Command {
        name: "getdel",
        arity: 2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key",
        summary: "Gives a string, and deletes it.",
        handler: Handler::Data(get::getdel),
        ..Command::DEFAULT
    },
    Command {
        name: "strlen",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Counts a string's bytes.",
        handler: Handler::Data(get::strlen),
        ..Command::DEFAULT
    },
    Command {
        name: "digest",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives a string's XXH3 hash, for IFDEQ and IFDNE.",
        handler: Handler::Data(get::digest),
        ..Command::DEFAULT
    },
    Command {
        name: "set",
        arity: -3,
        flags: ADD,
        keys: Keys::At(1),
        access: Access::WriteAndReadIf("GET"),
        syntax: "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
        summary: "Stores a string in place of any key, perhaps on a condition or with a deadline.",
        handler: Handler::Data(set::set),
        ..Command::DEFAULT
    },
    Command {
        name: "setnx",
        arity: 3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key value",
        summary: "Stores a string, unless the key exists.",
        handler: Handler::Data(set::setnx),
        ..Command::DEFAULT
    },
    Command {
        name: "setex",
        arity: 4,
        flags: ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key seconds value",
        summary: "Stores a string that expires after some seconds.",
        handler: Handler::Data(set::setex),
        ..Command::DEFAULT
    },
    Command {
        name: "psetex",
        arity: 4,
        flags: ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key milliseconds value",
        summary: "Stores a string that expires after some milliseconds.",
        handler: Handler::Data(set::psetex),
        ..Command::DEFAULT
    },
    Command {
        name: "getset",
        arity: 3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key value",
        summary: "Stores a string, and gives the one that it replaces.",
        handler: Handler::Data(set::getset),
        ..Command::DEFAULT
    },
    Command {
        name: "mset",
        arity: -3,
        flags: ADD,
        keys: Keys::WithValues,
        access: Access::Write,
        syntax: "key value [key value ...]",
        summary: "Stores several strings.",
        handler: Handler::Data(set::mset),
        ..Command::DEFAULT
    },
    Command {
        name: "msetnx",
        arity: -3,
        flags: ADD,
        keys: Keys::WithValues,
        access: Access::Write,
        syntax: "key value [key value ...]",
        summary: "Stores several strings, unless any of the keys exists.",
        handler: Handler::Data(set::msetnx),
        ..Command::DEFAULT
    },
    Command {
        name: "msetex",
        arity: -4,
        flags: ADD,
        keys: Keys::CountedWithValues,
        access: Access::Write,
        syntax: "numkeys key value [key value ...] [NX | XX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL]",
        summary: "Stores several strings, perhaps on a condition or with a deadline.",
        handler: Handler::Data(set::msetex),
        ..Command::DEFAULT
    },
    Command {
        name: "delex",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [IFEQ value | IFNE value | IFDEQ digest | IFDNE digest]",
        summary: "Deletes a key, perhaps on a condition about its value.",
        handler: Handler::Data(set::delex),
        ..Command::DEFAULT
    },
    Command {
        name: "append",
        arity: 3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key value",
        summary: "Adds bytes to the end of a string.",
        handler: Handler::Data(range::append),
        ..Command::DEFAULT
    },
    Command {
        name: "setrange",
        arity: 4,
        flags: ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key offset value",
        summary: "Overwrites part of a string, filling any gap with zeros.",
        handler: Handler::Data(range::setrange),
        ..Command::DEFAULT
    },
    Command {
        name: "getrange",
        arity: 4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key start end",
        summary: "Gives part of a string.",
        handler: Handler::Data(range::getrange),
        ..Command::DEFAULT
    },
    Command {
        name: "substr",
        arity: 4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key start end",
        summary: "The same as GETRANGE.",
        handler: Handler::Data(range::getrange),
        ..Command::DEFAULT
    },
    Command {
        name: "incr",
        arity: 2,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key",
        summary: "Adds one to an integer.",
        handler: Handler::Data(count::incr),
        ..Command::DEFAULT
    },
    Command {
        name: "decr",
        arity: 2,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key",
        summary: "Subtracts one from an integer.",
        handler: Handler::Data(count::decr),
        ..Command::DEFAULT
    },
    Command {
        name: "incrby",
        arity: 3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key increment",
        summary: "Adds to an integer.",
        handler: Handler::Data(count::incrby),
        ..Command::DEFAULT
    },
    Command {
        name: "decrby",
        arity: 3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key decrement",
        summary: "Subtracts from an integer.",
        handler: Handler::Data(count::decrby),
        ..Command::DEFAULT
    },
    Command {
        name: "incrbyfloat",
        arity: 3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key increment",
        summary: "Adds to a number that may have a fraction.",
        handler: Handler::Data(count::incrbyfloat),
        ..Command::DEFAULT
    },
    Command {
        name: "increx",
        arity: -2,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [BYFLOAT float | BYINT integer] [SATURATE] [LBOUND lowerbound] [UBOUND upperbound] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] [ENX]",
        summary: "Adds to a number within bounds, and changes its deadline.",
        handler: Handler::Data(increx::increx),
        ..Command::DEFAULT
    },
    Command {
        name: "lcs",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Peers,
        access: Access::Read,
        syntax: "key1 key2 [LEN] [IDX] [MINMATCHLEN min-match-len] [WITHMATCHLEN]",
        summary: "Finds the longest subsequence that two strings share.",
        handler: Handler::Data(lcs::lcs),
        ..Command::DEFAULT
    },
];
