//! Makes one [`Node`] of a cluster out of the engine, openraft and gRPC.
//!
//! - `log` and `raft` give openraft its storage and its network.
//! - `rpc` is how nodes reach and trust each other.
//! - `serving` takes clients' runs to the engine: writes to the leader's, reads to this node's.
//! - [`backup`] copies the state out of a cluster, and makes a new one from the copy.
//! - `upkeep` holds the tasks that run for as long as the node does: forming the cluster, mending
//!   its membership, noticing a dead leader, and watching over the disk and the data on it.

pub mod backup;
mod clock;
mod config;
mod damage;
mod data_dir;
mod error;
mod gauge;
mod health;
mod log;
mod measure;
mod member;
mod node;
mod operator;
mod page_cache;
mod raft;
mod readiness;
mod recovery;
mod roster;
mod rpc;
mod serving;
mod space;
mod start;
mod throttle;
mod ticks;
mod upkeep;
mod wait_timer;

pub use config::Config;
pub use error::Error;
pub use gauge::{Counted, Gauge};
pub use measure::{Measurements, PeerProgress, duration_histogram};
pub use member::{Role, Status};
pub use node::Node;
pub use operator::{ClusterReport, NodeReport, Operator};
pub use readiness::Unready;
pub use recovery::Recovery;
pub use roster::Roster;
pub use rpc::Trust;
pub use serving::budget::{Budget, LARGE_BYTES, Share};
pub use serving::forwarder::PopsInFlight;
pub use serving::mailbox::{Delivery, Loss, SubscriberLimits};
pub use serving::subscriber::Subscriber;
pub use serving::{Outcome, Run, Transacted, Transaction, Unavailable, Watch};
pub use throttle::Throttle;
pub use upkeep::split::Split;
pub use upkeep::stall::DiskHung;

/// The messages and services of `proto/cluster.proto`.
mod proto {
    include!(concat!(env!("OUT_DIR"), "/raftmq.cluster.rs"));
}
