//! Reads users from the state.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;
use store::{Direction, Effect, Key, Overlay, Txn, View, layout};

use super::{Caller, DEFAULT_USER, User};
use crate::printable::printable;

/// A copy of all the users, by name.
pub struct Users(BTreeMap<Vec<u8>, Arc<User>>);

impl Users {
    /// Whether a node that applies this effect must [load](Self::load) its users again.
    pub fn are_changed_by(effect: &Effect<&[u8]>) -> bool {
        let (Effect::Put { key, .. }
        | Effect::Delete { key }
        | Effect::DeleteRange { start: key, .. }) = effect;
        key.starts_with(&layout::users())
    }

    pub fn load(view: &View) -> store::Result<Self> {
        let mut overlay = Overlay::default();
        let mut users = BTreeMap::from([(DEFAULT_USER.to_vec(), Arc::new(User::initial()))]);
        for record in
            Txn::new(view, &mut overlay).scan(layout::users().prefix_range(), Direction::Forward)
        {
            let (key, value) = record?;
            let name = &key[layout::users().len()..];
            let user = User::decode(value).unwrap_or_else(|cause| {
                tracing::error!(user = %printable(name), "a stored record is inconsistent: {cause}");
                unreadable_user(name)
            });
            users.insert(user.name.clone(), Arc::new(user));
        }
        Ok(Self(users))
    }

    pub fn get(&self, name: &[u8]) -> Option<&Arc<User>> {
        self.0.get(name)
    }

    pub fn all(&self) -> impl ExactSizeIterator<Item = &Arc<User>> {
        self.0.values()
    }

    /// The caller's user, unless that has been deleted.
    pub fn identify(&self, caller: &Caller) -> Option<&Arc<User>> {
        self.get(&caller.name).filter(|user| caller.is(user))
    }
}

/// The user called `name`. If its record does not decode, this calls `on_malformed`.
pub(crate) fn read(
    txn: &Txn,
    name: &[u8],
    on_malformed: impl FnOnce(),
) -> store::Result<Option<User>> {
    let stored = txn.get(&key(name))?.map(|stored| {
        User::decode(stored).unwrap_or_else(|_| {
            on_malformed();
            unreadable_user(name)
        })
    });
    Ok(stored.or_else(|| (name == DEFAULT_USER).then(User::initial)))
}

pub(crate) fn count(txn: &Txn) -> store::Result<usize> {
    let mut records = txn.scan(layout::users().prefix_range(), Direction::Forward);
    records.try_fold(0, |count, record| record.map(|_| count + 1))
}

pub(crate) fn key(name: &[u8]) -> Key {
    layout::users().tail(name)
}

/// What stands for a user whose record does not decode. It may do nothing until it is set anew.
fn unreadable_user(name: &[u8]) -> User {
    User::new(name, User::initial().id)
}
