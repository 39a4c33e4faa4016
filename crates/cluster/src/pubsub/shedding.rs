//! Keeps the messages that wait for subscribers within the pool.
//!
//! A message cannot wait for memory, since that would hold up the log. So when the pool is short,
//! subscribers are disconnected: only stalled ones if that will do, and the largest first.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use super::mailbox::{Lag, Loss, Mailbox};
use crate::host::pool::{Pool, Pressure, STALLED_AFTER};

/// While the pool is overdrawn, a subscriber that has read nothing for this long counts as stalled.
const BRIEF_STALL: Duration = Duration::from_secs(1);
/// Once the backlog takes this share of an overdrawn pool, being behind is enough.
const CRITICAL_SHARE: f64 = 0.25;

/// `mailboxes` is called only if the pool is short.
pub(super) fn shed(pool: &Pool, mailboxes: impl FnOnce() -> Vec<Arc<Mailbox>>) {
    let pressure = pool.pressure();
    let (Pressure::Wanted(mut excess) | Pressure::Overdrawn(mut excess)) = pressure else { return };
    let (backlog, share) = pool.backlog_bytes();
    let (patience, is_critical) = match pressure {
        Pressure::Overdrawn(_) => (BRIEF_STALL, share >= CRITICAL_SHARE),
        _ => (STALLED_AFTER, false),
    };
    let is_stalled = |lag: &Lag| lag.stalled_for.is_none_or(|time| time >= patience);
    let mut behind = Vec::from_iter(mailboxes().into_iter().map(|it| (it.lag(), it)));
    // One subscriber alone may always fall as far behind as its own limit allows.
    behind.retain(|(lag, mailbox)| {
        lag.bytes > 0 && backlog > mailbox.limits.hard_bytes && (is_critical || is_stalled(lag))
    });
    // Those that are closing come first, since their memory is about to be free.
    behind.sort_by_key(|(lag, _)| Reverse((lag.stalled_for.is_none(), is_stalled(lag), lag.bytes)));
    for (lag, mailbox) in behind {
        mailbox.close(Loss::HoldsMemory);
        excess = excess.saturating_sub(lag.bytes);
        if excess == 0 {
            return;
        }
    }
}
