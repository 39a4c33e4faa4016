//! `raftmq serve`: checks the configuration, runs one node, and stops it in order.

use std::cell::Cell;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cluster::Node;
use console::Console;
use resp::Address;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use server::{Http, Server};
use tokio::sync::oneshot;
use tracing::{info, warn};

use crate::address::resolve;
use crate::cli::Serve;
use crate::secret::password;
use crate::{sharding, signals, stateful_set};

const DEFAULT_MAX_CLIENTS: u64 = 50_000;
/// File descriptors that clients may not use, so that RocksDB, the log and the peers never run out.
const RESERVED_FILES: u64 = 2048;
/// The open-file limit that macOS allows when it reports the hard limit as unlimited.
const FALLBACK_OPEN_FILES: u64 = 10_240;
/// Time to write the last replies, on top of the time that their commands may take.
const DRAIN_MARGIN: Duration = Duration::from_secs(1);
/// How long a stopping node of a shard sends its clients to the next master.
const REDIRECT_TIME: Duration = Duration::from_secs(2);
const READY_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The node has found its data damaged. It replaces that data when it starts again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Restart(pub String);

pub async fn run(options: Serve) -> Result<()> {
    let mut stop_requested = pin!(stop_requested(options.supervised)?);
    let cluster_config = cluster_config(&options).await?;
    // The port comes first, so that a start that fails here leaves no data directory behind.
    let server = bind_server(&options).await?;
    let (http, console) = (start_http(&options).await?, start_console(&options, &server).await?);
    // A node with damaged data does not start until its peers can replace it.
    let node = tokio::select! {
        node = Node::start(cluster_config) => node?,
        () = &mut stop_requested => return Ok(()),
    };
    info!(version = env!("CARGO_PKG_VERSION"), address = %server.address(), "serving clients");
    if options.supervised {
        tokio::spawn(announce_when_ready(node.clone()));
    }

    let stopping = Cell::new(false);
    let stop = async {
        stop_requested.await;
        stopping.set(true);
        info!("stopping");
        // Clients are still served meanwhile, and their last commands go to the new leader.
        node.prepare_to_stop().await;
        let has_successor = node.admin().shard().borrow().is_some() && node.status().voters > 1;
        let least = if has_successor { REDIRECT_TIME } else { Duration::ZERO };
        tokio::time::sleep(options.shutdown_delay.max(least)).await;
    };
    let started = |running| {
        http.attach(&running);
        console::attach(console.as_ref(), &running);
    };
    tokio::select! {
        () = server.serve(node.clone(), started, stop) => {}
        error = sharding::name_conflict(&node, options.shard.as_deref()) => return Err(error),
        error = node.failed() => return Err(match error {
            cluster::Error::Damaged(damage) if !stopping.get() => Restart(damage).into(),
            other => other.into(),
        }),
    }
    node.shutdown().await;
    Ok(())
}

async fn cluster_config(options: &Serve) -> Result<cluster::Config> {
    let advertise = options.advertise.as_ref().unwrap_or(&options.cluster_listen);
    let peers = options.peers.clone().unwrap_or_default().0;
    // A pod may set RAFTMQ_PEERS to its own address, as the starting point for `raftmq status`.
    ensure!(
        options.stateful_set.is_none() || peers.iter().all(|peer| peer == advertise),
        "--stateful-set finds the other nodes, so --peers must not name any"
    );
    let roster = |name| stateful_set::roster(name, advertise, &options.service_account_dir);
    let has_peers = !peers.is_empty() || options.stateful_set.is_some() || options.shard.is_some();
    let host = has_peers.then(|| advertise.host().to_owned());
    let trust = options.cluster_secret.read_for_node(host)?;
    let listen = resolve(&options.cluster_listen).await.context("--cluster-listen")?;
    ensure!(
        trust.secret.is_some() || trust.tls.is_some() || listen.ip().is_loopback(),
        "--cluster-listen {listen} is not on loopback, so it needs --cluster-secret, \
         --cluster-secret-file or --cluster-tls-cert-file"
    );
    Ok(cluster::Config {
        data_dir: options.data_dir.clone(),
        listen: listen.to_string(),
        advertise: advertise.to_string(),
        peers: peers.iter().map(ToString::to_string).collect(),
        roster: options.stateful_set.as_deref().map(roster).transpose()?,
        trust,
        request_timeout: options.request_timeout,
        script_timeout: options.script_timeout,
        memory_bytes: usize::try_from(options.memory.as_u64()).context("--memory is too large")?,
        pool_bytes: options.client_buffers.as_u64().try_into().unwrap_or(usize::MAX),
        max_log_bytes: options.max_log_size.as_u64(),
        hold_format: options.hold_version,
    })
}

async fn bind_server(options: &Serve) -> Result<Server> {
    let file = options.password_file.as_deref();
    let password = password("--password", options.password.as_deref(), file)?;
    let listen = guarded_address("--listen", &options.listen, password.is_some()).await?;
    let advertise = options.advertise.as_ref().unwrap_or(&options.cluster_listen);
    let config = server::Config {
        password: password.map(|password| server::PasswordHash::of(password.as_bytes())),
        reset_default_user: options.reset_default_user,
        tls: options.tls.read()?,
        login_timeout: options.login_timeout,
        max_clients: max_clients(options.max_clients),
        outage_errors: options.outage_errors,
        subscriber_limits: cluster::SubscriberLimits {
            hard_bytes: options.subscriber_hard_limit.as_u64().try_into().unwrap_or(usize::MAX),
            soft_bytes: options.subscriber_soft_limit.as_u64().try_into().unwrap_or(usize::MAX),
            soft_duration: options.subscriber_soft_time,
        },
        slow_log_threshold: options.slowlog_threshold,
        queue_metrics: server::QueueMetrics {
            limit: options.max_queue_metrics as usize,
            include: patterns(&options.queue_metrics_include),
            exclude: patterns(&options.queue_metrics_exclude),
        },
        sentinel_name: options.sentinel_name.trim().to_owned(),
        client_address: options
            .client_advertise
            .as_ref()
            .map(|it| (it.host().to_owned(), it.port())),
        cluster_host: advertise.host().to_owned(),
        shard: options.shard.clone().map(|name| shards::Config {
            name,
            seeds: options
                .shard_seeds
                .iter()
                .flat_map(|seeds| &seeds.0)
                .map(Address::to_string)
                .collect(),
            cluster_address: advertise.to_string(),
        }),
        drain_timeout: options.request_timeout + DRAIN_MARGIN,
    };
    let mut server = Server::bind(listen, config)
        .with_context(|| format!("cannot listen for clients on {listen}"))?;
    if let Some(address) = &options.sentinel_listen {
        let listen = guarded_address("--sentinel-listen", address, server.has_password()).await?;
        server
            .bind_sentinel(listen)
            .with_context(|| format!("cannot listen as a sentinel on {listen}"))?;
    }
    Ok(server)
}

/// Where a port that users sign in on may listen.
async fn guarded_address(
    flag: &'static str,
    address: &Address,
    has_password: bool,
) -> Result<SocketAddr> {
    let listen = resolve(address).await.context(flag)?;
    ensure!(
        has_password || listen.ip().is_loopback(),
        "{flag} {listen} is not on loopback, so it needs --password or --password-file"
    );
    Ok(listen)
}

fn patterns(given: &[String]) -> Vec<String> {
    given.iter().map(|pattern| pattern.trim().to_owned()).filter(|it| !it.is_empty()).collect()
}

async fn start_console(options: &Serve, server: &Server) -> Result<Option<Console>> {
    let Some(address) = &options.console_listen else { return Ok(None) };
    let listen = guarded_address("--console-listen", address, server.has_password()).await?;
    let console = Console::listen(listen, server.tls()).await;
    console.map(Some).with_context(|| format!("cannot listen for the console on {listen}"))
}

async fn start_http(options: &Serve) -> Result<Http> {
    let http = Http::default();
    if let Some(address) = &options.http_listen {
        let listen = resolve(address).await.context("--http-listen")?;
        http.listen(listen).await.with_context(|| format!("cannot listen for HTTP on {listen}"))?;
    }
    Ok(http)
}

fn max_clients(wanted: Option<u32>) -> usize {
    let open_files = raise_open_file_limit();
    let room = open_files - RESERVED_FILES.min(open_files / 2);
    let allowed = wanted.map_or(DEFAULT_MAX_CLIENTS, u64::from).min(room);
    if wanted.is_some_and(|wanted| u64::from(wanted) > allowed) {
        warn!(open_files, allowed, "the open-file limit allows fewer clients than --max-clients");
    }
    allowed as usize
}

/// Raises the limit as far as it goes, and returns it.
fn raise_open_file_limit() -> u64 {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.unwrap_or(u64::MAX);
    let granted = |&files: &u64| {
        files > current
            && setrlimit(Resource::Nofile, Rlimit { current: Some(files), maximum }).is_ok()
    };
    [maximum.unwrap_or(1 << 20), FALLBACK_OPEN_FILES].into_iter().find(granted).unwrap_or(current)
}

async fn announce_when_ready(node: Node) {
    while !node.status().ready {
        tokio::time::sleep(READY_POLL_INTERVAL).await;
    }
    let _ = writeln!(io::stdout(), "ready");
}

fn stop_requested(supervised: bool) -> Result<impl Future<Output = ()>> {
    let signalled = signals::stop_requested()?;
    Ok(async move {
        tokio::select! {
            () = signalled => {}
            () = stdin_closed(), if supervised => {}
        }
    })
}

/// Resolves when the supervisor's end of the pipe closes, which happens however the supervisor
/// exits.
async fn stdin_closed() {
    let (closed, on_closed) = oneshot::channel();
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        let _ = closed.send(());
    });
    let _ = on_closed.await;
}
