//! Converts between openraft's calls and protobuf messages. A missing field reads as its default.

use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, ConflictHint, TransferLeaderRequest,
    VoteRequest, VoteResponse,
};

use crate::error::Error;
use crate::log::types::{Types, Vote};
use crate::proto;
use crate::proto::append_reply::{Accepted, Conflict, Outcome};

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
            part: None,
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
