//! Proxies between the nodes, which can cut or slow each direction by itself.
//!
//! A cut holds bytes back and closes nothing, as a real one does. When it heals, what was held
//! arrives late.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::Port;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_UNDER_WAY: usize = 64;
/// Connections that share a limited link take turns, with this much each.
const TURN_BYTES: usize = 16 << 10;

/// From one node to another, by their addresses.
type Direction = (IpAddr, IpAddr);

#[derive(Clone, Debug, Default)]
struct Conditions {
    cut: BTreeSet<Direction>,
    delay: Duration,
    bandwidth: Option<Arc<Bandwidth>>,
    resets: u64,
}

#[derive(Debug)]
struct Bandwidth {
    bytes_per_second: u64,
    /// The one node whose incoming traffic is limited, if not all traffic is.
    only_to: Option<IpAddr>,
    busy_until: Mutex<BTreeMap<Direction, Instant>>,
}

impl Bandwidth {
    /// Queues `bytes` behind what is crossing already, and returns when they will have arrived.
    fn reserve(&self, direction: Direction, bytes: usize) -> Instant {
        let (mut busy_until, now) = (self.busy_until.lock().expect("poisoned"), Instant::now());
        let end = busy_until.entry(direction).or_insert(now);
        *end = now.max(*end) + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        *end
    }
}

#[derive(Debug)]
pub struct Network {
    runtime: Runtime,
    conditions: watch::Sender<Conditions>,
    ports: Vec<Port>,
}

impl Default for Network {
    fn default() -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        Self {
            runtime: runtime.expect("cannot start threads"),
            conditions: Default::default(),
            ports: Vec::new(),
        }
    }
}

impl Network {
    /// The loopback address that connections from a node come from.
    pub fn source_of(node: usize) -> Ipv4Addr {
        Ipv4Addr::new(127, 0, 1, node as u8 + 1)
    }

    /// Puts a proxy in front of the next node, and returns where the others should reach it.
    pub fn add_node(&mut self, listening_on: SocketAddr) -> SocketAddr {
        let (port, node) = (Port::reserve(), Self::source_of(self.ports.len()));
        let (address, conditions) = (port.address(), self.conditions.subscribe());
        let listener = self.runtime.block_on(TcpListener::bind(address)).expect("cannot listen");
        self.runtime.spawn(async move {
            while let Ok((caller, from)) = listener.accept().await {
                tokio::spawn(proxy(
                    caller,
                    listening_on,
                    (from.ip(), node.into()),
                    conditions.clone(),
                ));
            }
        });
        self.ports.push(port);
        address
    }

    /// Nothing that `from` sends reaches `to`.
    pub fn cut_one_way(&self, from: usize, to: usize) {
        let direction = (Self::source_of(from).into(), Self::source_of(to).into());
        self.conditions.send_modify(|conditions| _ = conditions.cut.insert(direction));
    }

    /// Cuts both ways between each of these nodes and each of those.
    pub fn separate(&self, these: &[usize], those: &[usize]) {
        for (&a, &b) in these.iter().flat_map(|a| those.iter().map(move |b| (a, b))) {
            self.cut_one_way(a, b);
            self.cut_one_way(b, a);
        }
    }

    /// Cuts these nodes off from all the others.
    pub fn isolate(&self, nodes: &[usize]) {
        let others: Vec<_> = (0..self.ports.len()).filter(|node| !nodes.contains(node)).collect();
        self.separate(nodes, &others);
    }

    /// Delays everything, in each direction.
    pub fn delay(&self, delay: Duration) {
        self.conditions.send_modify(|conditions| conditions.delay = delay);
    }

    /// Limits each direction between two nodes, or between a node and an operator. Each connection
    /// has a queue of megabytes in front of that limit, as it has behind a tunnel.
    pub fn limit_bandwidth(&self, bytes_per_second: u64) {
        self.limit(None, bytes_per_second);
    }

    /// The same, for only what is sent to `node`.
    pub fn limit_bandwidth_to(&self, node: usize, bytes_per_second: u64) {
        self.limit(Some(Self::source_of(node).into()), bytes_per_second);
    }

    fn limit(&self, only_to: Option<IpAddr>, bytes_per_second: u64) {
        let bandwidth = Bandwidth { bytes_per_second, only_to, busy_until: Mutex::default() };
        self.conditions.send_modify(|conditions| conditions.bandwidth = Some(bandwidth.into()));
    }

    pub fn heal(&self) {
        self.conditions
            .send_modify(|now| *now = Conditions { resets: now.resets, ..Conditions::default() });
    }

    /// Closes every connection, and loses what was on its way, as a restarted firewall would.
    pub fn reset_connections(&self) {
        self.conditions.send_modify(|conditions| conditions.resets += 1);
    }
}

async fn proxy(
    caller: TcpStream,
    target: SocketAddr,
    (from, to): Direction,
    mut conditions: watch::Receiver<Conditions>,
) -> io::Result<()> {
    // A connection is made, or refused, only if packets pass both ways.
    until_open(&mut conditions, &[(from, to), (to, from)]).await?;
    let callee = TcpStream::connect(target).await?;
    caller.set_nodelay(true)?;
    callee.set_nodelay(true)?;
    let ((from_caller, to_caller), (from_callee, to_callee)) =
        (caller.into_split(), callee.into_split());
    let resets = conditions.borrow().resets;
    let back = relay(from_callee, to_caller, (to, from), conditions.clone());
    let forth = relay(from_caller, to_callee, (from, to), conditions.clone());
    tokio::select! {
        (back, forth) = async { tokio::join!(back, forth) } => back.and(forth),
        _ = conditions.wait_for(|now| now.resets != resets) => Ok(()),
    }
}

async fn relay(
    mut source: OwnedReadHalf,
    mut sink: OwnedWriteHalf,
    direction: Direction,
    mut conditions: watch::Receiver<Conditions>,
) -> io::Result<()> {
    let (under_way, mut arriving) = mpsc::channel(CHUNKS_UNDER_WAY);
    tokio::spawn(async move {
        let mut chunk = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = source.read(&mut chunk).await
            && under_way.send((Instant::now(), chunk[..length].to_vec())).await.is_ok()
        {}
    });
    while let Some((sent, chunk)) = arriving.recv().await {
        let delay = conditions.borrow().delay;
        let bandwidth = conditions.borrow().bandwidth.clone();
        let bandwidth = bandwidth.filter(|it| it.only_to.is_none_or(|to| to == direction.1));
        if !delay.is_zero() {
            sleep_until(sent + delay).await;
        }
        for turn in chunk.chunks(if bandwidth.is_some() { TURN_BYTES } else { CHUNK_BYTES }) {
            if let Some(bandwidth) = &bandwidth {
                sleep_until(bandwidth.reserve(direction, turn.len())).await;
            }
            until_open(&mut conditions, &[direction]).await?;
            sink.write_all(turn).await?;
        }
    }
    // The news that the sender has gone must cross the network too.
    until_open(&mut conditions, &[direction]).await
}

async fn until_open(
    conditions: &mut watch::Receiver<Conditions>,
    directions: &[Direction],
) -> io::Result<()> {
    let open = conditions.wait_for(|now| directions.iter().all(|it| !now.cut.contains(it))).await;
    open.map(drop).map_err(io::Error::other)
}
