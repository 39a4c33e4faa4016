//! Redis's dump format, RDB: dump files, the snapshot that a replica gets, and the payloads of
//! `DUMP` and `FUNCTION DUMP`. It reads what Redis 6.2 to 8.8 and Valkey write.
//!
//! A value is a sequence of [`Part`]s, such as the elements of a list, whatever its encoding.
//! Readers yield parts and writers take them, so a key of any size passes in little memory. Only
//! two things are held whole: one element, or the listpack that it is in, and the pending list of
//! one consumer group, at about 40 bytes an entry. The format stores that apart from its owners.
//!
//! # Reading
//!
//! ```ignore
//! let mut reader = rdb::Reader::new(BufReader::new(file))?;
//! while let Some(item) = reader.next_item()? {
//!     if let Item::Key(key) = item {
//!         // Parts that are not asked for are skipped.
//!         while let Some(part) = reader.next_part()? { … }
//!     }
//! }
//! ```
//!
//! The checksum comes last, so a file is known to be sound only once `next_item` has returned
//! `None`. The [`Reader`] has then consumed the checksum and nothing after it. So it can be given
//! `&mut` a replica's buffered connection, from just after the line `$LENGTH` or `$EOF:MARK`. In the
//! second form, the caller then reads the 40 bytes of the mark. Reading blocks, so async code runs
//! it on a thread. Keys and fields that have expired are yielded like any others.
//!
//! [`Payload`] reads the reply of `DUMP` in the same way, and [`read_libraries`] that of
//! `FUNCTION DUMP`.
//!
//! # Writing
//!
//! ```ignore
//! let file = File::options().read(true).write(true).create_new(true).open(path)?;
//! let mut writer = rdb::Writer::new(file)?;
//! writer.library(code)?;
//! writer.begin_key(&key, Version::OLDEST)?;
//! for part in parts { writer.part(&part)?; }
//! writer.finish()?.sync_all()?;
//! ```
//!
//! No count is needed in advance, as the [`Writer`] goes back to fill them in. It does need to know
//! how to lay out a hash or a stream, so each key names a [`Version`] that can hold all its parts.
//! [`Version::needed_by`] tells the oldest. The file gets the newest version of any of its keys.
//!
//! [`PayloadWriter`] makes a payload for `RESTORE`, and [`write_libraries`] one for
//! `FUNCTION RESTORE`.

mod checksum;
mod codes;
mod error;
mod read;
mod value;
mod version;
mod write;

pub use error::{Error, Result};
pub use read::{Payload, Reader, read_libraries};
pub use value::{
    Consumer, Counters, Entry, Field, Group, Idempotence, IdempotentMessage, Item, Key, Kind, Part,
    Pending, StreamId,
};
pub use version::Version;
pub use write::{PayloadWriter, Writer, write_libraries};
