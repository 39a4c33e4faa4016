//! An ordered map for items that come and go.
//!
//! A RocksDB scan pays for every tombstone that it passes. Remembering the first live key avoids
//! the tombstones at the head of a queue, but not if one item stays while millions after it are
//! deleted. A [`Tree`] is a B+ tree whose pages are RocksDB values. It uses only point reads, so
//! deleted items cost nothing. A tree of up to about a kilobyte is a single value.
//!
//! ```text
//! prefix              the last page number given out, while there are several pages
//! prefix number       a page: 0 for a leaf or 1 for a branch, then keys and values, each after
//!                     its length. Page 0 is the root. A branch's values are page numbers.
//! ```
//!
//! Pages are freed when empty and never merged, which suits items that leave oldest first.

use bytes::Bytes;

use crate::{Error, Key, Result, Txn, varint};

const ROOT: u64 = 0;
/// Pages are small because every change rewrites a whole page, which goes through the Raft log.
const MAX_PAGE_BYTES: usize = 1024;

/// The map stored under one prefix. Deleting the prefix's range deletes it.
#[derive(Clone, Debug)]
pub struct Tree(Key);

/// What a change to a page means for the branch above it.
enum Outcome {
    Kept,
    Emptied,
    Split { separator: Vec<u8>, right: u64 },
}

impl Tree {
    pub fn at(prefix: Key) -> Self {
        Self(prefix)
    }

    pub fn put(&self, txn: &mut Txn, key: &[u8], value: &[u8]) -> Result<()> {
        self.change(txn, ROOT, key, Some(value)).map(drop)
    }

    /// As [`Self::put`], without a read, for a tree that is known to be empty.
    pub fn put_first(&self, txn: &mut Txn, key: &[u8], value: &[u8]) {
        txn.put(&self.key(ROOT), Page { kind: LEAF, items: vec![(key, value)] }.encode());
    }

    pub fn delete(&self, txn: &mut Txn, key: &[u8]) -> Result<()> {
        self.change(txn, ROOT, key, None).map(drop)
    }

    pub fn get(&self, txn: &Txn, key: &[u8]) -> Result<Option<Bytes>> {
        Ok(self.first_from(txn, key)?.filter(|(found, _)| found == key).map(|(_, value)| value))
    }

    /// As [`Self::delete`], and returns whether that took the tree's last key.
    pub fn delete_and_check_empty(&self, txn: &mut Txn, key: &[u8]) -> Result<bool> {
        Ok(matches!(self.change(txn, ROOT, key, None)?, Outcome::Emptied))
    }

    /// The keys from `start` on, in order, with their values.
    pub fn items_from<'a>(
        &self,
        txn: &'a Txn,
        start: &[u8],
    ) -> impl Iterator<Item = Result<(Bytes, Bytes)>> + use<'a> {
        let (tree, mut start, mut leaf) = (self.clone(), Key::from(start), Bytes::new());
        let txn: &'a Txn<'a> = txn;
        let mut step = move || {
            if leaf.is_empty() {
                let Some(next) = tree.leaf_from(txn, ROOT, &start)? else { return Ok(None) };
                leaf = next;
            }
            let mut rest = &*leaf;
            let (key, value) = take_item(&mut rest)?;
            let item = (leaf.slice_ref(key), leaf.slice_ref(value));
            if rest.is_empty() {
                start = Key::from(key).successor();
            }
            leaf = leaf.slice_ref(rest);
            Ok(Some(item))
        };
        std::iter::from_fn(move || step().transpose())
    }

    /// The first key that is at least `start`, with its value.
    pub fn first_from(&self, txn: &Txn, start: &[u8]) -> Result<Option<(Bytes, Bytes)>> {
        self.items_from(txn, start).next().transpose()
    }

    /// As [`Self::first_from`], but it passes over pages that are missing or malformed, and sets
    /// `passed_any` if it does.
    pub fn first_readable_from(
        &self,
        txn: &Txn,
        start: &[u8],
        passed_any: &mut bool,
    ) -> Result<Option<(Bytes, Bytes)>> {
        self.first_readable_below(txn, ROOT, start, passed_any)
    }

    /// The last key that is at most `end`, with its value.
    pub fn last_through(&self, txn: &Txn, end: &[u8]) -> Result<Option<(Bytes, Bytes)>> {
        self.last_below(txn, ROOT, end)
    }

    /// Finds the first key under page `number` that is at least `start`. Returns the encoded items
    /// of that key's leaf, from the key on.
    fn leaf_from(&self, txn: &Txn, number: u64, start: &[u8]) -> Result<Option<Bytes>> {
        let bytes = self.read(txn, number)?;
        if let Some((&LEAF, mut rest)) = bytes.split_first() {
            while !rest.is_empty() {
                let from_here = rest;
                if take_item(&mut rest)?.0 >= start {
                    return Ok(Some(bytes.slice_ref(from_here)));
                }
            }
            return Ok(None);
        }
        let page = Page::decode(&bytes)?;
        for index in page.child_for(start)..page.items.len() {
            if let Some(leaf) = self.leaf_from(txn, page.child(index)?, start)? {
                return Ok(Some(leaf));
            }
        }
        Ok(None)
    }

    fn first_readable_below(
        &self,
        txn: &Txn,
        number: u64,
        start: &[u8],
        passed_any: &mut bool,
    ) -> Result<Option<(Bytes, Bytes)>> {
        let found = self.read(txn, number).and_then(|bytes| {
            let page = Page::decode(&bytes)?;
            if page.kind == LEAF {
                let item = page.items.iter().find(|(key, _)| *key >= start);
                return Ok(item.map(|(key, value)| (bytes.slice_ref(key), bytes.slice_ref(value))));
            }
            let first_below =
                |index| self.first_readable_below(txn, page.child(index)?, start, passed_any);
            let children = page.child_for(start)..page.items.len();
            children.map(first_below).find_map(Result::transpose).transpose()
        });
        if let Err(Error::Inconsistent(_)) = found {
            *passed_any = true;
            return Ok(None);
        }
        found
    }

    fn last_below(&self, txn: &Txn, number: u64, end: &[u8]) -> Result<Option<(Bytes, Bytes)>> {
        let bytes = self.read(txn, number)?;
        let page = Page::decode(&bytes)?;
        if page.kind == LEAF {
            let item = page.items.iter().rfind(|(key, _)| *key <= end);
            return Ok(item.map(|(key, value)| (bytes.slice_ref(key), bytes.slice_ref(value))));
        }
        for index in (0..=page.child_for(end)).rev() {
            if let Some(item) = self.last_below(txn, page.child(index)?, end)? {
                return Ok(Some(item));
            }
        }
        Ok(None)
    }

    fn change(
        &self,
        txn: &mut Txn,
        number: u64,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<Outcome> {
        let bytes = self.read(txn, number)?;
        let mut page = Page::decode(&bytes)?;
        if page.kind == LEAF {
            match (page.items.binary_search_by_key(&key, |(key, _)| key), value) {
                (Ok(index), Some(value)) => page.items[index].1 = value,
                (Err(index), Some(value)) => page.items.insert(index, (key, value)),
                (Ok(index), None) => drop(page.items.remove(index)),
                (Err(_), None) => return Ok(Outcome::Kept),
            }
            return self.store(txn, number, page);
        }
        let index = page.child_for(key);
        match self.change(txn, page.child(index)?, key, value)? {
            Outcome::Kept => Ok(Outcome::Kept),
            Outcome::Emptied => {
                page.items.remove(index);
                self.store(txn, number, page)
            }
            Outcome::Split { separator, right } => {
                let right = right.to_be_bytes();
                page.items.insert(index + 1, (&separator, &right));
                self.store(txn, number, page)
            }
        }
    }

    /// Writes a changed page. An empty page is deleted instead, and one that is too large is split.
    fn store(&self, txn: &mut Txn, number: u64, mut page: Page) -> Result<Outcome> {
        if page.items.is_empty() {
            txn.delete(&self.key(number));
            return Ok(Outcome::Emptied);
        }
        if number == ROOT && page.kind == BRANCH && page.items.len() == 1 {
            let only_child = self.read(txn, page.child(0)?)?;
            txn.delete(&self.key(page.child(0)?));
            // The root is the only page again, so a tree that goes on to be emptied leaves nothing.
            if only_child.first() == Some(&LEAF) {
                txn.delete(&self.0);
            }
            return self.store(txn, ROOT, Page::decode(&only_child)?);
        }
        let Some(right_half) = page.split() else {
            txn.put(&self.key(number), page.encode());
            return Ok(Outcome::Kept);
        };
        let separator = right_half.items[0].0;
        let right = self.add_page(txn, &right_half)?;
        if number != ROOT {
            txn.put(&self.key(number), page.encode());
            return Ok(Outcome::Split { separator: separator.to_vec(), right });
        }
        let (left, right) = (self.add_page(txn, &page)?.to_be_bytes(), right.to_be_bytes());
        let root = Page { kind: BRANCH, items: vec![(&[], &left), (separator, &right)] };
        txn.put(&self.key(ROOT), root.encode());
        Ok(Outcome::Kept)
    }

    fn add_page(&self, txn: &mut Txn, page: &Page) -> Result<u64> {
        let number = txn.get(&self.0)?.map_or(Ok(ROOT), |last| page_number(&last))? + 1;
        txn.put(&self.0, number.to_be_bytes().to_vec());
        txn.put(&self.key(number), page.encode());
        Ok(number)
    }

    fn read(&self, txn: &Txn, number: u64) -> Result<Bytes> {
        let empty_root = (number == ROOT).then_some(Bytes::from_static(&[LEAF]));
        txn.get(&self.key(number))?.or(empty_root).ok_or_else(malformed)
    }

    fn key(&self, number: u64) -> Key {
        self.0.clone().number(number)
    }
}

const LEAF: u8 = 0;
const BRANCH: u8 = 1;

/// In a branch, each child holds the keys from its own up to the next child's. The first child's
/// own key is ignored, so that there is a child for every key.
struct Page<'a> {
    kind: u8,
    items: Vec<(&'a [u8], &'a [u8])>,
}

impl<'a> Page<'a> {
    fn decode(bytes: &'a [u8]) -> Result<Self> {
        let (&kind, mut rest) = bytes.split_first().ok_or_else(malformed)?;
        let mut items = Vec::with_capacity(48);
        while !rest.is_empty() {
            items.push(take_item(&mut rest)?);
        }
        Ok(Self { kind, items })
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.size());
        bytes.push(self.kind);
        for (key, value) in &self.items {
            varint::put_bytes(&mut bytes, key);
            varint::put_bytes(&mut bytes, value);
        }
        bytes
    }

    /// The page's approximate size when encoded.
    fn size(&self) -> usize {
        1 + self.items.iter().map(|(key, value)| key.len() + value.len() + 3).sum::<usize>()
    }

    /// Splits off the upper half of a page that is too large. However long the keys are, each half
    /// of a branch keeps at least two children. Otherwise the tree's depth could grow linearly.
    fn split(&mut self) -> Option<Self> {
        let min_items = if self.kind == LEAF { 2 } else { 4 };
        (self.items.len() >= min_items && self.size() > MAX_PAGE_BYTES)
            .then(|| Self { kind: self.kind, items: self.items.split_off(self.items.len() / 2) })
    }

    fn child_for(&self, key: &[u8]) -> usize {
        self.items.get(1..).unwrap_or_default().partition_point(|(start, _)| *start <= key)
    }

    fn child(&self, index: usize) -> Result<u64> {
        page_number(self.items.get(index).ok_or_else(malformed)?.1)
    }
}

fn take_item<'a>(input: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8])> {
    Ok((varint::take_bytes(input)?, varint::take_bytes(input)?))
}

fn page_number(bytes: &[u8]) -> Result<u64> {
    bytes.try_into().map(u64::from_be_bytes).map_err(|_| malformed())
}

fn malformed() -> Error {
    Error::inconsistent("a page of a tree is missing or malformed")
}
