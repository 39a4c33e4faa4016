//! What the server hands to a node, and why it may get no answer.

use bytes::Bytes;
use commands::acl::Principal;
use commands::sharding::Slot;
use resp::Protocol;

use crate::tracking::Reads;

/// Commands from one connection, to be executed in order.
#[derive(Clone, Debug)]
pub struct Run {
    pub db: u8,
    pub protocol: Protocol,
    /// Request frames, end to end.
    pub commands: Bytes,
    /// Whether any of them needs the leader.
    pub on_leader: bool,
    pub workload: Workload,
    pub tracked: Tracked,
}

/// What a node and the executor need in order to take fair turns among connections.
#[derive(Clone, Copy, Debug, Default)]
pub struct Workload {
    /// The client's id on this node, or zero for the node's own runs.
    pub connection: u64,
    pub commands: usize,
    pub cost: Cost,
}

/// What a run must report for `CLIENT TRACKING`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tracked {
    pub reads: bool,
    /// Its client is not to be told of its own changes.
    pub own_changes: bool,
}

/// What the most costly command of a run may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cost {
    /// A few reads for each of its arguments.
    #[default]
    Small,
    Unbounded,
    Script,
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
    pub workload: Workload,
    pub tracked: Tracked,
}

#[derive(Clone, Debug)]
pub enum Transacted {
    /// The commands' replies, and where each ends.
    Executed { replies: Bytes, ends: Vec<u32>, reads: Reads },
    /// The reply to `EXEC`.
    Aborted(Bytes),
    /// This shard does not serve its slot.
    Redirected(Slot),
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

impl Run {
    /// A run of no commands and no rights. Its answer shows that the executor has received all that
    /// this node sent before it.
    pub(crate) fn empty() -> engine::proto::Run {
        let (protocol, commands, workload, tracked) = Default::default();
        Self { db: 0, protocol, commands, on_leader: true, workload, tracked }.by(Principal::Nobody)
    }

    /// The only way to make the engine's form of a run, so that each run names its principal.
    pub(crate) fn by(self, principal: Principal) -> engine::proto::Run {
        engine::proto::Run {
            caller: principal.into_wire(),
            db: self.db.into(),
            resp3: self.protocol == Protocol::Resp3,
            commands: self.commands,
            connection: self.workload.connection,
            count: self.workload.commands as u32,
            tracks_reads: self.tracked.reads,
            author: if self.tracked.own_changes { self.workload.connection } else { 0 },
            ..Default::default()
        }
    }
}

impl From<Transaction> for engine::proto::Run {
    fn from(transaction: Transaction) -> Self {
        let Transaction { principal, protocol, commands, databases, watches, workload, tracked } =
            transaction;
        let watches = watches.into_iter().map(|watch| watch.0).collect();
        let transaction = Some(engine::proto::Transaction { databases: databases.into(), watches });
        let run = Run { db: 0, protocol, commands, on_leader: true, workload, tracked };
        Self { transaction, ..run.by(principal) }
    }
}

impl From<engine::proto::Answer> for Transacted {
    fn from(
        engine::proto::Answer { replies, reply_ends, aborted, keys_read, redirected, .. }: engine::proto::Answer,
    ) -> Self {
        if let Some(slot) = redirected {
            Self::Redirected(slot)
        } else if aborted {
            Self::Aborted(replies)
        } else {
            Self::Executed { replies, ends: reply_ends, reads: Reads(keys_read) }
        }
    }
}
