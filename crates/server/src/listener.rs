//! Accepts clients, and at shutdown lets them finish.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use cluster::{Node, SubscriberLimits};
use commands::acl::PasswordHash;
use socket2::{SockRef, TcpKeepalive};
use tls::Tls;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use crate::Http;
use crate::connection::Connection;
use crate::shared::Shared;
use crate::wire::Socket;

/// Room for a whole fleet of clients that reconnect at once.
const BACKLOG: u32 = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// Finds a client that vanished without a word within about a minute and a half.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);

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
    /// The room for the large input of all clients together.
    pub input_bytes: usize,
    pub subscriber_limits: SubscriberLimits,
    pub slow_log_threshold: Duration,
    /// The most queues, and the most groups, that `/metrics` shows.
    pub max_queue_metrics: usize,
    /// The master's name for clients that use Sentinel.
    pub sentinel_name: String,
    /// The host and port to send such clients to, if not those that they came to.
    pub client_address: Option<(String, u16)>,
    /// The host at which other nodes reach this one.
    pub cluster_host: String,
    /// How long connections get, at shutdown, to finish the commands that have arrived.
    pub drain_timeout: Duration,
}

/// A bound port. Connections that connect wait until it [serves](Self::serve).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    config: Config,
}

impl Server {
    pub fn bind(address: SocketAddr, config: Config) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        Ok(Self { address: listener.local_addr()?, listener, config })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves clients until `shutdown` resolves, then drains their connections.
    pub async fn serve(self, node: Node, http: &Http, shutdown: impl Future<Output = ()>) {
        let Self { listener, address, config } = self;
        let connections = Connections {
            shared: Shared::new(node, config, address),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
        };
        http.attach(&connections.shared);
        let shared = connections.shared.clone();
        tokio::spawn(connections.draining.clone().run_until_cancelled_owned(async move {
            if shared.config.reset_default_user {
                shared.reset_default_user().await;
            }
        }));
        tokio::select! {
            () = connections.accept_for_ever(listener) => {}
            () = connections.shared.expel_deleted_users() => {}
            () = shutdown => {}
        }
        connections.drain().await;
    }
}

struct Connections {
    shared: Arc<Shared>,
    tasks: TaskTracker,
    draining: CancellationToken,
}

impl Connections {
    async fn accept_for_ever(&self, listener: TcpListener) {
        let mut failing = false;
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    failing = false;
                    if let Err(error) = self.admit(stream, peer) {
                        debug!(%peer, %error, "dropped a new connection");
                    }
                }
                // Usually the process is out of files, which passes as clients leave.
                Err(error) => {
                    if !failing {
                        warn!(%error, "cannot accept clients for now");
                    }
                    failing = true;
                    sleep(ACCEPT_RETRY_DELAY).await;
                }
            }
        }
    }

    fn admit(&self, stream: TcpStream, peer: SocketAddr) -> io::Result<()> {
        let shared = &self.shared;
        let socket = SockRef::from(&stream);
        if shared.node.connected_clients().get() >= shared.config.max_clients {
            shared.connections_rejected.add(1);
            if shared.config.tls.is_some() {
                // Saying why would take a handshake.
                return Ok(());
            }
            // A new socket has room for this, so a client that is refused costs no task.
            return socket.send(b"-ERR max number of clients reached\r\n").map(drop);
        }
        socket.set_tcp_nodelay(true)?;
        socket.set_tcp_keepalive(&KEEPALIVE)?;
        let (shared, draining) = (Arc::clone(shared), self.draining.child_token());
        let connected = shared.node.connected_clients().enter();
        shared.connections_received.add(1);
        self.tasks.spawn(async move {
            let socket = match &shared.config.tls {
                None => Socket::Left(stream),
                Some(tls) => {
                    // Boxed, so that a connection without TLS does not pay for its size.
                    let handshake = Box::pin(tls.accept(stream, shared.config.login_timeout));
                    Socket::Right(Box::new(draining.run_until_cancelled(handshake).await??))
                }
            };
            Connection::new(socket, peer, shared, draining, connected).ok()?.serve().await;
            Some(())
        });
        Ok(())
    }

    async fn drain(self) {
        self.draining.cancel();
        self.tasks.close();
        if timeout(self.shared.config.drain_timeout, self.tasks.wait()).await.is_err() {
            warn!(clients = self.tasks.len(), "stopping before every client has its replies");
        }
    }
}
