//! The commands that a node answers itself, because they concern a connection or the node. Each
//! file has the rows of some, with their handlers.

/// The handler of a local command: `local!(f)` for `fn f(&mut Connection, Args)`, and
/// `local!(async f)` if that is an `async fn`. Add `executor: g` for what it does in a script or in
/// a run, where there is no connection.
macro_rules! local {
    (async $handler:expr $(, executor: $executor:expr)?) => {
        local!(@ Async(|conn, args| Box::pin($handler(conn, args))) $(, $executor)?)
    };
    (@ $kind:ident($handler:expr)) => { local!(@ $kind($handler); None) };
    (@ $kind:ident($handler:expr), $executor:expr) => { local!(@ $kind($handler); Some($executor)) };
    (@ $kind:ident($handler:expr); $executor:expr) => {
        commands::table::Handler::Local {
            server: &crate::connection::LocalHandler::$kind($handler),
            executor: $executor,
        }
    };
    ($handler:expr $(, executor: $executor:expr)?) => { local!(@ Sync($handler) $(, $executor)?) };
}

mod acl;
mod client;
mod info;
mod latency;
mod node;
mod operate;
mod pubsub;
mod script;
mod sentinel;
mod sentinel_port;
mod session;
mod shard;
mod slow_log;
mod tracking;
mod transaction;
mod wait;

use std::sync::LazyLock;

use commands::table::{self, Categories, Family, Table};

const FAMILIES: &[Family] = &[
    Family::new("connection", Categories::CONNECTION, session::COMMANDS),
    Family::new("connection", Categories::CONNECTION, client::COMMANDS),
    Family::new("connection", Categories::CONNECTION, session::SELECT),
    Family::new("connection", Categories::CONNECTION, tracking::COMMANDS),
    Family::new("connection", Categories::CONNECTION, wait::COMMANDS),
    Family::new("server", Categories::empty(), info::COMMANDS),
    Family::new("server", Categories::empty(), latency::COMMANDS),
    Family::new("server", Categories::empty(), node::COMMANDS),
    Family::new("server", Categories::empty(), operate::COMMANDS),
    Family::new("server", Categories::empty(), sentinel::COMMANDS),
    Family::new("server", Categories::empty(), slow_log::COMMANDS),
    Family::new("server", Categories::empty(), acl::COMMANDS),
    Family::new("cluster", Categories::empty(), shard::COMMANDS),
    Family::new("scripting", Categories::SCRIPTING, script::COMMANDS),
    Family::new("transactions", Categories::TRANSACTION, transaction::COMMANDS),
    Family::new("pubsub", Categories::PUBSUB, pubsub::COMMANDS),
];

const SENTINEL_FAMILIES: &[Family] = &[
    Family::new("connection", Categories::CONNECTION, session::COMMANDS),
    Family::new("connection", Categories::CONNECTION, client::COMMANDS),
    Family::new("connection", Categories::CONNECTION, tracking::COMMANDS),
    Family::new("server", Categories::empty(), info::COMMANDS),
    Family::new("server", Categories::empty(), sentinel::COMMANDS),
    Family::new("server", Categories::ADMIN, sentinel_port::ROLE),
    Family::new("pubsub", Categories::PUBSUB, sentinel_port::PUBSUB),
];

/// The commands of the sentinel port.
pub(crate) fn sentinel_table() -> &'static Table {
    static TABLE: LazyLock<Table> = LazyLock::new(|| table::without_data(SENTINEL_FAMILIES));
    &TABLE
}

/// The table of all commands. The first call [installs](table::install) it for the whole process.
pub fn command_table() -> &'static Table {
    static TABLE: LazyLock<&Table> = LazyLock::new(|| table::install(FAMILIES));
    *TABLE
}

#[cfg(test)]
mod tests {
    use commands::table::{Handler, Keys};

    use super::*;
    use crate::connection::LocalHandler;

    /// A row that forgot its keys would be open to every user who may run it.
    #[test]
    fn every_row_declares_its_keys() {
        for row in command_table().leaves() {
            let names_a_key = row.syntax.split([' ', '[', ']']).any(|word| word == "key");
            assert!(!names_a_key || row.keys != Keys::None, "{}", row.name);
        }
    }

    #[test]
    fn no_row_leaves_its_arity_summary_or_handler_to_the_default() {
        for row in command_table().rows() {
            let has_handler = match row.handler {
                Handler::Subcommands(rows) => !rows.is_empty(),
                Handler::Local { server, .. } => server.is::<LocalHandler>(),
                _ => true,
            };
            assert!(row.arity != 0 && !row.summary.is_empty() && has_handler, "{}", row.name);
        }
    }
}
