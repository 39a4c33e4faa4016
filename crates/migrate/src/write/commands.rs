//! The commands that add a part to a key.

use anyhow::{Result, ensure};
use resp::MAX_ARGUMENT_BYTES;

use crate::client::{Refused, Words, words};
use crate::part::{Id, Part, Pending};

/// Commands whose arguments after the key may be joined into one command.
pub const VARIADIC: [&[u8]; 4] = [b"HSET", b"RPUSH", b"SADD", b"ZADD"];

/// What a word takes on the wire beside its bytes, at most.
const WORD_BYTES: usize = 16;

pub fn size_of(words: &[Vec<u8>]) -> usize {
    words.iter().map(|word| word.len() + WORD_BYTES).sum()
}

/// Returns the size of the item that the part is, or ends. Refuses one too large for raftmq.
pub fn check_size(part: &Part) -> Result<usize> {
    let size = match part {
        Part::Text { offset, bytes } => *offset as usize + bytes.len(),
        Part::Element { bytes, .. } | Part::Member(bytes) => bytes.len(),
        Part::Scored { member, .. } => member.len(),
        Part::Field { name, value, .. } => name.len() + value.len(),
        Part::Entry { fields, .. } => size_of(fields),
        _ => 0,
    };
    let limit = MAX_ARGUMENT_BYTES >> 20;
    ensure!(size <= MAX_ARGUMENT_BYTES, Refused(format!("it has an item of over {limit} MiB")));
    Ok(size)
}

pub fn commands(key: &[u8], part: Part) -> Vec<Words> {
    let command = match part {
        Part::Text { offset: 0, bytes } => words!["SET", key, bytes],
        Part::Text { bytes, .. } => words!["APPEND", key, bytes],
        Part::Element { bytes, .. } => vec!["RPUSH".into(), key.into(), bytes],
        Part::Member(member) => words!["SADD", key, member],
        Part::Scored { member, score } => {
            words!["ZADD", key, format!("{:e}", f64::from_bits(score)), member]
        }
        Part::Field { name, value, deadline: None } => vec!["HSET".into(), key.into(), name, value],
        Part::Field { name, value, deadline: Some(deadline) } => {
            // Redis 7.4 has no `HSETEX`.
            return vec![
                words!["HSET", key, name, value],
                words!["HPEXPIREAT", key, deadline.to_string(), "FIELDS", "1", name],
            ];
        }

        // No other command makes a stream without giving it an id.
        Part::Stream => {
            return vec![
                words!["XGROUP", "CREATE", key, "none", "0", "MKSTREAM"],
                words!["XGROUP", "DESTROY", key, "none"],
            ];
        }
        Part::Group { name, cursor } => words!["XGROUP", "CREATE", key, name, cursor.to_string()],
        Part::Consumer { group, name } => words!["XGROUP", "CREATECONSUMER", key, group, name],
        Part::Entry { id, fields, pending } => return entry(key, id, fields, pending),
        // Only an entry that exists can become pending, so add a placeholder and then remove it.
        // Trimming, unlike `XDEL`, leaves the stream able to compute its groups' lag.
        Part::Gone { id, leads, pending } => {
            let mut commands = entry(key, id, words!["", ""], pending);
            commands.push(match leads {
                true => words!["XTRIM", key, "MAXLEN", "0"],
                false => words!["XDEL", key, id.to_string()],
            });
            return commands;
        }
        Part::LastId(id) => words!["XSETID", key, id.to_string()],
        Part::EntriesAdded { last_id, count } => {
            words!["XSETID", key, last_id.to_string(), "ENTRIESADDED", count.to_string()]
        }
        Part::MaxDeleted { last_id, id } => {
            words!["XSETID", key, last_id.to_string(), "MAXDELETEDID", id.to_string()]
        }
        Part::EntriesRead { group, cursor, count } => {
            let (cursor, count) = (cursor.to_string(), count.to_string());
            words!["XGROUP", "SETID", key, group, cursor, "ENTRIESREAD", count]
        }
        Part::Idempotence { seconds, size } => {
            let (seconds, size) = (seconds.to_string(), size.to_string());
            words!["XCFGSET", key, "IDMP-DURATION", seconds, "IDMP-MAXSIZE", size]
        }
        Part::Idempotent { producer, message, id } => {
            words!["XIDMPRECORD", key, producer, message, id.to_string()]
        }
        // Settings wait until the key has its own name.
        Part::Policy { .. } | Part::Paused(_) | Part::Retention(_) | Part::LeftBehind(_) => {
            return Vec::new();
        }
    };
    vec![command]
}

fn entry(key: &[u8], id: Id, fields: Words, pending: Vec<Pending>) -> Vec<Words> {
    let id = id.to_string();
    let mut add = words!["XADD", key, id];
    add.extend(fields);
    let claims = pending.into_iter().map(|Pending { group, owner, deliveries, delivered_at }| {
        let time = delivered_at.0.to_string();
        let mut claim = match owner {
            Some(owner) => words!["XCLAIM", key, group, owner, "0", id, "JUSTID", "TIME", time],
            None => words!["XNACK", key, group, "FAIL", "IDS", "1", id],
        };
        claim.extend(words!["RETRYCOUNT", deliveries.to_string(), "FORCE"]);
        claim
    });
    [add].into_iter().chain(claims).collect()
}
