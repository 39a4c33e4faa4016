//! A connection's part in client-side caching: its settings, and writing its invalidations.

use std::collections::BTreeSet;

use bytes::Bytes;
use cluster::{Invalidation, Reads, Tracked, Tracker};
use resp::Protocol;
use tokio_util::sync::DropGuard;

use super::Connection;

const CHANNEL: &str = "__redis__:invalidate";

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TrackingMode {
    /// Every key that the client reads.
    #[default]
    Reads,
    /// Only those of a command after `CLIENT CACHING YES`.
    OptIn,
    /// All but those of a command after `CLIENT CACHING NO`.
    OptOut,
    /// Every key that has one of the prefixes.
    Broadcast,
}

pub(crate) struct Tracking {
    pub tracker: Tracker,
    pub mode: TrackingMode,
    pub prefixes: BTreeSet<Bytes>,
    pub skips_own_changes: bool,
    /// The client that gets its invalidations, and what keeps them being passed on.
    pub redirect: Option<(u64, DropGuard)>,
    /// `CLIENT CACHING` has made an exception of the next command or transaction.
    pub has_exception: bool,
}

impl Tracking {
    /// Zero if there is none.
    pub fn redirect_id(&self) -> u64 {
        self.redirect.as_ref().map_or(0, |(id, _)| *id)
    }
}

impl Connection {
    pub(super) fn has_caching_exception(&self) -> bool {
        self.tracking.as_ref().is_some_and(|tracking| tracking.has_exception)
    }

    /// What the next run must report. This uses up any exception.
    pub fn take_tracked(&mut self) -> Tracked {
        let Some(tracking) = &mut self.tracking else { return Tracked::default() };
        let reads = match (tracking.mode, std::mem::take(&mut tracking.has_exception)) {
            (TrackingMode::Reads, _) => true,
            (TrackingMode::OptIn, has_exception) => has_exception,
            (TrackingMode::OptOut, has_exception) => !has_exception,
            (TrackingMode::Broadcast, _) => false,
        };
        Tracked { reads, own_changes: tracking.skips_own_changes }
    }

    pub fn track(&self, reads: Reads) {
        if let Some(tracking) =
            self.tracking.as_ref().filter(|it| it.mode != TrackingMode::Broadcast)
        {
            tracking.tracker.track(reads);
        }
    }

    /// In RESP2 only a subscriber can be told, and not of a broken redirect.
    pub(super) fn write_invalidations(&mut self) {
        for invalidation in self.session.client.inbox.take() {
            let (is_subscriber, reply) = (self.is_in_subscriber_mode(), &mut self.reply);
            match (reply.protocol(), &invalidation) {
                (Protocol::Resp3, Invalidation::RedirectBroken(id)) => {
                    reply.push(2);
                    reply.bulk("tracking-redir-broken");
                    reply.integer(*id);
                    continue;
                }
                (Protocol::Resp3, _) => {
                    reply.push(2);
                    reply.bulk("invalidate");
                }
                (_, Invalidation::Keys(_) | Invalidation::Everything) if is_subscriber => {
                    reply.push(3);
                    reply.bulk("message");
                    reply.bulk(CHANNEL);
                }
                _ => continue,
            }
            if let Invalidation::Keys(keys) = invalidation {
                reply.array(keys.len());
                keys.iter().for_each(|key| reply.bulk(key));
            } else {
                reply.null();
            }
        }
    }
}
