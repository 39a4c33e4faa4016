//! Accepts clients, and at shutdown lets them finish.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use cluster::Node;
use commands::table::Table;
use futures::future::OptionFuture;
use socket2::{SockRef, TcpKeepalive};
use tls::Tls;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{debug, warn};

use crate::background::{peers, shard};
use crate::config::Config;
use crate::connection::{Connection, Port};
use crate::in_process::Running;
use crate::local::{command_table, sentinel_table};
use crate::shared::Shared;
use crate::socket::Stream;
use crate::{login, relay};

/// Long enough for all the clients of a failed node to reconnect at once.
const BACKLOG: u32 = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
/// Detects a client that vanished without closing its connection within about a minute and a half.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10))
    .with_retries(3);

/// A bound port. Connections that connect wait until it [serves](Self::serve).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    sentinel: Option<TcpListener>,
    config: Config,
    table: &'static Table,
}

impl Server {
    /// Call this before the node starts, since it installs the [command table](command_table).
    pub fn bind(address: SocketAddr, config: Config) -> io::Result<Self> {
        let (listener, table) = (listen(address)?, command_table());
        Ok(Self { address: listener.local_addr()?, listener, sentinel: None, config, table })
    }

    /// Adds a port that is a sentinel and nothing else.
    pub fn bind_sentinel(&mut self, address: SocketAddr) -> io::Result<()> {
        self.sentinel = Some(listen(address)?);
        Ok(())
    }

    /// The certificate of the client port.
    pub fn tls(&self) -> Option<Tls> {
        self.config.tls.clone()
    }

    pub fn has_password(&self) -> bool {
        self.config.password.is_some()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves clients until `shutdown` resolves, then drains their connections. It calls `started` first.
    pub async fn serve(
        self,
        node: Node,
        started: impl FnOnce(Running),
        shutdown: impl Future<Output = ()>,
    ) {
        let Self { listener, address, sentinel, config, table } = self;
        let sentinel_port =
            sentinel.as_ref().and_then(|it| it.local_addr().ok()).map(|it| it.port());
        let connections = Connections {
            shared: Shared::new(node, config, table, address, sentinel_port),
            tasks: TaskTracker::new(),
            draining: CancellationToken::new(),
        };
        relay::serve(&connections.shared);
        started(Running(connections.shared.clone()));
        let shared = connections.shared.clone();
        tokio::spawn(connections.draining.clone().run_until_cancelled_owned(async move {
            if shared.config.reset_default_user {
                login::reset_default_user(&shared).await;
            }
        }));
        let as_sentinel =
            |listener| connections.accept_for_ever(listener, (Port::Sentinel, sentinel_table()));
        tokio::select! {
            () = connections.accept_for_ever(listener, (Port::Client, table)) => {}
            Some(()) = OptionFuture::from(sentinel.map(as_sentinel)) => {}
            () = peers::watch(&connections.shared) => {}
            () = shard::run(&connections.shared) => {}
            () = login::disconnect_deleted_users(&connections.shared) => {}
            () = shutdown => {}
        }
        connections.drain().await;
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

struct Connections {
    shared: Arc<Shared>,
    tasks: TaskTracker,
    draining: CancellationToken,
}

impl Connections {
    async fn accept_for_ever(&self, listener: TcpListener, port: (Port, &'static Table)) {
        let mut failing = false;
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => {
                    failing = false;
                    if let Err(error) = self.admit(stream, peer, port) {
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

    fn admit(
        &self,
        stream: TcpStream,
        peer: SocketAddr,
        port: (Port, &'static Table),
    ) -> io::Result<()> {
        let shared = &self.shared;
        let socket = SockRef::from(&stream);
        if shared.node.connected_clients().get() >= shared.config.max_clients {
            shared.connections_rejected.add(1);
            if shared.config.tls.is_some() {
                // Sending the error would need a TLS handshake, so the connection is just closed.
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
                None => Stream::Left(stream),
                Some(tls) => {
                    // Boxed, so that a connection without TLS does not pay for its size.
                    let handshake = Box::pin(tls.accept(stream, shared.config.login_timeout));
                    Stream::Right(Box::new(draining.run_until_cancelled(handshake).await??))
                }
            };
            Connection::new(socket, peer, port, shared, draining, connected).ok()?.serve().await;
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
