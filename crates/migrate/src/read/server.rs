//! Reads keys from a running server, a page at a time, with commands that change nothing.

use anyhow::{Result, bail};

use super::pages::{FIRST_PAGE_ITEMS, PAGE_BYTES, Pager, Prefetching};
use crate::abilities::Abilities;
use crate::client::{Connection, Endpoint, Refused, Reply, Words, words};
use crate::part::{Expiry, Part, Sink, now};

const FIRST_TEXT_BYTES: u64 = 64 << 10;
const FIRST_WINDOW_KEYS: usize = 16;

/// A key's type as `TYPE` gives it, which is `none` if the key does not exist.
pub type Kind = Result<String, Refused>;

pub struct Reader {
    server: Prefetching,
    pub abilities: Abilities,
    db: u32,
    /// How many keys have their first pages read in one round trip.
    window: Pager,
}

impl Reader {
    pub fn open(endpoint: &Endpoint, db: u32) -> Result<Self> {
        let mut connection = Connection::open(endpoint, db)?;
        let abilities = Abilities::probe(&mut connection)?;
        let window = Pager { count: FIRST_WINDOW_KEYS };
        Ok(Self { server: Prefetching::new(connection), abilities, db, window })
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.server.connection
    }

    pub fn read(&mut self, keys: &[Vec<u8>], sink: &mut dyn Sink) -> Result<()> {
        let replies = self.connection().call_on_each("TYPE", keys)?.into_iter();
        let kind = |reply: Result<Reply, Refused>| reply?.parse();
        let kinds = replies.map(|reply| Refused::catch(kind(reply))).collect::<Result<Vec<_>>>()?;
        self.read_as(&keys.iter().map(Vec::as_slice).zip(kinds).collect::<Vec<_>>(), sink)
    }

    /// Reads keys whose types are known. One that has another type fails.
    pub fn read_as(&mut self, mut keys: &[(&[u8], Kind)], sink: &mut dyn Sink) -> Result<()> {
        while !keys.is_empty() {
            let window;
            (window, keys) = keys.split_at(self.window.count.min(keys.len()));
            let prefetched_at = self.prefetch(window)?;
            for (key, kind) in window {
                sink.begin(self.db, key)?;
                let outcome = Refused::catch(self.key(key, kind, prefetched_at, sink))?;
                self.server.end_key();
                sink.end(outcome)?;
            }
        }
        Ok(())
    }

    /// Fetches all that small keys hold, and the start of large ones. Returns when it ended.
    fn prefetch(&mut self, keys: &[(&[u8], Kind)]) -> Result<u64> {
        let first_page = |(place, (key, kind)): (usize, &(&[u8], Kind))| {
            Some((place, first_page(key, kind.as_deref().ok()?)?))
        };
        let bytes =
            self.server.prefetch(keys.iter().enumerate().filter_map(first_page).collect())?;
        self.window.adapt(keys.len(), bytes);

        let mut deadlines = Vec::new();
        for (place, (key, kind)) in keys.iter().enumerate() {
            if self.abilities.field_deadlines
                && matches!(kind.as_deref(), Ok("hash"))
                && let Some(Reply::Array(page)) = self.server.prefetched(place)
                && let [_, Reply::Array(fields)] = &page[..]
            {
                deadlines.extend(field_deadlines(key, fields).map(|command| (place, command)));
            }
            deadlines.push((place, self.deadline(key)));
        }
        self.server.prefetch(deadlines)?;
        Ok(now())
    }

    fn deadline(&self, key: &[u8]) -> Words {
        words![if self.abilities.exact_deadlines { "PEXPIRETIME" } else { "PTTL" }, key]
    }

    fn key(
        &mut self,
        key: &[u8],
        kind: &Kind,
        prefetched_at: u64,
        sink: &mut dyn Sink,
    ) -> Result<Expiry> {
        let sent = self.connection().commands_sent();
        match &*kind.clone()? {
            "string" => self.string(key, sink),
            "list" => self.list(key, sink),
            "zset" => self.sorted_set(key, sink),
            "set" => self.by_cursor("SSCAN", key, |_, page| {
                page.strings()?.into_iter().try_for_each(|member| sink.add(Part::Member(member)))
            }),
            "hash" => self.by_cursor("HSCAN", key, |reader, page| reader.fields(key, page, sink)),
            "stream" => super::stream::read(&mut self.server, self.abilities, key, sink),
            "none" => return Ok(Expiry::Gone),
            kind => bail!(Refused(format!("raftmq does not have the type {kind}"))),
        }?;
        // The deadline is read after the content, which also shows a key that has been deleted.
        let command = self.deadline(key);
        let (reply, read_at) = match self.connection().commands_sent() == sent {
            true => (self.server.call(&command)?, prefetched_at),
            false => (self.connection().call(&command)?, now()),
        };
        expiry(reply, if self.abilities.exact_deadlines { 0 } else { read_at })
    }

    fn string(&mut self, key: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let (mut offset, mut length) = (0, FIRST_TEXT_BYTES);
        loop {
            let bytes = self.server.call(&range("GETRANGE", key, offset, length))?.bytes()?;
            let is_last = (bytes.len() as u64) < length;
            sink.add(Part::Text { offset, bytes })?;
            if is_last {
                return Ok(());
            }
            (offset, length) = (offset + length, PAGE_BYTES as u64);
        }
    }

    fn list(&mut self, key: &[u8], sink: &mut dyn Sink) -> Result<()> {
        self.by_index("LRANGE", key, |start, page| {
            let elements = page.strings()?;
            let count = elements.len();
            let mut elements = (start..).zip(elements);
            elements.try_for_each(|(index, bytes)| sink.add(Part::Element { index, bytes }))?;
            Ok(count)
        })
    }

    fn sorted_set(&mut self, key: &[u8], sink: &mut dyn Sink) -> Result<()> {
        self.by_index("ZRANGE", key, |_, page| {
            let members = page.pairs()?;
            let count = members.len();
            for (member, score) in members {
                sink.add(Part::scored(member.bytes()?, score.parse()?))?;
            }
            Ok(count)
        })
    }

    fn fields(&mut self, key: &[u8], page: Reply, sink: &mut dyn Sink) -> Result<()> {
        let fields = page.items()?;
        let mut expiries = vec![Expiry::Never; fields.len() / 2];
        if self.abilities.field_deadlines
            && let Some(command) = field_deadlines(key, &fields)
        {
            let replies = self.server.call(&command)?.items()?.into_iter();
            expiries = replies.map(|reply| expiry(reply, 0)).collect::<Result<_>>()?;
        }
        for ((name, value), expiry) in Reply::Array(fields).pairs()?.into_iter().zip(expiries) {
            let deadline = match expiry {
                Expiry::Gone => continue,
                Expiry::Never => None,
                Expiry::At(deadline) => Some(deadline),
            };
            sink.add(Part::Field { name: name.bytes()?, value: value.bytes()?, deadline })?;
        }
        Ok(())
    }

    /// `take` gets a page with the index that it starts at, and returns how many items it had.
    fn by_index(
        &mut self,
        name: &str,
        key: &[u8],
        mut take: impl FnMut(u64, Reply) -> Result<usize>,
    ) -> Result<()> {
        let (mut pager, mut start) = (Pager::default(), 0);
        loop {
            let command = |count| range(name, key, start, count as u64);
            let (page, asked) = pager.fetch(&mut self.server, command)?;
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
            let command = |count| scan(name, key, &cursor, count);
            let [next, page] = pager.fetch(&mut self.server, command)?.0.tuple()?;
            take(self, page)?;
            cursor = next.bytes()?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }
}

/// The first command that reading a key sends.
fn first_page(key: &[u8], kind: &str) -> Option<Words> {
    Some(match kind {
        "string" => range("GETRANGE", key, 0, FIRST_TEXT_BYTES),
        "list" => range("LRANGE", key, 0, FIRST_PAGE_ITEMS as u64),
        "zset" => range("ZRANGE", key, 0, FIRST_PAGE_ITEMS as u64),
        "set" => scan("SSCAN", key, b"0", FIRST_PAGE_ITEMS),
        "hash" => scan("HSCAN", key, b"0", FIRST_PAGE_ITEMS),
        _ => return None,
    })
}

fn range(name: &str, key: &[u8], start: u64, count: u64) -> Words {
    let mut command = words![name, key, start.to_string(), (start + count - 1).to_string()];
    command.extend((name == "ZRANGE").then(|| b"WITHSCORES".to_vec()));
    command
}

fn scan(name: &str, key: &[u8], cursor: &[u8], count: usize) -> Words {
    words![name, key, cursor, "COUNT", count.to_string()]
}

/// The command that asks when the fields in a page of `HSCAN` expire, if there are any.
fn field_deadlines(key: &[u8], page: &[Reply]) -> Option<Words> {
    let mut command = words!["HPEXPIRETIME", key, "FIELDS", (page.len() / 2).to_string()];
    command.extend(page.iter().step_by(2).filter_map(|name| name.clone().bytes().ok()));
    (!page.is_empty()).then_some(command)
}

/// Reads a reply like that of `PTTL`, whose milliseconds count from `start`.
fn expiry(reply: Reply, start: u64) -> Result<Expiry> {
    Ok(match reply.parse::<i64>()? {
        -1 => Expiry::Never,
        ..-1 => Expiry::Gone,
        ms => Expiry::At(start.saturating_add_signed(ms)),
    })
}
