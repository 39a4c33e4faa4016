//! The versions of the format, and what each can hold.

use crate::error::{Error, Result};
use crate::value::{Idempotence, Part, StreamId};

/// A version to write, named for the first server that loads it. Later ones load it too, except
/// that Valkey loads nothing newer than `Redis7_2`, and Redis does not load `Valkey9`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Redis6_2 = 9,
    /// Adds libraries, and the counters of streams and groups.
    Redis7_0 = 10,
    /// Adds when a consumer was last active.
    Redis7_2 = 11,
    /// Adds the deadlines of hash fields.
    Redis7_4 = 12,
    /// Adds idempotent messages.
    Redis8_6 = 13,
    /// Adds the entries that `XNACK` has released.
    Redis8_8 = 14,
    /// Holds what `Redis7_4` does. If one hash with deadlines in a file has it, all must.
    Valkey9 = 80,
}

impl Version {
    pub const OLDEST: Self = Self::Redis6_2;

    /// The oldest version of Redis that loses nothing of the part.
    pub fn needed_by(part: &Part) -> Self {
        match part {
            Part::Field(field) if field.expires_at.is_some() => Self::Redis7_4,
            Part::Counters(counters)
                if counters.entries_added != counters.length
                    || counters.max_deleted_id != StreamId::default() =>
            {
                Self::Redis7_0
            }
            Part::Group(_) => Self::Redis7_0,
            Part::Consumer(consumer) if consumer.active_at != Some(consumer.seen_at) => {
                Self::Redis7_2
            }
            Part::Pending(pending) if pending.owner.is_none() => Self::Redis8_8,
            Part::Idempotence(state) if *state != Idempotence::default() => Self::Redis8_6,
            Part::IdempotentMessage(_) => Self::Redis8_6,
            _ => Self::OLDEST,
        }
    }

    pub fn holds(self, part: &Part) -> bool {
        Self::needed_by(part) <= if self == Self::Valkey9 { Self::Redis7_4 } else { self }
    }
}

/// Whose numbering of types a dump follows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Redis,
    Valkey,
}

impl Dialect {
    pub fn of_version(number: u16) -> Result<Self> {
        match number {
            _ if number <= Version::Redis8_8 as u16 => Ok(Self::Redis),
            _ if number == Version::Valkey9 as u16 => Ok(Self::Valkey),
            _ => Err(Error::UnknownVersion(number)),
        }
    }
}
