//! Keeps the cluster whole without an operator.
//!
//! | Module | Its job |
//! |---|---|
//! | [`formation`] | Founds a cluster, or joins one |
//! | [`changes`] | On the leader: adds, promotes and removes members |
//! | [`departure`] | Leaves a cluster that is being made smaller |
//! | [`handover`] | Passes the leadership on |
//! | [`role`] | Tells the engine and the clock when this node leads |
//! | [`upgrade`] | Raises the format version |
//! | [`split`] | Notices peers that are in another cluster |
//! | [`quorum`] | Finds out whether the others could do without this node |
//! | [`survey`], [`description`] | Asks other nodes about themselves, and answers that question |
//! | [`peers`], [`roster`] | The nodes that the cluster is meant to have |

pub(crate) mod changes;
pub(crate) mod departure;
pub(crate) mod description;
pub(crate) mod formation;
pub(crate) mod handover;
pub(crate) mod peers;
pub(crate) mod quorum;
pub(crate) mod role;
pub(crate) mod roster;
pub(crate) mod split;
pub(crate) mod survey;
pub(crate) mod upgrade;

use std::collections::BTreeMap;
use std::sync::Arc;

use engine::NodeId;

use self::description::Describer;
use self::peers::Peers;
use self::survey::describe_members;
use crate::proto::Description;
use crate::raft::handle::RaftHandle;
use crate::transport::dialer::Dialer;

/// What this node needs to query and change the membership. Only this module uses the fields.
pub(crate) struct Members {
    raft: RaftHandle,
    dialer: Arc<Dialer>,
    peers: Peers,
    own: Arc<Describer>,
    /// Held while changing the membership, so that each change sees the one before.
    changing: tokio::sync::Mutex<()>,
}

impl Members {
    pub(crate) fn new(
        raft: RaftHandle,
        dialer: Arc<Dialer>,
        peers: Peers,
        own: Arc<Describer>,
    ) -> Self {
        Self { raft, dialer, peers, own, changing: Default::default() }
    }

    /// The descriptions of those `nodes` that answer right now with the expected id and address.
    pub(crate) async fn answering(
        &self,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> BTreeMap<NodeId, Description> {
        let (own, others): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|id| *id == self.raft.id());
        let others: Vec<_> = others.into_iter().flat_map(|id| self.raft.member(id)).collect();
        let mut answers = describe_members(&self.dialer, others).await;
        answers.extend(own.into_iter().map(|id| (id, self.own.describe())));
        answers
    }
}
