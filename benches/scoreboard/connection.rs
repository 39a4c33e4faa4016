//! A Redis client for load: it pipelines, and shares a thread with thousands of others.

use std::net::SocketAddr;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BytesMut};
use resp::{Protocol, Reply, Value};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const READ_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Target {
    pub address: SocketAddr,
    /// Nodes that take turns with `address` when there are many connections.
    pub others: Option<[SocketAddr; 2]>,
    /// Whether a write is durable only once `WAITAOF` has said so.
    pub needs_waitaof: bool,
}

impl Target {
    pub fn plain(address: SocketAddr) -> Self {
        Self { address, others: None, needs_waitaof: false }
    }

    pub async fn connect(self) -> Result<Connection> {
        let stream = TcpStream::connect(self.address).await?;
        stream.set_nodelay(true)?;
        Ok(Connection {
            name: format!("client-{}", stream.local_addr()?.port()),
            stream,
            needs_waitaof: self.needs_waitaof,
            output: Reply::new(Protocol::Resp2),
            queued: 0,
            input: BytesMut::new(),
        })
    }

    pub async fn connect_many(self, count: usize) -> Result<Vec<Connection>> {
        let mut connections = Vec::new();
        let addresses = [self.address].into_iter().chain(self.others.into_iter().flatten());
        for address in addresses.cycle().take(count) {
            connections.push(Self { address, ..self }.connect().await?);
        }
        Ok(connections)
    }
}

pub struct Connection {
    /// No other open connection has it.
    pub name: String,
    stream: TcpStream,
    needs_waitaof: bool,
    /// A command is an array of strings, so the writer of replies can encode it.
    output: Reply,
    queued: usize,
    input: BytesMut,
}

impl Connection {
    pub fn queue(&mut self, command: &[&[u8]]) {
        self.output.array(command.len());
        command.iter().for_each(|word| self.output.bulk(word));
        self.queued += 1;
    }

    pub fn queue_line(&mut self, line: &str) {
        self.queue(&line.split(' ').map(str::as_bytes).collect::<Vec<_>>());
    }

    pub async fn run(&mut self, line: &str) -> Result<Value> {
        self.queue_line(line);
        Ok(self.round_trip().await?.swap_remove(0))
    }

    /// Sends the queued commands in one write, and returns how many there were.
    pub async fn send(&mut self) -> Result<usize> {
        self.stream.write_all(self.output.as_bytes()).await?;
        self.output.truncate(0);
        Ok(std::mem::take(&mut self.queued))
    }

    /// Sends the queued commands, and returns their replies once they are durable.
    pub async fn round_trip(&mut self) -> Result<Vec<Value>> {
        if self.needs_waitaof {
            self.queue(&[b"WAITAOF", b"1", b"1", b"0"]);
        }
        let count = self.send().await?;
        let mut replies = Vec::with_capacity(count);
        while replies.len() < count {
            replies.push(self.receive().await?);
        }
        if self.needs_waitaof {
            let reply = replies.pop();
            let durable = |counts: &[_]| matches!(counts, [Value::Integer(1), Value::Integer(1..)]);
            ensure!(
                matches!(&reply, Some(Value::Array(it)) if durable(it)),
                "WAITAOF replied {reply:?}"
            );
        }
        Ok(replies)
    }

    /// The next reply. An error ends the benchmark.
    pub async fn receive(&mut self) -> Result<Value> {
        loop {
            match Value::decode(&self.input)? {
                Some((error @ Value::Error(_), _)) => bail!("the server replied {error}"),
                Some((reply, length)) => {
                    self.input.advance(length);
                    return Ok(reply);
                }
                None => self.input.reserve(READ_BYTES.max(self.input.len())),
            }
            ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the server hung up");
        }
    }
}
