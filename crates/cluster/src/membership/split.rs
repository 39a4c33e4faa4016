//! Notices when the nodes that are meant to be one cluster are two.
//!
//! A node founds a cluster if it starts empty with no peers, as the first pod of a StatefulSet of
//! one does. When the other pods return, clients would get different data from different nodes.
//! Only an operator knows which data to keep, so the nodes of both clusters turn unready.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::Members;
use crate::error::Error;
use crate::host::throttle::Throttle;
use crate::host::ticks::every;
use crate::raft::LEASE;

const CHECK_INTERVAL: Duration = Duration::from_secs(3);

/// What a node knows of the clusters that its peers are in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum PeerClusters {
    #[default]
    Unchecked,
    OneCluster,
    Split(Split),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "this node is in cluster {own:016x}, but its peer {address} is in cluster {other:016x}; choose \
     the cluster to keep, and restart the other's nodes with empty data directories, or take them \
     out of the peers"
)]
pub struct Split {
    own: u64,
    address: String,
    other: u64,
}

pub(crate) async fn watch_peers(
    members: Arc<Members>,
    latest: Arc<Mutex<PeerClusters>>,
) -> Result<(), Error> {
    let mut peers: Option<BTreeSet<String>> =
        members.peers.roster.is_none().then(|| members.peers.listed.iter().cloned().collect());
    let (mut ticks, throttle) = (every(CHECK_INTERVAL), Throttle::after_grace());
    loop {
        // Until the roster has been read, check the members instead: readiness must not need the
        // roster.
        let membership = members.raft.current().membership_config;
        let addresses = || membership.nodes().map(|(_, node)| node.addr.clone()).collect();
        let found = find_split(&members, &peers.clone().unwrap_or_else(addresses)).await;
        if let Some(split) = &found {
            throttle.log_waiting(split);
        }
        *latest.lock() = found.map_or(PeerClusters::OneCluster, PeerClusters::Split);
        match members.peers.current().await {
            Ok(current) if Some(&current) != peers.as_ref() => peers = Some(current),
            _ => _ = ticks.tick().await,
        }
    }
}

/// A peer that does not answer serves no clients either, so it does not count.
async fn find_split(members: &Members, peers: &BTreeSet<String>) -> Option<Split> {
    let own = members.dialer.cluster()?;
    let ask = async |address: &String| {
        let other = timeout(LEASE, members.dialer.describe(address)).await.ok()?.ok()?.cluster?;
        (other != own).then(|| Split { own, address: address.clone(), other })
    };
    let others = peers.iter().filter(|address| **address != members.peers.own);
    join_all(others.map(ask)).await.into_iter().flatten().next()
}
