//! openraft's types for the log, and the protobuf messages that store and send them. A missing field
//! reads as its default.

use std::collections::{BTreeMap, BTreeSet};

use engine::NodeId;
use openraft::type_config::alias;
use openraft::{BasicNode, EntryPayload};

use super::proposal::Proposal;
use crate::error::Error;
use crate::proto;
use crate::proto::entry::Payload;

openraft::declare_raft_types!(pub(crate) Types: D = Proposal, R = (), Node = BasicNode);

pub(crate) type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, NodeId>;
pub(crate) type Entry = openraft::Entry<LeaderId, openraft::EntryPayload<Proposal, Membership>>;
pub(crate) type LogId = openraft::LogId<LeaderId>;
pub(crate) type Vote = openraft::Vote<LeaderId>;
pub(crate) type Membership = openraft::Membership<NodeId, BasicNode>;
pub(crate) type StoredMembership = alias::StoredMembershipOf<Types>;
pub(crate) type SnapshotMeta = alias::SnapshotMetaOf<Types>;

impl From<LogId> for proto::LogId {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<proto::LogId> for LogId {
    fn from(id: proto::LogId) -> Self {
        Self::new(LeaderId { term: id.term, node_id: id.leader }, id.index)
    }
}

impl From<Vote> for proto::Ballot {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, candidate: vote.leader_id.node_id, won: vote.committed }
    }
}

impl From<proto::Ballot> for Vote {
    fn from(ballot: proto::Ballot) -> Self {
        let leader_id = LeaderId { term: ballot.term, node_id: ballot.candidate };
        Self { leader_id, committed: ballot.won }
    }
}

impl From<&Membership> for proto::Membership {
    fn from(membership: &Membership) -> Self {
        let voters = membership.get_joint_config().iter();
        let members = membership.nodes();
        Self {
            voters: voters
                .map(|ids| proto::Voters { ids: ids.iter().copied().collect() })
                .collect(),
            members: members
                .map(|(&id, node)| proto::Member { id, address: node.addr.clone() })
                .collect(),
        }
    }
}

impl From<proto::Membership> for Membership {
    fn from(membership: proto::Membership) -> Self {
        let voters = membership.voters.into_iter().map(|voters| voters.ids.into_iter().collect());
        let members = membership.members.into_iter().map(|it| (it.id, BasicNode::new(it.address)));
        let (voters, mut members): (Vec<BTreeSet<_>>, BTreeMap<_, _>) =
            (voters.collect(), members.collect());
        for id in voters.iter().flatten() {
            members.entry(*id).or_default();
        }
        // `new` fails only if a voter is not a member, which the loop above rules out.
        Self::new(voters, members).unwrap_or_default()
    }
}

impl TryFrom<&Entry> for proto::Entry {
    type Error = Error;

    /// Reads the log's files if the entry is no longer in memory.
    fn try_from(entry: &Entry) -> Result<Self, Error> {
        let payload = match &entry.payload {
            EntryPayload::Blank => None,
            EntryPayload::Normal(proposal) => Some(Payload::Proposal(proposal.load()?)),
            EntryPayload::Membership(membership) => Some(Payload::Membership(membership.into())),
        };
        Ok(Self { id: Some(entry.log_id.into()), payload })
    }
}

impl From<proto::Entry> for Entry {
    fn from(entry: proto::Entry) -> Self {
        let payload = match entry.payload {
            None => EntryPayload::Blank,
            Some(Payload::Proposal(bytes)) => EntryPayload::Normal(Proposal::new(bytes)),
            Some(Payload::Membership(membership)) => EntryPayload::Membership(membership.into()),
        };
        Self { log_id: entry.id.unwrap_or_default().into(), payload }
    }
}
