//! The numbers that the format gives to types and to the other records of a file.

pub const STRING: u8 = 0;
pub const LIST: u8 = 1;
pub const SET: u8 = 2;
pub const SORTED_SET_WITH_TEXT_SCORES: u8 = 3;
pub const HASH: u8 = 4;
pub const SORTED_SET: u8 = 5;
pub const MODULE: u8 = 7;
pub const LIST_ZIPLIST: u8 = 10;
pub const SET_INTSET: u8 = 11;
pub const SORTED_SET_ZIPLIST: u8 = 12;
pub const HASH_ZIPLIST: u8 = 13;
pub const LIST_OF_ZIPLISTS: u8 = 14;
pub const HASH_LISTPACK: u8 = 16;
pub const SORTED_SET_LISTPACK: u8 = 17;
pub const LIST_OF_LISTPACKS: u8 = 18;
pub const SET_LISTPACK: u8 = 20;
/// From here on, Redis and Valkey number their types differently.
pub const VALKEY_HASH_WITH_DEADLINES: u8 = 22;
pub const HASH_WITH_DEADLINES: u8 = 24;
pub const HASH_LISTPACK_WITH_DEADLINES: u8 = 25;
pub const ARRAY: u8 = 28;

// Each type of stream has all that the lower numbers have.
pub const STREAM: u8 = 15;
pub const STREAM_WITH_COUNTERS: u8 = 19;
pub const STREAM_WITH_ACTIVE_TIMES: u8 = 21;
pub const STREAM_WITH_IDEMPOTENCE: u8 = 26;
pub const STREAM_WITH_RELEASES: u8 = 27;

pub const VALKEY_SLOT_IMPORT: u8 = 243;
pub const SLOT_INFO: u8 = 244;
pub const LIBRARY: u8 = 245;
/// Only the release candidates of Redis 7.0 wrote this.
pub const PRERELEASE_FUNCTION: u8 = 246;
pub const MODULE_DATA: u8 = 247;
pub const IDLE_TIME: u8 = 248;
pub const FREQUENCY: u8 = 249;
pub const AUX: u8 = 250;
pub const DATABASE_SIZE: u8 = 251;
pub const DEADLINE_IN_MILLIS: u8 = 252;
pub const DEADLINE_IN_SECONDS: u8 = 253;
pub const SELECT: u8 = 254;
pub const END: u8 = 255;

// The flags of an entry in a stream's listpack.
pub const ENTRY_IS_DELETED: i64 = 1;
pub const ENTRY_HAS_MASTER_FIELDS: i64 = 2;
