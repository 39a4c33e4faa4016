//! `ACL SETUSER` and `ACL DELUSER`, as the leader executes them.

use prost::Message;
use resp::Reply;

use super::rules::{apply_all, is_one_word};
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::limits::{MAX_USER_BYTES, MAX_USERS};
use crate::user::{self, DEFAULT_USER, User};

/// `ACL SETUSER`. It is always a run by itself, so no later command of that run can use the old
/// rights.
pub fn set_user(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let too_large =
        || Error::new(format!("ERR a user may be at most {} KiB", MAX_USER_BYTES >> 10));
    if args.rest().iter().map(|word| word.len() + 1).sum::<usize>() > MAX_USER_BYTES {
        return Err(too_large());
    }
    let name = args.take()?;
    if !is_one_word(name) {
        return Err(Error::new("ERR Usernames can't contain spaces or null characters"));
    }
    let mut user = match ctx.stored_user(name)? {
        Some(user) => user,
        None if user::count(&ctx.txn)? < MAX_USERS => User::new(name, ctx.random.u64(1..)),
        None => return Err(Error::new(format!("ERR there may be at most {MAX_USERS} users"))),
    };
    apply_all(ctx.table, &mut user, args.rest())?;
    if user.encoded_len() > MAX_USER_BYTES {
        return Err(too_large());
    }
    ctx.txn.put(&user::key(name), user.encode_to_vec());
    ctx.cached_rights.clear();
    reply.ok();
    Ok(())
}

/// `ACL DELUSER`.
pub fn delete_users(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    if args.rest().contains(&DEFAULT_USER) {
        return Err(Error::new("ERR The 'default' user cannot be removed"));
    }
    let mut deleted = 0;
    for key in args.rest().iter().map(|name| user::key(name)) {
        if ctx.txn.get(&key)?.is_some() {
            ctx.txn.delete(&key);
            deleted += 1;
        }
    }
    ctx.cached_rights.clear();
    reply.integer(deleted);
    Ok(())
}
