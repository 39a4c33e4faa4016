//! Makes one [`Node`] of a cluster out of the engine, openraft and gRPC.
//!
//! Each module uses only those below it.
//!
//! | Module | Its job |
//! |---|---|
//! | `node` | What the server sees. It opens the data, builds the other parts and starts their tasks. |
//! | `services` | Serves the cluster port: other members' calls, and the admin API over gRPC |
//! | `admin` | The typed admin API, its remote client, backups and recovery |
//! | `maintenance` | Looks after the disk: free space, the log's length, the scrub and hangs |
//! | `read`, `pubsub` | The path of a read, and of a published message |
//! | `write` | The path of a write: to the leader's executor, and from there into the log |
//! | `tracking` | Tells clients that cache when keys have changed |
//! | `membership` | Who is in the cluster: forming, joining, leaving, handing over and upgrading |
//! | `raft` | The running openraft, with its network, state machine and snapshots |
//! | `state` | The engine's thread, and how far it has applied the log |
//! | `log` | The Raft log's types and files |
//! | `transport` | Connections between nodes: dialling, credentials, TLS and keepalives |
//! | `host` | This machine: its data directory, disk, clock and memory pool |
//! | `error`, `proto` | The error type, and the messages of `proto/cluster.proto` |

mod admin;
mod error;
mod host;
mod log;
mod maintenance;
mod membership;
mod node;
mod proto;
mod pubsub;
mod raft;
mod read;
mod services;
mod state;
mod tracking;
mod transport;
mod write;

pub use admin::measure::{Measurements, PeerProgress};
pub use admin::operator::{ClusterReport, NodeReport, Operator};
pub use admin::queues::{QueueMonitor, QueueQuery};
pub use admin::readiness::{DiskHung, Unready};
pub use admin::recovery::Recovery;
pub use admin::{Admin, Status, backup};
pub use engine::LARGE_REPLY_BYTES;
pub use error::Error;
pub use host::duration_histogram;
pub use host::gauge::{Counted, Gauge};
pub use host::pool::{Account, Pool, STALLED_AFTER, Share};
pub use host::throttle::Throttle;
pub use membership::roster::Roster;
pub use membership::split::Split;
pub use node::Node;
pub use node::config::Config;
pub use pubsub::mailbox::{Delivery, Loss, SubscriberLimits};
pub use pubsub::subscriber::Subscriber;
pub use raft::handle::Role;
pub use state::throughput::Throughputs;
pub use tracking::{Inbox, Invalidation, Reads, Tracker, TrackingFigures};
pub use transport::credentials::Trust;
pub use write::forwarder::{Delivering, Outcome};
pub use write::request::{
    Cost, Run, Tracked, Transacted, Transaction, Unavailable, Watch, Workload,
};
