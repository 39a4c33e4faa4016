//! A group's policy: its own settings, laid over those that rules give it.

use bytes::Bytes;
use prost::Message;
use store::{Key, Txn};

use crate::command::Context;
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::queue_rules::{Setting, Settings};
use crate::types::stream::group::Group;
use crate::types::stream::header::{Stream, increment};
use crate::types::stream::record::{Delivery, FATAL_COUNT};

/// The settings that apply, as part of a group's state. Times are in milliseconds. Names are stored
/// apart, since every read and acknowledgement rewrites the state.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub struct Policy {
    #[prost(uint64, optional, tag = "1")]
    pub ack_wait: Option<u64>,
    #[prost(uint64, optional, tag = "2")]
    max_backoff: Option<u64>,
    #[prost(uint64, optional, tag = "3")]
    max_deliveries: Option<u64>,
    #[prost(uint64, optional, tag = "4")]
    pub consumer_ttl: Option<u64>,
    #[prost(uint64, optional, tag = "5")]
    retry_delay: Option<u64>,
    #[prost(uint64, optional, tag = "6")]
    pub max_pending: Option<u64>,
    #[prost(uint64, optional, tag = "7")]
    pub ttl: Option<u64>,
    #[prost(bool, tag = "8")]
    pub is_ordered: bool,
}

impl Policy {
    fn of(settings: &Settings) -> Self {
        let mut policy = Self { is_ordered: settings.has(Setting::ORDER_BY), ..Self::default() };
        policy.numbers().into_iter().for_each(|(setting, field)| *field = settings.number(setting));
        policy
    }

    fn numbers(&mut self) -> [(Setting, &mut Option<u64>); 7] {
        [
            (Setting::ACK_WAIT, &mut self.ack_wait),
            (Setting::BACKOFF, &mut self.max_backoff),
            (Setting::MAX_DELIVER, &mut self.max_deliveries),
            (Setting::CONSUMER_TTL, &mut self.consumer_ttl),
            (Setting::RETRY_DELAY, &mut self.retry_delay),
            (Setting::MAX_PENDING, &mut self.max_pending),
            (Setting::TTL, &mut self.ttl),
        ]
    }

    /// How long a consumer has to acknowledge an entry that has been delivered `count` times.
    pub(super) fn timeout(&self, count: u64) -> Option<u64> {
        Some(self.backed_off(self.ack_wait?, count))
    }

    /// How long an entry waits after its worker has given back delivery number `count`.
    pub fn delay_after(&self, count: u64) -> Option<u64> {
        Some(self.backed_off(self.retry_delay.or(self.ack_wait)?, count))
    }

    fn backed_off(&self, first: u64, count: u64) -> u64 {
        let doubled = first.saturating_mul(1 << count.saturating_sub(1).min(63));
        doubled.min(self.max_backoff.unwrap_or(first)).max(first)
    }
}

impl Group {
    pub fn policy(&self) -> Policy {
        self.state.policy.unwrap_or_default()
    }

    /// All that apply.
    pub fn settings(&self, txn: &Txn) -> Result<Settings> {
        let names = Settings::default()
            .with_name(Setting::DEAD_LETTER, txn.get(&self.keys.dead_letter_key())?)
            .with_name(Setting::ORDER_BY, self.order_field(txn)?);
        let add = |all: Settings, (setting, number): (_, &mut _)| all.with_number(setting, *number);
        Ok(self.policy().numbers().into_iter().fold(names, add))
    }

    pub fn own_settings(&self, txn: &Txn) -> Result<Settings> {
        if self.state.rule_stamp == 0 {
            return self.settings(txn);
        }
        Ok(Settings::decode(txn.get(&self.keys.own_settings())?.unwrap_or_default())?)
    }

    pub(super) fn order_field(&self, txn: &Txn) -> Result<Option<Bytes>> {
        Ok(if self.policy().is_ordered { txn.get(&self.keys.order_field())? } else { None })
    }

    /// Whether an entry with this delivery count may not be delivered again.
    pub fn is_spent(&self, count: u64) -> bool {
        let Policy { max_deliveries, ttl, .. } = self.policy();
        max_deliveries.or(ttl.map(|_| FATAL_COUNT)).is_some_and(|max| count >= max)
    }

    /// Whether the next delivery must be the only one in its reply. If it made its worker crash
    /// again, all the others would time out with it, and become dead letters though they are sound.
    pub fn goes_alone(&self, earlier: &Delivery) -> bool {
        earlier.is_unanswered() && self.is_spent(increment(earlier.count))
    }

    /// What an entry becomes when it is released.
    pub fn release(&self, &Delivery { count, real_count, ref failure, .. }: &Delivery) -> Delivery {
        let failure = failure.clone().filter(|_| self.state.policy.is_some());
        Delivery { real_count, failure, spent: self.is_spent(count), ..Delivery::released(count) }
    }

    /// Whether a reader of new entries may find released ones to take first.
    pub fn has_redeliveries(&self) -> bool {
        self.policy().ack_wait.is_some() && self.state.retries() > 0
    }

    /// Whether `FORCE` may make an entry pending, which could take it out of its turn.
    pub fn allows_force(&self) -> bool {
        !self.policy().is_ordered && self.state.held == 0
    }

    /// How many more entries `MAXPENDING` lets become pending.
    pub fn room_for_new(&self) -> usize {
        self.room_beside(self.state.pending - self.state.spent)
    }

    /// How many released entries it lets consumers take. A replay may have made too many pending.
    pub fn room_for_released(&self) -> usize {
        self.room_beside(self.state.pending - self.state.released)
    }

    fn room_beside(&self, count: u64) -> usize {
        self.policy().max_pending.map_or(usize::MAX, |max| max.saturating_sub(count) as usize)
    }
}

/// Applies the rules to a key that has just got its name, if it is a stream.
pub(crate) fn follow_rules(ctx: &mut Context, key: &[u8]) -> Result<()> {
    let stream: Option<Stream> = keyspace::open_if_of_kind(ctx, key)?;
    let stamp = ctx.queue_rules()?.stamp(key);
    let Some(mut stream) = stream.filter(|it| stamp != 0 || it.meta.rule_stamp != 0) else {
        return Ok(());
    };
    for mut group in stream.groups(&ctx.txn)? {
        stream.update_policy(ctx, &mut group)?;
    }
    stream.plan_retention(ctx)
}

impl Stream<'_> {
    /// Changes a group's own settings, and returns whether they differ.
    pub fn set_policy(
        &mut self,
        ctx: &mut Context,
        group: &mut Group,
        own: &Settings,
    ) -> Result<bool> {
        let old = group.own_settings(&ctx.txn)?;
        if *own == old {
            return Ok(false);
        }
        own.check(&own.over(ctx.queue_rules()?.settings(self.name, Setting::OF_POLICY)?))?;
        if let Some(key) = own.name(Setting::DEAD_LETTER)
            && old.name(Setting::DEAD_LETTER) != Some(key)
        {
            self.check_dead_letter_key(ctx, key)?;
        }
        self.apply_policy(ctx, group, own).map(|()| true)
    }

    /// Makes a group follow the rules, if they have changed for it. It then saves the group.
    pub fn update_policy(&mut self, ctx: &mut Context, group: &mut Group) -> Result<()> {
        if group.state.rule_stamp == ctx.queue_rules()?.stamp(self.name) {
            return Ok(());
        }
        let own = group.own_settings(&ctx.txn)?;
        self.apply_policy(ctx, group, &own)
    }

    /// The settings also apply to the entries that are pending already. The timer and later reads
    /// see to that, so the cost of this call does not depend on their number.
    fn apply_policy(&mut self, ctx: &mut Context, group: &mut Group, own: &Settings) -> Result<()> {
        let (rules, txn) = (ctx.queue_rules()?, &mut ctx.txn);
        let new = own.over(rules.settings(self.name, Setting::OF_POLICY)?).usable();
        let (old, stamp) = (group.settings(txn)?, rules.stamp(self.name));
        if stamp != 0 || group.state.rule_stamp != 0 {
            let stored = (stamp != 0 && !own.is_empty()).then(|| own.encode_to_vec());
            put_or_delete(txn, &group.keys.own_settings(), stored.as_deref());
        }
        group.state.rule_stamp = stamp;
        if new == old {
            return self.save_group(ctx, group);
        }

        let policy = Policy::of(&new);
        group.restart_timeouts(txn)?;
        group.state.policy = Some(policy).filter(|policy| *policy != Policy::default());
        let differs = |it| (new.name(it), new.number(it)) != (old.name(it), old.number(it));
        if differs(Setting::DEAD_LETTER) {
            put_or_delete(txn, &group.keys.dead_letter_key(), new.name(Setting::DEAD_LETTER));
        }
        if differs(Setting::ORDER_BY) {
            put_or_delete(txn, &group.keys.order_field(), new.name(Setting::ORDER_BY));
            txn.delete_range(group.keys.all_lanes())?;
            group.restart_sorting();
        }
        if differs(Setting::CONSUMER_TTL) {
            group.restart_idle_scan(txn, ctx.now);
        }
        if (policy.is_ordered || policy.max_pending.is_some()) && !self.meta.has_limited_groups {
            self.meta.has_limited_groups = true;
            keyspace::save_unnoticed(ctx, self);
        }
        (group.state.unexpired_from, group.wakes_readers) = (None, true);
        group.request_alarm(ctx.now);
        self.save_group(ctx, group)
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

fn put_or_delete(txn: &mut Txn, key: &Key, value: Option<&[u8]>) {
    match value {
        Some(value) => txn.put(key, value.to_vec()),
        None => txn.delete(key),
    }
}
