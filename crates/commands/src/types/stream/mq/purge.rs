//! `MQ.PURGE`, whose cost does not depend on how many entries it drops.

use store::Txn;

use crate::error::Result;
use crate::types::stream::group::{Group, GroupState};
use crate::types::stream::header::Stream;

impl Stream<'_> {
    /// Drops what a group has unread, held and pending, and returns how many entries that was. The
    /// caller must save the stream and the group.
    pub fn purge(&mut self, txn: &mut Txn, group: &mut Group) -> Result<u64> {
        let unread = self.count(txn, group.state.last_delivered.onward(), u64::MAX)?;
        let unfinished = group.state.unfinished();
        // Some may have been trimmed, or be unread too after `XGROUP SETID`.
        let most = group.state.pending.max(self.meta.length + group.state.replayed).max(1);
        if unread > 0 {
            group.state.last_delivered = self.meta.last_id;
            group.state.entries_read = Some(self.meta.entries_added);
        }
        if unfinished > 0 {
            for (name, _) in group.owners(txn)? {
                group.update_consumer(txn, &name, |consumer| consumer.pending = 0)?;
            }
            group.keys.all_unfinished().into_iter().try_for_each(|keys| txn.delete_range(keys))?;
            group.state = GroupState {
                pending: 0,
                released: 0,
                spent: 0,
                replayed: 0,
                delayed: 0,
                held: 0,
                ..group.state
            };
            self.restart_retention(txn)?;
        }
        Ok(most.min(unread + unfinished))
    }
}
