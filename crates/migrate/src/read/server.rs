//! Reads keys from either side, a page at a time, with commands that change nothing.

use std::time::SystemTime;

use anyhow::{Result, bail};
use commands::limits::MAX_OUTPUT_BYTES;

use crate::client::{Connection, Endpoint, Refused, Reply, Words, words};
use crate::part::Part;

const PAGE_BYTES: usize = 1 << 20;
/// A page that turns out larger than this is dropped, and asked for again with fewer items.
const MAX_PAGE_BYTES: usize = 8 << 20;
const FIRST_PAGE_ITEMS: usize = 128;
const MAX_PAGE_ITEMS: usize = 1024;

pub type Sink<'a> = dyn FnMut(Part) -> Result<()> + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expiry {
    Gone,
    Never,
    /// In milliseconds since 1970.
    At(u64),
}

pub struct Reader {
    pub connection: Connection,
    /// Redis 6.2 tells only how long a key has left.
    pub has_exact_deadlines: bool,
    has_field_deadlines: bool,
    /// Whether the server has scheduled messages, which only raftmq does.
    has_schedules: bool,
}

impl Reader {
    pub fn open(endpoint: &Endpoint, db: u32) -> Result<Self> {
        let mut connection = Connection::open(endpoint, db)?;
        // Probe for each command, since Valkey's version numbers say nothing about Redis's
        // commands. Called without arguments, a command that exists fails with a different error.
        let mut knows = |name: &str| {
            let reply = Refused::catch(connection.call(&words![name]))?;
            anyhow::Ok(!reply.is_err_and(|Refused(error)| error.contains("unknown command")))
        };
        let (has_exact_deadlines, has_field_deadlines, has_schedules) =
            (knows("PEXPIRETIME")?, knows("HPEXPIRETIME")?, knows("MQ.SCHEDULED")?);
        Ok(Self { connection, has_exact_deadlines, has_field_deadlines, has_schedules })
    }

    /// Each key's type, which is `none` if it does not exist.
    pub fn kinds(&mut self, keys: &[Vec<u8>]) -> Result<Vec<Result<String, Refused>>> {
        let replies = self.connection.call_on_each("TYPE", keys)?.into_iter();
        replies
            .map(|reply| Refused::catch(reply.map_err(Into::into).and_then(Reply::parse)))
            .collect()
    }

    pub fn expiries<'k>(
        &mut self,
        keys: impl IntoIterator<Item = &'k Vec<u8>>,
    ) -> Result<Vec<Result<Expiry, Refused>>> {
        let (name, start) =
            if self.has_exact_deadlines { ("PEXPIRETIME", 0) } else { ("PTTL", now()) };
        let replies = self.connection.call_on_each(name, keys)?.into_iter();
        let expiry = |reply: Result<Reply, Refused>| expiry(reply?, start);
        replies.map(|reply| Refused::catch(expiry(reply))).collect()
    }

    pub fn read(&mut self, key: &[u8], kind: &str, sink: &mut Sink) -> Result<()> {
        match kind {
            "string" => self.string(key, sink),
            "list" => self.by_index(words!["LRANGE", key], &[], |start, page| {
                let elements = page.strings()?;
                let count = elements.len();
                let mut elements = (start..).zip(elements);
                elements.try_for_each(|(index, bytes)| sink(Part::Element { index, bytes }))?;
                Ok(count)
            }),
            "zset" => self.by_index(words!["ZRANGE", key], &words!["WITHSCORES"], |_, page| {
                let members = page.pairs()?;
                let count = members.len();
                for (member, score) in members {
                    // Adding zero turns a negative zero into the only zero that raftmq keeps.
                    let score = (score.parse::<f64>()? + 0.0).to_bits();
                    sink(Part::Scored { member: member.bytes()?, score })?;
                }
                Ok(count)
            }),
            "set" => self.by_cursor("SSCAN", key, |_, page| {
                page.strings()?.into_iter().try_for_each(|member| sink(Part::Member(member)))
            }),
            "hash" => self.by_cursor("HSCAN", key, |reader, page| reader.fields(key, page, sink)),
            "stream" => self.stream(key, sink),
            "none" => Ok(()),
            _ => bail!(Refused(format!("raftmq does not have the type {kind}"))),
        }
    }

    fn string(&mut self, key: &[u8], sink: &mut Sink) -> Result<()> {
        let mut offset = 0;
        loop {
            let [first, last] = [offset, offset + PAGE_BYTES as u64 - 1].map(|it| it.to_string());
            let bytes = self.connection.call(&words!["GETRANGE", key, first, last])?.bytes()?;
            let is_last = bytes.len() < PAGE_BYTES;
            sink(Part::Text { offset, bytes })?;
            if is_last {
                return Ok(());
            }
            offset += PAGE_BYTES as u64;
        }
    }

    fn stream(&mut self, key: &[u8], sink: &mut Sink) -> Result<()> {
        super::stream::read(&mut self.connection, key, sink)?;
        let first = words!["MQ.SCHEDULED", key, "COUNT", "1"];
        if self.has_schedules && !self.connection.call(&first)?.items()?.is_empty() {
            sink(Part::LeftBehind("its scheduled messages, which only a backup carries"))?;
        }
        Ok(())
    }

    fn fields(&mut self, key: &[u8], page: Reply, sink: &mut Sink) -> Result<()> {
        let fields = page.pairs()?.into_iter().map(|(name, value)| Ok((name.bytes()?, value)));
        let fields = fields.collect::<Result<Vec<_>>>()?;
        let mut expiries = vec![Expiry::Never; fields.len()];
        if self.has_field_deadlines && !fields.is_empty() {
            let mut command = words!["HPEXPIRETIME", key, "FIELDS", fields.len().to_string()];
            command.extend(fields.iter().map(|(name, _)| name.clone()));
            let replies = self.connection.call(&command)?.items()?.into_iter();
            expiries = replies.map(|reply| expiry(reply, 0)).collect::<Result<_>>()?;
        }
        for ((name, value), expiry) in fields.into_iter().zip(expiries) {
            let deadline = match expiry {
                Expiry::Gone => continue,
                Expiry::Never => None,
                Expiry::At(deadline) => Some(deadline),
            };
            sink(Part::Field { name, value: value.bytes()?, deadline })?;
        }
        Ok(())
    }

    /// `take` gets a page with the index that it starts at, and returns how many items it had.
    fn by_index(
        &mut self,
        head: Words,
        options: &[Vec<u8>],
        mut take: impl FnMut(u64, Reply) -> Result<usize>,
    ) -> Result<()> {
        let (mut pager, mut start) = (Pager::default(), 0);
        loop {
            let (page, asked) = pager.fetch(&mut self.connection, |count| {
                let range = words![start.to_string(), (start + count as u64 - 1).to_string()];
                [&head[..], &range[..], options].concat()
            })?;
            if take(start, page)? < asked {
                return Ok(());
            }
            start += asked as u64;
        }
    }

    fn by_cursor(
        &mut self,
        name: &str,
        key: &[u8],
        mut take: impl FnMut(&mut Self, Reply) -> Result<()>,
    ) -> Result<()> {
        let (mut pager, mut cursor) = (Pager::default(), b"0".to_vec());
        loop {
            let command = |count: usize| words![name, key, cursor, "COUNT", count.to_string()];
            let [next, page] = pager.fetch(&mut self.connection, command)?.0.tuple()?;
            take(self, page)?;
            cursor = next.bytes()?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }
}

/// Adapts the number of items in each request so that replies are about [`PAGE_BYTES`] long.
pub struct Pager {
    count: usize,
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
        connection: &mut Connection,
        command: impl Fn(usize) -> Words,
    ) -> Result<(Reply, usize)> {
        loop {
            let asked = self.count;
            connection.send(&command(asked));
            let limit = if asked > 1 { MAX_PAGE_BYTES } else { MAX_OUTPUT_BYTES };
            match Refused::catch(connection.receive_within(limit))? {
                Ok((page, bytes)) => {
                    let most = MAX_PAGE_ITEMS.min(asked * 4);
                    self.count = (asked * PAGE_BYTES / bytes).clamp(1, most);
                    return Ok((page, asked));
                }
                Err(refused) if refused.is_too_large() && asked > 1 => {
                    self.count = asked.div_ceil(16);
                }
                Err(refused) => bail!(refused),
            }
        }
    }
}

/// Reads a reply like that of `PTTL`, whose milliseconds count from `start`.
fn expiry(reply: Reply, start: u64) -> Result<Expiry> {
    Ok(match reply.parse::<i64>()? {
        -1 => Expiry::Never,
        ..-1 => Expiry::Gone,
        ms => Expiry::At(start.saturating_add_signed(ms)),
    })
}

/// This machine's time, in milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
