//! The rows of the stream commands.

use super::{acknowledge, append, claim, delete, groups, info, range, read, read_group};
use crate::command::{Access, Command, Flags, Handler, Keys};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "xadd",
        arity: -5,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
                 [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> field value [field \
                 value ...]",
        summary: "Appends an entry to a stream, and may trim it.",
        handler: Handler::Data(append::xadd),
        ..Command::DEFAULT
    },
    Command {
        name: "xidmprecord",
        arity: 5,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key pid iid stream-id",
        summary: "Remembers an entry as if it had been added with IDMP.",
        handler: Handler::Data(append::xidmprecord),
        ..Command::DEFAULT
    },
    Command {
        name: "xcfgset",
        arity: -2,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [IDMP-DURATION seconds] [IDMP-MAXSIZE count]",
        summary: "Sets how long and how many idempotent messages a stream remembers.",
        handler: Handler::Data(append::xcfgset),
        ..Command::DEFAULT
    },
    Command {
        name: "xsetid",
        arity: -3,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key last-id [ENTRIESADDED entries-added] [MAXDELETEDID max-deleted-id]",
        summary: "Sets a stream's last id and counters.",
        handler: Handler::Data(append::xsetid),
        ..Command::DEFAULT
    },
    Command {
        name: "xlen",
        arity: 2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Metadata,
        syntax: "key",
        summary: "Counts a stream's entries.",
        handler: Handler::Data(range::xlen),
        ..Command::DEFAULT
    },
    Command {
        name: "xrange",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key start end [COUNT count]",
        summary: "Returns the entries in a range of ids.",
        handler: Handler::Data(range::xrange),
        ..Command::DEFAULT
    },
    Command {
        name: "xrevrange",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key end start [COUNT count]",
        summary: "Returns the entries in a range of ids, newest first.",
        handler: Handler::Data(range::xrevrange),
        ..Command::DEFAULT
    },
    Command {
        name: "xread",
        arity: -4,
        flags: Flags::READ,
        keys: Keys::Streams(1),
        access: Access::Read,
        syntax: "[COUNT count] [BLOCK milliseconds] STREAMS key [key ...] id [id ...]",
        summary: "Returns the entries after given ids, or waits for some.",
        handler: Handler::Blocking(read::xread),
        ..Command::DEFAULT
    },
    Command {
        name: "xtrim",
        arity: -4,
        flags: Flags::WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key <MAXLEN | MINID> [= | ~] threshold [LIMIT count] [KEEPREF | DELREF | \
                 ACKED]",
        summary: "Removes a stream's oldest entries.",
        handler: Handler::Data(delete::xtrim),
        ..Command::DEFAULT
    },
    Command {
        name: "xdel",
        arity: -3,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key id [id ...]",
        summary: "Deletes entries, and counts those that existed.",
        handler: Handler::Data(delete::xdel),
        ..Command::DEFAULT
    },
    Command {
        name: "xdelex",
        arity: -5,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
        summary: "Deletes entries, with regard to the groups that refer to them.",
        handler: Handler::Data(delete::xdelex),
        ..Command::DEFAULT
    },
    Command {
        name: "xgroup",
        arity: -2,
        summary: "Manages consumer groups and their consumers.",
        handler: Handler::Subcommands(XGROUP),
        ..Command::DEFAULT
    },
    Command {
        name: "xreadgroup",
        arity: -7,
        flags: Flags::WRITE.union(Flags::GROUP_READ),
        keys: Keys::Streams(4),
        access: Access::Read,
        syntax: "GROUP group consumer [COUNT count] [BLOCK milliseconds] [CLAIM min-idle-time] \
                 [NOACK] STREAMS key [key ...] id [id ...]",
        summary: "Delivers new, idle or earlier entries to a consumer, or waits for some.",
        handler: Handler::Blocking(read_group::xreadgroup),
        ..Command::DEFAULT
    },
    Command {
        name: "xack",
        arity: -4,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group id [id ...]",
        summary: "Acknowledges entries, and counts those that were pending.",
        handler: Handler::Data(acknowledge::xack),
        ..Command::DEFAULT
    },
    Command {
        name: "xackdel",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group [KEEPREF | DELREF | ACKED] IDS numids id [id ...]",
        summary: "Acknowledges entries and deletes them.",
        handler: Handler::Data(delete::xackdel),
        ..Command::DEFAULT
    },
    Command {
        name: "xnack",
        arity: -7,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group <SILENT | FAIL | FATAL> IDS numids id [id ...] [RETRYCOUNT count] \
                 [FORCE]",
        summary: "Releases pending entries, for any consumer to claim at once.",
        handler: Handler::Data(acknowledge::xnack),
        ..Command::DEFAULT
    },
    Command {
        name: "xpending",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key group [[IDLE min-idle-time] start end count [consumer]]",
        summary: "Sums up or lists a group's pending entries.",
        handler: Handler::Data(acknowledge::xpending),
        ..Command::DEFAULT
    },
    Command {
        name: "xclaim",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group consumer min-idle-time id [id ...] [IDLE ms] [TIME \
                 unix-time-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID lastid]",
        summary: "Hands the named pending entries to a consumer, if they are idle.",
        handler: Handler::Data(claim::xclaim),
        ..Command::DEFAULT
    },
    Command {
        name: "xautoclaim",
        arity: -6,
        flags: Flags::FAST_WRITE,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key group consumer min-idle-time start [COUNT count] [JUSTID]",
        summary: "Looks for idle pending entries, and hands them to a consumer.",
        handler: Handler::Data(claim::xautoclaim),
        ..Command::DEFAULT
    },
    Command {
        name: "xinfo",
        arity: -2,
        summary: "Describes streams, groups and consumers.",
        handler: Handler::Subcommands(XINFO),
        ..Command::DEFAULT
    },
];

const XGROUP: &[Command] = &[
    Command {
        name: "xgroup|create",
        arity: -5,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::At(2),
        access: Access::Write,
        syntax: "key group <id | $> [MKSTREAM] [ENTRIESREAD entries-read]",
        summary: "Makes a group that reads the entries after an id.",
        handler: Handler::Data(groups::create),
        ..Command::DEFAULT
    },
    Command {
        name: "xgroup|setid",
        arity: -5,
        flags: Flags::WRITE,
        keys: Keys::At(2),
        access: Access::Write,
        syntax: "key group <id | $> [ENTRIESREAD entries-read]",
        summary: "Moves a group's cursor.",
        handler: Handler::Data(groups::set_id),
        ..Command::DEFAULT
    },
    Command {
        name: "xgroup|destroy",
        arity: 4,
        flags: Flags::WRITE,
        keys: Keys::At(2),
        access: Access::Write,
        syntax: "key group",
        summary: "Deletes a group, with its consumers and its pending list.",
        handler: Handler::Data(groups::destroy),
        ..Command::DEFAULT
    },
    Command {
        name: "xgroup|createconsumer",
        arity: 5,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::At(2),
        access: Access::Write,
        syntax: "key group consumer",
        summary: "Adds a consumer to a group.",
        handler: Handler::Data(groups::create_consumer),
        ..Command::DEFAULT
    },
    Command {
        name: "xgroup|delconsumer",
        arity: 5,
        flags: Flags::WRITE,
        keys: Keys::At(2),
        access: Access::Write,
        syntax: "key group consumer",
        summary: "Deletes a consumer, and counts the pending entries that go with it.",
        handler: Handler::Data(groups::delete_consumer),
        ..Command::DEFAULT
    },
    Command::help("xgroup|help"),
];

const XINFO: &[Command] = &[
    Command {
        name: "xinfo|stream",
        arity: -3,
        flags: Flags::READ.union(Flags::ON_LEADER),
        keys: Keys::At(2),
        access: Access::Read,
        syntax: "key [FULL [COUNT count]]",
        summary: "Describes a stream.",
        handler: Handler::Data(info::stream),
        ..Command::DEFAULT
    },
    Command {
        name: "xinfo|groups",
        arity: 3,
        flags: Flags::READ,
        keys: Keys::At(2),
        access: Access::Read,
        syntax: "key",
        summary: "Describes a stream's groups.",
        handler: Handler::Data(info::groups),
        ..Command::DEFAULT
    },
    Command {
        name: "xinfo|consumers",
        arity: 4,
        flags: Flags::READ.union(Flags::ON_LEADER),
        keys: Keys::At(2),
        access: Access::Read,
        syntax: "key group",
        summary: "Describes a group's consumers.",
        handler: Handler::Data(info::consumers),
        ..Command::DEFAULT
    },
    Command::help("xinfo|help"),
];
