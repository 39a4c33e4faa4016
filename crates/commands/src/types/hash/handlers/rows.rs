//! The hash commands' rows in the table.

use super::{expire, read, sample, write};
use crate::command::{Access, Command, Flags, Handler, Keys};
use crate::types::lifetime::Unit;

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "hget",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key field",
        summary: "Gives a field's value.",
        handler: Handler::Data(read::hget),
        ..Command::DEFAULT
    },
    Command {
        name: "hmget",
        arity: -3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key field [field ...]",
        summary: "Gives the values of several fields.",
        handler: Handler::Data(read::hmget),
        ..Command::DEFAULT
    },
    Command {
        name: "hexists",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key field",
        summary: "Says whether a field exists.",
        handler: Handler::Data(read::hexists),
        ..Command::DEFAULT
    },
    Command {
        name: "hstrlen",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key field",
        summary: "Counts the bytes of a field's value.",
        handler: Handler::Data(read::hstrlen),
        ..Command::DEFAULT
    },
    Command {
        name: "hlen",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Counts a hash's fields.",
        handler: Handler::Data(read::hlen),
        ..Command::DEFAULT
    },
    Command {
        name: "hgetall",
        arity: 2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives all the fields, with their values.",
        handler: Handler::Data(read::hgetall),
        ..Command::DEFAULT
    },
    Command {
        name: "hkeys",
        arity: 2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Names all the fields.",
        handler: Handler::Data(read::hkeys),
        ..Command::DEFAULT
    },
    Command {
        name: "hvals",
        arity: 2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key",
        summary: "Gives all the values.",
        handler: Handler::Data(read::hvals),
        ..Command::DEFAULT
    },
    Command {
        name: "hscan",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key cursor [MATCH pattern] [COUNT count] [NOVALUES]",
        summary: "Lists the fields a page at a time. The cursor is valid on any node.",
        handler: Handler::Data(read::hscan),
        ..Command::DEFAULT
    },
    Command {
        name: "hrandfield",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key [count [WITHVALUES]]",
        summary: "Picks fields at random. With a negative count they may repeat.",
        handler: Handler::Data(sample::hrandfield),
        ..Command::DEFAULT
    },
    Command {
        name: "hset",
        arity: -4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key field value [field value ...]",
        summary: "Sets fields, and counts those that are new.",
        handler: Handler::Data(write::hset),
        ..Command::DEFAULT
    },
    Command {
        name: "hmset",
        arity: -4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key field value [field value ...]",
        summary: "The same as HSET, but replies OK.",
        handler: Handler::Data(write::hmset),
        ..Command::DEFAULT
    },
    Command {
        name: "hsetnx",
        arity: 4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key field value",
        summary: "Sets a field, unless it exists.",
        handler: Handler::Data(write::hsetnx),
        ..Command::DEFAULT
    },
    Command {
        name: "hsetex",
        arity: -6,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [FNX | FXX] [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | KEEPTTL] FIELDS numfields field value [field value ...]",
        summary: "Sets fields, perhaps on a condition or with a deadline.",
        handler: Handler::Data(write::hsetex),
        ..Command::DEFAULT
    },
    Command {
        name: "hincrby",
        arity: 4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key field increment",
        summary: "Adds to the integer in a field.",
        handler: Handler::Data(write::hincrby),
        ..Command::DEFAULT
    },
    Command {
        name: "hincrbyfloat",
        arity: 4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key field increment",
        summary: "Adds to a field's number, which may have a fraction.",
        handler: Handler::Data(write::hincrbyfloat),
        ..Command::DEFAULT
    },
    Command {
        name: "hdel",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key field [field ...]",
        summary: "Deletes fields, and counts those that existed.",
        handler: Handler::Data(write::hdel),
        ..Command::DEFAULT
    },
    Command {
        name: "hgetdel",
        arity: -5,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key FIELDS numfields field [field ...]",
        summary: "Gives the values of fields, and deletes them.",
        handler: Handler::Data(write::hgetdel),
        ..Command::DEFAULT
    },
    Command {
        name: "hgetex",
        arity: -5,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [EX seconds | PX milliseconds | EXAT unix-time-seconds | PXAT unix-time-milliseconds | PERSIST] FIELDS numfields field [field ...]",
        summary: "Gives the values of fields, and changes their deadlines.",
        handler: Handler::Data(expire::hgetex),
        ..Command::DEFAULT
    },
    Command {
        name: "hexpire",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        summary: "Makes fields expire after some seconds.",
        handler: Handler::Data(|ctx, args, reply| expire::hexpire(Unit::Seconds, ctx, args, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "hpexpire",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        summary: "Makes fields expire after some milliseconds.",
        handler: Handler::Data(|ctx, args, reply| expire::hexpire(Unit::Millis, ctx, args, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "hexpireat",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key unix-time-seconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        summary: "Makes fields expire at a time in seconds.",
        handler: Handler::Data(|ctx, args, reply| {
            expire::hexpire(Unit::UnixSeconds, ctx, args, reply)
        }),
        ..Command::DEFAULT
    },
    Command {
        name: "hpexpireat",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key unix-time-milliseconds [NX | XX | GT | LT] FIELDS numfields field [field ...]",
        summary: "Makes fields expire at a time in milliseconds.",
        handler: Handler::Data(|ctx, args, reply| {
            expire::hexpire(Unit::UnixMillis, ctx, args, reply)
        }),
        ..Command::DEFAULT
    },
    Command {
        name: "hpersist",
        arity: -5,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key FIELDS numfields field [field ...]",
        summary: "Keeps fields from expiring.",
        handler: Handler::Data(expire::hpersist),
        ..Command::DEFAULT
    },
    Command {
        name: "httl",
        arity: -5,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key FIELDS numfields field [field ...]",
        summary: "Gives the seconds that fields have left.",
        handler: Handler::Data(|ctx, args, reply| expire::httl(Unit::Seconds, ctx, args, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "hpttl",
        arity: -5,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key FIELDS numfields field [field ...]",
        summary: "Gives the milliseconds that fields have left.",
        handler: Handler::Data(|ctx, args, reply| expire::httl(Unit::Millis, ctx, args, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "hexpiretime",
        arity: -5,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key FIELDS numfields field [field ...]",
        summary: "Gives the times in seconds at which fields expire.",
        handler: Handler::Data(|ctx, args, reply| {
            expire::httl(Unit::UnixSeconds, ctx, args, reply)
        }),
        ..Command::DEFAULT
    },
    Command {
        name: "hpexpiretime",
        arity: -5,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key FIELDS numfields field [field ...]",
        summary: "Gives the times in milliseconds at which fields expire.",
        handler: Handler::Data(|ctx, args, reply| expire::httl(Unit::UnixMillis, ctx, args, reply)),
        ..Command::DEFAULT
    },
];
