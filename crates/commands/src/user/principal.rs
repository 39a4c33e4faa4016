//! On whose behalf a run executes.

use bytes::Bytes;
use prost::Message;

use super::{PasswordHash, User};

/// Stands for the user's name where there is no user. It has a space, which no real name has.
pub(crate) const NO_USER: &[u8] = b"no user";

/// Whose rights a run has. It has no default, so that nothing gets rights by omission.
#[derive(Clone, Debug)]
pub enum Principal {
    /// The node itself, which may do everything.
    Node,
    /// A client that has signed in.
    Client(EncodedCaller),
    /// A client that has not, and may do nothing.
    Nobody,
}

impl Principal {
    /// Reads the `caller` field of a run. Released nodes leave it empty in their own runs, so that
    /// is how [`Self::Node`] is sent.
    pub fn from_wire(caller: &Bytes) -> Self {
        if caller.is_empty() { Self::Node } else { Self::Client(EncodedCaller(caller.clone())) }
    }

    /// The `caller` field of a run.
    pub fn into_wire(self) -> Bytes {
        match self {
            Self::Node => Bytes::new(),
            Self::Client(EncodedCaller(bytes)) => bytes,
            Self::Nobody => Caller::nobody().encode_to_vec().into(),
        }
    }
}

impl From<&Caller> for Principal {
    fn from(caller: &Caller) -> Self {
        // A caller with no field set encodes to no bytes, which on the wire would mean the node.
        match caller.encode_to_vec() {
            bytes if bytes.is_empty() => Self::Nobody,
            bytes => Self::Client(EncodedCaller(bytes.into())),
        }
    }
}

/// A [`Caller`], encoded once so that each run can carry it cheaply. It is never empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct EncodedCaller(Bytes);

impl EncodedCaller {
    pub(crate) fn decode(&self) -> Caller {
        Caller::decode(&self.0[..]).unwrap_or_else(|_| Caller::nobody())
    }
}

/// Who a connection has signed in as.
#[derive(Clone, PartialEq, Message)]
pub struct Caller {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(fixed64, tag = "2")]
    id: u64,
    /// Its node checked the password against a copy of the users that may be out of date. Until
    /// the node has caught up, the password is checked again wherever a command executes.
    #[prost(bool, tag = "3")]
    is_provisional: bool,
    /// For that check: the hash of the password that it gave, unless that was `--password`.
    #[prost(bytes = "vec", optional, tag = "4")]
    password: Option<Vec<u8>>,
}

impl Caller {
    pub fn new(user: &User) -> Self {
        Self { name: user.name.clone(), id: user.id, ..Self::default() }
    }

    fn nobody() -> Self {
        Self { name: NO_USER.to_vec(), ..Self::default() }
    }

    pub fn provisional(user: &User, password: Option<PasswordHash>) -> Self {
        Self { is_provisional: true, password: password.map(|hash| hash.0), ..Self::new(user) }
    }

    /// The user whose rights apply, given the one that is `stored` under this caller's name. If
    /// that user has been deleted or replaced, it is one with no permissions.
    pub(crate) fn resolve(&self, stored: Option<User>) -> User {
        stored.filter(|user| self.is(user)).unwrap_or_else(|| User::new(&self.name, self.id))
    }

    pub(super) fn is(&self, user: &User) -> bool {
        let could_sign_in =
            || self.password.clone().map_or(user.enabled, |hash| user.accepts(&PasswordHash(hash)));
        self.id == user.id && (!self.is_provisional || could_sign_in())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_node_is_taken_for_the_node_on_the_wire() {
        let is_node =
            |it: Principal| matches!(Principal::from_wire(&it.into_wire()), Principal::Node);
        assert!(is_node(Principal::Node));
        assert!(!is_node(Principal::Nobody));
        assert!(!is_node(Principal::from(&Caller::default())));
        assert!(!is_node(Principal::from(&Caller::new(&User::initial()))));
    }
}
