//! Answers the requests that do not go into a run: local commands, commands inside `MULTI`, and
//! commands that are refused.

use std::time::{Duration, Instant};

use cluster::Unavailable;
use commands::acl::Rights;
use commands::table::{Command, Flags, Handler, Row};
use commands::{Args, Error};
use futures::future::BoxFuture;
use resp::Request;

use super::{Connection, End};
use crate::login::{self, LoginError};

/// What a local command's row holds as its [`Handler::Local`]. It writes to the connection's
/// `reply`.
pub(crate) enum LocalHandler {
    Sync(fn(&mut Connection, Args) -> commands::Result<()>),
    Async(for<'a> fn(&'a mut Connection, Args<'a>) -> BoxFuture<'a, Answered>),
}

pub(crate) type Answered = Result<(), Failure>;

/// Why a request has no ordinary reply.
pub(crate) enum Failure {
    /// The cluster did not answer.
    Unavailable(Unavailable),
    /// The client gets this error.
    Error(Error),
    /// The connection closes.
    End(End),
}

impl Connection {
    pub(super) async fn answer(&mut self, request: &Request) -> Result<(), End> {
        let words = request.arguments();
        if words.first().is_some_and(|name| is_http(name)) {
            return Err(End::Http);
        }
        let wants_reply = self.wants_next_reply();
        if !wants_reply {
            // The buffer will then hold only this command's reply, which can be discarded.
            self.flush().await?;
        }
        let mut always_replies = false;
        let found = self.look_up(&words);
        let is_queued = found.as_ref().is_ok_and(|(command, _)| self.queues(command));
        let name = match &found {
            Ok((command, _)) => command.name,
            Err(_) => self.table.resolve(&words).map_or("", |(command, _)| command.name),
        };
        self.shared.meters.received(name, usize::from(!is_queued));
        let checked = match &found {
            Ok((command, _)) if self.shared.is_sharded() => {
                Box::pin(self.check_slot(command, &words)).await
            }
            _ => Ok(()),
        };
        let answered = match found {
            _ if let Err(failure) = checked => {
                self.queue.iter_mut().for_each(|queue| queue.failed = true);
                Err(failure)
            }
            Ok(_) if is_queued => self.enqueue(name, request).await,
            Ok((command, args)) => {
                always_replies = command.flags.contains(Flags::ALWAYS_REPLIES);
                let started = Instant::now();
                let answered = self.dispatch(command, args).await;
                let took = if command.may_block() { Duration::ZERO } else { started.elapsed() };
                self.shared.meters.timed(command.name, 1, took);
                answered
            }
            Err(error) => Err(self.fail_transaction(&words, error).into()),
        };
        // As in Redis, any command but `CLIENT` is the one that a `CLIENT CACHING` was for.
        if self.queue.is_none() && !name.starts_with("client|") {
            self.take_tracked();
        }
        match answered {
            Ok(()) => self.shared.commands_processed.add(1),
            Err(Failure::End(end)) => return Err(end),
            Err(Failure::Error(error)) => {
                always_replies = false;
                self.note_error(&words, &error.message());
                self.reply.error(error.message());
            }
            Err(Failure::Unavailable(unavailable)) => {
                always_replies = false;
                let message = self.refuse(unavailable)?;
                self.reply.error(message);
            }
        }
        if !wants_reply && !always_replies {
            self.discard_replies();
        }
        self.socket.input.set_authenticated(self.session.is_authenticated());
        self.update_activity();
        if self.has_full_buffer() {
            self.flush().await?;
        }
        Ok(())
    }

    /// The command's row, if this client may use it now.
    fn look_up<'a>(&mut self, words: &'a [&'a [u8]]) -> commands::Result<(&'static Row, Args<'a>)> {
        let (command, args) = self.table.lookup(words)?;
        self.record_command(command, words);
        if !command.flags.contains(Flags::NO_AUTH) {
            self.rights()?.check(command, words).map_err(|denial| denial.error())?;
        }
        if self.is_in_subscriber_mode() && !command.flags.contains(Flags::WHILE_SUBSCRIBED) {
            return Err(Error::new(format!(
                "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
                 RESET are allowed in this context",
                command.name
            )));
        }
        Ok((command, args))
    }

    pub(crate) fn rights(&self) -> commands::Result<Rights> {
        let rights = login::rights_of(&self.shared, &self.session.client);
        rights.ok_or_else(|| Error::new("NOAUTH Authentication required."))
    }

    /// Answers a command that needs no run. On an error it has written nothing.
    pub async fn dispatch(&mut self, command: &Command, args: Args<'_>) -> Answered {
        let handler = match command.handler {
            Handler::Local { server, .. } => server.downcast_ref(),
            Handler::Pure(handler) => {
                return Ok(handler(self.table, args, &mut self.reply)?);
            }
            _ => None,
        };
        match handler {
            Some(LocalHandler::Sync(handler)) => Ok(handler(self, args)?),
            Some(LocalHandler::Async(handler)) => handler(self, args).await,
            None => Err(Error::new(format!("ERR '{}' is not allowed here", command.name)).into()),
        }
    }
}

/// A web page can make a browser send a request to a loopback port, with commands as its body.
/// One of these words always starts a line before that.
fn is_http(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"POST") || name.eq_ignore_ascii_case(b"Host:")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<End> for Failure {
    fn from(end: End) -> Self {
        Self::End(end)
    }
}

impl From<Unavailable> for Failure {
    fn from(unavailable: Unavailable) -> Self {
        Self::Unavailable(unavailable)
    }
}

impl From<LoginError> for Failure {
    fn from(error: LoginError) -> Self {
        match error {
            LoginError::Refused(error) => Self::Error(error),
            LoginError::Unavailable(cause) => Self::Unavailable(cause),
        }
    }
}
