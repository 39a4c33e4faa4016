//! What the server hands to a node, and why it may get no answer.

use bytes::Bytes;
use commands::acl::Principal;
use resp::Protocol;

/// Commands from one connection, to be executed in order.
#[derive(Clone, Debug)]
pub struct Run {
    pub db: u8,
    pub protocol: Protocol,
    /// Request frames, end to end.
    pub commands: Bytes,
    /// Whether any of them needs the leader.
    pub on_leader: bool,
}

/// A key as it was when a client began to watch it.
#[derive(Clone, Debug)]
pub struct Watch(pub(crate) engine::proto::Watch);

/// Commands to be executed as one step.
#[derive(Clone, Debug)]
pub struct Transaction {
    pub principal: Principal,
    pub protocol: Protocol,
    /// Request frames, end to end, and the database of each.
    pub commands: Bytes,
    pub databases: Vec<u8>,
    pub watches: Vec<Watch>,
}

#[derive(Clone, Debug)]
pub enum Transacted {
    /// Each command's reply.
    Executed(Vec<Bytes>),
    /// The reply to `EXEC`.
    Aborted(Bytes),
}

/// Why a run has no outcome. It prints as the error to reply with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("CLUSTERDOWN this node cannot reach a majority; the command was not executed")]
    ClusterDown,
    #[error(
        "TIMEOUT no answer from a majority in time; the command may or may not have been executed"
    )]
    Timeout,
    /// The node lost touch with the cluster while the run was blocked, or the node has failed.
    /// Closing the connection makes the client look for another node.
    #[error("TIMEOUT this node has lost touch with the cluster")]
    CutOff,
}

impl From<Run> for engine::proto::Run {
    fn from(run: Run) -> Self {
        let resp3 = run.protocol == Protocol::Resp3;
        Self { db: run.db.into(), resp3, commands: run.commands, ..Self::default() }
    }
}

impl From<Transaction> for engine::proto::Run {
    fn from(transaction: Transaction) -> Self {
        let Transaction { principal, protocol, commands, databases, watches } = transaction;
        let caller = principal.into_wire();
        let watches = watches.into_iter().map(|watch| watch.0).collect();
        let transaction = Some(engine::proto::Transaction { databases: databases.into(), watches });
        Self { transaction, caller, ..Run { db: 0, protocol, commands, on_leader: true }.into() }
    }
}

impl From<engine::proto::Answer> for Transacted {
    fn from(
        engine::proto::Answer { replies, reply_ends, aborted, .. }: engine::proto::Answer,
    ) -> Self {
        if aborted {
            return Self::Aborted(replies);
        }
        let starts = std::iter::once(&0).chain(&reply_ends);
        let bounds = starts.zip(&reply_ends).map(|(start, end)| *start as usize..*end as usize);
        Self::Executed(bounds.map(|bounds| replies.slice(bounds)).collect())
    }
}
