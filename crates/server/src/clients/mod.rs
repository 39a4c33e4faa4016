//! The registry of this node's connections, which `CLIENT LIST`, `KILL` and `UNBLOCK` use.

mod filter;
mod reading;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::Instant;

use cluster::{Inbox, Invalidation};
use commands::acl::{Caller, DEFAULT_USER, Principal, Users};
use commands::queues::Readers;
use commands::table::{Flags, Table};
use commands::{Args, Error, Result};
use parking_lot::Mutex;
use resp::Protocol;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::filter::Filter;
use self::reading::Reading;

/// The part of a connection that other tasks can see, and through which they can end it.
pub(crate) struct Client {
    pub id: u64,
    pub peer: SocketAddr,
    pub local_address: SocketAddr,
    pub descriptor: RawFd,
    pub connected_at: Instant,
    pub state: Mutex<ClientState>,
    /// Cancelling it ends the connection at once.
    pub killed: CancellationToken,
    /// Cancelled once the connection has ended, and with it any command that was blocked.
    pub ended: CancellationToken,
    /// Signalled when its command begins to wait.
    pub became_blocked: Notify,
    /// Signalled to end that wait.
    pub unblocked: Notify,
    /// Its own invalidations, and those that are redirected to it.
    pub inbox: Arc<Inbox>,
}

/// Who a client has signed in as.
pub(crate) struct Login {
    pub caller: Caller,
    /// The same, for each run to carry.
    pub principal: Principal,
}

impl From<Caller> for Login {
    fn from(caller: Caller) -> Self {
        Self { principal: Principal::from(&caller), caller }
    }
}

#[derive(Default)]
pub(crate) struct ClientState {
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    /// `None` until it has authenticated.
    pub login: Option<Login>,
    /// A task is waiting to confirm a provisional login.
    pub awaits_confirmation: bool,
    /// It is running `ACL SETUSER` or `DELUSER`, and must get its reply even if it deletes its own
    /// user.
    pub is_changing_users: bool,
    pub activity: Activity,
    pub blocked: bool,
    pub reading: Reading,
    /// How the current wait was told to end.
    pub unblock: Option<Unblock>,
    pub has_broken_redirect: bool,
    /// What `CLIENT NO-EVICT` and `CLIENT NO-TOUCH` have set.
    pub no_evict: bool,
    pub no_touch: bool,
}

/// What `CLIENT LIST` shows, as of the connection's last command.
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
    /// While it tracks keys: the id of the client that is told of them, or zero for itself.
    pub redirect: Option<u64>,
    pub broadcasts: bool,
}

/// What a blocked command replies when `CLIENT UNBLOCK` ends its wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unblock {
    Timeout,
    Error,
}

impl ClientState {
    /// As in Redis, a client that has not authenticated counts as the default user's.
    pub fn user(&self) -> &[u8] {
        self.login.as_ref().map_or(DEFAULT_USER, |login| &login.caller.name)
    }
}

impl Client {
    pub fn new(
        id: u64,
        peer: SocketAddr,
        local_address: SocketAddr,
        descriptor: RawFd,
    ) -> Arc<Self> {
        let (state, killed, ended, became_blocked, unblocked, inbox) = Default::default();
        let connected_at = Instant::now();
        Arc::new(Self {
            id,
            peer,
            local_address,
            descriptor,
            connected_at,
            state,
            killed,
            ended,
            became_blocked,
            unblocked,
            inbox,
        })
    }

    pub fn is_subscriber(&self) -> bool {
        self.state.lock().activity.subscriptions != [0; 3]
    }

    /// Its line of `CLIENT LIST`.
    pub fn describe(&self, line: &mut String) {
        let Self { id, peer, local_address, descriptor, .. } = self;
        let is_subscriber = self.is_subscriber();
        let state @ ClientState { name, library_name, library_version, activity, blocked, .. } =
            &*self.state.lock();
        let Activity {
            db,
            subscriptions: [sub, psub, ssub],
            watches,
            unread_bytes,
            free_bytes,
            ..
        } = activity;
        let flags = [
            ('P', is_subscriber),
            ('x', activity.queued.is_some()),
            ('b', *blocked),
            ('t', activity.redirect.is_some()),
            ('R', activity.redirect.is_some() && state.has_broken_redirect),
            ('B', activity.broadcasts),
            ('e', state.no_evict),
            ('T', state.no_touch),
        ];
        let flags: String =
            flags.into_iter().filter_map(|(flag, set)| set.then_some(flag)).collect();
        let _ = writeln!(
            line,
            "id={id} addr={peer} laddr={local_address} fd={descriptor} name={name} age={age} \
             idle={idle} flags={flags} db={db} sub={sub} psub={psub} ssub={ssub} multi={multi} \
             watch={watches} qbuf={unread_bytes} qbuf-free={free_bytes} argv-mem=0 obl=0 oll=0 \
             omem=0 tot-mem={total} cmd={command} user={user} redir={redirect} resp={protocol} \
             lib-name={library_name} lib-ver={library_version}",
            age = self.connected_at.elapsed().as_secs(),
            idle = activity.at.unwrap_or(self.connected_at).elapsed().as_secs(),
            flags = if flags.is_empty() { "N" } else { &flags },
            multi = activity.queued.map_or(-1, |queued| queued as i64),
            redirect = activity.redirect.map_or(-1, u64::cast_signed),
            total = unread_bytes + free_bytes,
            command = activity.command.unwrap_or("NULL"),
            user = String::from_utf8_lossy(state.user()),
            protocol = resp_version(activity.protocol),
        );
    }
}

impl Unblock {
    /// Reads the arguments of `CLIENT UNBLOCK`: a client's id, and how to unblock it.
    pub fn parse(mut args: Args) -> Result<(u64, Self)> {
        if args.rest().len() > 2 {
            return Err(Error::subcommand_syntax(args.whole()));
        }
        let id = args.take()?;
        let mode = if args.is_empty() || args.flag("TIMEOUT") {
            Self::Timeout
        } else if args.flag("ERROR") {
            Self::Error
        } else {
            return Err(Error::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"));
        };
        Ok((resp::parse_integer(id).ok_or_else(Error::not_an_integer)? as u64, mode))
    }
}

#[derive(Default)]
pub(crate) struct Clients(Mutex<BTreeMap<u64, Arc<Client>>>);

impl Clients {
    pub fn add(&self, client: Arc<Client>) {
        self.0.lock().insert(client.id, client);
    }

    pub fn remove(&self, client: &Client) {
        self.0.lock().remove(&client.id);
    }

    pub fn get(&self, id: u64) -> Option<Arc<Client>> {
        self.0.lock().get(&id).cloned()
    }

    /// Returns whether the client is here.
    pub fn invalidate(&self, id: u64, invalidations: &[Invalidation]) -> bool {
        let send =
            |client: Arc<Client>| invalidations.iter().for_each(|it| client.inbox.send(it.clone()));
        self.get(id).map(send).is_some()
    }

    pub fn subscribers(&self) -> usize {
        self.0.lock().values().filter(|client| client.is_subscriber()).count()
    }

    /// The consumers that these clients keep live.
    pub fn readers(&self, table: &Table) -> Readers {
        let (mut readers, now) = (Readers::new(), Instant::now());
        for client in self.0.lock().values() {
            let state = client.state.lock();
            let blocked_in = state.activity.command.filter(|_| state.blocked);
            let row = blocked_in.and_then(|name| table.find(name.as_bytes()));
            readers.extend(
                state.reading.live(row.is_some_and(|it| it.flags.contains(Flags::GROUP_READ)), now),
            );
        }
        readers
    }

    /// Those of shard channels alone stay, since their messages come from this shard.
    pub fn disconnect_subscribers(&self) {
        let is_subscriber =
            |client: &&Arc<Client>| client.state.lock().activity.subscriptions[..2] != [0; 2];
        self.0.lock().values().filter(is_subscriber).for_each(|client| client.killed.cancel());
    }

    /// Closes the connections whose users are not among `users`.
    pub fn disconnect_deleted_users(&self, users: &Users) {
        let has_no_user = |_: &u64, client: &mut Arc<Client>| {
            let state = client.state.lock();
            let login = state.login.as_ref().filter(|_| !state.is_changing_users);
            login.is_some_and(|login| users.identify(&login.caller).is_none())
        };
        self.0.lock().extract_if(.., has_no_user).for_each(|(_, client)| client.killed.cancel());
    }

    /// A line of `CLIENT LIST` for each client that matches.
    pub fn list(&self, filter: &Filter) -> String {
        let (clients, mut lines) = (self.0.lock(), String::new());
        clients.values().filter(|it| filter.matches(it)).for_each(|it| it.describe(&mut lines));
        lines
    }

    /// Closes the connections that match, except the one with the id `spared`, and returns them.
    pub fn kill(&self, filter: &Filter, spared: Option<u64>) -> Vec<Arc<Client>> {
        let matches =
            |id: &u64, client: &mut Arc<Client>| Some(*id) != spared && filter.matches(client);
        let mut clients = self.0.lock();
        let removed = clients.extract_if(.., matches).map(|(_, client)| client);
        removed.inspect(|client| client.killed.cancel()).collect()
    }

    /// Ends the wait of a client, and returns whether it was waiting.
    pub fn unblock(&self, id: u64, mode: Unblock) -> bool {
        if let Some(client) = self.0.lock().get(&id)
            && let state @ ClientState { blocked: true, unblock: None, .. } =
                &mut *client.state.lock()
        {
            state.unblock = Some(mode);
            client.unblocked.notify_waiters();
            return true;
        }
        false
    }
}

pub(crate) fn resp_version(protocol: Protocol) -> u8 {
    match protocol {
        Protocol::Resp2 => 2,
        Protocol::Resp3 => 3,
    }
}
