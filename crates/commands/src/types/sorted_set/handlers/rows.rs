//! The rows of the sorted-set commands.

use super::{add, combine, lookup, pop, range, remove, sample};
use crate::command::{Access, Command, Flags, Handler, Keys};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "zadd",
        arity: -4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [NX | XX] [GT | LT] [CH] [INCR] score member [score member ...]",
        summary: "Adds members to a sorted set, or changes their scores.",
        handler: Handler::Data(add::zadd),
        ..Command::DEFAULT
    },
    Command {
        name: "zincrby",
        arity: 4,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key increment member",
        summary: "Adds to a member's score.",
        handler: Handler::Data(add::zincrby),
        ..Command::DEFAULT
    },
    Command {
        name: "zcard",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Counts a sorted set's members.",
        handler: Handler::Data(lookup::zcard),
        ..Command::DEFAULT
    },
    Command {
        name: "zscore",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key member",
        summary: "Returns a member's score.",
        handler: Handler::Data(lookup::zscore),
        ..Command::DEFAULT
    },
    Command {
        name: "zmscore",
        arity: -3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key member [member ...]",
        summary: "Returns the scores of several members.",
        handler: Handler::Data(lookup::zmscore),
        ..Command::DEFAULT
    },
    Command {
        name: "zrank",
        arity: -3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key member [WITHSCORE]",
        summary: "Returns a member's position, counted from the lowest score.",
        handler: Handler::Data(lookup::zrank),
        ..Command::DEFAULT
    },
    Command {
        name: "zrevrank",
        arity: -3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key member [WITHSCORE]",
        summary: "Returns a member's position, counted from the highest score.",
        handler: Handler::Data(lookup::zrevrank),
        ..Command::DEFAULT
    },
    Command {
        name: "zcount",
        arity: 4,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key min max",
        summary: "Counts the members in a range of scores.",
        handler: Handler::Data(range::zcount),
        ..Command::DEFAULT
    },
    Command {
        name: "zlexcount",
        arity: 4,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key min max",
        summary: "Counts the members in a lexical range.",
        handler: Handler::Data(range::zlexcount),
        ..Command::DEFAULT
    },
    Command {
        name: "zrange",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]",
        summary: "Returns the members in a range of ranks or scores, or in a lexical range.",
        handler: Handler::Data(range::zrange),
        ..Command::DEFAULT
    },
    Command {
        name: "zrangestore",
        arity: -5,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::Pair,
        access: Access::DestinationFirst,
        syntax: "destination source start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count]",
        summary: "Replaces a key with a range of a sorted set.",
        handler: Handler::Data(range::zrangestore),
        ..Command::DEFAULT
    },
    Command {
        name: "zrevrange",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key start stop [WITHSCORES]",
        summary: "Returns the members in a range of ranks, highest first.",
        handler: Handler::Data(range::zrevrange),
        ..Command::DEFAULT
    },
    Command {
        name: "zrangebyscore",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key min max [WITHSCORES] [LIMIT offset count]",
        summary: "Returns the members in a range of scores.",
        handler: Handler::Data(range::zrangebyscore),
        ..Command::DEFAULT
    },
    Command {
        name: "zrevrangebyscore",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key max min [WITHSCORES] [LIMIT offset count]",
        summary: "Returns the members in a range of scores, highest first.",
        handler: Handler::Data(range::zrevrangebyscore),
        ..Command::DEFAULT
    },
    Command {
        name: "zrangebylex",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key min max [LIMIT offset count]",
        summary: "Returns the members in a lexical range.",
        handler: Handler::Data(range::zrangebylex),
        ..Command::DEFAULT
    },
    Command {
        name: "zrevrangebylex",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key max min [LIMIT offset count]",
        summary: "Returns the members in a lexical range, last first.",
        handler: Handler::Data(range::zrevrangebylex),
        ..Command::DEFAULT
    },
    Command {
        name: "zrem",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key member [member ...]",
        summary: "Removes the members named.",
        handler: Handler::Data(remove::zrem),
        ..Command::DEFAULT
    },
    Command {
        name: "zremrangebyrank",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key start stop",
        summary: "Removes the members in a range of ranks.",
        handler: Handler::Data(remove::zremrangebyrank),
        ..Command::DEFAULT
    },
    Command {
        name: "zremrangebyscore",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key min max",
        summary: "Removes the members in a range of scores.",
        handler: Handler::Data(remove::zremrangebyscore),
        ..Command::DEFAULT
    },
    Command {
        name: "zremrangebylex",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key min max",
        summary: "Removes the members in a lexical range.",
        handler: Handler::Data(remove::zremrangebylex),
        ..Command::DEFAULT
    },
    Command {
        name: "zpopmin",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [count]",
        summary: "Takes the members with the lowest scores.",
        handler: Handler::Data(pop::zpopmin),
        ..Command::DEFAULT
    },
    Command {
        name: "zpopmax",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key [count]",
        summary: "Takes the members with the highest scores.",
        handler: Handler::Data(pop::zpopmax),
        ..Command::DEFAULT
    },
    Command {
        name: "zmpop",
        arity: -4,
        flags: Flags::WRITE,
        keys: Keys::Counted(1),
        access: Access::ReadWrite,
        syntax: "numkeys key [key ...] <MIN | MAX> [COUNT count]",
        summary: "Takes members from the first sorted set that has any.",
        handler: Handler::Data(pop::zmpop),
        ..Command::DEFAULT
    },
    Command {
        name: "bzpopmin",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::BeforeTimeout,
        access: Access::ReadWrite,
        syntax: "key [key ...] timeout",
        summary: "Takes the member with the lowest score, or waits for one.",
        handler: Handler::Blocking(pop::bzpopmin),
        ..Command::DEFAULT
    },
    Command {
        name: "bzpopmax",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::BeforeTimeout,
        access: Access::ReadWrite,
        syntax: "key [key ...] timeout",
        summary: "Takes the member with the highest score, or waits for one.",
        handler: Handler::Blocking(pop::bzpopmax),
        ..Command::DEFAULT
    },
    Command {
        name: "bzmpop",
        arity: -5,
        flags: Flags::WRITE,
        keys: Keys::Counted(2),
        access: Access::ReadWrite,
        syntax: "timeout numkeys key [key ...] <MIN | MAX> [COUNT count]",
        summary: "Takes members from the first sorted set that has any, or waits for some.",
        handler: Handler::Blocking(pop::bzmpop),
        ..Command::DEFAULT
    },
    Command {
        name: "zunion",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(1),
        access: Access::Read,
        syntax: "numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
        summary: "Returns the members that are in any of the sorted sets.",
        handler: Handler::Data(combine::zunion),
        ..Command::DEFAULT
    },
    Command {
        name: "zunionstore",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndCounted,
        access: Access::DestinationFirst,
        syntax: "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>]",
        summary: "Replaces a key with a union.",
        handler: Handler::Data(combine::zunionstore),
        ..Command::DEFAULT
    },
    Command {
        name: "zinter",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(1),
        access: Access::Read,
        syntax: "numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>] [WITHSCORES]",
        summary: "Returns the members that are in all of the sorted sets.",
        handler: Handler::Data(combine::zinter),
        ..Command::DEFAULT
    },
    Command {
        name: "zinterstore",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndCounted,
        access: Access::DestinationFirst,
        syntax: "destination numkeys key [key ...] [WEIGHTS weight [weight ...]] \
                 [AGGREGATE <SUM | MIN | MAX | COUNT>]",
        summary: "Replaces a key with an intersection.",
        handler: Handler::Data(combine::zinterstore),
        ..Command::DEFAULT
    },
    Command {
        name: "zintercard",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(1),
        access: Access::Read,
        syntax: "numkeys key [key ...] [LIMIT limit]",
        summary: "Counts the members that are in all of the sorted sets.",
        handler: Handler::Data(combine::zintercard),
        ..Command::DEFAULT
    },
    Command {
        name: "zdiff",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::Counted(1),
        access: Access::Read,
        syntax: "numkeys key [key ...] [WITHSCORES]",
        summary: "Returns the members that are in the first sorted set alone.",
        handler: Handler::Data(combine::zdiff),
        ..Command::DEFAULT
    },
    Command {
        name: "zdiffstore",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndCounted,
        access: Access::DestinationFirst,
        syntax: "destination numkeys key [key ...]",
        summary: "Replaces a key with a difference.",
        handler: Handler::Data(combine::zdiffstore),
        ..Command::DEFAULT
    },
    Command {
        name: "zrandmember",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key [count [WITHSCORES]]",
        summary: "Returns members chosen at random.",
        handler: Handler::Data(sample::zrandmember),
        ..Command::DEFAULT
    },
    Command {
        name: "zscan",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key cursor [MATCH pattern] [COUNT count]",
        summary: "Goes through a sorted set's members, a few at a time.",
        handler: Handler::Data(sample::zscan),
        ..Command::DEFAULT
    },
];
