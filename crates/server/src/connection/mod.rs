//! One client, from its first byte to its last: requests in, runs to the cluster, replies out.

mod blocking;
mod deliveries;
mod dispatch;
mod errors;
mod monitor;
mod output;
mod run;
mod session;
mod slots;
mod switches;
mod tracking;
mod transaction;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use bytes::Bytes;
use cluster::{Account, Counted, Subscriber, Unavailable};
use commands::acl::Users;
use commands::pubsub::TopicKind;
use commands::queues::readers_of;
use commands::sharding::ShardState;
use commands::table::{Command, Flags, Table};
use resp::{Protocol, ProtocolError, Reply};
use tokio::sync::watch;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

pub(crate) use self::blocking::OnClose;
pub(crate) use self::blocking::{UNBLOCKED, while_blocked};
pub(crate) use self::dispatch::{Answered, Failure, LocalHandler};
pub(crate) use self::monitor::Monitor;
use self::run::{Commands, Next};
use self::session::Session;
pub(crate) use self::switches::Switches;
pub(crate) use self::tracking::{Tracking, TrackingMode};
pub(crate) use self::transaction::{Held, QueuedCommands, Watches};
use crate::clients::Activity;
use crate::shared::Shared;
use crate::socket::{ClientSocket, Disconnect, Stream};

/// A closing connection discards input until the client has been silent for this long.
const LINGER: Duration = Duration::from_secs(2);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
pub(crate) enum End {
    #[error(transparent)]
    Disconnect(#[from] Disconnect),
    #[error(transparent)]
    Malformed(ProtocolError),
    #[error("the client quit")]
    Quit,
    #[error("the client speaks HTTP")]
    Http,
    #[error("{0}")]
    Outage(Unavailable),
    #[error("this shard was restored, and has not heard from all others")]
    Restored,
    #[error("this node is stopping")]
    Draining,
    #[error("the client did not authenticate in time")]
    Unauthenticated,
    #[error("the client was killed, or lost its user or its subscriptions")]
    Killed,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Port {
    Client,
    Sentinel,
}

/// What `CLIENT REPLY` has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    On,
    Off,
    SkipNext,
}

pub(crate) struct Connection {
    socket: ClientSocket,
    pub port: Port,
    /// The commands of its port.
    pub table: &'static Table,
    pub session: Session,
    /// Local replies that have not been written yet. It also holds the client's choice of protocol.
    pub reply: Reply,
    /// What must be written before `reply`. Long replies and messages are shared here, not copied.
    earlier_replies: Vec<Bytes>,
    pub replies: Replies,
    last_command: Option<&'static str>,
    /// The commands since `MULTI`.
    pub queue: Option<QueuedCommands>,
    pub watches: Watches,
    /// Made by the first subscription.
    pub subscriber: Option<Subscriber>,
    /// Remembers which users its subscriptions were last checked against.
    users: watch::Receiver<Arc<Users>>,
    /// The same, for the slots of its shard channels.
    shard_state: watch::Receiver<Option<Arc<ShardState>>>,
    pub monitor: Option<Monitor>,
    /// On the sentinel port, this takes the place of `subscriber`.
    pub switches: Option<Switches>,
    pub tracking: Option<Tracking>,
    /// Whether `EXEC` is answering a queued local command. That command may not block, and nothing
    /// may come between the replies.
    pub in_exec: bool,
    pub shared: Arc<Shared>,
    draining: CancellationToken,
    _connected: Counted,
}

impl Connection {
    pub fn new(
        stream: Stream,
        peer: SocketAddr,
        (port, table): (Port, &'static Table),
        shared: Arc<Shared>,
        draining: CancellationToken,
        connected: Counted,
    ) -> io::Result<Self> {
        let mut socket = ClientSocket::new(stream, shared.node.pool().account());
        let session = Session::new(Arc::clone(&shared), peer, socket.tcp())?;
        socket.input.set_authenticated(session.is_authenticated());
        Ok(Self {
            socket,
            port,
            table,
            session,
            reply: Reply::new(Protocol::Resp2),
            replies: Replies::On,
            last_command: None,
            earlier_replies: Vec::new(),
            queue: None,
            watches: Watches::default(),
            subscriber: None,
            users: shared.users.clone(),
            shard_state: shared.shard_state.clone(),
            monitor: None,
            switches: None,
            tracking: None,
            in_exec: false,
            _connected: connected,
            shared,
            draining,
        })
    }

    pub async fn serve(mut self) {
        let (peer, killed) = (self.session.client.peer, self.session.client.killed.clone());
        let steps = async {
            loop {
                let stepped = match self.session.login_deadline {
                    None => self.step().await,
                    Some(deadline) if deadline <= Instant::now() => Err(End::Unauthenticated),
                    Some(deadline) => {
                        let step = timeout_at(deadline.into(), self.step());
                        step.await.unwrap_or(Err(End::Unauthenticated))
                    }
                };
                if let Err(end) = stepped {
                    break end;
                }
            }
        };
        let end = killed.run_until_cancelled(steps).await.unwrap_or(End::Killed);
        if let Some(loss) = self.subscriber.take().and_then(|subscriber| subscriber.loss()) {
            warn!(%peer, "closed a subscriber's connection: {loss}");
        }
        debug!(%peer, "closing a connection: {}", end.to_string().escape_debug());
        match end {
            End::Disconnect(Disconnect::Stuck | Disconnect::HoldsMemory) => {
                warn!(%peer, "closed a connection: {end}")
            }
            End::Disconnect(_) | End::Killed | End::Unauthenticated => {}
            End::Http => {
                // A web page can retry without end, so this is logged only once.
                static WARNED: Once = Once::new();
                WARNED.call_once(|| warn!(%peer, "refused an HTTP request on the client port"));
            }
            End::Malformed(_) | End::Quit | End::Restored => self.close(LINGER).await,
            End::Outage(cause) => {
                if self.shared.outage_log.is_due() {
                    warn!(%peer, %cause, "closing connections that the cluster does not answer");
                }
                self.close(LINGER).await;
            }
            End::Draining => self.close(Duration::ZERO).await,
        }
    }

    async fn close(mut self, quiet: Duration) {
        if self.flush().await.is_ok() {
            // Other clients should not see it while the socket lingers.
            drop(self.session);
            self.socket.close(quiet).await;
        }
    }

    async fn step(&mut self) -> Result<(), End> {
        self.write_deliveries();
        if self.socket.input.is_exhausted() || self.has_full_buffer() {
            self.wait_for_input().await?;
            self.write_invalidations();
        }
        let mut gathered = Commands::default();
        let next = self.gather(&mut gathered);
        if gathered.count > 0 || matches!(next, Next::Alone(_)) {
            self.update_activity();
        }
        if let Some(shard) = self.shared.shard.as_ref().filter(|shard| !shard.may_serve())
            && (gathered.count > 0 || matches!(next, Next::Alone(_)) || self.queue.is_some())
            && !Box::pin(shard.wait_until_it_may_serve()).await.map_err(End::Outage)?
        {
            return Err(End::Restored);
        }
        if gathered.count > 0 {
            self.execute(gathered.freeze()).await?;
        }
        match next {
            Next::Nothing => Ok(()),
            Next::Alone(command) => self.execute(command).await,
            Next::Local(request) => self.answer(&request).await,
            Next::Malformed(error) => {
                self.reply.error(error.to_string());
                Err(End::Malformed(error))
            }
        }
    }

    async fn wait_for_input(&mut self) -> Result<(), End> {
        self.flush().await?;
        if !self.socket.input.is_exhausted() {
            return Ok(());
        }
        tokio::select! {
            biased;
            () = self.draining.cancelled() => Err(End::Draining),
            read = self.socket.read() => Ok(read?),
            () = deliveries::delivery_for(&self.subscriber) => Ok(()),
            Ok(()) = self.users.changed(), if self.subscriber.is_some() => {
                self.is_still_authorized().then_some(()).ok_or(End::Killed)
            }
            Ok(()) = self.shard_state.changed(), if self.subscriber.is_some() => Box::pin(self.leave_moved_channels()).await,
            () = self.session.client.inbox.arrival() => Ok(()),
            () = async {
                match self.port {
                    Port::Client => Monitor::forward(&mut self.monitor, &self.shared, &mut self.reply).await,
                    Port::Sentinel => Switches::forward(&mut self.switches, &self.shared, &mut self.reply).await,
                }
            } => Ok(()),
        }
    }

    /// The error for a command that the cluster did not answer, with `--outage-errors`. By default
    /// the connection ends instead, since Redis clients retry after a disconnect but not after an
    /// error.
    pub fn refuse(&self, cause: Unavailable) -> Result<String, End> {
        if !self.shared.config.outage_errors || cause == Unavailable::CutOff {
            return Err(End::Outage(cause));
        }
        Ok(cause.to_string())
    }

    /// Notes a command for `CLIENT LIST`, `MONITOR` and the count of live consumers.
    fn record_command(&mut self, command: &Command, words: &[&[u8]]) {
        self.last_command = Some(command.name);
        if command.flags.contains(Flags::GROUP_READ) && self.session.is_authenticated() {
            let readers = readers_of(self.session.db, words);
            self.session.client.state.lock().reading.note(readers, Instant::now());
        }
        self.shared.traffic.record(&self.session.client, self.session.db, command, words);
    }

    /// Whether the next reply is to be sent.
    fn wants_next_reply(&mut self) -> bool {
        let wants_reply = self.replies == Replies::On;
        if self.replies == Replies::SkipNext {
            self.replies = Replies::On;
        }
        wants_reply
    }

    /// Brings this connection's line of `CLIENT LIST` up to date.
    pub fn update_activity(&self) {
        let input = &self.socket.input;
        self.session.client.state.lock().activity = Activity {
            at: Some(Instant::now()),
            command: self.last_command,
            db: self.session.db,
            protocol: self.reply.protocol(),
            subscriptions: TopicKind::ALL.map(|kind| self.subscriptions(kind)),
            queued: self.queue.as_ref().map(|queue| queue.len),
            watches: self.watches.by_key.len(),
            unread_bytes: input.unread_bytes(),
            free_bytes: input.free_bytes(),
            redirect: self.tracking.as_ref().map(Tracking::redirect_id),
            broadcasts: self.tracking.as_ref().is_some_and(|it| it.mode == TrackingMode::Broadcast),
        };
    }

    pub fn account(&self) -> &Account {
        &self.socket.account
    }
}
