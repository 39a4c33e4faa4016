//! Answers the calls of the cluster's other members.

use std::sync::Arc;

use engine::proto::{ToLeader, ToNode};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use openraft::raft::{AppendError, AppendResult};
use tokio::sync::Mutex;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::unavailable;
use crate::Error;
use crate::member::Member;
use crate::proto::peer_server::Peer;
use crate::proto::{self, AppendReply, AppendRequest, Empty, VoteReply, VoteRequest};
use crate::raft::{Types, snapshot};
use crate::upkeep::stall::Withdrawal;

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct PeerService {
    member: Arc<Member>,
    /// One snapshot at a time, since each takes as much disk as the state.
    receiving: Mutex<()>,
}

impl PeerService {
    pub(super) fn new(member: Arc<Member>) -> Self {
        Self { member, receiving: Mutex::default() }
    }
}

fn append_reply(member: &Member, result: AppendResult<Types>) -> AppendReply {
    AppendReply {
        outcome: Some(result.into()),
        clock: member.clock.wall().0,
        disk_full: member.disks.own_is_full(),
        no_clients: member.connected_clients.get() == 0,
    }
}

#[tonic::async_trait]
impl Peer for PeerService {
    type AppendStream = BoxStream<'static, Result<AppendReply, Status>>;
    type LinkStream = BoxStream<'static, Result<ToNode, Status>>;

    async fn vote(&self, request: Request<VoteRequest>) -> Reply<VoteReply> {
        let response = self.member.raft.vote(request.into_inner().into()).await;
        Ok(Response::new(response.map_err(unavailable)?.into()))
    }

    async fn pre_vote(&self, request: Request<VoteRequest>) -> Reply<VoteReply> {
        let response = self.member.raft.pre_vote(request.into_inner().into()).await;
        Ok(Response::new(response.map_err(unavailable)?.into()))
    }

    async fn heartbeat(&self, request: Request<AppendRequest>) -> Reply<AppendReply> {
        let result = self.member.raft.append_entries(request.into_inner().into()).await;
        match result.map_err(unavailable)? {
            // A heartbeat names an entry that this node has acknowledged. A node that forgets
            // such entries, as on a disk restored from a copy, must not vote again.
            Err(AppendError::Conflict { .. }) => Err(unavailable(self.member.health.fail(
                Error::Damaged("the Raft log has lost entries that this node acknowledged".into()),
            ))),
            result => Ok(Response::new(append_reply(&self.member, result))),
        }
    }

    async fn append(
        &self,
        request: Request<Streaming<AppendRequest>>,
    ) -> Reply<Self::AppendStream> {
        // The leader is told of a request that cannot be read, such as one that is too large.
        let (failed, failure) = tokio::sync::mpsc::channel(1);
        let readable = move |request: Result<_, _>| request.map_err(|it| failed.try_send(it)).ok();
        let requests = tokio_stream::StreamExt::map_while(request.into_inner(), readable);
        let member = self.member.clone();
        let results = self.member.raft.stream_append(requests.map(Into::into));
        let replies = results.map_ok(move |result| append_reply(&member, result));
        let failure =
            futures::stream::iter([failure]).filter_map(async |mut it| it.try_recv().ok());
        Ok(Response::new(replies.map_err(unavailable).chain(failure.map(Err)).boxed()))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<proto::SnapshotPiece>>,
    ) -> Reply<proto::Ballot> {
        let _only_one = self.receiving.lock().await;
        let received = snapshot::receive(&self.member, request.into_inner()).await;
        let (vote, snapshot) = received.map_err(super::refusal)?;
        let response = self.member.raft.install_full_snapshot(vote, snapshot).await;
        Ok(Response::new(response.map_err(unavailable)?.vote.into()))
    }

    async fn take_over(&self, request: Request<proto::TakeOverRequest>) -> Reply<Empty> {
        let is_successor = request.get_ref().successor == self.member.id;
        if is_successor && self.member.disks.withdrawal() != Withdrawal::None {
            return Err(unavailable("this node's disk does not answer"));
        }
        let response = self.member.raft.handle_transfer_leader(request.into_inner().into()).await;
        response.map_err(unavailable)?.map_err(unavailable)?;
        Ok(Response::new(Empty {}))
    }

    async fn read_index(&self, _: Request<Empty>) -> Reply<proto::ReadIndexReply> {
        Ok(Response::new(self.member.read_index().await.map_err(unavailable)?))
    }

    async fn relay(&self, request: Request<proto::Relayed>) -> Reply<proto::Relayed> {
        let respond = self.member.responder.get().ok_or_else(|| unavailable("no clients yet"))?;
        Ok(Response::new(proto::Relayed { content: respond(request.into_inner().content).await }))
    }

    async fn link(&self, request: Request<Streaming<ToLeader>>) -> Reply<Self::LinkStream> {
        let mut messages = request.into_inner();
        let hello = messages.message().await?.and_then(|first| first.hello);
        let hello = hello.ok_or_else(|| Status::invalid_argument("a link starts with a hello"))?;
        let node = self.member.entry_of(hello.node).unwrap_or_default().address;
        let (link, replies) = self.member.driver.open_link(hello);
        tokio::spawn(async move {
            let mut was_used = false;
            while let Ok(Some(message)) = messages.message().await {
                link.send(message);
                was_used = true;
            }
            drop(link);
            if was_used {
                tracing::info!(
                    node,
                    "lost the link from a node; its waiters take nothing until it links again"
                );
            }
        });
        Ok(Response::new(UnboundedReceiverStream::new(replies).map(Ok).boxed()))
    }
}
