//! What each command means. There is no async code, no network and no clock here: a [`Context`]
//! brings the state, the time and the randomness.
//!
//! Imports point down this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `background` | Work that no client asks for: the sweep, giving back pops, measuring queues, moving slots |
//! | [`table`] | Puts all the rows together |
//! | `scripting`, `transaction` | Several commands that run as one |
//! | [`acl`], `config`, `import`, `introspection`, [`pubsub`] | `ACL`, `CONFIG`, `MQ.IMPORT`, `COMMAND` and `PUBLISH` |
//! | `generic` | Commands on keys of any type: `DEL`, `EXPIRE`, `SCAN`, `SORT`, `FLUSHDB` |
//! | `types` | Streams, lists, sorted sets, sets, hashes and strings |
//! | `keyspace` | Keys: their headers, their deadlines, and the databases that hold them |
//! | `command` | How a command is declared and found, and the context in which it runs |
//! | `user`, `topics`, `queue_rules` | Users and principals; Pub/Sub messages and topics; settings by pattern |
//! | [`sharding`] | Slots, and what a shard stores about them |
//! | [`inconsistency`], `error`, [`limits`] | Why a command fails |
//! | [`throughput`], `time`, [`glob`], `printable` | Small values and helpers |

pub mod acl;
mod background;
mod command;
mod config;
mod error;
mod generic;
pub mod glob;
mod import;
pub mod inconsistency;
mod introspection;
mod keyspace;
pub mod limits;
mod printable;
pub mod pubsub;
mod queue_rules;
mod scripting;
pub mod sharding;
pub mod table;
pub mod throughput;
mod time;
mod topics;
mod transaction;
mod types;
mod user;

pub use background::{GivenBack, give_back, queues, shard, sweep};
pub use command::{
    Args, ConsumerName, Context, DATABASES, Flow, Import, Touched, Wait, parse_timeout_ms,
};
pub use error::{Error, Result};
pub use keyspace::{KeyCount, Postponed, key_count, key_identity, parse_database};
pub use lua::{Abandonment, Attempt, Suspension, Watchdog};
pub use printable::printable;
pub use queue_rules::{IMPORT_PREFIX, fill_in as dead_letter_key};
pub use time::Millis;
pub use transaction::execute_transaction;
pub use types::stream::{
    BlockedConsumers, begin_rewind, continue_adjusting, record_unblocked_consumer,
};
