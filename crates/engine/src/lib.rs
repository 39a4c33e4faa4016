//! Executes commands on the leader, and applies their effects on every node.
//!
//! Nothing here does network I/O, reads a clock or knows of Raft. An [`Engine`] takes [`Event`]s,
//! committed entries and the time, and gives [`Output`]s, so a simulation can drive it through any
//! order of proposal, loss and resend.
//!
//! A write travels like this:
//!
//! 1. Its node puts the *run* in its [`Outbox`], and sends it over a *link* to the leader.
//! 2. The leader's executor runs it, and proposes a *batch*: its *effects* and its *receipt*.
//! 3. Every node applies the batch. The run's own node finds the reply in the receipt. If the run
//!    popped anything, the node first *claims* that, and replies once the executor *grants* it.
//!
//! An executor lives for one *reign*, which begins when its *opening* is applied. On any doubt
//! about a batch the reign ends, and all that the executor held is dropped. Nodes then link to the
//! next reign and send their unanswered runs again, and receipts keep those from executing twice.

mod apply;
mod changes;
mod convert;
mod engine;
mod executor;
mod grants;
mod held;
mod inspect;
mod links;
mod open_batch;
mod outbox;
mod read;
mod receipts;
mod round;
mod runs;
mod subscribers;
mod waiters;

use std::time::Duration;

use commands::Millis;

pub use apply::{Applied, Committed, load_progress, upgrade_to};
pub use engine::{Engine, Event, Output};
pub use inspect::{key_counts, queues};
pub use outbox::{Outbox, OwnRuns};
pub use read::{Read, read, watch};

/// The messages of `proto/engine.proto`.
pub mod proto {
    include!(concat!(env!("OUT_DIR"), "/raftmq.engine.rs"));
}

/// A batch, or the reply to a run, ends between commands once it has grown to this size.
const FULL_BYTES: usize = 2 << 20;

/// No entry is larger. A command or a step of the sweep begins only while the batch is not full,
/// and is refused if it adds more than its limit. The rest is ample for the batch's own fields and
/// the receipt slots that it clears.
pub const MAX_ENTRY_BYTES: usize = FULL_BYTES + commands::limits::MAX_LOGGED_BYTES + (4 << 20);

/// Drawn when a node's data directory is made, and never reused.
pub type NodeId = u64;

/// Names a link for as long as it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct RunId {
    node: NodeId,
    boot: u64,
    sequence: u64,
}

impl RunId {
    fn all_of(node: NodeId) -> std::ops::RangeInclusive<RunId> {
        RunId { node, boot: 0, sequence: 0 }..=RunId { node, boot: u64::MAX, sequence: u64::MAX }
    }
}

/// The time, on both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// What commands see.
    pub time: Millis,
    /// Measures timeouts, from any fixed start.
    pub monotonic: Duration,
    /// What the majority's clocks say, if they have long been behind `time`.
    pub rewind_to: Option<Millis>,
}

impl proto::Progress {
    pub fn active_format(&self) -> store::Format {
        store::Format::from_field(self.format)
    }
}

impl proto::proposal::Kind {
    fn into_bytes(self) -> bytes::Bytes {
        prost::Message::encode_to_vec(&proto::Proposal { kind: Some(self) }).into()
    }
}

impl proto::Run {
    fn protocol(&self) -> resp::Protocol {
        if self.resp3 { resp::Protocol::Resp3 } else { resp::Protocol::Resp2 }
    }

    fn database(&self) -> u8 {
        u8::try_from(self.db).unwrap_or_default()
    }

    fn answer(&self, executed: u32, reply: resp::Reply) -> proto::Answer {
        proto::Answer {
            run: self.sequence,
            executed,
            replies: reply.into_bytes(),
            ..Default::default()
        }
    }

    /// This run, to be tried again now that its first command has blocked.
    pub fn retrying(self, wait: &commands::Wait) -> Self {
        Self { commands: wait.retry.frame().clone(), waited_ms: self.waited_ms.max(1), ..self }
    }

    fn is_retry(&self) -> bool {
        self.waited_ms > 0
    }

    /// The answer when this run's first command has waited in vain.
    pub fn timed_out(&self) -> proto::Answer {
        let mut reply = resp::Reply::new(self.protocol());
        reply.null_array();
        proto::Answer { timed_out: true, ..self.answer(1, reply) }
    }
}

fn decode<M: prost::Message + Default>(bytes: bytes::Bytes) -> store::Result<M> {
    M::decode(bytes).map_err(store::Error::damaged)
}
