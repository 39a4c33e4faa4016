//! Asks a server for keys a page at a time, and for the first pages of many keys at once.

use std::collections::VecDeque;

use anyhow::{Result, bail};
use commands::limits::MAX_OUTPUT_BYTES;

use crate::client::{Connection, Refused, Reply, Words};

pub const PAGE_BYTES: usize = 1 << 20;
/// A page that turns out larger than this is dropped, and asked for again with fewer items.
const MAX_PAGE_BYTES: usize = 8 << 20;
/// A larger reply to a pipelined command is dropped, and asked for again when it is needed.
const MAX_PREFETCHED_BYTES: usize = 256 << 10;
pub const FIRST_PAGE_ITEMS: usize = 128;
const MAX_PAGE_ITEMS: usize = 1024;

/// A connection, with the replies to some commands that were sent before they were needed.
pub struct Prefetching {
    pub connection: Connection,
    /// For each key that is yet to be read, and first for the one that is being read: its commands,
    /// with their replies and the sizes of those.
    replies: VecDeque<Vec<(Words, Reply, usize)>>,
}

impl Prefetching {
    pub fn new(connection: Connection) -> Self {
        Self { connection, replies: VecDeque::new() }
    }

    /// Runs `commands` in one round trip. Each comes with the place of its key among the next to be
    /// read. Returns about how many bytes the replies took, but keeps no more than a page may take.
    pub fn prefetch(&mut self, commands: Vec<(usize, Words)>) -> Result<usize> {
        commands.iter().for_each(|(_, command)| self.connection.send(command));
        let mut total = 0;
        for (place, command) in commands {
            match Refused::catch(self.connection.receive_within(MAX_PREFETCHED_BYTES))? {
                Ok((reply, bytes)) => {
                    total += bytes;
                    self.replies.resize_with(self.replies.len().max(place + 1), Vec::new);
                    self.replies[place]
                        .extend((total <= MAX_PAGE_BYTES).then_some((command, reply, bytes)));
                }
                Err(refused) if refused.is_too_large() => total += PAGE_BYTES,
                Err(_) => {}
            }
        }
        Ok(total)
    }

    /// The first reply that was kept for the key at `place`.
    pub fn prefetched(&self, place: usize) -> Option<&Reply> {
        self.replies.get(place)?.first().map(|(_, reply, _)| reply)
    }

    /// Forgets what is left of the replies for the key that was being read.
    pub fn end_key(&mut self) {
        self.replies.pop_front();
    }

    pub fn call(&mut self, command: &Words) -> Result<Reply> {
        self.call_within(command, MAX_OUTPUT_BYTES).map(|(reply, _)| reply)
    }

    fn call_within(&mut self, command: &Words, limit: usize) -> Result<(Reply, usize)> {
        if let Some(replies) = self.replies.front_mut()
            && let Some(index) = replies.iter().position(|(sent, ..)| sent == command)
        {
            let (_, reply, bytes) = replies.swap_remove(index);
            return Ok((reply, bytes));
        }
        self.connection.send(command);
        self.connection.receive_within(limit)
    }
}

/// Adapts the number of items in each request so that replies are about [`PAGE_BYTES`] long.
pub struct Pager {
    pub count: usize,
}

impl Default for Pager {
    fn default() -> Self {
        Self { count: FIRST_PAGE_ITEMS }
    }
}

impl Pager {
    /// Returns the reply, and the count that `command` was given for it.
    pub fn fetch(
        &mut self,
        server: &mut Prefetching,
        command: impl Fn(usize) -> Words,
    ) -> Result<(Reply, usize)> {
        loop {
            let asked = self.count;
            let limit = if asked > 1 { MAX_PAGE_BYTES } else { MAX_OUTPUT_BYTES };
            match Refused::catch(server.call_within(&command(asked), limit))? {
                Ok((page, bytes)) => {
                    self.adapt(asked, bytes);
                    return Ok((page, asked));
                }
                Err(refused) if refused.is_too_large() && asked > 1 => {
                    self.count = asked.div_ceil(16);
                }
                Err(refused) => bail!(refused),
            }
        }
    }

    /// Takes into account that `items` took `bytes`.
    pub fn adapt(&mut self, items: usize, bytes: usize) {
        let most = MAX_PAGE_ITEMS.min(self.count * 4);
        self.count = (items * PAGE_BYTES / bytes.max(1)).clamp(1, most);
    }
}
