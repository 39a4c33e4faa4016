//! The flags of the commands that run nodes.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use clap::{Args, value_parser};
use resp::Address;

use crate::address::Peers;
use crate::logging::LogFormat;
use crate::secret::{ClientTls, ClusterSecret};
use crate::sharding;

#[derive(Args)]
pub struct Dev {
    /// How many nodes to run
    #[arg(long, env = "RAFTMQ_NODES", default_value_t = 3, value_parser = value_parser!(u16).range(1..=9))]
    pub nodes: u16,

    /// Run this many shards, each of --nodes nodes, for clients of Redis Cluster [default: no shards]
    #[arg(long, env = "RAFTMQ_SHARDS", value_name = "COUNT", value_parser = value_parser!(u16).range(1..=16))]
    pub shards: Option<u16>,

    /// The first node's client port. The others follow it, cluster ports are 1000 higher, and consoles 2000
    #[arg(long, env = "RAFTMQ_PORT", default_value_t = 6379, value_parser = value_parser!(u16).range(1..=64_500))]
    pub port: u16,

    /// Where the nodes keep their data and logs
    #[arg(long, env = "RAFTMQ_DATA_DIR", value_name = "DIR", default_value = "raftmq-data")]
    pub data_dir: PathBuf,
}

/// It holds secrets, so it is not `Debug`.
#[derive(Args)]
pub struct Serve {
    /// Where this node keeps its data. It is made if it does not exist
    #[arg(long, env = "RAFTMQ_DATA_DIR", value_name = "DIR")]
    pub data_dir: PathBuf,

    /// Where to listen for clients
    #[arg(long, env = "RAFTMQ_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:6379")]
    pub listen: Address,

    /// Where to listen for other nodes
    #[arg(long, env = "RAFTMQ_CLUSTER_LISTEN", value_name = "HOST:PORT")]
    #[arg(default_value = "127.0.0.1:7379")]
    pub cluster_listen: Address,

    /// Where other nodes reach this one [default: the value of --cluster-listen]
    #[arg(long, env = "RAFTMQ_ADVERTISE", value_name = "HOST:PORT")]
    pub advertise: Option<Address>,

    /// The advertised addresses of all nodes, this one included [default: a cluster of one]
    #[arg(long, env = "RAFTMQ_PEERS", value_name = "HOST:PORT,...")]
    pub peers: Option<Peers>,

    /// Take the peers from this Kubernetes StatefulSet, and grow and shrink with it
    #[arg(long, env = "RAFTMQ_STATEFUL_SET", value_name = "NAME")]
    pub stateful_set: Option<String>,

    /// The name of the shard that this node's cluster is, or is to become [default: no shards]
    #[arg(long, env = "RAFTMQ_SHARD", value_name = "NAME", value_parser = sharding::shard_name)]
    pub shard: Option<String>,

    /// The advertised addresses of some nodes of other shards
    #[arg(long, env = "RAFTMQ_SHARD_SEEDS", value_name = "HOST:PORT,...", requires = "shard")]
    pub shard_seeds: Option<Peers>,

    /// For tests: where the credentials for Kubernetes are
    #[arg(long, hide = true, default_value = "/var/run/secrets/kubernetes.io/serviceaccount")]
    pub service_account_dir: PathBuf,

    /// Where to answer /livez, /readyz and /metrics [default: nowhere]
    #[arg(long, env = "RAFTMQ_HTTP_LISTEN", value_name = "HOST:PORT")]
    pub http_listen: Option<Address>,

    /// Where to serve the console, for a browser [default: nowhere]
    #[arg(long, env = "RAFTMQ_CONSOLE_LISTEN", value_name = "HOST:PORT")]
    pub console_listen: Option<Address>,

    /// How long a stopping node still takes clients after it has turned unready
    #[arg(long, env = "RAFTMQ_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "0s")]
    #[arg(value_parser = humantime::parse_duration)]
    pub shutdown_delay: Duration,

    /// The default user's password. Required unless --listen is on loopback
    #[arg(long, env = "RAFTMQ_PASSWORD", hide_env_values = true, allow_hyphen_values = true)]
    pub password: Option<String>,

    /// A file that holds the password
    #[arg(long, env = "RAFTMQ_PASSWORD_FILE", value_name = "FILE", conflicts_with = "password")]
    pub password_file: Option<PathBuf>,

    /// Turn the default user on again, with all rights, if you have locked yourself out
    #[arg(long, env = "RAFTMQ_RESET_DEFAULT_USER")]
    pub reset_default_user: bool,

    #[command(flatten)]
    pub tls: ClientTls,

    /// How long a client has for its TLS handshake, and then to authenticate
    #[arg(long, env = "RAFTMQ_LOGIN_TIMEOUT", value_name = "DURATION", default_value = "10s")]
    #[arg(value_parser = timeout)]
    pub login_timeout: Duration,

    #[command(flatten)]
    pub cluster_secret: ClusterSecret,

    /// How long a command waits for a cluster that makes no progress, before its connection is closed
    #[arg(long, env = "RAFTMQ_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "4s")]
    #[arg(value_parser = timeout)]
    pub request_timeout: Duration,

    /// Reply CLUSTERDOWN or TIMEOUT to such a command, instead of closing its connection
    #[arg(long, env = "RAFTMQ_OUTAGE_ERRORS")]
    pub outage_errors: bool,

    /// How long a script may run, or the scripts of one transaction together
    #[arg(long, env = "RAFTMQ_SCRIPT_TIMEOUT", value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = timeout)]
    pub script_timeout: Duration,

    /// Keep the cluster at its format version, so that you can go back to the older raftmq
    #[arg(long, env = "RAFTMQ_HOLD_VERSION")]
    pub hold_version: bool,

    /// The memory for RocksDB's cache, indexes and write buffers
    #[arg(long, env = "RAFTMQ_MEMORY", value_name = "SIZE", default_value = "192MiB")]
    #[arg(value_parser = size_of_at_least(ByteSize::mib(16)))]
    pub memory: ByteSize,

    /// The size past which the Raft log is shortened
    #[arg(long, env = "RAFTMQ_MAX_LOG_SIZE", value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = size_of_at_least(ByteSize::mib(1)))]
    pub max_log_size: ByteSize,

    /// The most clients at once [default: 50000, or as many as the open-file limit allows]
    #[arg(long, env = "RAFTMQ_MAX_CLIENTS", value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub max_clients: Option<u32>,

    /// The memory that all clients share for large requests, replies and waiting messages
    #[arg(long, env = "RAFTMQ_CLIENT_BUFFERS", value_name = "SIZE", default_value = "256MiB")]
    #[arg(value_parser = size_of_at_least(ByteSize::mib(1)))]
    pub client_buffers: ByteSize,

    /// A subscriber that falls this far behind is disconnected
    #[arg(
        long,
        env = "RAFTMQ_SUBSCRIBER_HARD_LIMIT",
        value_name = "SIZE",
        default_value = "32MiB"
    )]
    #[arg(value_parser = size_of_at_least(ByteSize::kib(64)))]
    pub subscriber_hard_limit: ByteSize,

    /// So is one that stays this far behind for --subscriber-soft-time
    #[arg(long, env = "RAFTMQ_SUBSCRIBER_SOFT_LIMIT", value_name = "SIZE", default_value = "8MiB")]
    #[arg(value_parser = size_of_at_least(ByteSize::kib(64)))]
    pub subscriber_soft_limit: ByteSize,

    /// How long a subscriber may be over --subscriber-soft-limit
    #[arg(
        long,
        env = "RAFTMQ_SUBSCRIBER_SOFT_TIME",
        value_name = "DURATION",
        default_value = "60s"
    )]
    #[arg(value_parser = humantime::parse_duration)]
    pub subscriber_soft_time: Duration,

    /// SLOWLOG keeps the commands that take this long
    #[arg(
        long,
        env = "RAFTMQ_SLOWLOG_THRESHOLD",
        value_name = "DURATION",
        default_value = "100ms"
    )]
    #[arg(value_parser = humantime::parse_duration)]
    pub slowlog_threshold: Duration,

    /// Where to be a sentinel and nothing else, which announces when a node goes [default: nowhere]
    #[arg(long, env = "RAFTMQ_SENTINEL_LISTEN", value_name = "HOST:PORT")]
    pub sentinel_listen: Option<Address>,

    /// The master's name, for clients that take the nodes for sentinels
    #[arg(long, env = "RAFTMQ_SENTINEL_NAME", value_name = "NAME", default_value = "mymaster")]
    pub sentinel_name: String,

    /// Where such clients and those of shards reach this node [default: its own address]
    #[arg(long, env = "RAFTMQ_CLIENT_ADVERTISE", value_name = "HOST:PORT")]
    pub client_advertise: Option<Address>,

    /// The most queues that /metrics shows, and the most groups
    #[arg(long, env = "RAFTMQ_MAX_QUEUE_METRICS", value_name = "COUNT", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(..=100_000))]
    pub max_queue_metrics: u32,

    /// /metrics shows only the queues whose names match one of these patterns [default: all]
    #[arg(
        long,
        env = "RAFTMQ_QUEUE_METRICS_INCLUDE",
        value_name = "PATTERN,...",
        value_delimiter = ','
    )]
    pub queue_metrics_include: Vec<String>,

    /// It shows none that matches one of these
    #[arg(
        long,
        env = "RAFTMQ_QUEUE_METRICS_EXCLUDE",
        value_name = "PATTERN,...",
        value_delimiter = ','
    )]
    pub queue_metrics_exclude: Vec<String>,

    /// The form of the logs. RAFTMQ_LOG sets their level
    #[arg(long, env = "RAFTMQ_LOG_FORMAT", value_name = "FORMAT", default_value = "plain")]
    #[arg(ignore_case = true)]
    pub log_format: LogFormat,

    /// For `dev`: print a line when ready, and stop when the standard input closes
    #[arg(long, hide = true)]
    pub supervised: bool,
}

fn timeout(text: &str) -> Result<Duration> {
    let timeout = humantime::parse_duration(text)?;
    let allowed = Duration::from_millis(10)..=Duration::from_secs(3600);
    ensure!(allowed.contains(&timeout), "it must be from 10ms to 1h");
    Ok(timeout)
}

fn size_of_at_least(minimum: ByteSize) -> impl Fn(&str) -> Result<ByteSize> + Clone {
    const MAXIMUM: ByteSize = ByteSize::tib(16);
    move |text| {
        let size = text.parse().map_err(|_| anyhow!("expected a size such as 512MiB or 2GiB"))?;
        ensure!((minimum..=MAXIMUM).contains(&size), "it must be from {minimum} to {MAXIMUM}");
        Ok(size)
    }
}
