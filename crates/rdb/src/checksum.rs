//! The checksum that ends a file or a payload.

use crc::{CRC_64_REDIS, Crc, Digest, Table};

pub static CRC: Crc<u64, Table<16>> = Crc::<u64, Table<16>>::new(&CRC_64_REDIS);

pub type Checksum = Digest<'static, u64, Table<16>>;

/// A server with `rdbchecksum no` stores zero, which matches anything.
pub fn matches(stored: [u8; 8], computed: u64) -> bool {
    [0, computed].contains(&u64::from_le_bytes(stored))
}
