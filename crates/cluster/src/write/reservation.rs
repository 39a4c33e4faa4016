//! Makes a large run wait on its own node until the leader has memory for it.
//!
//! The leader cannot refuse what comes over a link, since small runs would wait behind it. So the
//! run's node first reserves room in the leader's pool, with a call of its own.

use std::sync::Arc;

use engine::NodeId;
use futures::StreamExt;
use futures::stream::BoxStream;
use tonic::{Status, Streaming};

use crate::host::pool::Pool;
use crate::proto::{Empty, ReserveRequest};
use crate::raft::handle::RaftHandle;
use crate::state::applied::AppliedState;
use crate::transport::dialer::{Dialer, Traffic};

/// Smaller runs are bounded by the forwarder's limit on the bytes in flight.
const LARGE_RUN_BYTES: usize = 4 << 20;

pub(crate) struct Reservations {
    pub(crate) raft: RaftHandle,
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) applied: AppliedState,
}

impl Reservations {
    /// Waits for room, which is held until the result is dropped. If the call fails, the run goes
    /// without: the forwarder deals with a leader that cannot be reached.
    pub(crate) async fn reserve(&self, bytes: usize) -> Option<Box<Streaming<Empty>>> {
        if bytes < LARGE_RUN_BYTES || !self.dialer.format().has_reservations() {
            return None;
        }
        // Waiting on a former leader could last for ever: its own clients may now be waiting for
        // this node's pool, which this run's client holds a part of.
        let mut reigns = self.applied.watch_reign();
        loop {
            let leader = reigns.borrow_and_update().leader;
            tokio::select! {
                reservation = self.ask(leader, bytes) => return reservation,
                changed = reigns.changed() => changed.ok()?,
            }
        }
    }

    async fn ask(&self, leader: NodeId, bytes: usize) -> Option<Box<Streaming<Empty>>> {
        let leader = self.raft.member(leader);
        let leader = leader.filter(|leader| leader.id != self.raft.id())?;
        let mut client = self.dialer.peer(leader.id, &leader.address, Traffic::Control).ok()?;
        let call = Box::pin(client.reserve(ReserveRequest { bytes: bytes as u64 }));
        Some(Box::new(call.await.ok()?.into_inner()))
    }
}

/// The leader's side: a stream that never yields, and holds the room.
pub(crate) async fn grant(pool: &Pool, bytes: u64) -> BoxStream<'static, Result<Empty, Status>> {
    let share = pool.account().for_request();
    share.grow_to(bytes.min(engine::MAX_ENTRY_BYTES as u64) as usize).await;
    futures::stream::once(async move {
        let _share = share;
        std::future::pending().await
    })
    .boxed()
}
