//! The server's settings.

use std::net::SocketAddr;
use std::time::Duration;

use cluster::SubscriberLimits;
use commands::acl::PasswordHash;
use tls::Tls;

/// The version of Redis whose commands and replies this server follows.
pub(crate) const REDIS_VERSION: &str = "8.8.0";

/// Which queues `/metrics` shows.
pub struct QueueMetrics {
    /// The most queues, and the most groups.
    pub limit: usize,
    /// Patterns. If `include` is empty, it includes all.
    pub include: Vec<String>,
    pub exclude: Vec<String>,
}

pub struct Config {
    /// The default user's password on this node. Without one, that user may need none.
    pub password: Option<PasswordHash>,
    /// Whether to give the default user all its rights back, for an operator who is locked out.
    pub reset_default_user: bool,
    /// With this, the port speaks only TLS.
    pub tls: Option<Tls>,
    /// How long a client has for its handshake, and then to authenticate.
    pub login_timeout: Duration,
    pub max_clients: usize,
    /// Whether a command that the cluster does not answer gets an error, or ends its connection.
    pub outage_errors: bool,
    pub subscriber_limits: SubscriberLimits,
    pub slow_log_threshold: Duration,
    pub queue_metrics: QueueMetrics,
    /// The master's name for clients that use Sentinel.
    pub sentinel_name: String,
    /// The host and port to send such clients to, if not those that they came to.
    pub client_address: Option<(String, u16)>,
    /// The host at which other nodes reach this one.
    pub cluster_host: String,
    /// With this, the node's cluster is a shard, or may become one.
    pub shard: Option<shards::Config>,
    /// How long connections get, at shutdown, to finish the commands that have arrived.
    pub drain_timeout: Duration,
}

impl Config {
    /// Where clients reach a node that listens on `address`.
    pub(crate) fn advertised(&self, address: SocketAddr) -> (String, u16) {
        match &self.client_address {
            Some(address) => address.clone(),
            None if address.ip().is_unspecified() => (self.cluster_host.clone(), address.port()),
            None => (address.ip().to_string(), address.port()),
        }
    }
}
