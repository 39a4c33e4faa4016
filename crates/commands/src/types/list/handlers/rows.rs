//! The rows of the list commands.
//!
//! Moving an element does not count as adding data, so that workers can drain a full disk.

use super::{edit, pop, push, read, transfer};
use crate::command::{Access, Command, Flags, Handler, Keys};
use crate::types::list::end::End::{Left, Right};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "lpush",
        arity: -3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key element [element ...]",
        summary: "Adds elements at the left of a list, and makes the list if need be.",
        handler: Handler::Data(|ctx, args, reply| push::push(ctx, args, reply, Left)),
        ..Command::DEFAULT
    },
    Command {
        name: "rpush",
        arity: -3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key element [element ...]",
        summary: "Adds elements at the right of a list, and makes the list if need be.",
        handler: Handler::Data(|ctx, args, reply| push::push(ctx, args, reply, Right)),
        ..Command::DEFAULT
    },
    Command {
        name: "lpushx",
        arity: -3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key element [element ...]",
        summary: "Adds elements at the left of a list that exists.",
        handler: Handler::Data(|ctx, args, reply| push::pushx(ctx, args, reply, Left)),
        ..Command::DEFAULT
    },
    Command {
        name: "rpushx",
        arity: -3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key element [element ...]",
        summary: "Adds elements at the right of a list that exists.",
        handler: Handler::Data(|ctx, args, reply| push::pushx(ctx, args, reply, Right)),
        ..Command::DEFAULT
    },
    Command {
        name: "lpop",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [count]",
        summary: "Takes elements from the left of a list.",
        handler: Handler::Data(|ctx, args, reply| pop::pop(ctx, args, reply, Left)),
        ..Command::DEFAULT
    },
    Command {
        name: "rpop",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [count]",
        summary: "Takes elements from the right of a list.",
        handler: Handler::Data(|ctx, args, reply| pop::pop(ctx, args, reply, Right)),
        ..Command::DEFAULT
    },
    Command {
        name: "blpop",
        arity: -3,
        flags: Flags::WRITE,
        keys: Keys::BeforeTimeout,
        access: Access::ReadWrite,
        syntax: "key [key ...] timeout",
        summary: "Takes the leftmost element of the first list that has one, or waits for one.",
        handler: Handler::Blocking(|ctx, args, reply| pop::bpop(ctx, args, reply, Left)),
        ..Command::DEFAULT
    },
    Command {
        name: "brpop",
        arity: -3,
        flags: Flags::WRITE,
        keys: Keys::BeforeTimeout,
        access: Access::ReadWrite,
        syntax: "key [key ...] timeout",
        summary: "Takes the rightmost element of the first list that has one, or waits for one.",
        handler: Handler::Blocking(|ctx, args, reply| pop::bpop(ctx, args, reply, Right)),
        ..Command::DEFAULT
    },
    Command {
        name: "lmpop",
        arity: -4,
        flags: Flags::WRITE,
        keys: Keys::Counted(1),
        access: Access::ReadWrite,
        syntax: "numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
        summary: "Takes elements from the first list that has any.",
        handler: Handler::Data(pop::lmpop),
        ..Command::DEFAULT
    },
    Command {
        name: "blmpop",
        arity: -5,
        flags: Flags::WRITE,
        keys: Keys::Counted(2),
        access: Access::ReadWrite,
        syntax: "timeout numkeys key [key ...] <LEFT | RIGHT> [COUNT count]",
        summary: "Takes elements from the first list that has any, or waits for some.",
        handler: Handler::Blocking(pop::blmpop),
        ..Command::DEFAULT
    },
    Command {
        name: "lmove",
        arity: 5,
        flags: Flags::WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "source destination <LEFT | RIGHT> <LEFT | RIGHT>",
        summary: "Moves an element from an end of one list to an end of another.",
        handler: Handler::Data(transfer::lmove),
        ..Command::DEFAULT
    },
    Command {
        name: "blmove",
        arity: 6,
        flags: Flags::WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "source destination <LEFT | RIGHT> <LEFT | RIGHT> timeout",
        summary: "Moves an element from one list to another, or waits for one to move.",
        handler: Handler::Blocking(transfer::blmove),
        ..Command::DEFAULT
    },
    Command {
        name: "rpoplpush",
        arity: 3,
        flags: Flags::WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "source destination",
        summary: "The same as LMOVE with RIGHT LEFT.",
        handler: Handler::Data(transfer::rpoplpush),
        ..Command::DEFAULT
    },
    Command {
        name: "brpoplpush",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::Pair,
        access: Access::Move,
        syntax: "source destination timeout",
        summary: "The same as BLMOVE with RIGHT LEFT.",
        handler: Handler::Blocking(transfer::brpoplpush),
        ..Command::DEFAULT
    },
    Command {
        name: "llen",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Counts a list's elements.",
        handler: Handler::Data(read::llen),
        ..Command::DEFAULT
    },
    Command {
        name: "lindex",
        arity: 3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key index",
        summary: "Reads the element at an index.",
        handler: Handler::Data(read::lindex),
        ..Command::DEFAULT
    },
    Command {
        name: "lrange",
        arity: 4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key start stop",
        summary: "Reads the elements from one index through another.",
        handler: Handler::Data(read::lrange),
        ..Command::DEFAULT
    },
    Command {
        name: "lpos",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key element [RANK rank] [COUNT num-matches] [MAXLEN len]",
        summary: "Finds the indexes at which a list holds an element.",
        handler: Handler::Data(read::lpos),
        ..Command::DEFAULT
    },
    Command {
        name: "lset",
        arity: 4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key index element",
        summary: "Replaces the element at an index.",
        handler: Handler::Data(edit::lset),
        ..Command::DEFAULT
    },
    Command {
        name: "linsert",
        arity: 5,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key <BEFORE | AFTER> pivot element",
        summary: "Adds an element beside the first one that equals the pivot.",
        handler: Handler::Data(edit::linsert),
        ..Command::DEFAULT
    },
    Command {
        name: "lrem",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key count element",
        summary: "Removes copies of an element: the first few, the last few, or all.",
        handler: Handler::Data(edit::lrem),
        ..Command::DEFAULT
    },
    Command {
        name: "ltrim",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key start stop",
        summary: "Keeps only the elements from one index through another.",
        handler: Handler::Data(edit::ltrim),
        ..Command::DEFAULT
    },
];
