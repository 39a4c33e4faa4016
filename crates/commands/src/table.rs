//! Puts the rows of all modules together, with those of the server, into the process's one table.

use std::sync::OnceLock;

pub use crate::command::{
    Access, Categories, Command, DataHandler, Family, Flags, Handler, Keys, Row, Secrets, Table,
    missing_commands,
};
use crate::generic::{databases, dump, expiry, inspect, keys, sort};
use crate::types::{hash, list, set, sorted_set, stream, string};
use crate::{config, import, introspection, pubsub, scripting};

const INTROSPECTION: Family =
    Family::new("server", Categories::CONNECTION, introspection::COMMANDS);

const FAMILIES: &[Family] = &[
    INTROSPECTION,
    Family::new("server", Categories::empty(), config::COMMANDS),
    Family::new("server", Categories::empty(), import::COMMANDS),
    Family::new("server", Categories::KEYSPACE, databases::COMMANDS),
    Family::new("generic", Categories::KEYSPACE, keys::COMMANDS),
    Family::new("generic", Categories::KEYSPACE, expiry::COMMANDS),
    Family::new("generic", Categories::KEYSPACE, dump::COMMANDS),
    Family::new("generic", Categories::KEYSPACE, inspect::OBJECT),
    Family::new("server", Categories::empty(), inspect::MEMORY),
    Family::new("generic", Categories::empty(), sort::COMMANDS),
    Family::new("scripting", Categories::SCRIPTING, scripting::COMMANDS),
    Family::new("scripting", Categories::SCRIPTING, scripting::functions::COMMANDS),
    Family::new("string", Categories::STRING, string::COMMANDS),
    Family::new("bitmap", Categories::BITMAP, string::bitmap::COMMANDS),
    Family::new("hyperloglog", Categories::HYPERLOGLOG, string::hyperloglog::COMMANDS),
    Family::new("hash", Categories::HASH, hash::COMMANDS),
    Family::new("set", Categories::SET, set::COMMANDS),
    Family::new("pubsub", Categories::PUBSUB, pubsub::COMMANDS),
    Family::new("stream", Categories::STREAM, stream::COMMANDS),
    Family::new("stream", Categories::STREAM, stream::MQ_COMMANDS),
    Family::new("list", Categories::LIST, list::COMMANDS),
    Family::new("sorted-set", Categories::SORTEDSET, sorted_set::COMMANDS),
];

static TABLE: OnceLock<Table> = OnceLock::new();

/// Builds the table with the server's `local` families in it. The executor needs their rows too,
/// since ACL rules and scripts can name them.
///
/// Panics if the table exists already, so it must be called once, before the node starts.
pub fn install(local: &[Family]) -> &'static Table {
    let table = Table::new(FAMILIES.iter().chain(local).copied());
    assert!(TABLE.set(table).is_ok(), "the command table was used before it was installed");
    get()
}

/// A table of only `local` families and `COMMAND`, for a port that serves no data.
pub fn without_data(local: &[Family]) -> Table {
    Table::new([INTROSPECTION].iter().chain(local).copied())
}

/// The table. In a process that has no server, it has only the commands of this crate.
pub fn get() -> &'static Table {
    TABLE.get_or_init(|| Table::new(FAMILIES.iter().copied()))
}
