//! The side of a node that clients see: the listener, and one task for each connection.
//!
//! A connection gathers the data commands that have arrived into a *run*, hands it to the
//! cluster, and writes the replies before it starts the next. *Local* commands, which are about the
//! connection or the node, are answered here, each in its place in the order.
//!
//! Imports point down this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `listener` | Accepts clients, and drains them at shutdown |
//! | `http`, `metrics` | Probes and `/metrics` |
//! | `in_process` | Acting as a user without a connection, for the console |
//! | `local` | The local commands: each one's row and handler |
//! | `connection` | One client: reading requests, sending runs, writing replies |
//! | `background` | Watches the other nodes, and passes on redirected invalidations |
//! | `relay` | Calls to the other nodes' servers, for commands that cover the cluster |
//! | `login` | Checks passwords |
//! | `shared` | What all connections have in common |
//! | `masters`, `guessing` | Which node the sentinel port names; how long a wrong password waits |
//! | `slow_log`, `acl_log`, `traffic`, `meters` | What connections record for `SLOWLOG`, `ACL LOG`, `MONITOR` and `INFO` |
//! | `clients` | The registry of this node's connections |
//! | `socket` | A client's socket, and its input buffer |
//! | `config`, `process` | The settings; the clock and the memory in use |

mod acl_log;
mod background;
mod clients;
mod config;
mod connection;
mod guessing;
mod http;
mod in_process;
mod listener;
mod local;
mod login;
mod masters;
mod meters;
mod metrics;
mod process;
mod relay;
mod shared;
mod slow_log;
mod socket;
mod traffic;

pub use commands::acl::PasswordHash;
pub use config::{Config, QueueMetrics};
pub use http::Http;
pub use in_process::{Actor, CallError, Credential, Running};
pub use listener::Server;
pub use local::command_table;
pub use process::resident_bytes;
