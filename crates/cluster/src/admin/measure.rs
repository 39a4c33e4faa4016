//! What a node can tell monitoring about Raft, its clocks and its disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use commands::GivenBack;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use store::Store;

use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::data_dir::DataDir;
use crate::host::disk_health::DiskHealth;
use crate::host::disk_space::{DiskSpace, FullDisks};
use crate::log::Log;
use crate::raft::Metrics;
use crate::raft::handle::{RaftHandle, is_in_touch, is_leading, matched};
use crate::state::applied::AppliedState;

/// Where the measurements are read from.
pub(crate) struct Instruments {
    pub(crate) raft: RaftHandle,
    pub(crate) applied: AppliedState,
    pub(crate) clock: Arc<Clock>,
    pub(crate) log: Log,
    pub(crate) store: Store,
    pub(crate) data_dir: Arc<DataDir>,
    pub(crate) full_disks: Arc<FullDisks>,
    pub(crate) disk: Arc<DiskHealth>,
    pub(crate) commits: Histogram,
    pub(crate) elections: Counter,
    pub(crate) long_commands: Counter,
}

pub struct Measurements {
    pub fsyncs: Histogram,
    /// From proposing a batch to having applied it. Only a leader adds to it.
    pub commits: Histogram,
    /// How often this node has learned of a new leader.
    pub elections: u64,
    /// How many commands have occupied this node's executor for a second or more.
    pub long_commands: u64,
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
    /// The scrub has found damage, and the node keeps serving until a majority can do without it.
    pub damage_found: bool,
    /// When the scrub last reached the end of the state, by this node's clock.
    pub scrubbed_at: Option<SystemTime>,
    /// For how long an operation on the disk has been outstanding.
    pub disk_wait: Duration,
}

pub struct PeerProgress {
    pub in_touch: bool,
    /// How many committed entries the peer is not known to have.
    pub lag: u64,
}

impl Instruments {
    pub(super) fn measure(&self) -> Result<Measurements, Error> {
        let (space, metrics) = (DiskSpace::measure(self.data_dir.path())?, self.raft.current());
        Ok(Measurements {
            fsyncs: self.log.fsyncs.clone(),
            commits: self.commits.clone(),
            elections: self.elections.get(),
            long_commands: self.long_commands.get(),
            peers: peers(&metrics),
            clock_skews: if is_leading(&metrics) { self.clock_skews() } else { BTreeMap::new() },
            given_back: self.applied.given_back(),
            log_bytes: self.log.bytes(),
            state_bytes: self.store.disk_bytes()?,
            disk_bytes: space.total,
            disk_free_bytes: space.free,
            disk_reserve_bytes: space.reserve(),
            disk_full: self.full_disks.own_is_full(),
            damage_found: self.disk.damage_found(),
            scrubbed_at: self.disk.scrubbed_at(),
            disk_wait: self.disk.outstanding(),
        })
    }

    fn clock_skews(&self) -> BTreeMap<String, f64> {
        let member = |node: Option<_>| self.raft.member(node.unwrap_or(self.raft.id()));
        let skews = self.clock.skews().into_iter();
        skews.filter_map(|(node, skew)| Some((member(node)?.address, skew))).collect()
    }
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
    // Two members share an address while one replaces the other. Report the one that is in touch.
    others.sort_by_key(|(_, peer)| peer.in_touch);
    let mut peers = BTreeMap::new();
    peers.extend(others);
    peers
}
