//! The memory that one read may take.
//!
//! A read cannot know in advance how much it needs, and it must not wait for memory while it holds
//! some. So it asks for more as it goes. If there is none, it stops with [`Error::NoMemory`], and
//! its caller waits for that much before trying again.

use std::cell::Cell;

use crate::{Error, Result};

/// What a read needs memory for. Each purpose counts with the most that it has needed so far.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    /// One value, on its way from RocksDB to the reply.
    Value,
    /// Members that are gathered to be sorted or combined.
    Gathered,
    Reply,
    Script,
}

impl Purpose {
    /// Less than this does not count, so that a small read never waits.
    pub const fn free_bytes(self) -> usize {
        match self {
            Self::Reply => 128 << 10,
            Self::Value | Self::Gathered => 256 << 10,
            Self::Script => 8 << 20,
        }
    }
}

pub struct Allowance<'a> {
    granted: Cell<usize>,
    needed: [Cell<usize>; 4],
    grow_to: &'a dyn Fn(usize) -> bool,
    pub(crate) may_wait: bool,
}

impl<'a> Allowance<'a> {
    /// `grow_to` tries to raise the `granted` bytes to a new total, without waiting.
    pub fn new(granted: usize, grow_to: &'a dyn Fn(usize) -> bool) -> Self {
        Self { granted: granted.into(), needed: Default::default(), grow_to, may_wait: true }
    }

    /// For a thread that must not wait. The read gets only the memory that is free of charge, and
    /// stops with [`Error::WouldWait`] if it needs the disk.
    pub fn without_waiting() -> Self {
        Self { may_wait: false, ..Self::new(0, &|_| false) }
    }

    pub(crate) fn granted(&self) -> usize {
        self.granted.get()
    }

    pub(crate) fn reserve(&self, purpose: Purpose, bytes: usize) -> Result<()> {
        if bytes < purpose.free_bytes() {
            return Ok(());
        }
        self.needed[purpose as usize].update(|before| before.max(bytes));
        let [value, gathered, reply, script] = self.needed.each_ref().map(Cell::get);
        // A value is usually about to be copied into the reply.
        let total = value + gathered + reply.max(value) + script;
        if total <= self.granted.get() {
            return Ok(());
        }
        // In these steps, a read that grows steadily asks seldom and is seldom repeated.
        let wanted = total.max(self.granted.get() / 8 * 9);
        if !(self.grow_to)(wanted) {
            return Err(Error::NoMemory { wanted: total.max(self.granted.get() * 2) });
        }
        self.granted.set(wanted);
        Ok(())
    }
}
