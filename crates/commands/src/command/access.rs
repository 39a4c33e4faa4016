//! What a command asks of its keys and channels.
//!
//! It follows from the command's row: a read needs to read its keys, and anything else needs to
//! read and write them. The names here are those for which Redis asks less, and their like among
//! the `MQ.*` commands.

use crate::args::is_keyword;
use crate::connection::ConnectionCommand::{Subscribe, Unsubscribe};
use crate::pubsub::Space;
use crate::table::{Command, Flags, Handler, Keys};

/// With neither, any pattern that matches the key will do.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub read: bool,
    pub write: bool,
}

const ANY: Need = Need { read: false, write: false };
const READ: Need = Need { read: true, write: false };
const WRITE: Need = Need { read: false, write: true };
const BOTH: Need = Need { read: true, write: true };

pub(super) fn keys<'a>(command: &Command, words: &[&'a [u8]]) -> Vec<(&'a [u8], Need)> {
    // A shard channel stands where a key would.
    if command.name == "spublish"
        || matches!(command.handler, Handler::Connection(Subscribe(_) | Unsubscribe(_)))
    {
        return Vec::new();
    }
    let (first, others) = of_first_and_other_keys(command, words);
    let needs = [first].into_iter().chain(std::iter::repeat(others));
    command.keys.among(words).into_iter().zip(needs).collect()
}

/// The channels, and whether they are patterns.
pub(super) fn channels<'w, 'a>(command: &Command, words: &'w [&'a [u8]]) -> (&'w [&'a [u8]], bool) {
    let (names, are_patterns) = match command.handler {
        Handler::Connection(Subscribe(space)) => (words.get(1..), space == Space::Patterns),
        _ if matches!(command.name, "publish" | "spublish") => (words.get(1..=1), false),
        _ => (None, false),
    };
    (names.unwrap_or_default(), are_patterns)
}

fn of_first_and_other_keys(command: &Command, words: &[&[u8]]) -> (Need, Need) {
    let need = match command.name {
        "blmove" | "brpoplpush" | "lmove" | "rename" | "renamenx" | "rpoplpush" | "smove" => {
            return (BOTH, WRITE);
        }
        "copy" | "sort" => return (READ, WRITE),
        "zrangestore" => return (WRITE, READ),
        _ if matches!(command.keys, Keys::DestinationAndCounted | Keys::DestinationAndRest) => {
            return (WRITE, READ);
        }
        "set" if words.iter().skip(3).any(|word| is_keyword(word, "GET")) => BOTH,
        "xreadgroup" => READ,
        "exists" | "hexists" | "hlen" | "hstrlen" | "llen" | "scard" | "sismember" | "strlen"
        | "touch" | "type" | "watch" | "xlen" | "zcard" => ANY,
        name if only_writes(name) => WRITE,
        _ if command.flags.contains(Flags::READ) => READ,
        _ => BOTH,
    };
    (need, need)
}

#[rustfmt::skip]
fn only_writes(name: &str) -> bool {
    matches!(
        name,
        "del" | "delex" | "expire" | "expireat" | "persist" | "pexpire" | "pexpireat" | "unlink"
        | "append" | "mset" | "msetex" | "msetnx" | "psetex" | "set" | "setex" | "setnx"
        | "setrange" | "hdel" | "hexpire" | "hexpireat" | "hmset" | "hpersist" | "hpexpire"
        | "hpexpireat" | "hset" | "hsetex" | "hsetnx" | "linsert" | "lpush" | "lpushx" | "lrem"
        | "lset" | "ltrim" | "rpush" | "rpushx" | "sadd" | "srem" | "zadd" | "zrem"
        | "zremrangebylex" | "zremrangebyrank" | "zremrangebyscore" | "xack" | "xackdel" | "xadd"
        | "xautoclaim" | "xcfgset" | "xclaim" | "xdel" | "xdelex" | "xgroup|create"
        | "xgroup|createconsumer" | "xgroup|delconsumer" | "xgroup|destroy" | "xgroup|setid"
        | "xnack" | "xsetid" | "xtrim" | "mq.cancel" | "mq.retention" | "mq.schedule"
    )
}
