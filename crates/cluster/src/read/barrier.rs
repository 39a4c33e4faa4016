//! Makes reads linearizable, without leases or clocks.
//!
//! One request to the leader serves all the reads that arrived before it was sent. It gives the
//! commit index as of a moment when a majority confirmed the leadership.

use std::sync::Arc;
use std::time::Duration;

use commands::Millis;
use openraft::ReadPolicy;
use openraft::async_runtime::WatchReceiver;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::error::Error;
use crate::host::clock::Clock;
use crate::proto::{Empty, ReadIndexReply};
use crate::raft::handle::RaftHandle;
use crate::state::applied::AppliedState;
use crate::transport::call;
use crate::transport::dialer::{Dialer, Traffic};
use crate::write::request::Unavailable;
use crate::write::timeout::RequestTimeout;

const RETRY_DELAY: Duration = Duration::from_millis(20);

type Waiting = oneshot::Sender<ReadIndexReply>;

/// Makes reads wait until this node has caught up. Clones share the same queue.
#[derive(Clone)]
pub(crate) struct Barrier {
    /// Each connection has one read at a time, so the number of clients bounds this queue.
    requests: UnboundedSender<Waiting>,
    applied: AppliedState,
    timeout: Arc<RequestTimeout>,
}

impl Barrier {
    /// Returns the barrier, and the task that must run for it.
    pub(crate) fn new(
        raft: RaftHandle,
        dialer: Arc<Dialer>,
        clock: Arc<Clock>,
        applied: AppliedState,
        timeout: Arc<RequestTimeout>,
    ) -> (Self, impl Future<Output = Result<(), Error>>) {
        let (requests, queue) = unbounded_channel();
        (Self { requests, applied, timeout }, serve(raft, dialer, clock, queue))
    }

    /// Waits until this node's state holds every write acknowledged before now. Returns the time.
    pub(crate) async fn catch_up(&self) -> Result<Millis, Unavailable> {
        let caught_up = async {
            let reply = self.ask_leader().await?;
            self.applied.watch_index().wait_for(|applied| *applied >= reply.index).await.ok()?;
            Some(Millis(reply.time))
        };
        self.in_time(caught_up).await
    }

    /// An index that covers every write acknowledged before this call.
    pub(super) async fn read_index(&self) -> Result<ReadIndexReply, Unavailable> {
        self.in_time(self.ask_leader()).await
    }

    async fn ask_leader(&self) -> Option<ReadIndexReply> {
        let (sender, receiver) = oneshot::channel();
        self.requests.send(sender).ok()?;
        receiver.await.ok()
    }

    async fn in_time<T>(&self, work: impl Future<Output = Option<T>>) -> Result<T, Unavailable> {
        self.timeout.limit(work).await.flatten().ok_or(Unavailable::ClusterDown)
    }
}

/// On the leader: how far a node must have applied before it may read, and the time.
pub(crate) async fn confirm_index(
    raft: &RaftHandle,
    clock: &Clock,
) -> Result<ReadIndexReply, Error> {
    let linearizer = raft.get_read_linearizer(ReadPolicy::ReadIndex).await;
    let index = linearizer.map_err(Error::failed)?.read_log_id().index();
    let metrics = raft.data_metrics().borrow_watched().replication.clone();
    let synced = metrics.into_iter().flatten().filter_map(|(_, matched)| Some(matched?.index));
    Ok(ReadIndexReply { index, time: clock.now().time.0, synced: synced.collect() })
}

async fn serve(
    raft: RaftHandle,
    dialer: Arc<Dialer>,
    clock: Arc<Clock>,
    mut requests: UnboundedReceiver<Waiting>,
) -> Result<(), Error> {
    let mut waiting: Vec<Waiting> = Vec::new();
    loop {
        waiting.retain(|read| !read.is_closed());
        if waiting.is_empty() {
            let Some(read) = requests.recv().await else { return Ok(()) };
            waiting.push(read);
        }
        waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()));

        let leader_id = raft.leader_id();
        let asked = async {
            let leader = raft.member(leader_id?)?;
            if leader.id == raft.id() {
                return confirm_index(&raft, &clock).await.ok();
            }
            let mut client = dialer.peer(leader.id, &leader.address, Traffic::Control).ok()?;
            call(client.read_index(Empty {})).await.ok()
        };
        tokio::select! {
            biased;
            reply = asked => match reply {
                Some(reply) => waiting.drain(..).for_each(|read| read.send(reply.clone()).unwrap_or_default()),
                None => timeout(RETRY_DELAY, raft.leader_is_not(leader_id)).await.unwrap_or_default(),
            },
            () = raft.leader_is_not(leader_id) => {}
        }
    }
}
