//! NATS JetStream as a peer: a cluster of three, and as much of a client as the workloads need.

use std::any::Any;
use std::io::Write;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use testkit::{PATIENCE, Port, Process, Scratch, tool, wait_until};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout};

use crate::load::payload;
use crate::streams::PIPELINE;

pub fn start_cluster() -> (SocketAddr, Box<dyn Any>) {
    let scratch = Scratch::new("nats");
    let ports = [(); 3].map(|()| (Port::reserve(), Port::reserve()));
    let url = |port: &Port| format!("nats://{}", port.address());
    let routes = ports.iter().map(|(_, route)| url(route)).collect::<Vec<_>>().join(",");
    let start = |(client, route): &(Port, Port)| {
        // A server is named after its port, which lets a client find the stream's leader.
        let name = client.number().to_string();
        let mut command = Command::new(tool("nats/usr/sbin/nats-server"));
        command.args(["--addr", "127.0.0.1", "--port", &name, "--name", &name, "--jetstream"]);
        command.args(["--cluster_name", "bench", "--cluster", &url(route), "--routes", &routes]);
        command.arg("--store_dir").arg(scratch.join(&name));
        Process::spawn(&mut command, &scratch.join(format!("{name}.log")))
    };
    let servers = ports.each_ref().map(start);
    wait_until("NATS serves", || servers.iter().all(|it| it.output().contains("Server is ready")));
    (ports[0].0.address(), Box::new((servers, ports, scratch)))
}

pub struct Connection {
    stream: BufReader<TcpStream>,
    inbox: String,
    output: Vec<u8>,
}

struct Message {
    reply_to: Option<String>,
    body: Vec<u8>,
}

/// Makes the stream and its consumer, and returns clients of the server that leads the stream.
pub async fn prepare(address: SocketAddr, clients: usize) -> Result<Vec<Connection>> {
    let mut admin = Connection::open(address).await?;
    let stream = json!({ "name": "bench", "storage": "file", "num_replicas": 3 });
    let stream = admin.call_until_ready("STREAM.CREATE.bench", &stream).await?;
    let config = json!({ "durable_name": "workers", "ack_policy": "explicit" });
    let consumer = json!({ "stream_name": "bench", "config": config });
    admin.call_until_ready("CONSUMER.DURABLE.CREATE.bench.workers", &consumer).await?;

    let leader = stream["cluster"]["leader"].as_str().context("the stream has no leader")?;
    let leader = SocketAddr::new(address.ip(), leader.parse()?);
    futures::future::try_join_all((0..clients).map(|_| Connection::open(leader))).await
}

impl Connection {
    async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let inbox = format!("inbox.{}", stream.local_addr()?.port());
        let output = format!("CONNECT {{\"verbose\":false}}\r\nSUB {inbox} 1\r\n").into_bytes();
        Ok(Self { stream: BufReader::new(stream), inbox, output })
    }

    pub async fn add(&mut self, count: usize) -> Result<usize> {
        (0..count).try_for_each(|_| self.queue("bench", &payload()))?;
        for Message { body, .. } in self.round_trip(count).await? {
            ensure!(body.starts_with(b"{\"stream\""), "NATS replied {}", body.escape_ascii());
        }
        Ok(count)
    }

    /// Waits for its acknowledgements to be confirmed, as a client of `XACK` does.
    pub async fn add_and_consume(&mut self) -> Result<usize> {
        self.add(PIPELINE).await?;
        self.queue("$JS.API.CONSUMER.MSG.NEXT.bench.workers", PIPELINE.to_string().as_bytes())?;
        for message in self.round_trip(PIPELINE).await? {
            self.queue(&message.reply_to.context("a delivery cannot be acknowledged")?, b"+ACK")?;
        }
        Ok(self.round_trip(PIPELINE).await?.len())
    }

    /// A cluster that is still electing its leaders refuses a request, or ignores it.
    async fn call_until_ready(&mut self, api: &str, request: &Value) -> Result<Value> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            self.queue(&format!("$JS.API.{api}"), request.to_string().as_bytes())?;
            if let Ok(replies) = timeout(Duration::from_secs(3), self.round_trip(1)).await {
                let reply: Value = serde_json::from_slice(&replies?[0].body)?;
                if reply["error"].is_null() {
                    return Ok(reply);
                }
                sleep(Duration::from_millis(100)).await;
            }
        }
        bail!("NATS did not carry out {api}")
    }

    fn queue(&mut self, subject: &str, body: &[u8]) -> Result<()> {
        write!(self.output, "PUB {subject} {} {}\r\n", self.inbox, body.len())?;
        self.output.extend_from_slice(body);
        self.output.extend_from_slice(b"\r\n");
        Ok(())
    }

    async fn round_trip(&mut self, count: usize) -> Result<Vec<Message>> {
        self.stream.write_all(&self.output).await?;
        self.output.clear();
        let (mut messages, mut line) = (Vec::with_capacity(count), String::new());
        while messages.len() < count {
            line.clear();
            self.stream.read_line(&mut line).await?;
            match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                ["MSG", _subject, _subscription, ref reply_to @ .., length] => {
                    let mut body = vec![0; length.parse::<usize>()? + 2];
                    self.stream.read_exact(&mut body).await?;
                    let reply_to = reply_to.first().map(ToString::to_string);
                    messages.push(Message { reply_to, body });
                }
                ["PING"] => self.stream.write_all(b"PONG\r\n").await?,
                ["INFO", ..] => {}
                _ => bail!("NATS sent {line:?}"),
            }
        }
        Ok(messages)
    }
}
