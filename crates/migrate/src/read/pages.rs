//! Asks a server for keys a page at a time, and for the first pages of many keys at once.

use std::collections::HashMap;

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
    replies: HashMap<Words, (Reply, usize)>,
}

impl Prefetching {
    pub fn new(connection: Connection) -> Self {
        Self { connection, replies: HashMap::new() }
    }

    /// Runs `commands` in one round trip, and returns about how many bytes the replies took. It
    /// keeps no more of them than one page may take.
    pub fn prefetch(&mut self, commands: Vec<Words>) -> Result<usize> {
        commands.iter().for_each(|command| self.connection.send(command));
        let mut total = 0;
        for command in commands {
            match Refused::catch(self.connection.receive_within(MAX_PREFETCHED_BYTES))? {
                Ok((reply, bytes)) => {
                    total += bytes;
                    if total <= MAX_PAGE_BYTES {
                        self.replies.insert(command, (reply, bytes));
                    }
                }
                Err(refused) if refused.is_too_large() => total += PAGE_BYTES,
                Err(_) => {}
            }
        }
        Ok(total)
    }

    pub fn prefetched(&self, command: &Words) -> Option<&Reply> {
        self.replies.get(command).map(|(reply, _)| reply)
    }

    pub fn forget(&mut self) {
        self.replies.clear();
    }

    pub fn call(&mut self, command: &Words) -> Result<Reply> {
        self.call_within(command, MAX_OUTPUT_BYTES).map(|(reply, _)| reply)
    }

    fn call_within(&mut self, command: &Words, limit: usize) -> Result<(Reply, usize)> {
        if let Some(prefetched) = self.replies.remove(command) {
            return Ok(prefetched);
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
