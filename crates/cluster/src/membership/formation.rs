//! How a node comes to be in a cluster.
//!
//! An empty node asks its peers. If any peer is in a cluster, the node joins that cluster. A new
//! cluster is founded only when all peers say that they are empty and agree on the set of peers,
//! and only by the peer with the lowest address. So a node that has lost its disk never starts a
//! second cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use engine::NodeId;
use openraft::BasicNode;
use tokio::time::sleep;

use super::Members;
use super::survey::Survey;
use crate::error::Error;
use crate::host::data_dir::DataDir;
use crate::host::random_id;
use crate::host::throttle::Throttle;
use crate::host::ticks::every;
use crate::proto::Description;
use crate::proto::join_request::Purpose;

const ASK_INTERVAL: Duration = Duration::from_millis(100);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// Founds or joins a cluster, and then watches that this node stays a member of it.
pub(crate) async fn form_or_join(
    members: Arc<Members>,
    data_dir: Arc<DataDir>,
) -> Result<(), Error> {
    let throttle = Throttle::after_grace();
    let cluster = loop {
        if let Some(cluster) = members.dialer.cluster() {
            break cluster;
        }
        if let Some(reason) = choose_cluster(&members, &data_dir).await? {
            throttle.log_waiting(reason);
            sleep(ASK_INTERVAL).await;
        }
    };
    finish_founding(&members, &data_dir).await?;

    let (mut was_member, mut peers_checked) = (false, false);
    let mut ticks = every(CHECK_INTERVAL);
    loop {
        let metrics = members.raft.current();
        let in_touch = members.raft.live_leader().is_some();
        // A leader contacts only members, so hearing from one proves membership.
        was_member |= in_touch;
        if in_touch && peers_checked {
            ticks.tick().await;
            continue;
        }

        // A node that has data needs no list of peers, so it does not wait for one.
        let peers = members.peers.current().await.unwrap_or_default();
        let addresses = metrics.membership_config.nodes().map(|(_, node)| node.addr.clone());
        let survey = Survey::take(&members.dialer, &addresses.chain(peers.clone()).collect()).await;
        peers_checked = peers_checked
            || peers.is_empty()
            || check_peers(&members, &data_dir, cluster, &peers).await?;
        let is_empty = metrics.last_log_index.is_none();
        let purpose = if is_empty && !was_member { Purpose::Join } else { Purpose::Ask };
        match survey
            .ask_leader(&members.dialer, Some(cluster), members.raft.own_member(), purpose)
            .await
        {
            Ok(Some(_)) => was_member = true,
            Ok(None) if members.own.is_stopping() => return Ok(()),
            // Rejoining automatically would undo the operator's removal. With a roster the node
            // does restart empty, and then waits to join until the roster lists it.
            Ok(None) if was_member && members.peers.roster.is_none() => {
                tracing::warn!(
                    "this node has been removed from the cluster; restart it to join again"
                );
                return Ok(());
            }
            Ok(None) => {
                return Err(Error::Damaged("this node has been removed from the cluster".into()));
            }
            Err(_) if in_touch => {}
            Err(error) => throttle.log_waiting(error),
        }
        sleep(if is_empty { ASK_INTERVAL } else { CHECK_INTERVAL }).await;
    }
}

/// One attempt by an empty node to settle on a cluster. Returns why it could not.
async fn choose_cluster(
    members: &Members,
    data_dir: &Arc<DataDir>,
) -> Result<Option<String>, Error> {
    let peers = match members.peers.current().await {
        Ok(peers) => peers,
        Err(error) => return Ok(Some(error.to_string())),
    };
    let survey = Survey::take(&members.dialer, &peers).await;
    let clusters: BTreeSet<u64> = survey.answers.iter().filter_map(|it| it.cluster).collect();
    if !clusters.is_empty() {
        members.own.set_empty_peers(Vec::new());
        if clusters.len() > 1 {
            return Ok(Some(
                "the peers are in more than one cluster; empty all but one's nodes".into(),
            ));
        }
        return join(members, data_dir, &survey).await;
    }
    if !survey.silent.is_empty() {
        members.own.set_empty_peers(Vec::new());
        let silent = survey.silent.join(", ");
        return Ok(Some(format!("a new cluster needs all its peers; no answer from {silent}")));
    }

    let nodes =
        survey.answers.iter().filter_map(|it| it.node.clone()).chain([members.raft.own_member()]);
    let nodes: BTreeMap<NodeId, String> = nodes.map(|node| (node.id, node.address)).collect();
    let ids: Vec<NodeId> = nodes.keys().copied().collect();
    members.own.set_empty_peers(ids.clone());
    if survey.answers.iter().any(|it| it.empty_peers != ids) {
        return Ok(Some("the peers do not all have, or cannot all reach, the same --peers".into()));
    }
    if nodes.values().collect::<BTreeSet<_>>().len() < nodes.len() {
        return Err(Error::Config("two of the peers have the same --advertise address".into()));
    }
    if nodes.values().min() != Some(&members.peers.own) {
        return Ok(Some("the peer with the lowest address has yet to found the cluster".into()));
    }
    let cluster = random_id();
    tracing::info!(nodes = nodes.len(), "founding cluster {cluster:016x}");
    enter(members, data_dir, cluster, Some(nodes)).await.map(|()| None)
}

/// Stores a cluster's id only once that cluster has this node as a member, so that an empty node is
/// never tied to a cluster that has lost its majority.
async fn join(
    members: &Members,
    data_dir: &Arc<DataDir>,
    survey: &Survey,
) -> Result<Option<String>, Error> {
    let own = members.raft.own_member();
    let lists_us = |it: &&Description| it.membership.iter().any(|it| it.members.contains(&own));
    let joined = match survey.answers.iter().find(lists_us) {
        Some(peer) => Ok(peer.cluster),
        None => survey.ask_leader(&members.dialer, None, own, Purpose::Join).await,
    };
    match joined {
        Ok(Some(cluster)) => {
            tracing::info!("joining cluster {cluster:016x}");
            enter(members, data_dir, cluster, None).await.map(|()| None)
        }
        Ok(None) => Ok(Some("the cluster has yet to admit this node".into())),
        Err(error) => Ok(Some(format!("cannot join the cluster: {error}"))),
    }
}

async fn enter(
    members: &Members,
    data_dir: &Arc<DataDir>,
    cluster: u64,
    founding: Option<BTreeMap<NodeId, String>>,
) -> Result<(), Error> {
    let data_dir = data_dir.clone();
    let stored =
        move || data_dir.update(|it| (it.cluster, it.founding) = (Some(cluster), founding));
    tokio::task::spawn_blocking(stored).await??;
    members.dialer.enter_cluster(cluster);
    Ok(())
}

/// Writes a new cluster's first entry, even if the node crashed after deciding to found the
/// cluster.
async fn finish_founding(members: &Members, data_dir: &Arc<DataDir>) -> Result<(), Error> {
    let Some(nodes) = data_dir.identity().founding else { return Ok(()) };
    if !members.raft.is_initialized().await.map_err(Error::failed)? {
        let nodes: BTreeMap<_, _> =
            nodes.into_iter().map(|(id, it)| (id, BasicNode::new(it))).collect();
        members.raft.initialize(nodes).await.map_err(Error::failed)?;
    }
    let data_dir = data_dir.clone();
    tokio::task::spawn_blocking(move || data_dir.update(|it| it.founding = None)).await??;

    // The peers refuse Raft calls until they have joined, so the first elections fail. Retry
    // quickly.
    while members.raft.leader_id().is_none() && members.raft.current().current_term <= 1 {
        members.raft.trigger().elect(true).await.map_err(Error::failed)?;
        tokio::time::timeout(ASK_INTERVAL, members.raft.leader_is_not(None)).await.ok();
    }
    Ok(())
}

/// Whether most of `--peers` are known to be in this node's cluster. Fails if most are in another.
async fn check_peers(
    members: &Members,
    data_dir: &Arc<DataDir>,
    cluster: u64,
    peers: &BTreeSet<String>,
) -> Result<bool, Error> {
    let survey = Survey::take(&members.dialer, peers).await;
    let clusters = survey.answers.iter().filter_map(|it| it.cluster);
    let (own, foreign): (Vec<u64>, Vec<u64>) = clusters.partition(|id| *id == cluster);
    if foreign.len() > peers.len() / 2 {
        return Err(Error::Config(format!(
            "the data directory {:?} belongs to cluster {cluster:016x}, and most of --peers to another; \
             empty it to join them, or correct --peers",
            data_dir.path()
        )));
    }
    Ok(own.len() > peers.len() / 2)
}
