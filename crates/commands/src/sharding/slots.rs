//! Which slot a key is in, and which slots a shard serves.

use std::ops::RangeInclusive;

use bytes::Bytes;
use crc::{CRC_16_XMODEM, Crc};
use prost::Message;

use crate::error::{Error, Result};

pub type Slot = u32;
pub const SLOTS: Slot = 1 << store::layout::SLOT_BITS;

static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);

/// As in Redis Cluster: if the key has something between its first `{` and the next `}`, only that counts.
pub fn slot_of(key: &[u8]) -> Slot {
    Slot::from(CRC.checksum(tag_of(key).map_or(key, |(_, tag)| tag))) % SLOTS
}

pub(crate) fn has_tag(key: &[u8]) -> bool {
    tag_of(key).is_some()
}

/// What comes before the tag, and the tag.
fn tag_of(key: &[u8]) -> Option<(&[u8], &[u8])> {
    let (before, rest) = key.split_at(memchr::memchr(b'{', key)?);
    Some((before, &rest[1..memchr::memchr(b'}', rest)?])).filter(|(_, tag)| !tag.is_empty())
}

/// The slot of every key that a pattern of `SORT` can lead to, if they all have the same.
pub(crate) fn slot_of_pattern(pattern: &[u8]) -> Option<Slot> {
    let (before, tag) = tag_of(pattern).unwrap_or((b"", pattern));
    (!before.contains(&b'*') && !tag.contains(&b'*')).then(|| slot_of(pattern))
}

/// `None` if there are no keys.
pub fn common_slot<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Result<Option<Slot>> {
    let mut slots = keys.into_iter().map(slot_of);
    let first = slots.next();
    match slots.all(|slot| Some(slot) == first) {
        true => Ok(first),
        false => Err(Error::new("CROSSSLOT Keys in request don't hash to the same slot")),
    }
}

/// `slots` must ascend.
pub fn ranges_of(slots: &[Slot]) -> impl Iterator<Item = RangeInclusive<Slot>> {
    slots.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1])
}

/// The part of a shard's state that every command is checked against. It costs nothing to decode.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct OwnSlots {
    /// A bit for each slot.
    #[prost(bytes = "bytes", tag = "1")]
    owned: Bytes,
    /// Those of them that are being handed over, and may not change.
    #[prost(bytes = "bytes", tag = "2")]
    frozen: Bytes,
    /// It rises whenever this record changes.
    #[prost(uint64, tag = "3")]
    pub(crate) version: u64,
    /// Some keys are in slots that are not served: they are arriving, leaving, or still to be deleted.
    #[prost(bool, tag = "4")]
    pub(crate) has_keys_in_transit: bool,
}

impl OwnSlots {
    pub(crate) fn new(
        owned: &[Slot],
        frozen: &[Slot],
        version: u64,
        has_keys_in_transit: bool,
    ) -> Self {
        let bitmap = |slots: &[Slot]| {
            let mut bits = vec![0; slots.last().map_or(0, |last| *last as usize / 8 + 1)];
            slots.iter().for_each(|slot| bits[*slot as usize / 8] |= 1 << (slot % 8));
            Bytes::from(bits)
        };
        Self { owned: bitmap(owned), frozen: bitmap(frozen), version, has_keys_in_transit }
    }

    pub(crate) fn owns(&self, slot: Slot) -> bool {
        has_bit(&self.owned, slot)
    }

    pub(crate) fn serves(&self, slot: Slot) -> bool {
        self.owns(slot) && !has_bit(&self.frozen, slot)
    }
}

fn has_bit(bits: &[u8], slot: Slot) -> bool {
    bits.get(slot as usize / 8).is_some_and(|byte| byte >> (slot % 8) & 1 == 1)
}
