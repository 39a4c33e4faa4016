use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::{Error, Roster, Trust};

#[derive(Clone)]
pub struct Config {
    pub data_dir: PathBuf,
    /// Where to listen for other nodes, as `HOST:PORT`.
    pub listen: String,
    /// How other nodes reach this one.
    pub advertise: String,
    /// The advertised addresses of the cluster's nodes, this one's included. Empty for one node.
    pub peers: Vec<String>,
    /// Stands in for `peers`, and may change.
    pub roster: Option<Roster>,
    pub trust: Trust,
    /// How long a command is held while there is no leader, or no answer from it.
    pub request_timeout: Duration,
    /// RocksDB's budget.
    pub memory_bytes: usize,
    /// The room for the large replies of all clients together.
    pub reply_bytes: usize,
    /// The size at which the Raft log is purged.
    pub max_log_bytes: u64,
    /// Keeps the cluster at its format version, so that an older program can still run it.
    pub hold_format: bool,
}

impl Config {
    /// An error says what to wait for.
    pub(crate) async fn current_peers(&self) -> Result<BTreeSet<String>, Error> {
        let Some(roster) = &self.roster else { return Ok(self.peers.iter().cloned().collect()) };
        let peers = roster.recent().await?;
        if !peers.contains(&self.advertise) {
            return Err(Error::failed("this node is not among those that the cluster should have"));
        }
        Ok(peers)
    }

    /// Catches the mistakes that would otherwise leave the node waiting for ever.
    pub(crate) async fn check_addresses(&self) -> Result<(), Error> {
        for address in self.peers.iter().chain([&self.advertise]) {
            crate::rpc::endpoint(address)?;
        }
        if self.peers.is_empty() {
            return Ok(());
        }
        let advertise = &self.advertise;
        if advertise.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified()) {
            return Err(Error::Config(format!(
                "other nodes cannot reach {advertise}; give --advertise an address that they can"
            )));
        }
        if self.peers.contains(advertise) {
            return Ok(());
        }
        let own = resolve(advertise).await;
        for peer in &self.peers {
            if resolve(peer).await.iter().any(|address| own.contains(address)) {
                return Ok(());
            }
        }
        Err(Error::Config(format!("--peers must include this node's own address, {advertise}")))
    }
}

async fn resolve(address: &str) -> Vec<SocketAddr> {
    tokio::net::lookup_host(address).await.into_iter().flatten().collect()
}
