//! The rules for queues, and the quotas that they set.
//!
//! Only producers are held to a quota, since draining a queue must never be refused. So a script or
//! a transaction may pass one, as long as it also removes something from some queue.

use std::rc::Rc;

use prost::Message;
use store::layout;

use super::Context;
use crate::error::{Error, Result};
use crate::printable::printable;
use crate::queue_rules::Rules;

/// What a script or a transaction has done to queues so far.
#[derive(Default)]
pub(crate) struct QueueChanges {
    /// The error for the first queue that has grown past its quota.
    refusal: Option<Error>,
    has_removed: bool,
}

impl QueueChanges {
    pub(crate) fn check(self) -> Result<()> {
        self.refusal.filter(|_| !self.has_removed).map_or(Ok(()), Err)
    }
}

impl Context<'_> {
    /// A record that cannot be read counts as no rules, or every queue would stop.
    pub(crate) fn queue_rules(&mut self) -> store::Result<Rc<Rules>> {
        if self.queue_rules.is_none() {
            let stored = Rules::decode(self.txn.get(&layout::queue_rules())?.unwrap_or_default());
            let rules =
                self.tolerate("mq.rule", &[], stored.map_err(store::Error::inconsistent))?;
            self.queue_rules = Some(Rc::new(rules.unwrap_or_default()));
        }
        Ok(self.queue_rules.clone().unwrap_or_default())
    }

    /// Call this after writing the records of rules or users directly.
    pub(crate) fn forget_settings(&mut self) {
        self.queue_rules = None;
        self.cached_rights.clear();
    }

    pub(crate) fn set_queue_rules(&mut self, rules: Rules) {
        match rules.encode_to_vec() {
            none if none.is_empty() => self.txn.delete(&layout::queue_rules()),
            some => self.txn.put(&layout::queue_rules(), some),
        }
        self.queue_rules = Some(Rc::new(rules));
    }

    /// A queue's quota, if `length` is more than that.
    pub(crate) fn passed_quota(&mut self, key: &[u8], length: u64) -> store::Result<Option<u64>> {
        Ok(self.queue_rules()?.quota(key).filter(|quota| length > *quota))
    }

    /// A producer's command calls this once it has made a queue grow to `length`.
    pub(crate) fn check_quota(&mut self, key: &[u8], length: u64) -> Result<()> {
        let Some(quota) = self.passed_quota(key, length)? else { return Ok(()) };
        let refusal = || {
            Error::no_room(&format!(
                "The queue '{}' would pass its quota of {quota}",
                printable(key)
            ))
        };
        if !self.overlay().is_in_scope() {
            return Err(refusal());
        }
        self.queue_changes.refusal.get_or_insert_with(refusal);
        Ok(())
    }

    /// Notes that a message has left some queue, or has been acknowledged.
    pub(crate) fn note_removal(&mut self) {
        self.queue_changes.has_removed = true;
    }
}
