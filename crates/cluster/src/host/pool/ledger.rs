//! Who holds how much of the pool, who may have more, and who must give way.
//!
//! A client is in one [`Class`] at a time. Each class but the large one has a *reserve* that the
//! others cannot take, so a moderate request never waits for large ones. The rest is shared, and
//! goes to larger classes first. Within a class, the client that has held or wanted memory for
//! longest goes first.
//!
//! Clients wait for more while they hold some, and one may need more than the whole pool. So when no
//! memory can be freed for the first in line, it gets what it wants anyway. Only one client of each
//! class overdraws at a time, since it stays first until it has finished.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use tokio::sync::Notify;

/// A client that holds more than this is in the medium or the large class.
const MAX_MODERATE_BYTES: usize = 1 << 20;

/// A client only moves to later classes, until it holds nothing. So no two classes wait for each
/// other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    #[default]
    Request,
    Reply,
    /// Up to a thirty-second of the pool.
    Medium,
    Large,
}

const CLASSES: [Class; 4] = [Class::Request, Class::Reply, Class::Medium, Class::Large];

/// What a share is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Request,
    Reply,
    /// Input whose final size is unknown. It skips the medium class, which it would only fill while
    /// it waits for the large one.
    Queue,
}

pub(super) type AccountId = u64;

/// A place in line: the class, the client's ticket, and a number that makes it unique.
pub(super) type Place = (Class, u64, u64);

/// Whether the messages that wait for subscribers must be cut down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pressure {
    None,
    /// A client waits for memory, and this much of the backlog is beyond its reserve.
    Wanted(usize),
    /// The pool is overdrawn, and this much of the backlog must go.
    Overdrawn(usize),
}

pub(super) struct Ledger {
    pub(super) limit: usize,
    used: [usize; 4],
    /// The messages that wait for subscribers. They have a reserve too, but can never wait.
    pub(super) backlog: usize,
    holders: HashMap<AccountId, Holder>,
    line: BTreeMap<Place, Waiter>,
    last_number: u64,
}

/// A client that holds memory, or wants some.
#[derive(Default)]
struct Holder {
    bytes: usize,
    class: Class,
    /// The latest class that it has asked in, and its ticket there.
    ticket: (Class, u64),
    waits: usize,
    /// Set while it is stalled, and notified if it must give way.
    evict: Option<Arc<Notify>>,
    /// It gives way only after the others that are stalled.
    is_spared: bool,
}

struct Waiter {
    account: AccountId,
    bytes: usize,
    wake: Arc<Notify>,
}

impl Holder {
    fn waits_in(&self) -> Option<Class> {
        (self.waits > 0).then_some(self.ticket.0)
    }
}

impl Ledger {
    pub(super) fn new(limit: usize) -> Self {
        let (used, backlog, holders, line, last_number) = Default::default();
        Self { limit, used, backlog, holders, line, last_number }
    }

    pub(super) fn used(&self) -> usize {
        self.used.iter().sum::<usize>() + self.backlog
    }

    pub(super) fn waiting(&self) -> usize {
        self.line.len()
    }

    /// Joins the line. `wake` is notified whenever [`Self::may_go`] may have become true.
    pub(super) fn enter(
        &mut self,
        account: AccountId,
        kind: Kind,
        bytes: usize,
        wake: Arc<Notify>,
    ) -> Place {
        let (class, ticket) = self.ticket(account, kind, bytes);
        self.holders.entry(account).or_default().waits += 1;
        // A moderate holder leaves its class's reserve to others while it waits for a later class.
        if self.holders[&account].class < Class::Medium {
            self.add(account, kind, 0);
        }
        let place = (class, ticket, self.last_number);
        self.line.insert(place, Waiter { account, bytes, wake });
        place
    }

    pub(super) fn leave(&mut self, place: Place) {
        if let Some(Waiter { account, .. }) = self.line.remove(&place) {
            self.holders.entry(account).and_modify(|holder| holder.waits -= 1);
            self.forget_if_idle(account);
        }
    }

    pub(super) fn may_go(&self, place: Place) -> bool {
        let class = place.0;
        let Some((_, waiter)) = self.first_in(class).filter(|(first, _)| **first == place) else {
            return false;
        };
        self.fits(class, waiter) || !self.holders.values().any(|it| self.will_free(it, class))
    }

    pub(super) fn add(&mut self, account: AccountId, kind: Kind, bytes: usize) {
        let (class, _) = self.ticket(account, kind, bytes);
        let holder = self.holders.entry(account).or_default();
        self.used[holder.class as usize] -= holder.bytes;
        (holder.class, holder.bytes) = (class, holder.bytes + bytes);
        self.used[class as usize] += holder.bytes;
    }

    pub(super) fn subtract(&mut self, account: AccountId, bytes: usize) {
        if let Some(holder) = self.holders.get_mut(&account) {
            holder.bytes -= bytes;
            self.used[holder.class as usize] -= bytes;
            self.forget_if_idle(account);
        }
    }

    pub(super) fn set_stalled(
        &mut self,
        account: AccountId,
        evict: Option<Arc<Notify>>,
        is_spared: bool,
    ) {
        self.holders.entry(account).and_modify(|it| (it.evict, it.is_spared) = (evict, is_spared));
    }

    /// Call this after every change. The first in each line goes on, or a stalled client gives way.
    pub(super) fn settle(&self) {
        for (place, waiter) in CLASSES.into_iter().filter_map(|class| self.first_in(class)) {
            if self.may_go(*place) {
                waiter.wake.notify_one();
                continue;
            }
            let stalled = self.holders.iter().filter(|(_, it)| it.evict.is_some() && it.waits == 0);
            let in_the_way = stalled.filter(|(_, holder)| self.will_free(holder, place.0));
            let largest =
                in_the_way.max_by_key(|(id, holder)| (!holder.is_spared, holder.bytes, **id));
            largest.into_iter().flat_map(|(_, it)| &it.evict).for_each(|it| it.notify_one());
        }
    }

    pub(super) fn pressure(&self) -> Pressure {
        let spare = self.backlog.saturating_sub(self.backlog_reserve());
        match self.committed(self.used).saturating_sub(self.limit) {
            _ if spare == 0 => Pressure::None,
            0 if self.line.is_empty() => Pressure::None,
            0 => Pressure::Wanted(spare),
            excess => Pressure::Overdrawn(excess.min(spare)),
        }
    }

    fn first_in(&self, class: Class) -> Option<(&Place, &Waiter)> {
        self.line.range((class, 0, 0)..=(class, u64::MAX, u64::MAX)).next()
    }

    /// The class in which a client would hold `more` bytes, and its ticket there.
    fn ticket(&mut self, account: AccountId, kind: Kind, more: usize) -> (Class, u64) {
        self.last_number += 1;
        let fresh = self.last_number;
        let new = || Holder { ticket: (Class::Request, fresh), ..Holder::default() };
        let holder = self.holders.entry(account).or_insert_with(new);
        let class = match (kind, holder.bytes + more) {
            (Kind::Reply, ..=MAX_MODERATE_BYTES) => Class::Reply,
            (_, ..=MAX_MODERATE_BYTES) => Class::Request,
            (Kind::Request | Kind::Reply, bytes) if bytes <= self.limit / 32 => Class::Medium,
            _ => Class::Large,
        };
        if class > holder.ticket.0 {
            holder.ticket = (class, fresh);
        }
        holder.ticket
    }

    fn forget_if_idle(&mut self, account: AccountId) {
        if self.holders.get(&account).is_some_and(|it| it.bytes == 0 && it.waits == 0) {
            self.holders.remove(&account);
        }
    }

    fn fits(&self, class: Class, waiter: &Waiter) -> bool {
        let (mut used, holder) = (self.used, &self.holders[&waiter.account]);
        used[holder.class as usize] -= holder.bytes;
        used[class as usize] += holder.bytes + waiter.bytes;
        let larger_waits = self.line.last_key_value().is_some_and(|(last, _)| last.0 > class);
        used[class as usize] <= self.reserve(class)
            || (self.committed(used) <= self.limit && !larger_waits)
    }

    /// Whether `holder` has memory that `class` could use, and need not wait for `class` to free it.
    fn will_free(&self, holder: &Holder, class: Class) -> bool {
        let has_borrowed = self.used[holder.class as usize] > self.reserve(holder.class);
        holder.bytes > 0
            && match holder.waits_in() {
                Some(wanted) => holder.class == class && wanted > class,
                None => holder.class == class || (class == Class::Large && has_borrowed),
            }
    }

    /// What is used, with each reserve counted as used in full.
    fn committed(&self, used: [usize; 4]) -> usize {
        let classes = CLASSES.map(|class| used[class as usize].max(self.reserve(class)));
        classes.iter().sum::<usize>() + self.backlog.max(self.backlog_reserve())
    }

    fn reserve(&self, class: Class) -> usize {
        match class {
            Class::Request | Class::Medium => self.limit / 16,
            Class::Reply => self.limit / 32,
            Class::Large => 0,
        }
    }

    fn backlog_reserve(&self) -> usize {
        self.limit / 32 * 3
    }
}
