//! Between openraft's types and their protobuf messages. A missing field reads as its default.

use std::collections::{BTreeMap, BTreeSet};

use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest,
    VoteRequest, VoteResponse,
};
use openraft::{BasicNode, EntryPayload};

use super::{Entry, LeaderId, LogId, Membership, Types, Vote};
use crate::log::Proposal;
use crate::proto::append_reply::{Accepted, Conflict, Outcome};
use crate::proto::entry::Payload;
use crate::{Error, proto};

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
        // The one thing that `new` refuses is a voter that is not a member.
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

impl From<VoteRequest<Types>> for proto::VoteRequest {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            ballot: Some(request.vote.into()),
            last: request.last_log_id.map(Into::into),
            handed_over_by: request.leadership_transfer_from.map(Into::into),
        }
    }
}

impl From<proto::VoteRequest> for VoteRequest<Types> {
    fn from(request: proto::VoteRequest) -> Self {
        Self {
            vote: request.ballot.unwrap_or_default().into(),
            last_log_id: request.last.map(Into::into),
            leadership_transfer_from: request.handed_over_by.map(Into::into),
        }
    }
}

impl From<VoteResponse<Types>> for proto::VoteReply {
    fn from(response: VoteResponse<Types>) -> Self {
        Self {
            ballot: Some(response.vote.into()),
            last: response.last_log_id.map(Into::into),
            granted: response.vote_granted,
        }
    }
}

impl From<proto::VoteReply> for VoteResponse<Types> {
    fn from(reply: proto::VoteReply) -> Self {
        let vote = Vote::from(reply.ballot.unwrap_or_default());
        Self::new(vote, reply.last.map(Into::into), reply.granted)
    }
}

impl TryFrom<AppendEntriesRequest<Types>> for proto::AppendRequest {
    type Error = Error;

    fn try_from(request: AppendEntriesRequest<Types>) -> Result<Self, Error> {
        Ok(Self {
            ballot: Some(request.vote.into()),
            previous: request.prev_log_id.map(Into::into),
            entries: request.entries.iter().map(TryInto::try_into).collect::<Result<_, _>>()?,
            committed: request.leader_commit.map(Into::into),
        })
    }
}

impl From<proto::AppendRequest> for AppendEntriesRequest<Types> {
    fn from(request: proto::AppendRequest) -> Self {
        Self {
            vote: request.ballot.unwrap_or_default().into(),
            prev_log_id: request.previous.map(Into::into),
            entries: request.entries.into_iter().map(Into::into).collect(),
            leader_commit: request.committed.map(Into::into),
        }
    }
}

impl From<AppendResult<Types>> for Outcome {
    fn from(result: AppendResult<Types>) -> Self {
        match result {
            Ok(matched) => Self::Accepted(Accepted { matched: matched.map(Into::into) }),
            Err(AppendError::HigherVote(vote)) => Self::Outvoted(vote.into()),
            Err(AppendError::Conflict { log_id, hint }) => Self::Conflict(Conflict {
                at: Some(log_id.into()),
                hinted: hint.is_some(),
                hint: hint.into_iter().flat_map(|hint| hint.log_ids).map(Into::into).collect(),
            }),
        }
    }
}

impl From<Outcome> for AppendResult<Types> {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Accepted(Accepted { matched }) => Ok(matched.map(Into::into)),
            Outcome::Outvoted(ballot) => Err(AppendError::HigherVote(ballot.into())),
            Outcome::Conflict(Conflict { at, hinted, hint }) => Err(AppendError::Conflict {
                log_id: at.unwrap_or_default().into(),
                hint: hinted.then(|| ConflictHint::new(hint.into_iter().map(Into::into).collect())),
            }),
        }
    }
}

impl From<TransferLeaderRequest<Types>> for proto::TakeOverRequest {
    fn from(request: TransferLeaderRequest<Types>) -> Self {
        Self {
            from: Some((*request.from_leader()).into()),
            successor: *request.to_node_id(),
            last: request.last_log_id().copied().map(Into::into),
        }
    }
}

impl From<proto::TakeOverRequest> for TransferLeaderRequest<Types> {
    fn from(request: proto::TakeOverRequest) -> Self {
        let from = request.from.unwrap_or_default().into();
        Self::new(from, request.successor, request.last.map(Into::into))
    }
}
