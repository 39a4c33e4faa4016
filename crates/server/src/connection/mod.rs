//! One client, from its first byte to its last: requests in, runs to the cluster, replies out.

mod acl;
mod blocking;
mod local;
mod pubsub;
mod transaction;

use std::net::SocketAddr;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};
use std::{io, mem};

use bytes::Bytes;
use cluster::{Counted, LARGE_BYTES, Outcome, Run, Subscriber, Unavailable};
use commands::acl::Users;
use commands::pubsub::Space;
use commands::table::{self, Command, Handler};
use resp::{Protocol, ProtocolError, Reply, Request, Requests};
use tokio::sync::watch;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use self::transaction::{Queue, Watches};
use crate::clients::{Activity, Unblock};
use crate::monitor::Monitor;
use crate::sentinel;
use crate::session::Session;
use crate::shared::Shared;
use crate::slow_log::SlowLog;
use crate::wire::{Lost, Socket, Wire};

/// A run ends with the command that takes it past this size.
const RUN_BYTES: usize = 64 << 10;
/// Replies made here are held back, to share a write, up to this size.
const HELD_REPLY_BYTES: usize = 64 << 10;
/// How long a pause may be in the input of a client that is still sending its last request.
const LINGER: Duration = Duration::from_secs(2);

/// Why a connection ends.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error(transparent)]
    Lost(#[from] Lost),
    #[error(transparent)]
    Malformed(ProtocolError),
    #[error("the client quit")]
    Quit,
    #[error("the client speaks HTTP")]
    Http,
    #[error("{0}")]
    Outage(Unavailable),
    #[error("this node is stopping")]
    Draining,
    #[error("the client did not authenticate in time")]
    Unauthenticated,
    #[error("the client was killed, or lost its user or its subscriptions")]
    Killed,
}

/// What `CLIENT REPLY` has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Replies {
    On,
    Off,
    SkipNext,
}

/// Data commands, in order.
#[derive(Default)]
struct Commands<Frames = Bytes> {
    frames: Frames,
    count: usize,
    /// Whether any of them needs the leader.
    on_leader: bool,
}

impl Commands<Vec<u8>> {
    fn freeze(self) -> Commands {
        Commands { frames: self.frames.into(), count: self.count, on_leader: self.on_leader }
    }
}

/// What comes after the commands gathered into a run.
enum Next {
    /// The run is full, or the input is used up.
    Nothing,
    /// A data command that is a run by itself: its reply is skipped, or it is too large to copy.
    Alone(Commands),
    /// A request that is answered, or refused, without the cluster.
    Local(Request),
    Malformed(ProtocolError),
}

pub(crate) struct Connection {
    wire: Wire,
    session: Session,
    /// Replies made here and not yet written. It also holds the client's choice of protocol.
    reply: Reply,
    replies: Replies,
    last_command: Option<&'static str>,
    last_reply_bytes: usize,
    /// The cluster has failed to answer a command since the input was last used up.
    was_refused: bool,
    /// The commands since `MULTI`.
    queue: Option<Queue>,
    watches: Watches,
    /// Made by the first subscription.
    subscriber: Option<Subscriber>,
    /// Remembers which users its subscriptions were last checked against.
    users: watch::Receiver<Arc<Users>>,
    monitor: Option<Monitor>,
    shared: Arc<Shared>,
    draining: CancellationToken,
    _connected: Counted,
}

impl Connection {
    pub fn new(
        socket: Socket,
        peer: SocketAddr,
        shared: Arc<Shared>,
        draining: CancellationToken,
        connected: Counted,
    ) -> io::Result<Self> {
        let mut wire =
            Wire::new(socket, shared.input_room.clone(), shared.node.reply_room().clone());
        let session = Session::new(Arc::clone(&shared), peer, wire.tcp())?;
        wire.set_authenticated(session.is_authenticated());
        Ok(Self {
            wire,
            session,
            reply: Reply::new(Protocol::Resp2),
            replies: Replies::On,
            last_command: None,
            last_reply_bytes: 0,
            was_refused: false,
            queue: None,
            watches: Watches::default(),
            subscriber: None,
            users: shared.users.clone(),
            monitor: None,
            _connected: connected,
            shared,
            draining,
        })
    }

    pub async fn serve(mut self) {
        let (peer, killed) = (self.session.card.peer, self.session.card.killed.clone());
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
            End::Lost(Lost::Stuck | Lost::Hoarding) => warn!(%peer, "closed a connection: {end}"),
            End::Lost(_) | End::Killed | End::Unauthenticated => {}
            End::Http => {
                // A page can try again and again, so the log says it once.
                static WARNED: Once = Once::new();
                WARNED.call_once(|| warn!(%peer, "refused an HTTP request on the client port"));
            }
            End::Malformed(_) | End::Quit => self.close(LINGER).await,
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
            // To other clients it has gone already.
            drop(self.session);
            self.wire.close(quiet).await;
        }
    }

    async fn step(&mut self) -> Result<(), End> {
        self.write_deliveries();
        if self.wire.is_exhausted() || self.reply.len() >= HELD_REPLY_BYTES {
            self.wait_for_input().await?;
        }
        let mut gathered = Commands::default();
        let next = self.gather(&mut gathered);
        if gathered.count > 0 || matches!(next, Next::Alone(_)) {
            self.show_activity();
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
        if !self.wire.is_exhausted() {
            return Ok(());
        }
        if mem::take(&mut self.was_refused) && sentinel::sends_clients_away(&self.shared) {
            return Err(End::Outage(Unavailable::CutOff));
        }
        tokio::select! {
            biased;
            () = self.draining.cancelled() => Err(End::Draining),
            read = self.wire.read() => Ok(read?),
            () = pubsub::delivery_for(&self.subscriber) => Ok(()),
            Ok(()) = self.users.changed(), if self.subscriber.is_some() => {
                self.is_in_good_standing().then_some(()).ok_or(End::Killed)
            }
            () = Monitor::forward(&mut self.monitor, &self.shared, &mut self.reply) => Ok(()),
        }
    }

    /// Moves data commands from the input to the run, until something else comes.
    fn gather(&mut self, run: &mut Commands<Vec<u8>>) -> Next {
        let executes =
            self.session.is_authenticated() && self.queue.is_none() && !self.only_listens();
        while run.frames.len() < RUN_BYTES {
            let request = match self.wire.next_request() {
                Ok(Some(request)) => request,
                Ok(None) => break,
                Err(error) => return Next::Malformed(error),
            };
            let words = request.arguments();
            let Some(command) = data_command(&words).filter(|_| executes) else {
                drop(words);
                return Next::Local(request);
            };
            let on_leader = command.runs_on_leader();
            self.note(command, &words);
            if request.frame().len() > RUN_BYTES || self.replies == Replies::SkipNext {
                return Next::Alone(Commands {
                    frames: request.frame().clone(),
                    count: 1,
                    on_leader,
                });
            }
            if run.count == 0 {
                run.frames.reserve(request.frame().len() + self.wire.buffer().len().min(RUN_BYTES));
            }
            run.frames.extend_from_slice(request.frame());
            run.count += 1;
            run.on_leader |= on_leader;
        }
        Next::Nothing
    }

    /// Has the cluster execute `commands`, in as many runs as it takes, and writes the replies.
    async fn execute(&mut self, commands: Commands) -> Result<(), End> {
        let Commands { frames: mut commands, mut count, mut on_leader } = commands;
        let audible = self.take_turn_to_reply();
        loop {
            self.flush().await?;
            let (db, protocol) = (self.session.db, self.reply.protocol());
            let run = match blocking_read(&commands).filter(|_| on_leader) {
                Some(commands) => Run { db, protocol, commands, on_leader: false },
                None => Run { db, protocol, commands: commands.clone(), on_leader },
            };
            let node = self.shared.node.clone();
            // A write's replies cannot be put off once it has run, so the last ones stand for them.
            let room = match self.last_reply_bytes {
                bytes @ LARGE_BYTES.. if run.on_leader => {
                    Some(Box::pin(node.reply_room().take(bytes)).await)
                }
                _ => None,
            };
            let blocked = blocking::while_blocked(self.session.card.clone(), room);
            let (started, is_pop) = (Instant::now(), count == 1 && is_blocking_write(&commands));
            let execution = node.execute_as(self.session.caller(), run, blocked);
            let (outcome, waited) = self.attend(execution, is_pop).await?;
            let mut outcome = match outcome {
                Ok(outcome) if outcome.timed_out && self.draining.is_cancelled() => {
                    return Err(End::Draining);
                }
                Ok(outcome) => outcome,
                Err(unavailable) => {
                    self.shared.meters.failed(unavailable);
                    let (message, refused) = (self.refuse(unavailable)?, Requests::new(&commands));
                    refused.take_while(|_| audible).for_each(|_| self.reply.error(&message));
                    return Ok(self.flush().await?);
                }
            };
            self.last_reply_bytes = outcome.replies.len();
            self.shared.commands_processed.add(outcome.executed);
            if waited.is_none() {
                let executed = Requests::new(&commands).take(outcome.executed);
                let took = started.elapsed();
                self.shared.meters.answered(on_leader, took);
                SlowLog::record(&self.shared, &self.session.card, executed, took);
            }
            match waited {
                // A client that has asked for no replies means to discard what it pops.
                _ if !audible => outcome.pops.iter_mut().for_each(|pops| pops.sent = usize::MAX),
                Some(Unblock::Error) if outcome.timed_out => self.reply.error(blocking::UNBLOCKED),
                _ => self.write_replies(&mut outcome).await?,
            }
            if outcome.interrupted {
                return Err(End::Outage(Unavailable::CutOff));
            }
            self.write_deliveries();

            count = count.saturating_sub(outcome.executed);
            if count == 0 {
                return Ok(());
            }
            let mut rest = Requests::new(&commands);
            rest.by_ref().take(outcome.executed).for_each(drop);
            let rest_start = commands.len() - rest.rest().len();
            on_leader = on_leader
                && rest.any(|words| data_command(&words).is_some_and(Command::runs_on_leader));
            commands = commands.slice(rest_start..);
        }
    }

    async fn write_replies(&mut self, outcome: &mut Outcome) -> Result<(), End> {
        self.flush().await?;
        match &mut outcome.pops {
            Some(pops) => self.wire.write_counting(&outcome.replies, &mut pops.sent).await?,
            None => self.wire.write(&outcome.replies).await?,
        }
        Ok(())
    }

    /// The error for a command that the cluster did not answer, if there is to be one. Clients of
    /// Redis take an error as final, and retry a lost connection, so by default the connection ends.
    fn refuse(&mut self, cause: Unavailable) -> Result<String, End> {
        if !self.shared.config.outage_errors || cause == Unavailable::CutOff {
            return Err(End::Outage(cause));
        }
        self.was_refused = true;
        Ok(cause.to_string())
    }

    /// Notes a command for `CLIENT LIST`, `MONITOR` and `/metrics`.
    fn note(&mut self, command: &Command, words: &[&[u8]]) {
        self.last_command = Some(command.name);
        self.shared.meters.count(command);
        self.shared.traffic.record(&self.session.card, self.session.db, command, words);
    }

    /// Whether the next reply is to be sent.
    fn take_turn_to_reply(&mut self) -> bool {
        let audible = self.replies == Replies::On;
        if self.replies == Replies::SkipNext {
            self.replies = Replies::On;
        }
        audible
    }

    /// Brings this connection's line of `CLIENT LIST` up to date.
    fn show_activity(&self) {
        let input = self.wire.buffer();
        self.session.card.facts.lock().activity = Activity {
            at: Some(Instant::now()),
            command: self.last_command,
            db: self.session.db,
            protocol: self.reply.protocol(),
            subscriptions: Space::ALL.map(|space| self.subscriptions(space)),
            queued: self.queue.as_ref().map(Queue::len),
            watches: self.watches.len(),
            unread_bytes: input.len(),
            free_bytes: input.capacity() - input.len(),
        };
    }

    async fn flush(&mut self) -> Result<(), Lost> {
        if self.reply.is_empty() {
            return Ok(());
        }
        let empty = Reply::new(self.reply.protocol());
        let replies = mem::replace(&mut self.reply, empty);
        self.wire.write(&self.shared.node.reply_room().count(replies.into_bytes())).await
    }
}

/// The row of a well-formed command that the cluster executes.
fn data_command(words: &[&[u8]]) -> Option<&'static Command> {
    let (command, _) = table::lookup(words).ok()?;
    matches!(command.handler, Handler::Data(_) | Handler::Blocking(_)).then_some(command)
}

/// The first command, if it is a read that may block. That must wait on this node, which remembers
/// where `$` stood, even if writes follow it: a new leader would take `$` afresh.
fn blocking_read(commands: &Bytes) -> Option<Bytes> {
    let mut requests = Requests::new(commands);
    let command = data_command(&requests.next()?)?;
    let is_one = matches!(command.handler, Handler::Blocking(_)) && !command.runs_on_leader();
    is_one.then(|| commands.slice(..commands.len() - requests.rest().len()))
}

fn is_blocking_write(frame: &[u8]) -> bool {
    let command = Requests::new(frame).next().and_then(|words| data_command(&words));
    command.is_some_and(|it| it.may_block() && it.runs_on_leader())
}
