//! The requests that are not simply handed to the cluster: those about the connection, those
//! inside `MULTI`, and those that are refused.

use cluster::Unavailable;
use commands::acl::Rights;
use commands::connection::ConnectionCommand;
use commands::table::{self, Command, Flags, Handler};
use commands::{Args, Error};
use resp::Request;

use super::{Connection, End, HELD_REPLY_BYTES, Replies};
use crate::clients::Order;
use crate::login::LoginError;
use crate::{info, relay, sentinel, slow_log};

/// Why a request has no ordinary reply.
pub(super) enum Refusal {
    Unavailable(Unavailable),
    Error(Error),
    End(End),
}

impl Connection {
    pub(super) async fn answer(&mut self, request: &Request) -> Result<(), End> {
        let words = request.arguments();
        if words.first().is_some_and(|name| is_http(name)) {
            return Err(End::Http);
        }
        let audible = self.take_turn_to_reply();
        if !audible {
            // Then all that is in the buffer afterwards is this command's.
            self.flush().await?;
        }
        let mut insists = false;
        let answered = match self.admit(&words) {
            Ok((command, _)) if self.queues(command) => self.enqueue(request),
            Ok((command, args)) => {
                insists = replies_when_silenced(command);
                self.dispatch(command, args, true).await
            }
            Err(error) => Err(self.fail_transaction(&words, error).into()),
        };
        match answered {
            Ok(()) => self.shared.commands_processed.add(1),
            Err(Refusal::End(end)) => return Err(end),
            Err(Refusal::Error(error)) => {
                insists = false;
                self.reply.error(error.message());
            }
            Err(Refusal::Unavailable(unavailable)) => {
                insists = false;
                let message = self.refuse(unavailable)?;
                self.reply.error(message);
            }
        }
        if !audible && !insists {
            self.reply.truncate(0);
        }
        self.wire.set_authenticated(self.session.is_authenticated());
        self.show_activity();
        if self.reply.len() >= HELD_REPLY_BYTES {
            self.flush().await?;
        }
        Ok(())
    }

    /// The command's row, if this client may use it now.
    fn admit<'a>(
        &mut self,
        words: &'a [&'a [u8]],
    ) -> commands::Result<(&'static Command, Args<'a>)> {
        use ConnectionCommand::{Ping, Quit, Reset, Subscribe, Unsubscribe};
        let (command, args) = table::lookup(words)?;
        self.note(command, words);
        if !command.flags.contains(Flags::NO_AUTH) {
            self.rights()?.check(command, words).map_err(|denial| denial.error())?;
        }
        let suits_listener = matches!(
            command.handler,
            Handler::Connection(Subscribe(_) | Unsubscribe(_) | Ping | Quit | Reset)
        );
        if self.only_listens() && !suits_listener {
            return Err(Error::new(format!(
                "ERR Can't execute '{}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / \
                 RESET are allowed in this context",
                command.name
            )));
        }
        Ok((command, args))
    }

    pub(super) fn rights(&self) -> commands::Result<Rights> {
        let rights = self.shared.rights_of(&self.session.card);
        rights.ok_or_else(|| Error::new("NOAUTH Authentication required."))
    }

    /// Answers a command that needs no run. On an error it has written nothing. `alone` is false
    /// within `EXEC`, where nothing may wait, and nothing may come between the replies.
    pub(super) async fn dispatch(
        &mut self,
        command: &Command,
        args: Args<'_>,
        alone: bool,
    ) -> Result<(), Refusal> {
        use ConnectionCommand::*;
        let command = match command.handler {
            Handler::Connection(command) => command,
            Handler::Pure(handler) => return Ok(handler(args, &mut self.reply)?),
            _ => {
                return Err(
                    Error::new(format!("ERR '{}' is not allowed here", command.name)).into()
                );
            }
        };
        let (session, reply) = (&mut self.session, &mut self.reply);
        match command {
            Acl(subcommand) => Box::pin(self.acl(subcommand, args)).await?,
            Auth => Box::pin(session.auth(args, reply)).await?,
            ClientGetName => session.get_name(reply),
            ClientId => reply.integer(session.card.id),
            ClientInfo => self.describe(),
            ClientKill | ClientList | ClientUnblock => self.order_clients(command, args).await?,
            ClientReply => self.set_replies(args, alone)?,
            ClientSetInfo => session.set_library(args, reply)?,
            ClientSetName => session.set_name(args, reply)?,
            Discard => self.discard()?,
            Exec => self.exec().await?,
            Hello => Box::pin(session.hello(args, reply)).await?,
            Info => reply.verbatim(info::report(&self.shared, args.rest()).await),
            Monitor if !alone => {
                return Err(Error::new("ERR MONITOR isn't allowed for DENY BLOCKING client").into());
            }
            Monitor => {
                self.monitor = Some(crate::monitor::Monitor::start(&self.shared).await);
                reply.ok();
            }
            Multi => self.multi()?,
            Ping => {
                if alone {
                    self.deliver_earlier_messages().await?;
                }
                self.ping(args)?;
            }
            Quit => {
                reply.ok();
                return Err(End::Quit.into());
            }
            Reset => {
                session.reset(reply);
                (self.queue, self.watches, self.subscriber, self.monitor) = Default::default();
                self.replies = Replies::On;
            }
            Role => {
                reply.array(3);
                reply.bulk("master");
                reply.integer(self.shared.node.status().applied_index);
                reply.array(0);
            }
            Sentinel(question) => {
                sentinel::answer(&self.shared, &session.card, question, args, reply).await?
            }
            SlowLog(subcommand) => slow_log::answer(&self.shared, subcommand, args, reply).await?,
            // It goes from node to node, since the executor is busy with the script.
            ScriptKill => {
                let question = Request::new(args.whole()).frame().clone();
                if relay::ask_all(&self.shared, &question).await.iter().all(|it| it.is_empty()) {
                    return Err(Error::new("NOTBUSY No scripts in execution right now.").into());
                }
                reply.ok();
            }
            Select => session.select(args, reply)?,
            Subscribe(space) => self.subscribe(space, args, alone).await?,
            Time => {
                let now = info::unix_time();
                reply.array(2);
                reply.bulk(now.as_secs().to_string());
                reply.bulk(now.subsec_micros().to_string());
            }
            Unsubscribe(space) => self.unsubscribe(space, args, alone).await?,
            Unwatch => {
                self.watches = Default::default();
                reply.ok();
            }
            Wait | WaitAof => self.wait_for_replicas(args, command == WaitAof, alone).await?,
            Watch => self.watch(args).await?,
        }
        Ok(())
    }

    fn ping(&mut self, args: Args) -> commands::Result<()> {
        match args.rest() {
            [_, _, ..] => return Err(Error::arity("ping")),
            message if self.only_listens() => {
                self.reply.array(2);
                self.reply.bulk("pong");
                self.reply.bulk(message.first().copied().unwrap_or_default());
            }
            [] => self.reply.simple("PONG"),
            [message] => self.reply.bulk(message),
        }
        Ok(())
    }

    fn describe(&mut self) {
        let mut line = String::new();
        self.show_activity();
        self.session.card.describe(&mut line);
        self.reply.verbatim(line);
    }

    fn set_replies(&mut self, mut args: Args, alone: bool) -> commands::Result<()> {
        let modes = [("ON", Replies::On), ("OFF", Replies::Off), ("SKIP", Replies::SkipNext)];
        let (_, mode) =
            modes.into_iter().find(|(name, _)| args.flag(name)).ok_or_else(Error::syntax)?;
        if (self.replies, mode) != (Replies::Off, Replies::SkipNext) {
            self.replies = mode;
        }
        // EXEC has promised a reply for each command.
        if mode == Replies::On || !alone {
            self.reply.ok();
        }
        Ok(())
    }

    async fn order_clients(
        &mut self,
        command: ConnectionCommand,
        args: Args<'_>,
    ) -> Result<(), Refusal> {
        let order = Order::parse(command, args)?;
        if let Order::Kill(filter) = &order
            && let Some(user) =
                filter.user.filter(|it| self.shared.users.borrow().get(it).is_none())
        {
            return Err(Error::quoting("ERR No such user '{}'", &[user]).into());
        }
        self.show_activity();
        let card = &self.session.card;
        let mut lines = order.carry_out(&self.shared, Some(card.id)).await.into_bytes();
        lines.extend(
            self.shared.node.ask_others(Request::new(args.whole()).frame().clone()).await.concat(),
        );

        let kills_caller =
            matches!(&order, Order::Kill(it) if it.includes_caller && it.matches(card));
        let count = lines.len() + usize::from(kills_caller);
        match order {
            Order::List(_) => self.reply.verbatim(lines),
            Order::Kill(_) if args.rest().len() == 1 && count == 0 => {
                return Err(Error::new("ERR No such client").into());
            }
            Order::Kill(_) if args.rest().len() == 1 => self.reply.ok(),
            Order::Kill(_) | Order::Unblock(..) => self.reply.integer(count),
        }
        if kills_caller { Err(End::Quit.into()) } else { Ok(()) }
    }
}

/// Pushes are not replies, and the others turn replies on again.
fn replies_when_silenced(command: &Command) -> bool {
    use ConnectionCommand::{ClientReply, Reset, Subscribe, Unsubscribe};
    matches!(
        command.handler,
        Handler::Connection(Subscribe(_) | Unsubscribe(_) | ClientReply | Reset)
    )
}

/// A web page can make a browser send a request to a loopback port, with commands as its body.
/// One of these words always starts a line before that.
fn is_http(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b"POST") || name.eq_ignore_ascii_case(b"Host:")
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<End> for Refusal {
    fn from(end: End) -> Self {
        Self::End(end)
    }
}

impl From<Unavailable> for Refusal {
    fn from(unavailable: Unavailable) -> Self {
        Self::Unavailable(unavailable)
    }
}

impl From<LoginError> for Refusal {
    fn from(error: LoginError) -> Self {
        match error {
            LoginError::Refused(error) => Self::Error(error),
            LoginError::Unavailable(cause) => Self::Unavailable(cause),
        }
    }
}
