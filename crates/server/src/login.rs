//! Who a connection is, and how it comes to be that.
//!
//! `--password` belongs to the node and is never stored. It is one more password of the default
//! user, and on that node it also cancels the default user's `nopass`.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cluster::{Run, Unavailable};
use commands::Error;
use commands::acl::{Caller, DEFAULT_USER, PasswordHash, Rights, User, Users};
use resp::Request;
use tokio::time::timeout;
use tracing::{debug, warn};

use crate::clients::Card;
use crate::shared::Shared;

/// How long `AUTH` waits to hear from the leader, before it makes do with this node's own copy of
/// the users. `INFO` must be within reach without a leader.
const BRIEF_WAIT: Duration = Duration::from_millis(500);

#[derive(Clone, Default)]
pub(crate) struct Login {
    pub caller: Caller,
    /// The same, for each run to carry.
    pub encoded: Bytes,
}

impl From<Caller> for Login {
    fn from(caller: Caller) -> Self {
        Self { encoded: caller.to_bytes(), caller }
    }
}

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

impl Shared {
    /// A user as this node treats it.
    pub fn as_seen_here(&self, user: &User) -> User {
        let mut user = user.clone();
        if let Some(password) = self.config.password.clone().filter(|_| user.name == DEFAULT_USER) {
            user.add_password(password);
        }
        user
    }

    pub fn default_needs_password(&self) -> bool {
        self.config.password.is_some()
            || self.users.borrow().get(DEFAULT_USER).is_none_or(|user| !user.no_password)
    }

    /// `None` if the client has not signed in, or its user is gone.
    pub fn rights_of(&self, card: &Card) -> Option<Rights> {
        let users = self.users.borrow().clone();
        users.identify(&card.facts.lock().login.as_ref()?.caller).map(Rights::of)
    }

    /// Makes a client the default user if that needs no password, and otherwise nobody. Returns
    /// whether it is signed in.
    pub fn sign_in_by_default(self: &Arc<Self>, card: &Arc<Card>) -> bool {
        card.facts.lock().login = None;
        !self.default_needs_password()
            && self.try_sign_in(card, DEFAULT_USER, b"", self.node.status().ready)
    }

    /// A failed attempt leaves the client as it was.
    pub async fn sign_in(
        self: &Arc<Self>,
        card: &Arc<Card>,
        name: &[u8],
        password: &[u8],
    ) -> Result<(), LoginError> {
        let is_current = self.node.status().ready
            && timeout(BRIEF_WAIT, self.node.catch_up()).await == Ok(Ok(()));
        if self.try_sign_in(card, name, password, is_current) {
            return Ok(());
        }
        // Clients give up for good on WRONGPASS, so it must be true.
        if !is_current {
            self.node.catch_up().await.map_err(LoginError::Unavailable)?;
            if self.try_sign_in(card, name, password, true) {
                return Ok(());
            }
        }
        // Not the name, which may be a password in the wrong place.
        debug!(peer = %card.peer, "refused a password");
        self.logins_refused.add(1);
        Err(Error::new("WRONGPASS invalid username-password pair or user is disabled.").into())
    }

    /// `is_current` says whether this node's copy of the users is known to be up to date.
    fn try_sign_in(
        self: &Arc<Self>,
        card: &Arc<Card>,
        name: &[u8],
        password: &[u8],
        is_current: bool,
    ) -> bool {
        let (attempt, users) = (PasswordHash::of(password), self.users.borrow().clone());
        let Some(user) = users.get(name).filter(|it| self.as_seen_here(it).accepts(&attempt))
        else {
            return false;
        };
        let caller = if is_current {
            Caller::new(user)
        } else {
            let own = self.config.password.as_ref().filter(|_| name == DEFAULT_USER);
            let is_own = own.is_some_and(|own| own.is(&attempt));
            Caller::provisional(user, (!is_own).then_some(attempt))
        };
        let was_provisional = {
            let mut facts = card.facts.lock();
            facts.login = Some(caller.into());
            !is_current && std::mem::replace(&mut facts.awaits_confirmation, true)
        };
        if !is_current && !was_provisional {
            let (shared, card) = (self.clone(), card.clone());
            tokio::spawn(
                async move { card.ended.run_until_cancelled(shared.confirm(&card)).await },
            );
        }
        true
    }

    /// Makes a provisional login an ordinary one, if it is still good once this node has caught up.
    async fn confirm(&self, card: &Card) {
        while self.node.catch_up().await.is_err() {
            tokio::time::sleep(BRIEF_WAIT).await;
        }
        let (users, mut facts) = (self.users.borrow().clone(), card.facts.lock());
        facts.awaits_confirmation = false;
        if let Some(login) = &mut facts.login
            && let Some(user) = users.identify(&login.caller)
        {
            *login = Caller::new(user).into();
        }
    }

    /// Closes the connections of each user that is deleted. It never returns.
    pub async fn expel_deleted_users(&self) {
        let mut changes = self.users.clone();
        while changes.changed().await.is_ok() {
            let users: Arc<Users> = changes.borrow_and_update().clone();
            self.clients.expel_strangers(&users);
        }
        std::future::pending().await
    }

    /// For `--reset-default-user`. It tries until there is a leader.
    pub async fn reset_default_user(&self) {
        let words = ["ACL", "SETUSER", "default", "reset", "on", "nopass", "~*", "&*", "+@all"];
        let commands = Request::new(&words).frame().clone();
        let run = Run { db: 0, protocol: Default::default(), commands, on_leader: true };
        while self.node.execute(run.clone(), std::future::pending()).await.is_err() {
            tokio::time::sleep(BRIEF_WAIT).await;
        }
        warn!("reset the default user; remove --reset-default-user before the next start");
    }
}
