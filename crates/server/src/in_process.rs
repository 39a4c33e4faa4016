//! Lets another part of this process, such as the console, act as a user without a connection.
//!
//! Every command is checked against that user's rights as they are at that moment, just as over RESP.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use cluster::{Account, Cost, Node, Outcome, Run, Unavailable, Workload};
use commands::Args;
use commands::acl::{Caller, DEFAULT_USER, PasswordHash, Principal, Rights};
use resp::{Protocol, Request, Value};
use shards::Shard;

use crate::clients::{Client, Filter};
use crate::login::{self, LoginError};
use crate::relay::{self, Scope};
use crate::shared::Shared;

/// A server that has started. Clones share it.
#[derive(Clone)]
pub struct Running(pub(crate) Arc<Shared>);

/// Proof that a user has signed in. It ends when the user is turned off or deleted, or loses the
/// password that it gave.
#[derive(Clone)]
pub struct Credential {
    caller: Caller,
    /// False if any password would have done.
    pub has_password: bool,
}

/// A user, for the length of one request.
pub struct Actor {
    shared: Arc<Shared>,
    client: Arc<Client>,
    principal: Principal,
    account: Account,
    pub name: Vec<u8>,
    pub rights: Rights,
    /// Whether a refusal goes in `ACL LOG`. A page that is fetched again and again would flood that.
    pub logs_refusals: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The text of an error reply.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

impl CallError {
    fn refused(message: &[u8]) -> Self {
        Self::Refused(String::from_utf8_lossy(message).into())
    }
}

impl Running {
    pub fn node(&self) -> &Node {
        &self.0.node
    }

    /// `None` unless the node runs with `--shard`.
    pub fn shard(&self) -> Option<&Shard> {
        self.0.shard.as_deref()
    }

    /// For a user who has signed in at a node of another shard. `None` if this shard has no such user.
    pub fn credential_from_shard(&self, name: &[u8]) -> Option<Credential> {
        let caller = Caller::new(self.0.users.borrow().get(name)?);
        Some(Credential { caller, has_password: false })
    }

    /// What a connection has before it signs in, if the default user needs no password.
    pub fn default_credential(&self) -> Option<Credential> {
        let user = self.0.users.borrow().get(DEFAULT_USER)?.clone();
        let caller = Caller::provisional(&user, None);
        (user.enabled && !login::default_needs_password(&self.0))
            .then_some(Credential { caller, has_password: false })
    }

    /// Wrong passwords are slowed down and logged together with those of `AUTH`.
    pub async fn sign_in(
        &self,
        peer: SocketAddr,
        name: &[u8],
        password: &[u8],
    ) -> Result<Credential, CallError> {
        let client = self.client(peer);
        let _ends = client.ended.clone().drop_guard();
        login::sign_in(&self.0, &client, name, password).await.map_err(|error| match error {
            LoginError::Refused(error) => CallError::refused(&error.message()),
            LoginError::Unavailable(cause) => cause.into(),
        })?;
        let user = self.0.users.borrow().get(name).cloned();
        let user =
            user.ok_or_else(|| CallError::refused(b"WRONGPASS the user has been deleted"))?;
        Ok(Credential {
            caller: login::provisional(&self.0, &user, PasswordHash::of(password)),
            has_password: !login::with_node_password(&self.0, &user).no_password,
        })
    }

    /// `None` if the credential has ended.
    pub fn act_as(
        &self,
        Credential { caller, .. }: &Credential,
        peer: SocketAddr,
    ) -> Option<Actor> {
        let client = self.client(peer);
        client.state.lock().login = Some(caller.clone().into());
        Some(Actor {
            rights: login::rights_of(&self.0, &client)?,
            logs_refusals: false,
            shared: self.0.clone(),
            client,
            principal: caller.into(),
            account: self.0.node.pool().account(),
            name: caller.name.clone(),
        })
    }

    /// It has no socket, and is not in `CLIENT LIST`.
    fn client(&self, peer: SocketAddr) -> Arc<Client> {
        Client::new(self.0.new_client_id(), peer, self.0.address, -1)
    }
}

impl Actor {
    pub fn check(&self, words: &[&[u8]]) -> Result<(), CallError> {
        let (row, _) =
            self.shared.table.resolve(words).map_err(|it| CallError::refused(&it.message()))?;
        self.rights.check(row, words).map_err(|denial| {
            let (reason, object) = denial.object();
            if self.logs_refusals {
                self.shared.acl_log.record(&self.client, reason, "toplevel", object, &self.name);
            }
            CallError::refused(&denial.error().message())
        })
    }

    /// A connection begins in database 0, and needs `SELECT` for any other.
    pub fn check_database(&self, db: u8) -> Result<(), CallError> {
        if db == 0 { Ok(()) } else { self.check(&[b"SELECT", db.to_string().as_bytes()]) }
    }

    /// Runs a command that changes nothing against this node's own state, which needs no majority.
    pub async fn peek(&self, db: u8, words: &[&[u8]]) -> Result<Value, CallError> {
        self.check_database(db).and_then(|()| self.check(words))?;
        let run = self.run(db, Request::new(words).frame().clone(), 1);
        let outcome = self.shared.node.peek(self.principal.clone(), run, &self.account).await?;
        replies(&outcome).next().unwrap_or(Err(Unavailable::CutOff.into()))
    }

    /// Runs data commands that neither block nor pop, in order, as a pipeline does. Each one's reply
    /// goes to `each`.
    pub async fn execute(
        &self,
        db: u8,
        commands: &[Request],
        mut each: impl FnMut(Result<Value, CallError>),
    ) -> Result<(), CallError> {
        let Shared { node, table, traffic, shard, .. } = &*self.shared;
        self.check_database(db)?;
        if let Some(shard) = shard.as_ref().filter(|shard| !shard.may_serve())
            && !shard.wait_until_it_may_serve().await?
        {
            return Err(CallError::refused(
                b"this shard was restored, and has not heard from all others",
            ));
        }
        let mut is_for_all_shards = false;
        for words in commands.iter().map(Request::arguments) {
            self.check(&words)?;
            if let Ok((row, _)) = table.resolve(&words) {
                traffic.record(&self.client, db, row, &words);
                is_for_all_shards |= row.changes_all_shards(&words);
            }
        }
        let mut rest = commands;
        while !rest.is_empty() {
            let frames = rest.iter().flat_map(|command| command.frame().iter().copied()).collect();
            let run = self.run(db, frames, rest.len());
            let outcome =
                node.execute(self.principal.clone(), run, &self.account, pending()).await?;
            replies(&outcome).for_each(&mut each);
            rest = rest.get(outcome.executed..).unwrap_or_default();
        }
        let missed = if is_for_all_shards { self.shared.missed_shards().await } else { None };
        missed.map_or(Ok(()), |error| Err(CallError::refused(&error.message())))
    }

    /// The lines of `CLIENT LIST`.
    pub async fn clients(&self) -> Result<String, CallError> {
        let words: &[&[u8]] = &[b"CLIENT", b"LIST"];
        self.check(words)?;
        let all = Filter::for_list(Args::new(words, 2))
            .map_err(|it| CallError::refused(&it.message()))?;
        Ok(relay::list_clients(&self.shared, Scope::Cluster, all).await)
    }

    /// The encoded entries of `SLOWLOG GET -1`, in no order.
    pub async fn slow_log(&self) -> Result<Vec<Bytes>, CallError> {
        self.check(&[b"SLOWLOG", b"GET"])?;
        Ok(relay::slow_log_entries(&self.shared, Scope::Cluster).await)
    }

    fn run(&self, db: u8, commands: Bytes, count: usize) -> Run {
        let workload =
            Workload { connection: self.client.id, commands: count, cost: Cost::Unbounded };
        Run {
            db,
            protocol: Protocol::Resp2,
            commands,
            on_leader: true,
            workload,
            tracked: Default::default(),
        }
    }
}

fn replies(outcome: &Outcome) -> impl Iterator<Item = Result<Value, CallError>> {
    let mut rest = &*outcome.replies;
    std::iter::from_fn(move || {
        let (value, length) = Value::decode(rest).ok()??;
        rest = &rest[length..];
        Some(match value {
            Value::Error(message) => Err(CallError::refused(&message)),
            value => Ok(value),
        })
    })
}
