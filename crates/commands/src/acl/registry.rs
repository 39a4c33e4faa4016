//! The users in the state, and how a run says whose it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use resp::Reply;
use store::{Direction, Key, Overlay, Txn, View, layout};

use super::rules::is_one_word;
use super::{DEFAULT_USER, PasswordHash, Rights, User};
use crate::limits::{MAX_USER_BYTES, MAX_USERS};
use crate::{Args, Context, Error, Result, printable};

/// Who a connection has signed in as.
#[derive(Clone, PartialEq, Message)]
pub struct Caller {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(fixed64, tag = "2")]
    id: u64,
    /// Its node could not tell whether its copy of the users was up to date. Until it can, the
    /// caller counts only where it could still sign in.
    #[prost(bool, tag = "3")]
    is_provisional: bool,
    /// For that: the hash of the password that it gave, unless that was the node's own.
    #[prost(bytes = "vec", optional, tag = "4")]
    password: Option<Vec<u8>>,
}

impl Caller {
    pub fn new(user: &User) -> Self {
        Self { name: user.name.clone(), id: user.id, ..Self::default() }
    }

    /// It is no user, so it may do nothing.
    pub fn nobody() -> Self {
        Self { name: b"no user".to_vec(), ..Self::default() }
    }

    pub fn provisional(user: &User, password: Option<PasswordHash>) -> Self {
        Self { is_provisional: true, password: password.map(|hash| hash.0), ..Self::new(user) }
    }

    /// As a run carries it.
    pub fn to_bytes(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    fn is(&self, user: &User) -> bool {
        let could_sign_in =
            || self.password.clone().map_or(user.enabled, |hash| user.accepts(&PasswordHash(hash)));
        self.id == user.id && (!self.is_provisional || could_sign_in())
    }
}

/// A copy of all the users, by name.
pub struct Users(BTreeMap<Vec<u8>, Arc<User>>);

impl Users {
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

/// A context's memory of its callers, so that a round reads each user once.
#[derive(Default)]
pub(crate) struct Guard {
    pub rights: Rights,
    known: HashMap<Bytes, Rights>,
}

impl Context<'_> {
    /// Whose commands come next: an encoded [`Caller`], or nothing for the node's own.
    pub fn set_caller(&mut self, encoded: &Bytes) -> store::Result<()> {
        self.guard.rights = match self.guard.known.get(encoded) {
            Some(rights) => rights.clone(),
            None if encoded.is_empty() => Rights::default(),
            None => {
                let caller = Caller::decode(&encoded[..]).unwrap_or_else(|_| Caller::nobody());
                let user = find(self, &caller.name)?.filter(|user| caller.is(user));
                let user = user.unwrap_or_else(|| User::new(&caller.name, caller.id));
                self.guard
                    .known
                    .entry(encoded.clone())
                    .or_insert(Rights::of(&Arc::new(user)))
                    .clone()
            }
        };
        Ok(())
    }
}

/// `ACL SETUSER`. It is a run by itself, so nothing follows it under the old rights.
pub(crate) fn set_user(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let too_large =
        || Error::new(format!("ERR a user may be at most {} KiB", MAX_USER_BYTES >> 10));
    if args.rest().iter().map(|word| word.len() + 1).sum::<usize>() > MAX_USER_BYTES {
        return Err(too_large());
    }
    let name = args.take()?;
    if !is_one_word(name) {
        return Err(Error::new("ERR Usernames can't contain spaces or null characters"));
    }
    let mut user = match find(ctx, name)? {
        Some(user) => user,
        None if count(&ctx.txn)? < MAX_USERS => User::new(name, ctx.random.u64(1..)),
        None => return Err(Error::new(format!("ERR there may be at most {MAX_USERS} users"))),
    };
    user.apply_all(args.rest())?;
    if user.encoded_len() > MAX_USER_BYTES {
        return Err(too_large());
    }
    ctx.txn.put(&key(name), user.encode_to_vec());
    ctx.guard.known.clear();
    reply.ok();
    Ok(())
}

/// `ACL DELUSER`.
pub(crate) fn delete_users(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if args.rest().contains(&DEFAULT_USER) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    let mut deleted = 0;
    for key in args.rest().iter().map(|name| key(name)) {
        if ctx.txn.get(&key)?.is_some() {
            ctx.txn.delete(&key);
            deleted += 1;
        }
    }
    ctx.guard.known.clear();
    reply.integer(deleted);
    Ok(())
}

/// What stands for a user whose record does not decode. It may do nothing until it is set anew.
fn unreadable_user(name: &[u8]) -> User {
    User::new(name, User::initial().id)
}

fn find(ctx: &Context, name: &[u8]) -> store::Result<Option<User>> {
    let stored = ctx.txn.get(&key(name))?.map(|stored| {
        User::decode(stored).unwrap_or_else(|_| {
            ctx.report("acl", &[], format_args!("user {} is malformed", printable(name)));
            unreadable_user(name)
        })
    });
    Ok(stored.or_else(|| (name == DEFAULT_USER).then(User::initial)))
}

fn count(txn: &Txn) -> store::Result<usize> {
    let mut records = txn.scan(layout::users().prefix_range(), Direction::Forward);
    records.try_fold(0, |count, record| record.map(|_| count + 1))
}

fn key(name: &[u8]) -> Key {
    layout::users().tail(name)
}
