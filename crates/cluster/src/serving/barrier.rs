//! Makes reads linearizable, without leases or clocks.
//!
//! One request to the leader serves all the reads that arrived before it was sent. It gives the
//! commit index as of a moment when a majority confirmed the leadership.

use std::sync::Arc;
use std::time::Duration;

use commands::Millis;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::Error;
use crate::member::Member;
use crate::proto::{Empty, ReadIndexReply};
use crate::rpc::{Lane, call};

const RETRY_DELAY: Duration = Duration::from_millis(20);

type Waiting = oneshot::Sender<ReadIndexReply>;

pub(crate) struct Barrier(UnboundedSender<Waiting>);

impl Barrier {
    /// Returns the barrier, and the task that must run for it.
    pub(crate) fn new(member: Arc<Member>) -> (Self, impl Future<Output = Result<(), Error>>) {
        let (sender, requests) = unbounded_channel();
        (Self(sender), serve(member, requests))
    }

    /// Waits for an index that covers every write acknowledged before this call.
    pub(crate) async fn read_index(&self) -> Option<ReadIndexReply> {
        let (sender, receiver) = oneshot::channel();
        self.0.send(sender).ok()?;
        receiver.await.ok()
    }
}

/// For work that is no client's: waits until this node's state holds every write acknowledged
/// before now. Returns the time.
pub(crate) async fn catch_up(member: &Arc<Member>) -> Result<Millis, Error> {
    let (barrier, serve) = Barrier::new(member.clone());
    let caught_up = async {
        let reply = tokio::select! {
            reply = barrier.read_index() => reply?,
            _ = serve => return None,
        };
        let mut applied = member.driver.clients.applied_index.subscribe();
        applied.wait_for(|applied| *applied >= reply.index).await.ok()?;
        Some(Millis(reply.time))
    };
    let time = timeout(member.config.request_timeout, caught_up).await.ok().flatten();
    time.ok_or_else(|| Error::failed("this node cannot reach a majority, or is far behind it"))
}

async fn serve(member: Arc<Member>, mut requests: UnboundedReceiver<Waiting>) -> Result<(), Error> {
    let mut waiting: Vec<Waiting> = Vec::new();
    loop {
        waiting.retain(|read| !read.is_closed());
        if waiting.is_empty() {
            let Some(read) = requests.recv().await else { return Ok(()) };
            waiting.push(read);
        }
        waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()));

        let leader_id = member.leader_id();
        let asked = async {
            let leader = member.entry_of(leader_id?)?;
            if leader.id == member.id {
                return member.read_index().await.ok();
            }
            let mut client = member.dialer.peer(leader.id, &leader.address, Lane::Control).ok()?;
            call(client.read_index(Empty {})).await.ok()
        };
        tokio::select! {
            biased;
            reply = asked => match reply {
                Some(reply) => waiting.drain(..).for_each(|read| read.send(reply.clone()).unwrap_or_default()),
                None => timeout(RETRY_DELAY, member.leader_is_not(leader_id)).await.unwrap_or_default(),
            },
            () = member.leader_is_not(leader_id) => {}
        }
    }
}
