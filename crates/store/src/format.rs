//! Format versions. One number covers the data directory, the log's entries and backups.
//!
//! A cluster writes only what its *active* version allows, so that every member can read it. Code
//! that stores or sends something new must first ask the active version, through a method here.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Format(u32);

impl Format {
    /// The oldest and the newest version that this program reads and writes.
    pub const OLDEST: Self = Self(2);
    pub const NEWEST: Self = Self(3);

    /// Version 2 neither stores nor reports a number, so its protobuf fields read as zero.
    pub fn from_field(number: u32) -> Self {
        if number == 0 { Self(2) } else { Self(number) }
    }

    /// Checks that this program can read a version. The error text is worded to follow a phrase
    /// such as "the backup has".
    pub fn readable(number: u32) -> Result<Self, String> {
        let (oldest, newest) = (Self::OLDEST, Self::NEWEST);
        Some(Self(number)).filter(|format| (oldest..=newest).contains(format)).ok_or_else(|| {
            format!("format {number}, and this version reads formats {oldest} to {newest}")
        })
    }

    pub fn number(self) -> u32 {
        self.0
    }

    /// Whether pops that reach no client are given back.
    pub fn gives_back_pops(self) -> bool {
        self.0 >= 3
    }

    /// Whether a long field of a message between nodes may be sent in parts.
    pub fn has_parts(self) -> bool {
        self.0 >= 3
    }

    /// Whether a node reserves the leader's memory before it sends a large run.
    pub fn has_reservations(self) -> bool {
        self.0 >= 3
    }

    /// Whether libraries of functions may be stored.
    pub fn has_functions(self) -> bool {
        self.0 >= 3
    }

    /// Whether the executor reports what a client has read, and who has written a key.
    pub fn has_tracking(self) -> bool {
        self.0 >= 3
    }

    /// Whether groups may be ordered, paused or limited, retries may wait, dead letters may say why,
    /// and rules may be stored.
    pub fn has_queue_controls(self) -> bool {
        self.0 >= 3
    }

    /// Whether the position of a live import may be stored, and its hold on expiry.
    pub fn has_imports(self) -> bool {
        self.0 >= 3
    }

    /// Whether a cluster may become a shard.
    pub fn has_shards(self) -> bool {
        self.0 >= 3
    }

    /// Whether lists store when their elements arrived.
    pub fn has_arrival_times(self) -> bool {
        self.0 >= 3
    }

    /// Whether the cluster's time may be set back when the nodes' clocks are behind it.
    pub fn lets_time_go_back(self) -> bool {
        self.0 >= 3
    }
}

impl Default for Format {
    fn default() -> Self {
        Self::OLDEST
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
