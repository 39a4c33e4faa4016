//! What all connections have in common.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Instant;

use cluster::{Gauge, Node, Throttle};
use commands::Error;
use commands::acl::Users;
use commands::sharding::ShardState;
use commands::table::Table;
use shards::Shard;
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
    /// As far as this node has applied the log. It is `None` unless the cluster is a shard.
    pub shard_state: watch::Receiver<Option<Arc<ShardState>>>,
    pub shard: Option<Arc<Shard>>,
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
        Arc::new_cyclic(|own: &Weak<Self>| Self {
            shard_state: node.admin().shard(),
            shard: config.shard.clone().map(|shard| {
                let own = own.clone();
                let serving_since = move || own.upgrade().map_or(0, |it| it.serving_since());
                Shard::new(node.clone(), shard, config.advertised(address), serving_since)
            }),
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

    /// Zero once it has begun to stop.
    pub fn serving_since(&self) -> u64 {
        if self.node.is_stopping() { 0 } else { self.serving_since.load(Relaxed) }
    }

    pub fn is_sharded(&self) -> bool {
        self.shard_state.borrow().is_some()
    }

    /// The error is for a cluster that is not a shard.
    pub fn sharding(&self) -> commands::Result<(&Shard, Arc<ShardState>)> {
        self.shard.as_deref().zip(self.shard_state.borrow().clone()).ok_or_else(Error::not_sharded)
    }

    /// For a change of settings that has succeeded here: the error to give instead, if some shards
    /// have not taken it.
    pub async fn missed_shards(&self) -> Option<Error> {
        let (shard, _) = self.sharding().ok()?;
        let missed = shard.wait_for_settings().await.ok().filter(|missed| !missed.is_empty())?;
        let missed = Vec::from_iter(missed).join(", ");
        Some(Error::new(format!(
            "ERR a change of settings has not reached {missed} yet, and will once that answers"
        )))
    }

    /// As `INFO` and `HELLO` give it.
    pub fn mode(&self) -> &'static str {
        if self.is_sharded() { "cluster" } else { "standalone" }
    }

    pub fn new_client_id(&self) -> u64 {
        self.next_client_id.fetch_add(1, Relaxed)
    }
}
