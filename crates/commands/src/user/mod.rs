//! Users as the state stores them, and the principal that each run names.

mod describe;
mod principal;
mod stored;

use prost::Message;
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

pub(crate) use self::principal::NO_USER;
pub use self::principal::{Caller, EncodedCaller, Principal};
pub use self::stored::Users;
pub(crate) use self::stored::{count, key, read};

pub const DEFAULT_USER: &[u8] = b"default";

#[derive(Clone, PartialEq, Message)]
pub struct User {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    /// Distinguishes it from a deleted user of the same name, whose connections must stay refused.
    #[prost(fixed64, tag = "2")]
    pub(crate) id: u64,
    #[prost(bool, tag = "3")]
    pub enabled: bool,
    /// Any password will do.
    #[prost(bool, tag = "4")]
    pub no_password: bool,
    /// Each is a [`PasswordHash`].
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub(crate) passwords: Vec<Vec<u8>>,
    /// Redis's flag for `RESTORE`. It is kept so that its `ACL LIST` can be replayed here.
    #[prost(bool, tag = "6")]
    pub(crate) skips_sanitizing: bool,
    #[prost(message, required, tag = "7")]
    pub(crate) root: Selector,
    #[prost(message, repeated, tag = "8")]
    pub(crate) selectors: Vec<Selector>,
}

/// A set of permissions. One selector must allow a command with all its keys and channels.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Selector {
    /// What holds for a command that no rule matches.
    #[prost(bool, tag = "1")]
    pub all_commands: bool,
    /// The last that matches decides. They are kept as rules, so that a category covers the
    /// commands that a later version adds to it.
    #[prost(message, repeated, tag = "2")]
    pub commands: Vec<CommandRule>,
    #[prost(bool, tag = "3")]
    pub all_keys: bool,
    #[prost(message, repeated, tag = "4")]
    pub keys: Vec<KeyPattern>,
    #[prost(bool, tag = "5")]
    pub all_channels: bool,
    #[prost(bytes = "vec", repeated, tag = "6")]
    pub channels: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CommandRule {
    #[prost(bool, tag = "1")]
    pub allows: bool,
    /// In lower case: `@category`, `command`, `command|subcommand` or `command|first-argument`.
    #[prost(bytes = "vec", tag = "2")]
    pub target: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct KeyPattern {
    #[prost(bytes = "vec", tag = "1")]
    pub pattern: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub read: bool,
    #[prost(bool, tag = "3")]
    pub write: bool,
}

/// A password's SHA-256 in hexadecimal, which is how Redis shows and takes it.
#[derive(Clone)]
pub struct PasswordHash(pub(crate) Vec<u8>);

impl PasswordHash {
    pub fn of(password: &[u8]) -> Self {
        Self(format!("{:x}", Sha256::digest(password)).into())
    }

    /// In constant time.
    pub fn is(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

impl User {
    /// A user with no permissions.
    pub(crate) fn new(name: &[u8], id: u64) -> Self {
        Self { name: name.to_vec(), id, ..Self::default() }
    }

    /// The default user, until it is changed.
    pub(crate) fn initial() -> Self {
        let root = Selector {
            all_commands: true,
            all_keys: true,
            all_channels: true,
            ..Default::default()
        };
        Self { enabled: true, no_password: true, root, ..Self::new(DEFAULT_USER, 0) }
    }

    /// Takes the same time whichever password matches, if any does.
    pub fn accepts(&self, attempt: &PasswordHash) -> bool {
        let matches = self.passwords.iter().map(|hash| hash.ct_eq(&attempt.0));
        let is_known = bool::from(matches.fold(Choice::from(0), |any, this| any | this));
        self.enabled && (self.no_password || is_known)
    }

    pub fn add_password(&mut self, PasswordHash(hash): PasswordHash) {
        self.no_password = false;
        if !self.passwords.contains(&hash) {
            self.passwords.push(hash);
        }
    }

    pub(crate) fn all_selectors(&self) -> impl Iterator<Item = &Selector> {
        [&self.root].into_iter().chain(&self.selectors)
    }
}
