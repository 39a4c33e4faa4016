//! The nodes that an operator means the cluster to have, as opposed to its present members.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::roster::Roster;
use crate::error::Error;
use crate::transport::dialer::endpoint;

#[derive(Clone)]
pub(crate) struct Peers {
    /// This node's advertised address.
    pub(crate) own: String,
    /// All the advertised addresses, this node's included. It is empty for a cluster of one.
    pub(crate) listed: Vec<String>,
    /// If there is a roster, it is used instead of `listed`.
    pub(crate) roster: Option<Roster>,
}

impl Peers {
    /// The peers' current addresses. An error's text says what the node is waiting for.
    pub(crate) async fn current(&self) -> Result<BTreeSet<String>, Error> {
        let Some(roster) = &self.roster else { return Ok(self.listed.iter().cloned().collect()) };
        let peers = roster.recent().await?;
        if !peers.contains(&self.own) {
            return Err(Error::failed("this node is not among those that the cluster should have"));
        }
        Ok(peers)
    }

    /// Catches the mistakes that would otherwise leave the node waiting for ever.
    pub(crate) async fn check(&self) -> Result<(), Error> {
        for address in self.listed.iter().chain([&self.own]) {
            endpoint(address)?;
        }
        if self.listed.is_empty() {
            return Ok(());
        }
        let advertise = &self.own;
        if advertise.parse::<SocketAddr>().is_ok_and(|address| address.ip().is_unspecified()) {
            return Err(Error::Config(format!(
                "other nodes cannot reach {advertise}; give --advertise an address that they can"
            )));
        }
        if self.listed.contains(advertise) {
            return Ok(());
        }
        let own = resolve(advertise).await;
        for peer in &self.listed {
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
