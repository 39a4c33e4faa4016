//! One client, from its first byte to its last: requests in, runs to the cluster, replies out.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, Once};
use std::time::Duration;
use std::{io, mem};

use bytes::{Bytes, BytesMut};
use cluster::{Outcome, Run, Unavailable};
use commands::Error;
use commands::table::{self, Command, Flags, Handler};
use resp::{Protocol, ProtocolError, Reply, Request, Requests};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use crate::session::Session;
use crate::shared::{Counted, Shared};
use crate::wire::{Lost, Wire};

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
    #[error("the client was blocked, and this node has no leader")]
    CutOff,
    #[error("this node is stopping")]
    Draining,
}

/// What comes after the commands gathered into a run.
enum Next {
    /// The run is full, or the input is used up.
    Nothing,
    /// A data command so large that it is a run by itself, which saves copying it.
    Large {
        frame: Bytes,
        on_leader: bool,
    },
    /// A request that is answered, or refused, without the cluster.
    Local(Request),
    Malformed(ProtocolError),
}

pub(crate) struct Connection {
    wire: Wire,
    session: Session,
    /// The frames of the run being gathered.
    gathered: BytesMut,
    gathered_on_leader: bool,
    /// Replies made here and not yet written. It also holds the client's choice of protocol.
    reply: Reply,
    shared: Arc<Shared>,
    draining: CancellationToken,
    _connected: Counted,
}

impl Connection {
    pub fn new(
        stream: TcpStream,
        peer: SocketAddr,
        shared: Arc<Shared>,
        draining: CancellationToken,
    ) -> io::Result<Self> {
        let session = Session::new(Arc::clone(&shared), peer, &stream)?;
        let mut wire = Wire::new(stream);
        wire.set_authenticated(session.authenticated);
        Ok(Self {
            wire,
            session,
            gathered: BytesMut::new(),
            gathered_on_leader: false,
            reply: Reply::new(Protocol::Resp2),
            _connected: shared.connected_clients.enter(),
            shared,
            draining,
        })
    }

    pub async fn serve(mut self) {
        let end = loop {
            if let Err(end) = self.step().await {
                break end;
            }
        };
        let peer = self.session.peer;
        debug!(%peer, "closing a connection: {}", end.to_string().escape_debug());
        match end {
            End::Lost(Lost::Stuck) => warn!(%peer, "closed a connection: {end}"),
            End::Lost(_) => {}
            End::Http => {
                // A page can try again and again, so the log says it once.
                static WARNED: Once = Once::new();
                WARNED.call_once(|| warn!(%peer, "refused an HTTP request on the client port"));
            }
            End::Malformed(_) | End::Quit => self.close(LINGER).await,
            End::CutOff | End::Draining => self.close(Duration::ZERO).await,
        }
    }

    async fn close(mut self, quiet: Duration) {
        if self.flush().await.is_ok() {
            self.wire.close(quiet).await;
        }
    }

    async fn step(&mut self) -> Result<(), End> {
        if self.wire.is_exhausted() {
            self.wait_for_input().await?;
        }
        let next = self.gather();
        let (frames, on_leader) = (self.gathered.split(), mem::take(&mut self.gathered_on_leader));
        self.execute(frames.freeze(), on_leader).await?;
        match next {
            Next::Nothing => Ok(()),
            Next::Large { frame, on_leader } => self.execute(frame, on_leader).await,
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
        tokio::select! {
            biased;
            () = self.draining.cancelled() => Err(End::Draining),
            read = self.wire.read() => Ok(read?),
        }
    }

    /// Moves data commands from the input to the run, until something else comes.
    fn gather(&mut self) -> Next {
        while self.gathered.len() < RUN_BYTES {
            let request = match self.wire.next_request() {
                Ok(Some(request)) => request,
                Ok(None) => break,
                Err(error) => return Next::Malformed(error),
            };
            let command = data_command(&request.arguments()).filter(|_| self.session.authenticated);
            let Some(on_leader) = command.map(Command::runs_on_leader) else {
                return Next::Local(request);
            };
            if request.frame().len() > RUN_BYTES {
                return Next::Large { frame: request.frame().clone(), on_leader };
            }
            self.gathered.extend_from_slice(request.frame());
            self.gathered_on_leader |= on_leader;
        }
        Next::Nothing
    }

    /// Has the cluster execute `commands`, in as many runs as it takes, and writes the replies.
    async fn execute(&mut self, mut commands: Bytes, mut on_leader: bool) -> Result<(), End> {
        while !commands.is_empty() {
            self.flush().await?;
            let (db, protocol) = (self.session.db, self.reply.protocol());
            let run = Run { db, protocol, commands: commands.clone(), on_leader };
            let outcome = match self.await_outcome(run).await? {
                Ok(outcome) => outcome,
                Err(Unavailable::CutOff) => return Err(End::CutOff),
                Err(unavailable) => {
                    let message = unavailable.to_string();
                    Requests::new(&commands).for_each(|_| self.reply.error(&message));
                    return Ok(self.flush().await?);
                }
            };
            self.shared.commands_processed.add(outcome.executed);
            self.wire.write(&outcome.replies).await?;

            let mut rest = Requests::new(&commands);
            rest.by_ref().take(outcome.executed).for_each(drop);
            let rest_start = commands.len() - rest.rest().len();
            on_leader = on_leader
                && rest.any(|words| data_command(&words).is_some_and(Command::runs_on_leader));
            commands = commands.slice(rest_start..);
        }
        Ok(())
    }

    /// Sees a run through, unless it blocks and there is then no one left to wait for.
    async fn await_outcome(&mut self, run: Run) -> Result<Result<Outcome, Unavailable>, End> {
        let blocked = Notify::new();
        let mut execution = pin!(self.shared.node.execute(run, || blocked.notify_one()));
        tokio::select! {
            biased;
            outcome = &mut execution => return Ok(outcome),
            () = blocked.notified() => {}
        }
        let _blocked = self.shared.blocked_clients.enter();
        tokio::select! {
            biased;
            outcome = execution => Ok(outcome),
            lost = self.wire.lost() => Err(lost.into()),
            () = self.draining.cancelled() => Err(End::Draining),
        }
    }

    async fn answer(&mut self, request: &Request) -> Result<(), End> {
        let words = request.arguments();
        if words.first().is_some_and(|name| is_http(name)) {
            return Err(End::Http);
        }
        let reply_start = self.reply.len();
        match self.dispatch(&words).await {
            Ok(()) => self.shared.commands_processed.add(1),
            Err(error) => {
                self.reply.truncate(reply_start);
                match error {
                    Error::Reply(message) => self.reply.error(message),
                    Error::Store(error) => self.reply.error(format!("ERR {error}")),
                }
            }
        }
        self.wire.set_authenticated(self.session.authenticated);
        if self.session.quit {
            return Err(End::Quit);
        }
        if self.reply.len() >= HELD_REPLY_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    async fn dispatch(&mut self, words: &[&[u8]]) -> commands::Result<()> {
        let (command, args) = table::lookup(words)?;
        let allowed = self.session.authenticated || command.flags.contains(Flags::NO_AUTH);
        match command.handler {
            Handler::Pure(handler) if allowed => handler(args, &mut self.reply),
            Handler::Connection(command) if allowed => {
                self.session.answer(command, args, self.wire.buffer(), &mut self.reply).await
            }
            // A data command comes here only when the client may not run it.
            _ => Err(Error::new("NOAUTH Authentication required.")),
        }
    }

    async fn flush(&mut self) -> Result<(), Lost> {
        if self.reply.is_empty() {
            return Ok(());
        }
        let empty = Reply::new(self.reply.protocol());
        let replies = mem::replace(&mut self.reply, empty);
        self.wire.write(replies.as_bytes()).await
    }
}

/// The row of a well-formed command that the cluster executes.
fn data_command(words: &[&[u8]]) -> Option<&'static Command> {
    let (command, _) = table::lookup(words).ok()?;
    matches!(command.handler, Handler::Data(_) | Handler::Blocking(_)).then_some(command)
}

/// A web page can make a browser send a request to a loopback port, with commands as its body.
/// One of these words always starts a line before that.
fn is_http(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"POST") || name.eq_ignore_ascii_case(b"Host:")
}
