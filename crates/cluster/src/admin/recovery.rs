//! Makes one stopped node a cluster by itself, when a majority is gone for good.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use engine::NodeId;
use openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use openraft::{BasicNode, EntryPayload, LogIdOptionExt, RaftLogReader};
use store::Store;

use crate::error::Error;
use crate::host::data_dir::DataDir;
use crate::host::health::Health;
use crate::host::random_id;
use crate::log::Log;
use crate::log::types::{Entry, LogId, Membership, Vote};
use crate::membership::survey::Survey;
use crate::state::position;
use crate::transport::credentials::Trust;
use crate::transport::dialer::Dialer;

const MEMORY_BYTES: usize = 64 << 20;
const LOG_BYTES: u64 = 256 << 20;

/// A recovery that has been checked and prepared, but has changed nothing yet.
pub struct Recovery {
    /// This node's address, and the index of the last entry that it has.
    pub address: String,
    pub last_log_index: u64,
    /// The other members, each with the last entry that it has if it answered.
    pub others: BTreeMap<String, Option<u64>>,
    data_dir: Arc<DataDir>,
    log: Log,
}

impl Recovery {
    /// Locks the directory and checks all its data. Refuses if the cluster still has a leader.
    pub async fn prepare(path: &Path, trust: Trust) -> Result<Self, Error> {
        let nothing = || Error::Config(format!("{path:?} holds no data to recover from"));
        if !path.exists() {
            return Err(nothing());
        }
        let data_dir = Arc::new(DataDir::open(path)?);
        let identity = data_dir.identity();
        let cluster = identity.cluster.ok_or_else(nothing)?;
        let mut log = Log::open(&data_dir.log_path(), identity.node, LOG_BYTES, Health::default())?;
        let store = Store::open(&data_dir.state_path(), MEMORY_BYTES)?;
        store.state().verify()?;
        let applied = position(&store.state().view())?;
        log.align_with(applied.last_log_id).await?;
        let last =
            log.get_log_state().await.map_err(Error::failed)?.last_log_id.ok_or_else(nothing)?;

        let membership = log.membership_after(&applied.last_membership);
        let others = membership.nodes().filter(|(id, _)| **id != identity.node);
        let others: BTreeSet<String> = others.map(|(_, node)| node.addr.clone()).collect();
        let survey = Survey::take(&Dialer::new(trust), &others).await;
        if survey.refused {
            return Err(Error::Config(
                "another member is up, but needs the right --cluster-secret or certificate to say \
                 more"
                    .into(),
            ));
        }
        if let Some(leader) =
            survey.leader(Some(cluster)).filter(|leader| leader.id != identity.node)
        {
            return Err(Error::Config(format!(
                "the cluster still has a leader, at {}, so it needs no recovery",
                leader.address
            )));
        }
        let last_index_at = |address: &String| {
            let mut answers = survey.answers.iter().filter(|it| it.cluster == Some(cluster));
            let answer =
                answers.find(|it| it.node.as_ref().is_some_and(|it| it.address == *address));
            (address.clone(), answer.map(|it| it.last_log_index))
        };
        let others = others.iter().map(last_index_at).collect();
        Ok(Self { address: identity.address, last_log_index: last.index, others, data_dir, log })
    }

    /// Makes this node the only member. Everything in its log then counts as committed.
    pub async fn carry_out(mut self) -> Result<(), Error> {
        // Store the new cluster id first, so that no old member can mix its log with this node's.
        self.data_dir.update(|it| (it.cluster, it.damage) = (Some(random_id()), None))?;
        become_only_member(&mut self.log, self.data_dir.identity().node, &self.address).await
    }
}

/// Appends an entry, in a term of its own, that makes `node` the only member.
pub(crate) async fn become_only_member(
    log: &mut Log,
    node: NodeId,
    address: &str,
) -> Result<(), Error> {
    let nodes = BTreeMap::from([(node, BasicNode::new(address))]);
    let written = async {
        let last = log.get_log_state().await?.last_log_id;
        let voted = log.read_vote().await?.map(|vote| vote.leader_id.term);
        let term = voted.max(last.map(|id| id.leader_id.term)).unwrap_or(0) + 1;
        let vote = Vote::new_committed(term, node);
        log.save_vote(&vote).await?;
        let log_id = LogId::new(vote.leader_id, last.next_index());
        let payload = EntryPayload::Membership(Membership::from(nodes));
        log.blocking_append([Entry { log_id, payload }]).await.map_err(io::Error::other)
    };
    written.await.map_err(Error::failed)
}
