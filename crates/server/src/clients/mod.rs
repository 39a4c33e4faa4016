//! The connections of this node, as `CLIENT LIST`, `KILL` and `UNBLOCK` see them. Each of those
//! commands is put to every node, and their answers are joined.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Instant;

use commands::acl::{DEFAULT_USER, Users};
use commands::connection::ConnectionCommand;
use commands::{Args, Error, Result};
use parking_lot::Mutex;
use resp::Protocol;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::filter::Filter;
use crate::login::Login;
use crate::shared::Shared;

/// What one connection shows of itself, and how others can reach it.
pub(crate) struct Card {
    pub id: u64,
    pub peer: SocketAddr,
    pub local_address: SocketAddr,
    pub descriptor: RawFd,
    pub connected_at: Instant,
    pub facts: Mutex<Facts>,
    /// Cancelling it ends the connection at once.
    pub killed: CancellationToken,
    /// Cancelled once the connection has ended, and with it any command that was blocked.
    pub ended: CancellationToken,
    pub began_to_wait: Notify,
    pub unblocked: Notify,
}

#[derive(Default)]
pub(crate) struct Facts {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    /// `None` until it has authenticated.
    pub login: Option<Login>,
    /// A task is waiting to confirm a provisional login.
    pub awaits_confirmation: bool,
    pub is_changing_users: bool,
    pub activity: Activity,
    pub blocked: bool,
    /// How the current wait was told to end.
    pub unblock: Option<Unblock>,
}

/// As of the connection's last step.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    pub at: Option<Instant>,
    pub command: Option<&'static str>,
    pub db: u8,
    pub protocol: Protocol,
    /// To channels, patterns and shard channels.
    pub subscriptions: [usize; 3],
    pub queued: Option<usize>,
    pub watches: usize,
    pub unread_bytes: usize,
    pub free_bytes: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unblock {
    Timeout,
    Error,
}

impl Facts {
    /// As in Redis, a client that has not authenticated counts as the default user's.
    pub fn user(&self) -> &[u8] {
        self.login.as_ref().map_or(DEFAULT_USER, |login| &login.caller.name)
    }
}

impl Card {
    pub fn is_subscriber(&self) -> bool {
        self.facts.lock().activity.subscriptions != [0; 3]
    }

    /// Its line of `CLIENT LIST`.
    pub fn describe(&self, line: &mut String) {
        let Self { id, peer, local_address, descriptor, .. } = self;
        let is_subscriber = self.is_subscriber();
        let facts @ Facts { name, library_name, library_version, activity, blocked, .. } =
            &*self.facts.lock();
        let Activity {
            db,
            subscriptions: [sub, psub, ssub],
            watches,
            unread_bytes,
            free_bytes,
            ..
        } = activity;
        let flags = [('P', is_subscriber), ('x', activity.queued.is_some()), ('b', *blocked)];
        let flags: String =
            flags.into_iter().filter_map(|(flag, set)| set.then_some(flag)).collect();
        let _ = writeln!(
            line,
            "id={id} addr={peer} laddr={local_address} fd={descriptor} name={name} age={age} \
             idle={idle} flags={flags} db={db} sub={sub} psub={psub} ssub={ssub} multi={multi} \
             watch={watches} qbuf={unread_bytes} qbuf-free={free_bytes} argv-mem=0 obl=0 oll=0 \
             omem=0 tot-mem={total} cmd={command} user={user} redir=-1 resp={protocol} \
             lib-name={library_name} lib-ver={library_version}",
            age = self.connected_at.elapsed().as_secs(),
            idle = activity.at.unwrap_or(self.connected_at).elapsed().as_secs(),
            flags = if flags.is_empty() { "N" } else { &flags },
            multi = activity.queued.map_or(-1, |queued| queued as i64),
            total = unread_bytes + free_bytes,
            command = activity.command.unwrap_or("NULL"),
            user = String::from_utf8_lossy(facts.user()),
            protocol = crate::session::version(activity.protocol),
        );
    }
}

/// A command about other clients.
pub(crate) enum Order<'a> {
    List(Filter<'a>),
    Kill(Filter<'a>),
    Unblock(u64, Unblock),
}

impl<'a> Order<'a> {
    /// Carries it out on this node, sparing `caller`. Returns a line for each client concerned.
    pub async fn carry_out(&self, shared: &Shared, caller: Option<u64>) -> String {
        let mut killed = Vec::new();
        let lines = shared.clients.obey(self, caller, &mut killed);
        // Whoever hears that a waiter was killed must be able to push without its taking anything.
        killed.retain(|card| card.facts.lock().blocked);
        for card in &killed {
            card.ended.cancelled().await;
        }
        if !killed.is_empty() {
            // Without a leader there is no waiter either.
            shared.node.settle().await.ok();
        }
        lines
    }

    pub fn parse(command: ConnectionCommand, mut args: Args<'a>) -> Result<Self> {
        match command {
            ConnectionCommand::ClientList => return Filter::for_list(args).map(Self::List),
            ConnectionCommand::ClientKill => return Filter::for_kill(args).map(Self::Kill),
            _ if args.rest().len() > 2 => return Err(Error::subcommand_syntax(args.whole())),
            _ => {}
        }
        let id = args.take()?;
        let mode = if args.is_empty() || args.flag("TIMEOUT") {
            Unblock::Timeout
        } else if args.flag("ERROR") {
            Unblock::Error
        } else {
            return Err(Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"));
        };
        Ok(Self::Unblock(resp::parse_integer(id).ok_or_else(Error::not_an_integer)? as u64, mode))
    }
}

#[derive(Default)]
pub(crate) struct Clients(Mutex<BTreeMap<u64, Arc<Card>>>);

impl Clients {
    pub fn add(&self, card: Arc<Card>) {
        self.0.lock().insert(card.id, card);
    }

    pub fn remove(&self, card: &Card) {
        self.0.lock().remove(&card.id);
    }

    pub fn subscribers(&self) -> usize {
        self.0.lock().values().filter(|card| card.is_subscriber()).count()
    }

    /// Closes the connections whose users are not among `users`.
    pub fn expel_strangers(&self, users: &Users) {
        let is_stranger = |_: &u64, card: &mut Arc<Card>| {
            let facts = card.facts.lock();
            let login = facts.login.as_ref().filter(|_| !facts.is_changing_users);
            login.is_some_and(|login| users.identify(&login.caller).is_none())
        };
        self.0.lock().extract_if(.., is_stranger).for_each(|(_, card)| card.killed.cancel());
    }

    fn obey(&self, order: &Order, caller: Option<u64>, killed: &mut Vec<Arc<Card>>) -> String {
        let (mut clients, mut lines) = (self.0.lock(), String::new());
        match order {
            Order::List(filter) => {
                clients
                    .values()
                    .filter(|card| filter.matches(card))
                    .for_each(|card| card.describe(&mut lines));
            }
            Order::Kill(filter) => {
                let doomed =
                    |id: &u64, card: &mut Arc<Card>| Some(*id) != caller && filter.matches(card);
                for (_, card) in clients.extract_if(.., doomed) {
                    card.killed.cancel();
                    killed.push(card);
                    lines.push('\n');
                }
            }
            Order::Unblock(id, mode) => {
                if let Some(card) = clients.get(id)
                    && let facts @ Facts { blocked: true, unblock: None, .. } =
                        &mut *card.facts.lock()
                {
                    facts.unblock = Some(*mode);
                    card.unblocked.notify_waiters();
                    lines.push('\n');
                }
            }
        }
        lines
    }
}
