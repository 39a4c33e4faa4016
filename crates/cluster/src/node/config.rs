//! What an operator sets for a node.

use std::path::PathBuf;
use std::time::Duration;

use crate::membership::peers::Peers;
use crate::membership::roster::Roster;
use crate::transport::credentials::Trust;

#[derive(Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    /// Where to listen for other nodes, as `HOST:PORT`.
    pub listen: String,
    /// How other nodes reach this one.
    pub advertise: String,
    /// The advertised addresses of the cluster's nodes, this one's included. Empty for one node.
    pub peers: Vec<String>,
    /// Used instead of `peers`, for a list of nodes that may change.
    pub roster: Option<Roster>,
    pub trust: Trust,
    /// How long a command is held while the cluster makes no progress.
    pub request_timeout: Duration,
    /// How long a script may run, or the scripts of one transaction together.
    pub script_timeout: Duration,
    /// RocksDB's memory budget.
    pub memory_bytes: usize,
    /// The size of the pool that all clients share.
    pub pool_bytes: usize,
    /// The size at which the Raft log is purged.
    pub max_log_bytes: u64,
    /// Keeps the cluster at its format version, so that an older program can still run it.
    pub hold_format: bool,
}

impl Config {
    pub(super) fn peers(&self) -> Peers {
        Peers {
            own: self.advertise.clone(),
            listed: self.peers.clone(),
            roster: self.roster.clone(),
        }
    }
}
