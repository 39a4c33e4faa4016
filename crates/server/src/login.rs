//! Signs clients in, and disconnects those whose user is deleted.
//!
//! `--password` belongs to the node and is never stored. It is one more password of the default
//! user, and on that node it also cancels the default user's `nopass`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::{Run, Unavailable};
use commands::Error;
use commands::acl::{Caller, DEFAULT_USER, PasswordHash, Principal, Rights, User, Users};
use resp::Request;
use tokio::time::timeout;
use tracing::{debug, warn};

use crate::clients::Client;
use crate::shared::Shared;

/// How long `AUTH` waits to hear from the leader, before it falls back on this node's copy of
/// the users. An operator must be able to sign in and run `INFO` while there is no leader.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

pub(crate) enum LoginError {
    Refused(Error),
    /// Only the cluster could tell whether the password is right.
    Unavailable(Unavailable),
}

impl From<Error> for LoginError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

/// The user, with `--password` added if it is the default user.
pub(crate) fn with_node_password(shared: &Shared, user: &User) -> User {
    let mut user = user.clone();
    if let Some(password) = shared.config.password.clone().filter(|_| user.name == DEFAULT_USER) {
        user.add_password(password);
    }
    user
}

pub(crate) fn default_needs_password(shared: &Shared) -> bool {
    shared.config.password.is_some()
        || shared.users.borrow().get(DEFAULT_USER).is_none_or(|user| !user.no_password)
}

/// `None` if the client has not signed in, or its user is gone.
pub(crate) fn rights_of(shared: &Shared, client: &Client) -> Option<Rights> {
    let users = shared.users.borrow().clone();
    users.identify(&client.state.lock().login.as_ref()?.caller).map(Rights::of)
}

/// Makes a client the default user if that needs no password, and otherwise nobody. Returns
/// whether it is signed in.
pub(crate) fn sign_in_by_default(shared: &Arc<Shared>, client: &Arc<Client>) -> bool {
    client.state.lock().login = None;
    !default_needs_password(shared)
        && try_sign_in(shared, client, DEFAULT_USER, b"", shared.node.status().ready)
}

/// A failed attempt leaves the client as it was.
pub(crate) async fn sign_in(
    shared: &Arc<Shared>,
    client: &Arc<Client>,
    name: &[u8],
    password: &[u8],
) -> Result<(), LoginError> {
    let is_current = shared.node.status().ready
        && timeout(BRIEF_WAIT, shared.node.catch_up()).await == Ok(Ok(()));
    if try_sign_in(shared, client, name, password, is_current) {
        return Ok(());
    }
    // Clients do not retry after WRONGPASS, so it must never come from an outdated copy.
    if !is_current {
        shared.node.catch_up().await.map_err(LoginError::Unavailable)?;
        if try_sign_in(shared, client, name, password, true) {
            return Ok(());
        }
    }
    // The user's name is not logged, since it may be a password in the wrong place.
    debug!(peer = %client.peer, "refused a password");
    let is_user = shared.users.borrow().get(name).is_some();
    shared.acl_log.record(
        client,
        "auth",
        "toplevel",
        b"auth",
        if is_user { name } else { b"(redacted)" },
    );
    tokio::time::sleep(shared.refusals.delay(client.peer.ip(), Instant::now())).await;
    Err(Error::new("WRONGPASS invalid username-password pair or user is disabled.").into())
}

/// `is_current` says whether this node's copy of the users is known to be up to date.
fn try_sign_in(
    shared: &Arc<Shared>,
    client: &Arc<Client>,
    name: &[u8],
    password: &[u8],
    is_current: bool,
) -> bool {
    let (attempt, users) = (PasswordHash::of(password), shared.users.borrow().clone());
    let Some(user) = users.get(name).filter(|it| with_node_password(shared, it).accepts(&attempt))
    else {
        return false;
    };
    let caller = if is_current { Caller::new(user) } else { provisional(shared, user, attempt) };
    let was_provisional = {
        let mut state = client.state.lock();
        state.login = Some(caller.into());
        !is_current && std::mem::replace(&mut state.awaits_confirmation, true)
    };
    if !is_current && !was_provisional {
        let (shared, client) = (shared.clone(), client.clone());
        tokio::spawn(
            async move { client.ended.run_until_cancelled(confirm(&shared, &client)).await },
        );
    }
    true
}

/// A login that is good for only as long as the user is on, and has the password that it was given.
pub(crate) fn provisional(shared: &Shared, user: &User, password: PasswordHash) -> Caller {
    let own = shared.config.password.as_ref().filter(|_| user.name == DEFAULT_USER);
    let is_own = own.is_some_and(|own| own.is(&password));
    Caller::provisional(user, (!is_own).then_some(password))
}

/// Makes a provisional login an ordinary one, if it is still good once this node has caught up.
async fn confirm(shared: &Shared, client: &Client) {
    while shared.node.catch_up().await.is_err() {
        tokio::time::sleep(BRIEF_WAIT).await;
    }
    let (users, mut state) = (shared.users.borrow().clone(), client.state.lock());
    state.awaits_confirmation = false;
    if let Some(login) = &mut state.login
        && let Some(user) = users.identify(&login.caller)
    {
        *login = Caller::new(user).into();
    }
}

/// Closes the connections of each user that is deleted. It never returns.
pub(crate) async fn disconnect_deleted_users(shared: &Shared) {
    let mut changes = shared.users.clone();
    while changes.changed().await.is_ok() {
        let users: Arc<Users> = changes.borrow_and_update().clone();
        shared.clients.disconnect_deleted_users(&users);
    }
    std::future::pending().await
}

/// For `--reset-default-user`. It tries until there is a leader.
pub(crate) async fn reset_default_user(shared: &Shared) {
    let words = ["ACL", "SETUSER", "default", "reset", "on", "nopass", "~*", "&*", "+@all"];
    let commands = Request::new(&words).frame().clone();
    let run = Run {
        db: 0,
        protocol: Default::default(),
        commands,
        on_leader: true,
        workload: Default::default(),
        tracked: Default::default(),
    };
    let account = shared.node.pool().account();
    let reset =
        || shared.node.execute(Principal::Node, run.clone(), &account, std::future::pending());
    while reset().await.is_err() {
        tokio::time::sleep(BRIEF_WAIT).await;
    }
    warn!("reset the default user; remove --reset-default-user before the next start");
}
