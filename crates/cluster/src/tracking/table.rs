//! Which client is to be told of which key. As in Redis, a key's database does not count.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use bytes::Bytes;
use commands::Touched;
use commands::limits::MAX_TRACKED_KEYS;
use engine::Position;
use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use super::inbox::{Inbox, Invalidation};

/// Beyond this, or the most keys, those that were tracked first are invalidated to make room.
const MAX_BYTES: usize = 64 << 20;
/// The memory that a key takes beside its bytes, and that each client's interest in it takes.
const ITEM_BYTES: usize = 256;
/// With fewer, more keys would be invalidated because another of the same hash had just changed.
const CHANGE_SLOTS: usize = 1 << 16;

#[derive(Clone, Copy, Debug)]
pub struct TrackingFigures {
    pub clients: usize,
    pub keys: usize,
    /// Pairs of a key and a client.
    pub items: usize,
    pub prefixes: usize,
}

pub(super) struct Client {
    pub inbox: Arc<Inbox>,
    pub on_loss: CancellationToken,
    prefixes: Vec<Bytes>,
    /// Distinguishes this client's items from those of its earlier tracking.
    serial: u64,
}

/// A key's entry.
struct Readers {
    /// Its place in [`Table::by_age`].
    age: u64,
    /// The serial of each client, by its id.
    clients: HashMap<u64, u64>,
}

#[derive(Default)]
pub(super) struct Table {
    clients: HashMap<u64, Client>,
    /// A client that has gone stays here until the key goes, or the last client does.
    keys: HashMap<Bytes, Readers>,
    by_age: BTreeMap<u64, Bytes>,
    items: usize,
    bytes: usize,
    prefixes: HashMap<Bytes, BTreeSet<u64>>,
    /// How many of the prefixes have each length.
    prefix_lengths: BTreeMap<usize, usize>,
    /// For each hash of a key, when such a key last changed. It is empty while there is no client.
    changes: Vec<Position>,
    /// When everything last changed.
    flushed: Position,
    hasher: foldhash::quality::RandomState,
    last_serial: u64,
}

impl Table {
    pub fn add(&mut self, id: u64, on_loss: CancellationToken, inbox: Arc<Inbox>) {
        self.changes.resize(CHANGE_SLOTS, Position::default());
        let (prefixes, serial) = (Vec::new(), self.next_serial());
        self.clients.insert(id, Client { inbox, on_loss, prefixes, serial });
    }

    pub fn remove(&mut self, id: u64) {
        for prefix in self.clients.remove(&id).into_iter().flat_map(|client| client.prefixes) {
            let others = self.prefixes.get_mut(&prefix);
            if others.is_some_and(|others| others.remove(&id) && others.is_empty()) {
                self.prefixes.remove(&prefix);
                self.prefix_lengths.entry(prefix.len()).and_modify(|count| *count -= 1);
            }
        }
        self.prefix_lengths.retain(|_, count| *count > 0);
        if self.clients.is_empty() {
            *self = Self::default();
        }
    }

    pub fn set_inbox(&mut self, id: u64, inbox: Arc<Inbox>) {
        self.clients.entry(id).and_modify(|client| client.inbox = inbox);
    }

    pub fn add_prefix(&mut self, id: u64, prefix: Bytes) {
        let clients = self.prefixes.entry(prefix.clone()).or_default();
        *self.prefix_lengths.entry(prefix.len()).or_default() += usize::from(clients.is_empty());
        clients.insert(id);
        self.clients.entry(id).and_modify(|client| client.prefixes.push(prefix));
    }

    /// The client has read `keys`, and has seen all changes up to the batch at `seen`.
    pub fn track(&mut self, id: u64, keys: Vec<Bytes>, seen: Position) {
        let Some(Client { inbox, serial, .. }) = self.clients.get(&id) else { return };
        let (inbox, serial) = (inbox.clone(), *serial);
        for key in keys {
            if self.changes[self.slot(&key)].max(self.flushed) > seen {
                inbox.send(Invalidation::Keys(vec![key]));
                continue;
            }
            if !self.keys.contains_key(&key) {
                let (key, age) = (Bytes::copy_from_slice(&key), self.next_serial());
                self.bytes += key.len() + ITEM_BYTES;
                self.by_age.insert(age, key.clone());
                self.keys.insert(key, Readers { age, clients: HashMap::default() });
            }
            if self.keys.get_mut(&key).is_some_and(|it| it.clients.insert(id, serial).is_none()) {
                (self.items, self.bytes) = (self.items + 1, self.bytes + ITEM_BYTES);
            }
            while (self.bytes > MAX_BYTES || self.keys.len() > MAX_TRACKED_KEYS)
                && let Some((_, oldest)) = self.by_age.pop_first()
            {
                self.forget(&oldest, 0).iter().for_each(|inbox| inbox.wake());
            }
        }
    }

    /// Returns the inboxes that it has added to. None of the changes is later than `position`.
    pub fn invalidate(&mut self, touched: &[Touched], position: Position) -> Vec<Arc<Inbox>> {
        let (mut inboxes, mut broadcasts) = (Vec::new(), BTreeMap::<_, Vec<Bytes>>::new());
        if self.clients.is_empty() {
            return inboxes;
        }
        for Touched { key, author, .. } in touched {
            let Some(key) = key else {
                inboxes.extend(self.flush(position));
                continue;
            };
            let slot = self.slot(key);
            self.changes[slot] = position;
            inboxes.extend(self.forget(key, *author));
            for length in self.prefix_lengths.range(..=key.len()).map(|(length, _)| *length) {
                let Some((prefix, clients)) = self.prefixes.get_key_value(&key[..length]) else {
                    continue;
                };
                let key = Bytes::copy_from_slice(key);
                for id in clients.iter().filter(|id| *id != author) {
                    broadcasts.entry((*id, prefix.clone())).or_default().push(key.clone());
                }
            }
        }
        for ((id, _), keys) in broadcasts {
            let inbox = &self.clients[&id].inbox;
            inbox.push(Invalidation::Keys(keys));
            inboxes.push(inbox.clone());
        }
        inboxes
    }

    pub fn clients(&self) -> impl Iterator<Item = &Client> {
        self.clients.values()
    }

    pub fn figures(&self) -> TrackingFigures {
        let (clients, keys, prefixes) = (self.clients.len(), self.keys.len(), self.prefixes.len());
        TrackingFigures { clients, keys, items: self.items, prefixes }
    }

    /// Stops tracking a key, and tells its readers but for `author`.
    fn forget(&mut self, key: &[u8], author: u64) -> Vec<Arc<Inbox>> {
        let Some((key, Readers { age, clients })) = self.keys.remove_entry(key) else {
            return Vec::new();
        };
        self.by_age.remove(&age);
        self.items -= clients.len();
        self.bytes -= key.len() + (1 + clients.len()) * ITEM_BYTES;
        let current =
            |(id, serial)| self.clients.get(&id).filter(|it| it.serial == serial && id != author);
        let inboxes = clients.into_iter().filter_map(current).map(|client| client.inbox.clone());
        inboxes.inspect(|inbox| inbox.push(Invalidation::Keys(vec![key.clone()]))).collect()
    }

    fn flush(&mut self, position: Position) -> Vec<Arc<Inbox>> {
        (self.keys, self.by_age, self.items, self.bytes) = Default::default();
        self.flushed = position;
        let inboxes = self.clients().map(|client| client.inbox.clone());
        inboxes.inspect(|inbox| inbox.push(Invalidation::Everything)).collect()
    }

    fn slot(&self, key: &[u8]) -> usize {
        self.hasher.hash_one(key) as usize % CHANGE_SLOTS
    }

    fn next_serial(&mut self) -> u64 {
        self.last_serial += 1;
        self.last_serial
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(sequence: u64) -> Position {
        Position { reign: 1, sequence }
    }

    fn table() -> (Table, Arc<Inbox>) {
        let (mut table, inbox) = (Table::default(), Arc::<Inbox>::default());
        table.add(1, CancellationToken::new(), inbox.clone());
        (table, inbox)
    }

    fn change(table: &mut Table, key: &Bytes, sequence: u64) {
        let touched = Touched { db: 0, key: Some(key.clone()), expired: false, author: 0 };
        table.invalidate(&[touched], at(sequence));
    }

    #[test]
    fn a_change_between_a_read_and_its_tracking_is_not_missed() {
        let ((mut table, inbox), key) = (table(), Bytes::from("key"));
        change(&mut table, &key, 5);
        table.track(1, vec![key.clone()], at(4));
        assert_eq!(inbox.take(), [Invalidation::Keys(vec![key.clone()])]);

        table.track(1, vec![key.clone()], at(5));
        assert_eq!(inbox.take(), []);
        (6..8).for_each(|sequence| change(&mut table, &key, sequence));
        assert_eq!(inbox.take(), [Invalidation::Keys(vec![key])]);
    }

    #[test]
    fn a_key_is_invalidated_when_it_has_to_make_room_and_a_full_inbox_becomes_one_message() {
        let (mut table, inbox) = table();
        let key = |number: usize| Bytes::from(format!("{number:01000}"));
        let fitting = MAX_BYTES / (1000 + 2 * ITEM_BYTES);
        table.track(1, (0..=fitting).map(key).collect(), at(1));
        assert_eq!(
            (table.figures().keys, inbox.take()),
            (fitting, [Invalidation::Keys(vec![key(0)])].into())
        );

        (1..=fitting).for_each(|number| change(&mut table, &key(number), 2));
        let told = inbox.take();
        assert!(told[0] == Invalidation::Everything && told.len() < 1000);
        assert_eq!((table.bytes, table.items, table.by_age.len()), (0, 0, 0));
    }
}
