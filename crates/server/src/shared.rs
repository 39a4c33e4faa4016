//! What all connections have in common.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use cluster::{Gauge, Node, Throttle};
use commands::acl::Users;
use commands::table::Table;
use tokio::sync::watch;

use crate::acl_log::AclLog;
use crate::clients::Clients;
use crate::config::Config;
use crate::guessing::Refusals;
use crate::masters::Masters;
use crate::meters::{Counter, Meters};
use crate::slow_log::SlowLog;
use crate::traffic::Traffic;

/// Ids start below this, which keeps them exact as doubles, for JavaScript and Lua.
const FIRST_CLIENT_ID_BOUND: u64 = 1 << 52;

pub(crate) struct Shared {
    pub node: Node,
    pub config: Config,
    pub table: &'static Table,
    /// Where it listens.
    pub address: SocketAddr,
    pub started: Instant,
    /// Distinguishes this process from any other.
    pub run_id: String,
    pub clients: Clients,
    pub users: watch::Receiver<Arc<Users>>,
    pub traffic: Traffic,
    pub slow_log: SlowLog,
    pub meters: Meters,
    pub outage_log: Throttle,
    pub acl_log: AclLog,
    pub refusals: Refusals,
    pub sentinel_port: Option<u16>,
    pub masters: Masters,
    /// As in [`crate::masters::NodeState`].
    pub serving_since: AtomicU64,
    pub blocked_clients: Gauge,
    pub connections_received: Counter,
    pub connections_rejected: Counter,
    pub commands_processed: Counter,
    next_client_id: AtomicU64,
}

impl Shared {
    pub fn new(
        node: Node,
        config: Config,
        table: &'static Table,
        address: SocketAddr,
        sentinel_port: Option<u16>,
    ) -> Arc<Self> {
        Arc::new(Self {
            clients: Clients::default(),
            users: node.users(),
            traffic: Traffic::default(),
            slow_log: SlowLog::new(config.slow_log_threshold, table),
            meters: Meters::new(table),
            outage_log: Throttle::default(),
            acl_log: AclLog::default(),
            refusals: Refusals::new(Instant::now()),
            sentinel_port,
            masters: Masters::new(),
            serving_since: AtomicU64::new(0),
            node,
            config,
            table,
            address,
            started: Instant::now(),
            run_id: (0..40).map(|_| fastrand::digit(16)).collect(),
            blocked_clients: Gauge::default(),
            connections_received: Counter::default(),
            connections_rejected: Counter::default(),
            commands_processed: Counter::default(),
            // Each node starts at a random id, so ids are unique without any coordination.
            next_client_id: AtomicU64::new(fastrand::u64(1..FIRST_CLIENT_ID_BOUND)),
        })
    }

    pub fn new_client_id(&self) -> u64 {
        self.next_client_id.fetch_add(1, Relaxed)
    }
}
