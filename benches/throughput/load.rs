//! The load generator: one thread, the same for both systems, that checks every reply.

use std::marker::PhantomData;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BytesMut};
use resp::{Protocol, Reply, Value};
use testkit::{Client, PATIENCE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::workloads::Workload;

const READ_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub address: SocketAddr,
    /// Whether a write is durable only once `WAITAOF` has said so.
    pub needs_waitaof: bool,
    /// The servers stop when they are dropped.
    pub servers: PhantomData<&'a ()>,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub workload: &'static Workload,
    pub connections: u16,
    pub duration: Duration,
}

impl Load {
    /// Messages per second.
    pub fn measure(self, target: Target) -> Result<f64> {
        let mut client = Client::connect(target.address);
        self.workload.prepare(&mut client);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let warm_up = Self { duration: self.duration / 5, ..self };
        let (warm_up_messages, _) = runtime.block_on(warm_up.apply(target))?;
        let (messages, elapsed) = runtime.block_on(self.apply(target))?;
        self.workload.verify(&mut client, warm_up_messages + messages)?;
        Ok(messages as f64 / elapsed.as_secs_f64())
    }

    /// How many messages went through, and how long it took until the last reply.
    async fn apply(self, target: Target<'_>) -> Result<(usize, Duration)> {
        let mut connections = Vec::new();
        for number in 0..self.connections {
            connections.push(Connection::open(target, number).await?);
        }
        let start = Instant::now();
        let work = |connection| self.work(connection, start + self.duration);
        let tasks: JoinSet<_> = connections.into_iter().map(work).collect();
        let counts = timeout(self.duration + PATIENCE, tasks.join_all()).await;
        let messages =
            counts.context("the server stopped replying")?.into_iter().sum::<Result<_>>()?;
        Ok((messages, start.elapsed()))
    }

    async fn work(self, mut connection: Connection, deadline: Instant) -> Result<usize> {
        let mut messages = 0;
        while messages == 0 || Instant::now() < deadline {
            self.workload.cycle(&mut connection).await?;
            messages += self.workload.pipeline;
        }
        Ok(messages)
    }
}

pub struct Connection {
    pub number: u16,
    stream: TcpStream,
    needs_waitaof: bool,
    /// A command is an array of strings, so the writer of replies can encode it.
    output: Reply,
    queued: usize,
    input: BytesMut,
}

impl Connection {
    async fn open(target: Target<'_>, number: u16) -> Result<Self> {
        let stream = TcpStream::connect(target.address).await?;
        stream.set_nodelay(true)?;
        Ok(Self {
            number,
            stream,
            needs_waitaof: target.needs_waitaof,
            output: Reply::new(Protocol::Resp2),
            queued: 0,
            input: BytesMut::new(),
        })
    }

    pub fn queue(&mut self, command: &[&[u8]]) {
        self.output.array(command.len());
        command.iter().for_each(|word| self.output.bulk(word));
        self.queued += 1;
    }

    /// Sends the queued commands in one write, and returns their replies once they are durable.
    pub async fn round_trip(&mut self) -> Result<Vec<Value>> {
        if self.needs_waitaof {
            self.queue(&[b"WAITAOF", b"1", b"1", b"0"]);
        }
        self.stream.write_all(self.output.as_bytes()).await?;
        let mut replies = Vec::with_capacity(self.queued);
        while replies.len() < self.queued {
            replies.push(self.receive().await?);
        }
        self.output.truncate(0);
        self.queued = 0;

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

    async fn receive(&mut self) -> Result<Value> {
        loop {
            if let Some((reply, length)) = Value::decode(&self.input)? {
                self.input.advance(length);
                return Ok(reply);
            }
            self.input.reserve(READ_BYTES);
            ensure!(self.stream.read_buf(&mut self.input).await? > 0, "the server hung up");
        }
    }
}
