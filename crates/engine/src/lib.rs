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
//! An executor lives for one *reign*, which begins when its *opening* is applied. If the executor
//! is unsure whether a batch was committed, the reign ends and the executor's state is dropped.
//! Nodes then link to the next reign and resend their unanswered runs. Receipts keep a resent run
//! from executing twice.

mod apply;
mod changes;
mod engine;
mod event;
mod executor;
mod ids;
mod inspect;
mod limits;
mod outbox;
pub mod proto;
mod read;
mod stored_replies;

pub use apply::{Applied, Committed, load_progress, upgrade_to};
pub use changes::Position;
pub use engine::Engine;
pub use event::{Event, Now, Output};
pub use ids::{LinkId, NodeId};
pub use inspect::{import, inspect, key_counts};
pub use limits::MAX_ENTRY_BYTES;
pub use outbox::{Arrival, Outbox, OwnRuns};
pub use read::{Read, read, watch};
pub use stored_replies::{LARGE_REPLY_BYTES, StoredReplies};
