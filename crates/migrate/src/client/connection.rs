//! A blocking connection to either side, which may be a cluster of several masters. It never reconnects.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, ErrorKind};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use commands::limits::MAX_OUTPUT_BYTES;

use super::endpoint::{Endpoint, flag};
use super::layout::Layout;
use super::link::Link;
use super::reply::{Allowance, Reply};
use super::words;

/// These errors are about the server, and not about the key that happened to be asked for.
const OUTAGES: [&str; 6] =
    ["BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "NOMASTERLINK", "TIMEOUT"];
/// The end of raftmq's error for a reply that is too large. This module's own error ends the same.
const TOO_LARGE: &str = "ask for less at a time";

pub type Words = Vec<Vec<u8>>;

/// A failure that concerns one key, after which the import goes on.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Refused {
    /// Separates a failure of one key (the inner error) from one that ends the import (the outer).
    pub fn catch<T>(result: Result<T>) -> Result<Result<T, Self>> {
        result.map(Ok).or_else(|error| error.downcast().map(Err))
    }

    pub fn is_too_large(&self) -> bool {
        self.0.ends_with(TOO_LARGE)
    }

    pub fn is_unknown_command(&self) -> bool {
        self.0.contains("unknown command")
    }
}

/// A whole transaction was refused, so unlike [`Refused`] this concerns more than one key.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Discarded(pub Refused);

/// The server cannot be reached, or cannot answer for now. A new connection may do better.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Lost(pub String);

pub struct Connection {
    side: &'static str,
    /// One, or one for each master of the `layout`.
    links: Vec<Link>,
    layout: Option<Layout>,
    /// The link of each command whose reply is still to be read.
    awaited: VecDeque<usize>,
    commands_sent: u64,
}

impl Connection {
    /// Connects, and logs in. Returns the reply to `HELLO` too.
    pub fn greet(endpoint: &Endpoint) -> Result<(Self, Reply)> {
        let Endpoint { side, address, user, password, tls, .. } = endpoint;
        let link = Link::open(endpoint).map_err(|error| {
            Lost(format!("cannot connect to the {side} at {address}: {error:#}"))
        })?;
        let mut connection = Self {
            side,
            links: vec![link],
            layout: None,
            awaited: VecDeque::new(),
            commands_sent: 0,
        };
        let hint = if tls.is_none() { "; if it wants TLS, use rediss://" } else { "" };
        let mut first_call = |command: Words| {
            let reply = Refused::catch(connection.call(&command));
            reply.map_err(|error| Lost(format!("{error:#}, at {address}{hint}")))
        };
        if user.is_some() || password.is_some() {
            let password = password.clone().unwrap_or_default();
            let login = words!["AUTH"].into_iter().chain(user.clone()).chain([password]);
            // The server's error is not shown, since it may quote the password.
            let accepted = first_call(login.collect())?.is_ok();
            ensure!(accepted, "the {side} does not accept this user and password");
        }
        match first_call(words!["HELLO", "2"])? {
            Ok(hello) => Ok((connection, hello)),
            Err(Refused(error)) if error.contains("NOAUTH") => {
                bail!("the {side} needs a password; give {}", flag(side, "password-file"))
            }
            Err(Refused(error)) => bail!("{error}; it must be as recent as Redis 6.2"),
        }
    }

    /// If the server is a node of a cluster, each command goes to the master that has its key.
    pub fn open(endpoint: &Endpoint, db: u32) -> Result<Self> {
        let (mut connection, hello) = Self::greet(endpoint)?;
        if db != 0 {
            connection.call(&words!["SELECT", db.to_string()])?;
        }
        if hello.is_of_cluster() {
            let layout = connection.read_layout(0, endpoint)?;
            connection.links.clear();
            for master in &layout.masters {
                connection.links.append(&mut Self::greet(master)?.0.links);
            }
            connection.layout = Some(layout);
        }
        Ok(connection)
    }

    /// A connection to each master of a cluster, or else to the one server.
    pub fn to_each_master(endpoint: &Endpoint) -> Result<Vec<Self>> {
        let Self { side, links, .. } = Self::open(endpoint, 0)?;
        let alone = |link| Self {
            side,
            links: vec![link],
            layout: None,
            awaited: VecDeque::new(),
            commands_sent: 0,
        };
        Ok(links.into_iter().map(alone).collect())
    }

    pub fn is_to_cluster(&self) -> bool {
        self.layout.is_some()
    }

    /// Sends the next transactions to the master that has `key`.
    pub fn transact_beside(&mut self, key: &[u8]) {
        self.layout.iter_mut().for_each(|layout| layout.route_keyless_with(key));
    }

    pub fn master_count(&self) -> usize {
        self.links.len()
    }

    /// Fails if any master has other slots than at the start, since a scan may then have missed keys.
    pub fn check_layout(&mut self) -> Result<()> {
        let Some(Layout { masters, owners, .. }) = &self.layout else { return Ok(()) };
        let (masters, owners) = (masters.clone(), owners.clone());
        for (index, master) in masters.iter().enumerate() {
            ensure!(self.read_layout(index, master)?.owners == owners, self.slots_are_moving());
        }
        Ok(())
    }

    fn read_layout(&mut self, master: usize, endpoint: &Endpoint) -> Result<Layout> {
        // Without it no key can be read, so a refusal is no `Refused`.
        let slots = Refused::catch(self.call_master(master, &words!["CLUSTER", "SLOTS"]))?;
        let slots = slots.map_err(|why| anyhow!("cannot list the {}'s slots: {why}", self.side))?;
        Layout::parse(slots, endpoint)
    }

    fn slots_are_moving(&self) -> String {
        format!("slots of the {} are moving, and must rest during a copy", self.side)
    }

    /// Buffers a command until the next [`Self::receive`].
    pub fn send(&mut self, command: &[Vec<u8>]) {
        self.send_to(self.layout.as_ref().map_or(0, |layout| layout.route(command)), command);
    }

    fn send_to(&mut self, master: usize, command: &[Vec<u8>]) {
        self.links[master].buffer(command);
        self.awaited.extend(self.layout.is_some().then_some(master));
        self.commands_sent += 1;
    }

    pub fn commands_sent(&self) -> u64 {
        self.commands_sent
    }

    /// An error reply is a failure, and most are [`Refused`].
    pub fn receive(&mut self) -> Result<Reply> {
        self.receive_within(MAX_OUTPUT_BYTES).map(|(reply, _)| reply)
    }

    /// Returns the size of the reply too.
    pub fn receive_within(&mut self, limit: usize) -> Result<(Reply, usize)> {
        let (side, mut allowance) = (self.side, Allowance { limit, used: 0 });
        self.flush()?;
        let link = &mut self.links[self.awaited.pop_front().unwrap_or(0)];
        let reply = Reply::read(&mut link.stream, &mut allowance);
        match reply.map_err(|error| self.lost(error))? {
            Reply::Error(text) => Err(self.error(&String::from_utf8_lossy(&text))),
            _ if allowance.is_exceeded() => {
                let limit = limit >> 20;
                bail!(Refused(format!("the {side}'s reply is over {limit} MiB; {TOO_LARGE}")))
            }
            reply => Ok((reply, allowance.used)),
        }
    }

    pub fn call(&mut self, command: &[Vec<u8>]) -> Result<Reply> {
        self.send(command);
        self.receive()
    }

    /// For a command without a key, such as `SCAN`.
    pub fn call_master(&mut self, master: usize, command: &[Vec<u8>]) -> Result<Reply> {
        self.links.get(master).with_context(|| self.slots_are_moving())?;
        self.send_to(master, command);
        self.receive()
    }

    /// Runs `commands` in one round trip.
    pub fn pipeline(&mut self, commands: &[Words]) -> Result<Vec<Result<Reply, Refused>>> {
        commands.iter().for_each(|command| self.send(command));
        commands.iter().map(|_| Refused::catch(self.receive())).collect()
    }

    /// Calls the command `name` on each key, in one round trip.
    pub fn call_on_each<'k>(
        &mut self,
        name: &str,
        keys: impl IntoIterator<Item = &'k Vec<u8>>,
    ) -> Result<Vec<Result<Reply, Refused>>> {
        self.pipeline(&Vec::from_iter(keys.into_iter().map(|key| words![name, key])))
    }

    /// Whether each key exists. One command answers for all of them, if they are all alike in that.
    pub fn exist(&mut self, keys: &[Vec<u8>]) -> Result<Vec<Result<bool, Refused>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        if !self.is_to_cluster()
            && let Ok(count) = Refused::catch(self.call(&[&words!["EXISTS"], keys].concat()))?
        {
            let count: usize = count.parse()?;
            if count == 0 || count == keys.len() {
                return Ok(vec![Ok(count > 0); keys.len()]);
            }
        }
        let exists = |reply| reply != Reply::Text(b"0".into());
        Ok(self.call_on_each("EXISTS", keys)?.into_iter().map(|it| it.map(exists)).collect())
    }

    /// Runs `commands` between `MULTI` and `EXEC`, and returns the reply to that. If a command
    /// cannot be queued, returns its error, since `EXEC` then fails without saying why.
    pub fn transact<'c>(
        &mut self,
        commands: impl IntoIterator<Item = &'c Words>,
    ) -> Result<Result<Reply, Refused>> {
        self.send(&words!["MULTI"]);
        let count = commands.into_iter().map(|command| self.send(command)).count();
        self.send(&words!["EXEC"]);
        self.receive()?;
        let mut first = None;
        for _ in 0..count {
            first = first.or(Refused::catch(self.receive())?.err());
        }
        Ok(Refused::catch(self.receive())?.map_err(|refused| first.unwrap_or(refused)))
    }

    /// The fields of one section of `INFO`.
    pub fn info(&mut self, section: &str) -> Result<BTreeMap<String, String>> {
        let text = self.call(&words!["INFO", section])?.bytes()?;
        let text = String::from_utf8_lossy(&text);
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        Ok(fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// The value of one setting, unless the server does not show it.
    pub fn setting(&mut self, name: &str) -> Result<Option<String>> {
        let reply = Refused::catch(self.call(&words!["CONFIG", "GET", name]))?;
        reply.unwrap_or_default().optional(name)
    }

    /// Sends what has been buffered, for a command that gets no reply.
    pub(crate) fn flush(&mut self) -> Result<()> {
        self.links.iter_mut().try_for_each(Link::write).map_err(|error| self.lost(error))
    }

    /// For what a source sends to its replica, which is not replies.
    pub(crate) fn input(&mut self) -> &mut impl BufRead {
        &mut self.links[0].stream
    }

    /// Waits for at least one byte of input, and leaves it there.
    pub(crate) fn peek(&mut self) -> Result<&[u8]> {
        match self.links[0].stream.fill_buf().map(<[u8]>::len) {
            Err(error) if error.kind() == ErrorKind::Interrupted => self.peek(),
            Err(error) => Err(self.lost(error)),
            Ok(0) => Err(self.lost(ErrorKind::UnexpectedEof.into())),
            Ok(_) => Ok(self.links[0].stream.buffer()),
        }
    }

    pub fn set_read_timeout(&mut self, timeout: Duration) -> Result<()> {
        Ok(self.links[0].socket.set_read_timeout(Some(timeout))?)
    }

    /// What the server's error reply means.
    pub(crate) fn error(&self, text: &str) -> anyhow::Error {
        let message = format!("the {} says: {text}", self.side);
        match text.split(' ').next().unwrap_or_default() {
            code if OUTAGES.contains(&code) => Lost(message).into(),
            _ if text.starts_with("ERR max number of clients") => Lost(message).into(),
            "MOVED" | "ASK" | "TRYAGAIN" => anyhow!(self.slots_are_moving()),
            "OOM" => anyhow!(message),
            _ => Refused(message).into(),
        }
    }

    pub(crate) fn lost(&self, error: io::Error) -> anyhow::Error {
        let side = self.side;
        anyhow!(Lost(match error.kind() {
            ErrorKind::UnexpectedEof => format!("the {side} closed the connection"),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("the {side} does not answer"),
            _ => format!("lost the {side}: {error}"),
        }))
    }
}
