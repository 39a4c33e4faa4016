//! Whether this node's disk answers, and whether the data on it is sound.
//!
//! The disk has *stalled* when one operation on the log, or one write to the state, has been
//! outstanding for half the request timeout. That leaves the other half for a new leader to answer
//! the request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::ticks::TICK;
use super::wait_timer::WaitTimer;
use crate::proto::DiskSpeed;

/// The extent to which this node avoids being the leader.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Withdrawal {
    #[default]
    None,
    /// The node starts no election.
    NoCampaign,
    /// The node also sends nothing as a leader, so that the followers' leases expire.
    Silent,
}

#[derive(Debug, Default)]
pub(crate) struct DiskHealth {
    log_waits: WaitTimer,
    state_waits: WaitTimer,
    stall_limit: Duration,
    withdrawal: Mutex<Withdrawal>,
    damage_found: AtomicBool,
    scrubbed_at: Mutex<Option<SystemTime>>,
}

impl DiskHealth {
    pub(crate) fn new(
        log_waits: WaitTimer,
        state_waits: WaitTimer,
        request_timeout: Duration,
    ) -> Self {
        // The floor keeps a very short timeout from moving the leadership at every fsync.
        let stall_limit = (request_timeout / 2).max(TICK);
        Self { log_waits, state_waits, stall_limit, ..Self::default() }
    }

    pub(crate) fn stall_limit(&self) -> Duration {
        self.stall_limit
    }

    /// How long the current disk operation has taken. A flush that hangs shows up as a slow write
    /// to the state once RocksDB's buffers are full. Until then, the flush delays no client.
    pub(crate) fn outstanding(&self) -> Duration {
        self.log_waits.outstanding().max(self.state_waits.outstanding())
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.outstanding() >= self.stall_limit
    }

    pub(crate) fn speed(&self) -> DiskSpeed {
        match self.log_waits.recent().max(self.state_waits.recent()) {
            _ if self.is_stalled() => DiskSpeed::Stalled,
            recent if recent >= self.stall_limit / 2 => DiskSpeed::Slow,
            _ => DiskSpeed::Normal,
        }
    }

    /// A vote is written to the log, so a node can still vote if only its state has stalled.
    pub(crate) fn can_vote(&self) -> bool {
        self.log_waits.outstanding() < self.stall_limit / 2
    }

    pub(crate) fn withdrawal(&self) -> Withdrawal {
        *self.withdrawal.lock()
    }

    pub(crate) fn set_withdrawal(&self, withdrawal: Withdrawal) {
        *self.withdrawal.lock() = withdrawal;
    }

    pub(crate) fn damage_found(&self) -> bool {
        self.damage_found.load(Ordering::Relaxed)
    }

    pub(crate) fn note_damage(&self) {
        self.damage_found.store(true, Ordering::Relaxed);
    }

    /// When the scrub last came to the end of the state, by this node's clock.
    pub(crate) fn scrubbed_at(&self) -> Option<SystemTime> {
        *self.scrubbed_at.lock()
    }

    pub(crate) fn set_scrubbed_at(&self, finished: Option<SystemTime>) {
        *self.scrubbed_at.lock() = finished;
    }
}
