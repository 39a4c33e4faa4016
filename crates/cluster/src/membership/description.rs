//! What a node says about itself to other nodes and to operators.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use engine::NodeId;
use parking_lot::Mutex;
use store::Format;

use crate::host::disk_health::DiskHealth;
use crate::host::disk_space::FullDisks;
use crate::proto::Description;
use crate::raft::handle::{RaftHandle, Role};
use crate::state::applied::AppliedState;
use crate::transport::dialer::Dialer;

pub(crate) struct Describer {
    raft: RaftHandle,
    dialer: Arc<Dialer>,
    applied: AppliedState,
    full_disks: Arc<FullDisks>,
    disk: Arc<DiskHealth>,
    holds_format: bool,
    /// While this node is empty: its peers' ids, if they are all empty too.
    empty_peers: Mutex<Vec<NodeId>>,
    stopping: AtomicBool,
}

impl Describer {
    pub(crate) fn new(
        raft: RaftHandle,
        dialer: Arc<Dialer>,
        applied: AppliedState,
        full_disks: Arc<FullDisks>,
        disk: Arc<DiskHealth>,
        holds_format: bool,
    ) -> Self {
        let (empty_peers, stopping) = Default::default();
        Self { raft, dialer, applied, full_disks, disk, holds_format, empty_peers, stopping }
    }

    pub(crate) fn describe(&self) -> Description {
        // Raft's metrics can lag behind the state that reads have already seen.
        let (metrics, applied_index) = (self.raft.current(), self.applied.index());
        let space = self.full_disks.own_space();
        Description {
            node: Some(self.raft.own_member()),
            cluster: self.dialer.cluster(),
            empty_peers: self.empty_peers.lock().clone(),
            leader: self.raft.live_leader(),
            membership: Some(metrics.membership_config.membership().into()),
            term: metrics.current_term,
            commit_index: metrics.local_committed.map_or(0, |id| id.index).max(applied_index),
            applied_index,
            role: Role::of(&metrics).to_string(),
            disk_full: self.full_disks.own_is_full(),
            last_log_index: metrics.last_log_index.unwrap_or(0),
            stopping: self.is_stopping(),
            active_format: self.active_format().number(),
            newest_format: Format::NEWEST.number(),
            holds_format: self.holds_format,
            disk_speed: self.disk.speed().into(),
            damage_found: self.disk.damage_found(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            disk_bytes: space.total,
            disk_free_bytes: space.free,
        }
    }

    pub(super) fn active_format(&self) -> Format {
        self.applied.format()
    }

    pub(super) fn set_empty_peers(&self, ids: Vec<NodeId>) {
        *self.empty_peers.lock() = ids;
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    pub(crate) fn set_stopping(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }
}
