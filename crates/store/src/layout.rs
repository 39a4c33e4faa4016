//! Which key holds what. Changing any of this changes the data format.
//!
//! ```text
//! m a                                 how far the log has been applied
//! m b                                 the last batch applied
//! m m                                 the cluster's membership
//! m n                                 which keyspace notifications are on
//! m p                                 the position of a live import (from format 3 on)
//! m r                                 the rules for queues (from format 3 on)
//! m s                                 what a shard knows of all shards, and its moves (from format 3 on)
//! m o                                 the slots that it owns, for each command to check
//! m t                                 how far streams have been adjusted to the time or the rules
//! m i                                 the last id given to a database or an object
//! m d number                          a database: its id, hash seed and key count
//! r slot                              the receipts of one batch
//! v node boot run                     what became of the pops in a receipt (from format 3 on)
//! s …                                 the Lua scripts
//! f …                                 the Lua functions (from format 3 on)
//! o n kind                            the last number given to either of the next two
//! o m number                          a published message that other shards are to get
//! o l number                          anything else that one shard is to get
//! o r kind name                       the last number of that kind that has come from a shard
//! u name                              a user
//! d database-id h hash name           a Redis key's header
//! d database-id e object-id …         its elements, laid out by its type
//! d database-id q kind name           nothing: it lists a stream, a list or a sorted set
//! d database-id x …                   the keys that expire or have timers, in a tree by deadline
//! ```

use crate::Key;

pub const SLOT_BITS: u32 = 14;

fn meta(kind: u8) -> Key {
    Key::default().byte(b'm').byte(kind)
}

pub fn applied() -> Key {
    meta(b'a')
}

pub fn progress() -> Key {
    meta(b'b')
}

pub fn membership() -> Key {
    meta(b'm')
}

pub fn notifications() -> Key {
    meta(b'n')
}

pub fn import() -> Key {
    meta(b'p')
}

pub fn queue_rules() -> Key {
    meta(b'r')
}

pub fn shard() -> Key {
    meta(b's')
}

pub fn own_slots() -> Key {
    meta(b'o')
}

/// The prefix of all that passes between shards.
pub fn exchange() -> Key {
    Key::default().byte(b'o')
}

pub fn adjustment() -> Key {
    meta(b't')
}

pub fn last_id() -> Key {
    meta(b'i')
}

pub fn database(number: u8) -> Key {
    meta(b'd').byte(number)
}

/// The prefix of all receipt slots.
pub fn receipts() -> Key {
    Key::default().byte(b'r')
}

/// The prefix of all verdicts on pops.
pub fn verdicts() -> Key {
    Key::default().byte(b'v')
}

/// The prefix of everything about scripts.
pub fn scripts() -> Key {
    Key::default().byte(b's')
}

/// The prefix of everything about functions.
pub fn functions() -> Key {
    Key::default().byte(b'f')
}

/// The prefix of all users.
pub fn users() -> Key {
    Key::default().byte(b'u')
}

/// The prefix of everything that a database holds.
pub fn contents(database_id: u64) -> Key {
    Key::default().byte(b'd').number(database_id)
}

pub(crate) fn is_in_database(key: &[u8]) -> bool {
    key.first() == Some(&b'd')
}

/// Headers are ordered by a seeded hash, which can serve as a cursor on any node.
/// In a database that a shard has made, the key's `slot` takes the top of the hash.
pub fn header(database_id: u64, seed: u64, slot: Option<u32>, name: &[u8]) -> Key {
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(name, seed);
    let hash = slot.map_or(hash, |slot| first_hash_of(slot) | hash >> SLOT_BITS);
    headers(database_id).number(hash).tail(name)
}

pub fn first_hash_of(slot: u32) -> u64 {
    u64::from(slot) << (u64::BITS - SLOT_BITS)
}

/// The prefix of a database's headers.
pub fn headers(database_id: u64) -> Key {
    contents(database_id).byte(b'h')
}

pub fn deadlines(database_id: u64) -> Key {
    contents(database_id).byte(b'x')
}

/// The prefix of the names of a database's queues of one kind.
pub fn queues(database_id: u64, kind: u8) -> Key {
    contents(database_id).byte(b'q').byte(kind)
}

/// The prefix of an object's elements.
pub fn elements(database_id: u64, object_id: u64) -> Key {
    contents(database_id).byte(b'e').number(object_id)
}
