//! What a node can tell monitoring about Raft, its disk and its queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use commands::queues::Queues;
use commands::{Context, GivenBack, Millis};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prost::Message;
use store::{Overlay, Txn};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::member::{Member, is_in_touch, is_leading, matched};
use crate::proto::{QueuesReply, QueuesRequest};
use crate::raft::Metrics;
use crate::serving::barrier::catch_up;
use crate::space::Space;
use crate::{Error, Node, Operator};

/// A histogram of seconds, from a fast fsync to a request that is about to time out.
pub fn duration_histogram() -> Histogram {
    Histogram::new([
        0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
        5.0, 10.0,
    ])
}

pub(crate) struct Meters {
    pub(crate) commits: Histogram,
    pub(crate) elections: Counter,
    /// However many ask, the queues are read by one thread at a time.
    reading_queues: Arc<Semaphore>,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            commits: duration_histogram(),
            elections: Counter::default(),
            reading_queues: Arc::new(Semaphore::new(1)),
        }
    }
}

pub struct Measurements {
    pub fsyncs: Histogram,
    /// From proposing a batch to having applied it. Only a leader adds to it.
    pub commits: Histogram,
    /// How often this node has learned of a new leader.
    pub elections: u64,
    /// On the leader: the other members, by address.
    pub peers: BTreeMap<String, PeerProgress>,
    /// On the leader: by how many seconds each member's clock is ahead of the cluster's time.
    pub clock_skews: BTreeMap<String, f64>,
    /// What became of the elements of pops that reached no client, since this node started.
    pub given_back: GivenBack,
    pub log_bytes: u64,
    pub state_bytes: u64,
    pub disk_bytes: u64,
    pub disk_free_bytes: u64,
    /// With less than this free, commands that add data are refused.
    pub disk_reserve_bytes: u64,
    pub disk_full: bool,
}

pub struct PeerProgress {
    pub in_touch: bool,
    /// How many committed entries it is not known to have.
    pub lag: u64,
}

impl Node {
    pub fn measure(&self) -> Result<Measurements, Error> {
        let member = &self.member;
        let space = Space::measure(member.data_dir.path())?;
        Ok(Measurements {
            fsyncs: member.log.fsyncs.clone(),
            commits: member.meters.commits.clone(),
            elections: member.meters.elections.get(),
            peers: peers(&member.metrics()),
            clock_skews: clock_skews(member),
            given_back: *member.driver.clients.given_back.lock(),
            log_bytes: member.log.bytes(),
            state_bytes: member.store.disk_bytes()?,
            disk_bytes: space.total,
            disk_free_bytes: space.free,
            disk_reserve_bytes: space.reserve(),
            disk_full: member.disks.own_is_full(),
        })
    }

    /// The queues as far as this node has applied the log, which needs no leader.
    pub async fn queues(&self, limit: usize) -> Result<Queues, Error> {
        let logged = Millis(self.member.driver.clients.progress.borrow().time);
        queues(&self.member, limit, self.member.clock.wall().max(logged)).await
    }
}

impl Operator {
    /// Up to `limit` queues, with every write that was acknowledged before this call.
    pub async fn queues(&self, limit: u32) -> Result<Queues, Error> {
        let reply = self.on_any(async |mut node| node.queues(QueuesRequest { limit }).await);
        Queues::decode(reply.await?.into_inner().queues).map_err(Error::failed)
    }
}

pub(crate) async fn answer(
    member: &Arc<Member>,
    request: QueuesRequest,
) -> Result<QueuesReply, Error> {
    let found = queues(member, request.limit as usize, catch_up(member).await?).await?;
    Ok(QueuesReply { queues: found.encode_to_vec().into() })
}

async fn queues(member: &Member, limit: usize, now: Millis) -> Result<Queues, Error> {
    let turn = member.meters.reading_queues.clone().acquire_owned().await;
    let state = member.store.state();
    let found = spawn_blocking(move || {
        let (_turn, view, mut overlay) = (turn, state.view(), Overlay::default());
        let mut ctx = Context::new(commands::table::get(), Txn::new(&view, &mut overlay), now, 0);
        commands::queues::measure(&mut ctx, limit)
    });
    found.await?.map_err(|error| match error {
        commands::Error::Store(error) => member.health.fail(error),
        commands::Error::Reply(message) => Error::failed(message.escape_ascii()),
    })
}

fn clock_skews(member: &Member) -> BTreeMap<String, f64> {
    let skews = if is_leading(&member.metrics()) { member.clock.skews() } else { Vec::new() };
    let address = |node: Option<_>| Some(member.entry_of(node.unwrap_or(member.id))?.address);
    skews.into_iter().filter_map(|(node, skew)| Some((address(node)?, skew))).collect()
}

fn peers(metrics: &Metrics) -> BTreeMap<String, PeerProgress> {
    let committed = metrics.local_committed.map_or(0, |id| id.index);
    let others = metrics.membership_config.nodes();
    let mut others: Vec<_> = others
        .filter(|(id, _)| **id != metrics.id && is_leading(metrics))
        .map(|(id, node)| {
            let lag = committed.saturating_sub(matched(metrics, *id).unwrap_or(0));
            (node.addr.clone(), PeerProgress { in_touch: is_in_touch(metrics, *id), lag })
        })
        .collect();
    // While a node replaces its former self, the one that answers stands for their address.
    others.sort_by_key(|(_, peer)| peer.in_touch);
    let mut peers = BTreeMap::new();
    peers.extend(others);
    peers
}
