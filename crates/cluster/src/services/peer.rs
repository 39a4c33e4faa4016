//! Answers the calls of the cluster's other members.

use std::sync::Arc;

use engine::proto::{ToLeader, ToNode};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use openraft::raft::{AppendError, AppendResult};
use tonic::{Request, Response, Status, Streaming};

use super::Reply;
use super::relay::Relay;
use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::disk_health::{DiskHealth, Withdrawal};
use crate::host::disk_space::FullDisks;
use crate::host::gauge::Gauge;
use crate::host::health::Health;
use crate::host::pool::Pool;
use crate::log::types::Types;
use crate::maintenance::snapshots::SnapshotReceiver;
use crate::proto::peer_server::Peer;
use crate::proto::{self, AppendReply, AppendRequest, Empty, VoteReply, VoteRequest};
use crate::raft::handle::RaftHandle;
use crate::read::barrier::confirm_index;
use crate::state::thread::EngineHandle;
use crate::transport::{parts, refusal, unavailable};
use crate::write::link::with_busy_signals;
use crate::write::reservation;

pub(crate) struct PeerService {
    pub(crate) raft: RaftHandle,
    pub(crate) engine: EngineHandle,
    pub(crate) report: FollowerReport,
    pub(crate) snapshots: SnapshotReceiver,
    pub(crate) relay: Arc<Relay>,
    pub(crate) disk: Arc<DiskHealth>,
    pub(crate) pool: Pool,
    pub(crate) health: Health,
}

/// What a follower tells the leader about itself, with every reply.
#[derive(Clone)]
pub(crate) struct FollowerReport {
    pub(crate) clock: Arc<Clock>,
    pub(crate) full_disks: Arc<FullDisks>,
    pub(crate) clients: Gauge,
}

impl FollowerReport {
    fn reply(&self, result: AppendResult<Types>) -> AppendReply {
        AppendReply {
            outcome: Some(result.into()),
            clock: self.clock.wall().0,
            disk_full: self.full_disks.own_is_full(),
            no_clients: self.clients.get() == 0,
        }
    }
}

#[tonic::async_trait]
impl Peer for PeerService {
    type AppendStream = BoxStream<'static, Result<AppendReply, Status>>;
    type ReserveStream = BoxStream<'static, Result<Empty, Status>>;
    type LinkStream = BoxStream<'static, Result<ToNode, Status>>;

    async fn vote(&self, request: Request<VoteRequest>) -> Reply<VoteReply> {
        let response = self.raft.vote(request.into_inner().into()).await;
        Ok(Response::new(response.map_err(unavailable)?.into()))
    }

    async fn pre_vote(&self, request: Request<VoteRequest>) -> Reply<VoteReply> {
        let response = self.raft.pre_vote(request.into_inner().into()).await;
        Ok(Response::new(response.map_err(unavailable)?.into()))
    }

    async fn heartbeat(&self, request: Request<AppendRequest>) -> Reply<AppendReply> {
        let result = self.raft.append_entries(request.into_inner().into()).await;
        match result.map_err(unavailable)? {
            // A heartbeat names an entry that this node has acknowledged. A node that forgets
            // such entries, as on a disk restored from a copy, must not vote again.
            Err(AppendError::Conflict { .. }) => Err(unavailable(self.health.fail(
                Error::Damaged("the Raft log has lost entries that this node acknowledged".into()),
            ))),
            result => Ok(Response::new(self.report.reply(result))),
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
        let requests = tokio_stream::StreamExt::filter_map(requests, parts::joiner());
        let report = self.report.clone();
        let results = self.raft.stream_append(requests.map(Into::into));
        let replies = results.map_ok(move |result| report.reply(result));
        let failure =
            futures::stream::iter([failure]).filter_map(async |mut it| it.try_recv().ok());
        Ok(Response::new(replies.map_err(unavailable).chain(failure.map(Err)).boxed()))
    }

    async fn install_snapshot(
        &self,
        request: Request<Streaming<proto::SnapshotPiece>>,
    ) -> Reply<proto::Ballot> {
        let vote = self.snapshots.install(&self.raft, request.into_inner()).await;
        Ok(Response::new(vote.map_err(refusal)?.into()))
    }

    async fn take_over(&self, request: Request<proto::TakeOverRequest>) -> Reply<Empty> {
        let is_successor = request.get_ref().successor == self.raft.id();
        if is_successor && self.disk.withdrawal() != Withdrawal::None {
            return Err(unavailable("this node's disk does not answer"));
        }
        let response = self.raft.handle_transfer_leader(request.into_inner().into()).await;
        response.map_err(unavailable)?.map_err(unavailable)?;
        Ok(Response::new(Empty {}))
    }

    async fn read_index(&self, _: Request<Empty>) -> Reply<proto::ReadIndexReply> {
        Ok(Response::new(confirm_index(&self.raft, &self.report.clock).await.map_err(unavailable)?))
    }

    async fn reserve(&self, request: Request<proto::ReserveRequest>) -> Reply<Self::ReserveStream> {
        Ok(Response::new(reservation::grant(&self.pool, request.get_ref().bytes).await))
    }

    async fn relay(&self, request: Request<proto::Relayed>) -> Reply<proto::Relayed> {
        let answer = self.relay.answer(request.into_inner().content).await;
        Ok(Response::new(proto::Relayed {
            content: answer.ok_or_else(|| unavailable("no clients yet"))?,
        }))
    }

    async fn link(&self, request: Request<Streaming<ToLeader>>) -> Reply<Self::LinkStream> {
        let mut messages = request.into_inner();
        let hello = messages.message().await?.and_then(|first| first.hello);
        let hello = hello.ok_or_else(|| Status::invalid_argument("a link starts with a hello"))?;
        let node = self.raft.member(hello.node).unwrap_or_default().address;
        let knows_busy = hello.knows_busy;
        let (link, replies) = self.engine.open_link(hello);
        tokio::spawn(async move {
            let (mut was_used, mut join) = (false, parts::joiner());
            while let Ok(Some(message)) = messages.message().await {
                join(message).into_iter().for_each(|whole| link.send(whole));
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
        let replies = with_busy_signals(
            replies,
            self.engine.executing.clone(),
            self.disk.clone(),
            knows_busy,
        );
        Ok(Response::new(replies.map(Ok).boxed()))
    }
}
