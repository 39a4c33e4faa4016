//! A blocking connection to either side. It never reconnects.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use commands::limits::MAX_OUTPUT_BYTES;
use resp::Request;
use rustls::{ClientConnection, StreamOwned};

use super::endpoint::{Endpoint, flag};
use super::reply::{Allowance, Reply};
use super::words;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_TIMEOUT: Duration = Duration::from_secs(60);
const BUFFER_BYTES: usize = 64 << 10;
/// These errors are about the server, and not about the key that happened to be asked for.
const FATAL_ERRORS: [&str; 6] = ["BUSY", "CLUSTERDOWN", "LOADING", "MASTERDOWN", "OOM", "TIMEOUT"];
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
}

trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

pub struct Connection {
    side: &'static str,
    stream: BufReader<Box<dyn Duplex>>,
    unsent: Vec<u8>,
}

impl Connection {
    /// Connects, and logs in. Returns the reply to `HELLO` too.
    pub fn greet(endpoint: &Endpoint) -> Result<(Self, Reply)> {
        let Endpoint { side, address, user, password, tls, .. } = endpoint;
        let stream = connect(endpoint)
            .with_context(|| format!("cannot connect to the {side} at {address}"))?;
        let stream = BufReader::with_capacity(BUFFER_BYTES, stream);
        let mut connection = Self { side, stream, unsent: Vec::new() };
        let hint = if tls.is_none() { "; if it wants TLS, use rediss://" } else { "" };
        let mut first_call = |command: Words| {
            let reply = Refused::catch(connection.call(&command));
            reply.map_err(|error| anyhow!("{error:#}, at {address}{hint}"))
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

    pub fn open(endpoint: &Endpoint, db: u32) -> Result<Self> {
        let (mut connection, _) = Self::greet(endpoint)?;
        connection.call(&words!["SELECT", db.to_string()])?;
        Ok(connection)
    }

    /// Buffers a command until the next [`Self::receive`].
    pub fn send(&mut self, command: &[Vec<u8>]) {
        self.unsent.extend_from_slice(Request::new(command).frame());
    }

    pub fn unsent_bytes(&self) -> usize {
        self.unsent.len()
    }

    /// An error reply is a failure, and most are [`Refused`].
    pub fn receive(&mut self) -> Result<Reply> {
        self.receive_within(MAX_OUTPUT_BYTES).map(|(reply, _)| reply)
    }

    /// Returns the size of the reply too.
    pub fn receive_within(&mut self, limit: usize) -> Result<(Reply, usize)> {
        let (side, mut allowance) = (self.side, Allowance { limit, used: 0 });
        let reply = self.flush().and_then(|()| Reply::read(&mut self.stream, &mut allowance));
        match reply.map_err(|error| self.lost(error))? {
            Reply::Error(text) => {
                let text = String::from_utf8_lossy(&text);
                let message = format!("the {side} says: {text}");
                let is_fatal = FATAL_ERRORS.contains(&text.split(' ').next().unwrap_or_default());
                Err(if is_fatal { anyhow!(message) } else { Refused(message).into() })
            }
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

    /// Calls the command `name` on each key, in one round trip.
    pub fn call_on_each<'k>(
        &mut self,
        name: &str,
        keys: impl IntoIterator<Item = &'k Vec<u8>>,
    ) -> Result<Vec<Result<Reply, Refused>>> {
        let count = keys.into_iter().map(|key| self.send(&words![name, key])).count();
        (0..count).map(|_| Refused::catch(self.receive())).collect()
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.unsent.is_empty() {
            return Ok(());
        }
        self.stream.get_mut().write_all(&std::mem::take(&mut self.unsent))?;
        self.stream.get_mut().flush()
    }

    fn lost(&self, error: io::Error) -> anyhow::Error {
        let side = self.side;
        match error.kind() {
            ErrorKind::UnexpectedEof => anyhow!("the {side} closed the connection"),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => anyhow!("the {side} does not answer"),
            _ => anyhow!("lost the {side}: {error}"),
        }
    }
}

fn connect(endpoint: &Endpoint) -> Result<Box<dyn Duplex>> {
    let mut connected = Err(ErrorKind::AddrNotAvailable.into());
    for address in endpoint.address.to_socket_addrs()? {
        connected = connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let mut socket: TcpStream = connected?;
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(REPLY_TIMEOUT))?;
    let Some(config) = endpoint.tls.clone() else {
        socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
        return Ok(Box::new(socket));
    };
    let mut tls = ClientConnection::new(config, endpoint.host().to_owned().try_into()?)?;
    // A server without TLS may read the handshake as the start of a command, and wait for the rest.
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    while tls.is_handshaking() {
        tls.complete_io(&mut socket).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => anyhow!("it does not answer in TLS"),
            _ => anyhow!("TLS failed: {error}"),
        })?;
    }
    socket.set_read_timeout(Some(REPLY_TIMEOUT))?;
    Ok(Box::new(StreamOwned::new(tls, socket)))
}
