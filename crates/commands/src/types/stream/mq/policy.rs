//! What `MQ.POLICY` sets.

use bytes::Bytes;
use prost::Message;
use store::Txn;

use crate::command::Context;
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::record::Delivery;

/// The numbers, which are part of a group's state. Times are in milliseconds.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Policy {
    #[prost(uint64, optional, tag = "1")]
    pub ack_wait: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    pub max_backoff: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    pub max_deliveries: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub consumer_ttl: Option<u64>,
}

/// A policy, with the name of its dead-letter stream. That is stored apart, since every read and
/// acknowledgement rewrites the group's state.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Settings {
    pub policy: Policy,
    pub dead_letter_key: Option<Bytes>,
}

impl Policy {
    /// How long a consumer has to acknowledge an entry that has been delivered `count` times.
    pub(super) fn wait(&self, count: u64) -> Option<u64> {
        let first = self.ack_wait?;
        let doubled = first.saturating_mul(1 << count.saturating_sub(1).min(63));
        Some(doubled.min(self.max_backoff.unwrap_or(first)))
    }
}

impl Settings {
    fn check(&self) -> Result<()> {
        let Policy { ack_wait, max_backoff, max_deliveries, .. } = self.policy;
        let problem = match (ack_wait, max_backoff, max_deliveries, &self.dead_letter_key) {
            (_, _, Some(_), None) => "MAXDELIVER needs DEADLETTER, the stream for what fails",
            (_, _, None, Some(_)) => "DEADLETTER needs MAXDELIVER, the number of deliveries",
            (None, _, Some(_), _) => "MAXDELIVER needs ACKWAIT, or nothing is delivered again",
            (None, Some(_), ..) => "BACKOFF needs ACKWAIT, the wait that it doubles",
            (Some(first), Some(max), ..) if max < first => {
                "BACKOFF is the longest wait, so it must be at least ACKWAIT"
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!("ERR {problem}")))
    }
}

impl Group {
    pub fn policy(&self) -> Policy {
        self.state.policy.unwrap_or_default()
    }

    pub fn settings(&self, txn: &Txn) -> Result<Settings> {
        let dead_letter_key = txn.get(&self.keys.dead_letter_key())?;
        Ok(Settings { policy: self.policy(), dead_letter_key })
    }

    /// Whether an entry with this delivery count may not be delivered again.
    pub fn is_spent(&self, count: u64) -> bool {
        self.policy().max_deliveries.is_some_and(|max| count >= max)
    }

    /// What an entry becomes when it is released.
    pub fn release(&self, &Delivery { count, real_count, .. }: &Delivery) -> Delivery {
        Delivery { real_count, spent: self.is_spent(count), ..Delivery::released(count) }
    }

    /// Whether a reader of new entries may find released ones to take first.
    pub fn has_redeliveries(&self) -> bool {
        self.policy().ack_wait.is_some() && self.state.released > self.state.spent
    }
}

impl Stream<'_> {
    /// Changes a group's settings, and returns whether they differ. The new settings also apply to
    /// the entries that are pending already. The timer does that, so the cost of this call does not
    /// depend on their number.
    pub fn set_policy(
        &mut self,
        ctx: &mut Context,
        group: &mut Group,
        new: Settings,
    ) -> Result<bool> {
        let old = group.settings(&ctx.txn)?;
        if new == old {
            return Ok(false);
        }
        new.check()?;
        match new.dead_letter_key {
            same if same == old.dead_letter_key => {}
            Some(key) => {
                self.check_dead_letter_key(ctx, &key)?;
                ctx.txn.put(&group.keys.dead_letter_key(), key);
            }
            None => ctx.txn.delete(&group.keys.dead_letter_key()),
        }
        group.restart_timeouts(&mut ctx.txn)?;
        group.state.policy = Some(new.policy).filter(|policy| *policy != Policy::default());
        if new.policy.consumer_ttl != old.policy.consumer_ttl {
            group.restart_idle_scan(&mut ctx.txn, ctx.now);
        }
        group.request_alarm(ctx.now);
        self.save_group(ctx, group).map(|()| true)
    }

    fn check_dead_letter_key(&self, ctx: &mut Context, key: &[u8]) -> Result<()> {
        let template = if key == self.name {
            "ERR DEADLETTER '{}' is the stream itself"
        } else if keyspace::kind_of(ctx, key)?.is_some_and(|kind| kind != Kind::Stream) {
            "WRONGTYPE DEADLETTER '{}' holds something other than a stream"
        } else if self.is_fed_by(ctx, key)? {
            "ERR DEADLETTER '{}' would make a cycle, since its own dead letters come to this stream"
        } else {
            return Ok(());
        };
        Err(Error::quoting(template, &[key]))
    }
}
