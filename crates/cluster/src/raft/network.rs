//! openraft's calls to other nodes. Its suggested deadlines are far too short for a large entry or
//! a slow disk, so the ones here are our own.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use commands::Millis;
use engine::NodeId;
use futures::future::BoxFuture;
use futures::stream::{BoxStream, FuturesUnordered};
use futures::{FutureExt, Stream, StreamExt};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{BasicNode, EntryPayload, LogIdOptionExt, RaftNetworkFactory, RaftNetworkV2};
use tokio::time::{sleep, timeout};

use super::pacing::Paced;
use super::state_machine::{Snapshot, SnapshotData};
use super::window::Window;
use super::{HEARTBEAT_INTERVAL, snapshot};
use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::disk_health::{DiskHealth, Withdrawal};
use crate::host::disk_space::FullDisks;
use crate::host::health::Health;
use crate::host::throttle::Throttle;
use crate::log::types::{Types, Vote};
use crate::proto;
use crate::transport::dialer::{Dialer, PeerClient, Traffic};
use crate::transport::{call, parts};

/// How long to wait before retrying a follower whose disk is too small for a snapshot.
const NO_ROOM_DELAY: Duration = Duration::from_secs(5);
const MAX_OPEN_HEARTBEATS: usize = 32;

type RpcResult<T> = Result<T, RPCError<Types>>;

#[derive(Clone)]
pub(crate) struct Network {
    pub(crate) dialer: Arc<Dialer>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) full_disks: Arc<FullDisks>,
    pub(crate) disk: Arc<DiskHealth>,
    pub(crate) health: Health,
}

impl Network {
    fn client(&self, target: NodeId, node: &BasicNode, heartbeats: bool) -> Client {
        let (network, address) = (self.clone(), node.addr.clone());
        let (acknowledged, has_no_clients) = Default::default();
        let failure_log = Throttle::after_grace();
        Client { network, target, address, heartbeats, acknowledged, has_no_clients, failure_log }
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Client;

    async fn new_client(&mut self, target: NodeId, node: &BasicNode) -> Client {
        self.client(target, node, false)
    }

    async fn new_heartbeat_client(&mut self, target: NodeId, node: &BasicNode) -> Client {
        self.client(target, node, true)
    }
}

pub(crate) struct Client {
    network: Network,
    target: NodeId,
    address: String,
    heartbeats: bool,
    /// How many entries the follower has said that it has.
    acknowledged: AtomicU64,
    has_no_clients: Arc<AtomicBool>,
    failure_log: Throttle,
}

impl Client {
    fn on(&self, traffic: Traffic) -> RpcResult<PeerClient> {
        if self.network.disk.withdrawal() == Withdrawal::Silent {
            return Err(unreachable(Error::failed("this node's disk does not answer")));
        }
        self.network.dialer.peer(self.target, &self.address, traffic).map_err(unreachable)
    }

    /// Logs a failed stream. openraft retries one several times a second, and logs nothing itself.
    fn broken(&self, cause: &str) -> RPCError<Types> {
        if self.failure_log.is_due() {
            tracing::warn!(to = self.address, cause, "cannot replicate; trying again");
        }
        unreachable(Error::failed(cause))
    }

    fn note(&self, reply: proto::AppendReply) -> RpcResult<AppendResult<Types>> {
        self.network.clock.report(self.target, Millis(reply.clock));
        self.network.full_disks.report(self.target, reply.disk_full);
        self.has_no_clients.store(reply.no_clients, Relaxed);
        let outcome = reply.outcome.ok_or_else(|| unreachable(Error::failed("an empty reply")))?;
        let result: AppendResult<Types> = outcome.into();
        match &result {
            Ok(matched) => _ = self.acknowledged.fetch_max(matched.next_index(), Relaxed),
            // openraft assumes that a follower never loses acknowledged entries, so hide the
            // conflict. At the next heartbeat, the follower detects the loss and replaces its data.
            Err(AppendError::Conflict { log_id, .. })
                if log_id.index < self.acknowledged.load(Relaxed) =>
            {
                return Err(unreachable(Error::failed("the follower has lost entries")));
            }
            Err(_) => {}
        }
        Ok(result)
    }

    /// A follower answers only once its log is synced, and openraft sends the next heartbeat only
    /// after the answer. So the heartbeat is resent while it waits, or a slow disk would cause an
    /// election.
    async fn heartbeat(
        &self,
        request: AppendEntriesRequest<Types>,
    ) -> RpcResult<AppendResult<Types>> {
        let request = proto::AppendRequest::try_from(request).map_err(unreachable)?;
        let mut open = FuturesUnordered::new();
        while open.len() < MAX_OPEN_HEARTBEATS {
            let (mut client, request) = (self.on(Traffic::Control)?, request.clone());
            open.push(async move { client.heartbeat(request).await });
            if let Ok(Some(reply)) = timeout(HEARTBEAT_INTERVAL, open.next()).await {
                return self.note(reply.map_err(unreachable)?.into_inner());
            }
        }
        Err(unreachable(Error::failed("no reply to heartbeats")))
    }

    async fn replicate(
        &self,
        requests: impl Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    ) -> RpcResult<BoxStream<'_, RpcResult<AppendResult<Types>>>> {
        let window = Window::new();
        let requests = Paced::new(requests, self.has_no_clients.clone());
        let sending = (requests, window.sender(), self.network.clone());
        let requests = futures::stream::unfold(sending, |(mut requests, window, network)| async {
            // Wait for room first, so that the request includes all that was appended meanwhile.
            window.wait_for_room().await?;
            let request = encode(requests.next().await?).await;
            let request = request.map_err(|error| network.health.fail(error)).ok()?;
            window.note_sent(prost::Message::encoded_len(&request));
            // Entries renew a follower's lease just as heartbeats do.
            let is_silent = network.disk.withdrawal() == Withdrawal::Silent;
            (!is_silent).then_some((request, (requests, window, network)))
        });
        let dialer = self.network.dialer.clone();
        let requests =
            requests.flat_map(move |it| futures::stream::iter(parts::split(it, dialer.format())));
        let mut client = self.on(Traffic::Replication)?;
        let replies =
            call(client.append(requests)).await.map_err(|it| self.broken(it.message()))?;

        let replies = futures::stream::unfold(
            (replies, window),
            move |(mut replies, window)| async move {
                let reply = tokio::select! {
                    biased;
                    reply = replies.message() => reply.transpose()?.map_err(|it| self.broken(it.message())),
                    () = window.stalled() => Err(self.broken("the follower has stopped answering")),
                };
                window.note_answered();
                Some((reply.and_then(|reply| self.note(reply)), (replies, window)))
            },
        );
        Ok(replies.boxed())
    }
}

async fn encode(request: AppendEntriesRequest<Types>) -> Result<proto::AppendRequest, Error> {
    let on_disk = request.entries.iter().any(|entry| {
        matches!(&entry.payload, EntryPayload::Normal(proposal) if !proposal.is_in_memory())
    });
    if on_disk {
        tokio::task::spawn_blocking(|| request.try_into()).await?
    } else {
        request.try_into()
    }
}

fn unreachable(error: impl std::error::Error + 'static) -> RPCError<Types> {
    RPCError::Unreachable(Unreachable::new(&error))
}

impl RaftNetworkV2<Types> for Client {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<AppendResult<Types>> {
        self.heartbeat(request).await
    }

    fn stream_append<'s, S>(
        &'s mut self,
        requests: S,
        option: RPCOption,
    ) -> BoxFuture<'s, RpcResult<BoxStream<'s, RpcResult<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        if self.heartbeats {
            openraft::network::stream_append_sequential(self, requests, option)
        } else {
            self.replicate(requests).boxed()
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        let request = proto::VoteRequest::from(request);
        Ok(call(self.on(Traffic::Control)?.vote(request)).await.map_err(unreachable)?.into())
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<VoteResponse<Types>> {
        if self.network.disk.withdrawal() != Withdrawal::None {
            return Err(unreachable(Error::failed("this node's disk does not answer")));
        }
        let request = proto::VoteRequest::from(request);
        Ok(call(self.on(Traffic::Control)?.pre_vote(request)).await.map_err(unreachable)?.into())
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> RpcResult<TransferLeaderResponse<Types>> {
        let request = proto::TakeOverRequest::from(request);
        call(self.on(Traffic::Control)?.take_over(request)).await.map_err(unreachable)?;
        Ok(Ok(()))
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        // A checkpoint costs a flush, so none is made for a node that is down.
        let greeting = proto::AppendRequest { ballot: Some(vote.into()), ..Default::default() };
        if let Err(AppendError::HigherVote(vote)) = self.heartbeat(greeting.into()).await? {
            return Ok(SnapshotResponse::new(vote));
        }
        tracing::info!(to = self.address, "sending a snapshot");
        let health = self.network.health.clone();
        let sent = snapshot::send(self.on(Traffic::Snapshot)?, vote, snapshot.snapshot, health);
        let sent = async {
            let error = match sent.await {
                Ok(vote) => return Ok(SnapshotResponse::new(vote)),
                Err(error) => error,
            };
            tracing::warn!(to = self.address, %error, "cannot send a snapshot");
            if let Error::Config(_) = error {
                sleep(NO_ROOM_DELAY).await;
            }
            Err(unreachable(error).into())
        };
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = sent => sent,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::raft::tests::network;

    #[tokio::test]
    async fn a_node_whose_disk_has_stalled_asks_for_no_votes() {
        let mut client = network().client(2, &BasicNode::default(), false);
        client.network.disk.set_withdrawal(Withdrawal::NoCampaign);
        let request = VoteRequest::new(Vote::new(2, 1), None);
        let refusal = client.pre_vote(request, RPCOption::new(HEARTBEAT_INTERVAL)).await;
        assert!(refusal.unwrap_err().to_string().contains("disk does not answer"));
    }

    #[tokio::test]
    async fn a_leader_that_has_fallen_silent_sends_neither_heartbeats_nor_entries() {
        let client = network().client(2, &BasicNode::default(), false);
        client.network.disk.set_withdrawal(Withdrawal::Silent);
        let request = || AppendEntriesRequest::from(proto::AppendRequest::default());
        let heartbeat = client.heartbeat(request()).await.map(drop);
        let entries = client.replicate(futures::stream::iter([request()])).await.map(drop);
        for refusal in [heartbeat, entries] {
            assert!(refusal.unwrap_err().to_string().contains("disk does not answer"));
        }
    }

    #[test]
    fn a_follower_that_lacks_what_it_acknowledged_counts_as_unreachable() {
        let client = network().client(2, &BasicNode::default(), false);
        let note = |result: AppendResult<Types>| {
            client.note(proto::AppendReply { outcome: Some(result.into()), ..Default::default() })
        };
        let id = |index| proto::LogId { term: 1, leader: 1, index }.into();
        let conflict = |index| Err(AppendError::Conflict { log_id: id(index), hint: None });
        assert!(note(conflict(5)).is_ok());
        assert!(note(Ok(Some(id(5)))).is_ok());
        assert!(note(conflict(6)).is_ok());
        assert!(note(conflict(5)).is_err());
    }
}
