//! An ordered map of keys to values and deletions, in little more memory than their bytes.
//!
//! A `BTreeMap` of `Bytes` takes about 200 bytes for each short record, so a command with millions
//! of effects would take several times what the limits count. Here neighbouring records share one
//! buffer, and each costs a [`Cell`] more.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use foldhash::HashMap;
use slab::Slab;

use super::filter::Filter;

/// A value, or `None` for a deletion.
pub(crate) type Slot = Option<Bytes>;

/// A larger leaf is split, since an insertion moves half of a leaf on average.
const MAX_LEAF_BYTES: usize = 2 << 10;
/// A longer value is kept outside its leaf, and is shared with its readers.
const MAX_SHORT_BYTES: usize = 64;
/// How many keys can be `hot`.
const MAX_HOT_KEYS: usize = 128;

/// A clone shares each leaf until one side changes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Points {
    /// Each leaf is under a key that is above all of the previous leaf's keys, and at most its own
    /// first. The first leaf is under the empty key.
    leaves: BTreeMap<Box<[u8]>, Arc<Leaf>>,
    long_values: Slab<Bytes>,
    /// Some keys that have been overwritten, such as a queue's header, with the place of each one's
    /// value in `long_values`. Writing such a key again takes no search.
    hot: HashMap<Box<[u8]>, u32>,
    /// There is none while one leaf holds all the keys.
    filter: Option<Filter>,
}

#[derive(Clone, Debug, Default)]
struct Leaf {
    /// In the order of their keys.
    cells: Vec<Cell>,
    /// Each cell's key, followed by its value if that is short.
    bytes: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
struct Cell {
    key_start: u32,
    key_end: u32,
    value: Value,
}

#[derive(Clone, Copy, Debug)]
enum Value {
    Deleted,
    Short { len: u8 },
    Long { index: u32 },
}

impl Points {
    /// How many steps a clone takes.
    pub(crate) fn clone_cost(&self) -> usize {
        self.leaves.len() + self.long_values.capacity() + self.hot.len()
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Slot> {
        if self.filter.as_ref().is_some_and(|filter| !filter.may_have(key)) {
            return None;
        }
        if let Some(index) = self.hot.get(key) {
            return Some(Some(self.long_values[*index as usize].clone()));
        }
        let (_, leaf) = match self.leaves.len() {
            ..=1 => self.leaves.first_key_value()?,
            _ => self.leaves.range::<[u8], _>((Unbounded, Included(key))).next_back()?,
        };
        let cell = leaf.cells[leaf.find(key).ok()?];
        Some(match cell.value {
            Value::Deleted => None,
            Value::Short { .. } => Some(Bytes::copy_from_slice(leaf.short_value(cell))),
            Value::Long { index } => Some(self.long_values[index as usize].clone()),
        })
    }

    /// Returns what the key had before.
    pub(crate) fn insert(&mut self, key: &[u8], slot: Slot) -> Option<Slot> {
        match (self.hot.get(key), slot.is_some()) {
            (Some(index), true) => {
                let value = &mut self.long_values[*index as usize];
                return Some(slot.map(|new| std::mem::replace(value, new)));
            }
            (Some(_), false) => drop(self.hot.remove(key)),
            (None, _) => {}
        }
        if self.leaves.is_empty() {
            self.leaves.insert(Box::default(), Arc::default());
        }
        let leaf = Arc::make_mut(leaf_for(&mut self.leaves, key)?);
        let (position, previous) = match leaf.find(key) {
            Ok(position) => (position, Some(leaf.remove(position, &mut self.long_values))),
            Err(position) => (position, None),
        };
        let is_hot = matches!(previous, Some(Some(_))) && self.hot.len() < MAX_HOT_KEYS;
        match slot {
            None => leaf.insert(position, key, &[], Value::Deleted),
            Some(short) if short.len() <= MAX_SHORT_BYTES && !is_hot => {
                leaf.insert(position, key, &short, Value::Short { len: short.len() as u8 });
            }
            Some(long) => {
                let index = self.long_values.insert(long) as u32;
                leaf.insert(position, key, &[], Value::Long { index });
                if is_hot && key.len() <= MAX_LEAF_BYTES {
                    self.hot.insert(key.into(), index);
                }
            }
        }
        self.filter.iter_mut().for_each(|filter| filter.add(key));
        if leaf.bytes.len() > MAX_LEAF_BYTES && leaf.cells.len() > 1 {
            self.filter
                .get_or_insert_with(|| Filter::of(leaf.cells.iter().map(|it| leaf.key(*it))));
            let (separator, upper) = leaf.split();
            self.leaves.insert(separator, Arc::new(upper));
        }
        previous
    }

    /// Appends to the key's value, if it has one and that stays within `max_len`. Returns the length
    /// that the value had.
    pub(crate) fn extend(&mut self, key: &[u8], more: &[u8], max_len: usize) -> Option<usize> {
        let value = self.get(key)?.filter(|it| it.len() + more.len() <= max_len)?;
        let len = value.len();
        // With this reference gone, the buffer can be reused.
        self.insert(key, Some(Bytes::new()));
        let mut longer = BytesMut::from(value);
        longer.extend_from_slice(more);
        self.insert(key, Some(longer.freeze()));
        Some(len)
    }

    pub(crate) fn remove(&mut self, key: &[u8]) -> Option<Slot> {
        self.hot.remove(key);
        let mut leaves = self.leaves.range_mut::<[u8], _>((Unbounded, Included(key)));
        let (separator, leaf) = leaves.next_back()?;
        let position = leaf.find(key).ok()?;
        let previous = Arc::make_mut(leaf).remove(position, &mut self.long_values);
        if leaf.cells.is_empty() && !separator.is_empty() {
            let separator = separator.clone();
            self.leaves.remove(&separator);
        }
        Some(previous)
    }

    /// The keys from `start` up to `end`, which must not be lower.
    pub(crate) fn keys<'a>(
        &'a self,
        start: &[u8],
        end: &[u8],
    ) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        let first = self.leaves.range::<[u8], _>((Unbounded, Included(start))).next_back();
        let others = self.leaves.range::<[u8], _>((Excluded(start), Included(end)));
        first.into_iter().chain(others).flat_map(move |(_, leaf)| {
            let [from, to] = [start, end].map(|key| leaf.find(key).unwrap_or_else(|at| at));
            leaf.cells[from..to].iter().map(|cell| leaf.key(*cell))
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> + Clone {
        self.leaves.values().flat_map(move |leaf| {
            leaf.cells.iter().map(move |&cell| {
                let value = match cell.value {
                    Value::Deleted => None,
                    Value::Short { .. } => Some(leaf.short_value(cell)),
                    Value::Long { index } => Some(&*self.long_values[index as usize]),
                };
                (leaf.key(cell), value)
            })
        })
    }
}

fn leaf_for<'a>(
    leaves: &'a mut BTreeMap<Box<[u8]>, Arc<Leaf>>,
    key: &[u8],
) -> Option<&'a mut Arc<Leaf>> {
    if leaves.len() == 1 {
        return leaves.values_mut().next();
    }
    leaves.range_mut::<[u8], _>((Unbounded, Included(key))).next_back().map(|(_, leaf)| leaf)
}

impl Leaf {
    fn key(&self, cell: Cell) -> &[u8] {
        &self.bytes[cell.key_start as usize..cell.key_end as usize]
    }

    fn short_value(&self, cell: Cell) -> &[u8] {
        let len = if let Value::Short { len } = cell.value { len.into() } else { 0 };
        &self.bytes[cell.key_end as usize..][..len]
    }

    fn find(&self, key: &[u8]) -> Result<usize, usize> {
        self.cells.binary_search_by(|cell| compare(self.key(*cell), key))
    }

    fn insert(&mut self, position: usize, key: &[u8], short: &[u8], value: Value) {
        let (end, len) = (self.bytes.len(), key.len() + short.len());
        let start = self.cells.get(position).map_or(end, |next| next.key_start as usize);
        reserve_sparingly(&mut self.bytes, len);
        self.bytes.resize(end + len, 0);
        self.bytes.copy_within(start..end, start + len);
        self.bytes[start..][..key.len()].copy_from_slice(key);
        self.bytes[start + key.len()..][..short.len()].copy_from_slice(short);

        shift(&mut self.cells[position..], len as i32);
        reserve_sparingly(&mut self.cells, 1);
        let (key_start, key_end) = (start as u32, (start + key.len()) as u32);
        self.cells.insert(position, Cell { key_start, key_end, value });
    }

    fn remove(&mut self, position: usize, long_values: &mut Slab<Bytes>) -> Slot {
        let cell = self.cells.remove(position);
        let slot = match cell.value {
            Value::Deleted => None,
            Value::Short { .. } => Some(Bytes::copy_from_slice(self.short_value(cell))),
            Value::Long { index } => Some(long_values.remove(index as usize)),
        };
        let record = cell.key_start as usize..cell.key_end as usize + self.short_value(cell).len();
        shift(&mut self.cells[position..], -(record.len() as i32));
        self.bytes.drain(record);
        slot
    }

    /// Takes off the upper half, and returns it with the shortest key that separates the halves.
    fn split(&mut self) -> (Box<[u8]>, Self) {
        let half = self.bytes.len() / 2;
        let middle = self.cells.partition_point(|cell| (cell.key_start as usize) < half);
        let middle = middle.clamp(1, self.cells.len() - 1);
        let (below, above) = (self.key(self.cells[middle - 1]), self.key(self.cells[middle]));
        let common = below.iter().zip(above).take_while(|(a, b)| a == b).count();
        let separator = above[..=common].into();

        let start = self.cells[middle].key_start;
        let mut cells = self.cells.split_off(middle);
        shift(&mut cells, -(start as i32));
        let bytes = self.bytes.split_off(start as usize);
        // `shrink_to_fit` would not do: allocators keep a block that is still half used.
        *self = self.clone();
        (separator, Self { cells, bytes })
    }
}

/// As `Ord::cmp`. Keys are short, so calling `memcmp` would cost more than comparing them does.
fn compare(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while let (Some((x, a_rest)), Some((y, b_rest))) =
        (a.split_first_chunk(), b.split_first_chunk())
    {
        if x != y {
            return u64::from_be_bytes(*x).cmp(&u64::from_be_bytes(*y));
        }
        (a, b) = (a_rest, b_rest);
    }
    a.iter().cmp(b)
}

fn shift(cells: &mut [Cell], by: i32) {
    for cell in cells {
        cell.key_start = cell.key_start.wrapping_add_signed(by);
        cell.key_end = cell.key_end.wrapping_add_signed(by);
    }
}

/// Grows by a few hundred bytes at a time. Doubling would leave a third of the memory unused.
fn reserve_sparingly<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        items.reserve_exact(more + MAX_LEAF_BYTES / 8 / size_of::<T>());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_a_map_and_a_clone_keeps_what_it_had() {
        let mut random = fastrand::Rng::with_seed(1);
        let key = |random: &mut fastrand::Rng| {
            let padding = random.choice([0, 0, 0, 0, 30, 30, 30, 3000]).unwrap();
            [vec![random.u8(..4); padding], random.u16(..600).to_string().into()].concat()
        };
        let (mut points, mut model) = (Points::default(), BTreeMap::<Vec<u8>, Slot>::new());
        let mut earlier = (points.clone(), model.clone());
        for step in 0..20_000 {
            let (key, other) = (key(&mut random), key(&mut random));
            // Removals prevail in every other phase, so that leaves become empty.
            if random.u8(..10) < if step / 5000 % 2 == 0 { 2 } else { 9 } {
                assert_eq!(points.remove(&key), model.remove(&key));
            } else {
                let slot = random.bool().then(|| vec![step as u8; random.usize(..100)].into());
                assert_eq!(points.insert(&key, slot.clone()), model.insert(key.clone(), slot));
            }
            assert_eq!(points.get(&other), model.get(&other).cloned());
            if step % 200 == 0 {
                let (start, end) = ((&key).min(&other), (&key).max(&other));
                let expected = || model.range(start.clone()..end.clone()).map(|(key, _)| &**key);
                assert!(points.keys(start, end).eq(expected()));
                assert!(points.keys(start, end).rev().eq(expected().rev()));
                let (points, model) =
                    std::mem::replace(&mut earlier, (points.clone(), model.clone()));
                assert!(points.iter().eq(model.iter().map(|(key, it)| (&**key, it.as_deref()))));
            }
        }
    }

    #[test]
    fn short_records_take_little_more_than_the_limits_count() {
        let (mut points, mut random, mut counted) = (Points::default(), fastrand::Rng::new(), 0);
        random.seed(2);
        for number in 0..20_000_u64 {
            for (section, tail) in [(b'm', random.u64(..)), (b'p', number)] {
                let key = [&[0; 18][..], &[section], &tail.to_be_bytes()].concat();
                points.insert(&key, Some("123456".into()));
                counted += crate::layer::effect_size(&key, b"123456");
            }
        }
        let memory = |leaf: &Arc<Leaf>| {
            leaf.bytes.capacity() + leaf.cells.capacity() * size_of::<Cell>() + 128
        };
        assert!(points.leaves.values().map(memory).sum::<usize>() < counted * 5 / 4);
    }
}
