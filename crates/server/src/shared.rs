//! What all connections have in common.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Instant;

use cluster::{Gauge, Node, Throttle};
use commands::acl::Users;
use tokio::sync::watch;

use crate::clients::Clients;
use crate::input::InputRoom;
use crate::metrics::Meters;
use crate::monitor::Traffic;
use crate::slow_log::SlowLog;
use crate::{Config, relay};

/// Ids start below this, which keeps them exact as doubles, for JavaScript and Lua.
const FIRST_CLIENT_ID_BOUND: u64 = 1 << 52;

pub(crate) struct Shared {
    pub node: Node,
    pub config: Config,
    /// Where it listens.
    pub address: SocketAddr,
    pub started: Instant,
    /// Tells this process from any other.
    pub run_id: String,
    pub clients: Clients,
    pub users: watch::Receiver<Arc<Users>>,
    pub input_room: InputRoom,
    pub traffic: Traffic,
    pub slow_log: SlowLog,
    pub meters: Meters,
    pub outage_log: Throttle,
    /// Whether anyone has asked this node for the master.
    pub has_sentinel_clients: AtomicBool,
    pub blocked_clients: Gauge,
    pub connections_received: Counter,
    pub connections_rejected: Counter,
    pub logins_refused: Counter,
    pub commands_processed: Counter,
    next_client_id: AtomicU64,
}

impl Shared {
    pub fn new(node: Node, config: Config, address: SocketAddr) -> Arc<Self> {
        let shared = Arc::new(Self {
            clients: Clients::default(),
            users: node.users(),
            input_room: InputRoom::new(config.input_bytes),
            traffic: Traffic::default(),
            slow_log: SlowLog::default(),
            meters: Meters::default(),
            outage_log: Throttle::default(),
            has_sentinel_clients: AtomicBool::new(false),
            node,
            config,
            address,
            started: Instant::now(),
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            blocked_clients: Gauge::default(),
            connections_received: Counter::default(),
            connections_rejected: Counter::default(),
            logins_refused: Counter::default(),
            commands_processed: Counter::default(),
            // From random starts, the nodes' ids do not meet, and no node has to ask another.
            next_client_id: AtomicU64::new(fastrand::u64(1..FIRST_CLIENT_ID_BOUND)),
        });
        let weak = Arc::downgrade(&shared);
        shared.node.respond_with(move |question| {
            let shared = weak.upgrade();
            async move {
                match shared {
                    Some(shared) => relay::respond(&shared, &question).await,
                    None => Default::default(),
                }
            }
        });
        shared
    }

    pub fn new_client_id(&self) -> u64 {
        self.next_client_id.fetch_add(1, Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
