//! `MQ.POLICY` and `MQ.RETENTION`. Each changes the settings that it names, and leaves the others.

use bytes::Bytes;
use resp::Reply;

use super::at_least;
use crate::command::args::is_keyword;
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::types::stream::handlers::open_group;
use crate::types::stream::header::Stream;
use crate::types::stream::mq::{Rules, Settings};

const POLICY: &[&str] = &["ACKWAIT", "BACKOFF", "MAXDELIVER", "DEADLETTER", "CONSUMERTTL"];
const RETENTION: &[&str] = &["ACKED", "MAXAGE", "MAXLEN"];

/// A setting, and its new value unless it is to be cleared.
type Change<'a> = (&'static str, Option<&'a [u8]>);

pub fn policy(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.take()?, args.take()?);
    let changes = parse_changes(args, POLICY)?;
    let (mut stream, mut group) = open_group(ctx, key, name)?;
    let mut settings = group.settings(&ctx.txn)?;
    if changes.is_empty() {
        write_policy(&settings, reply);
        return Ok(());
    }
    for (setting, value) in changes {
        let Settings { policy, dead_letter_key } = &mut settings;
        match (setting, value) {
            ("MAXDELIVER" | "DEADLETTER", None) => {
                (policy.max_deliveries, *dead_letter_key) = (None, None);
            }
            ("DEADLETTER", key) => *dead_letter_key = key.map(Bytes::copy_from_slice),
            ("MAXDELIVER", _) => policy.max_deliveries = number(1, setting, value)?,
            ("ACKWAIT", _) => policy.ack_wait = number(1, setting, value)?,
            ("BACKOFF", _) => policy.max_backoff = number(1, setting, value)?,
            _ => policy.consumer_ttl = number(1, setting, value)?,
        }
    }
    if stream.set_policy(ctx, &mut group, settings)? {
        // Under the new policy, blocked readers may be able to take entries that were released
        // earlier.
        ctx.touch(key);
        ctx.notify(Events::STREAM, "mq-policy", key)?;
    }
    reply.ok();
    Ok(())
}

pub fn retention(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let changes = parse_changes(args, RETENTION)?;
    let mut stream = Stream::open_existing(ctx, key)?;
    let mut rules = stream.retention_rules();
    if changes.is_empty() {
        let Rules { acked, max_age, max_len } = rules;
        let numbers = [("acked", acked.then_some(1)), ("maxage", max_age), ("maxlen", max_len)];
        write_numbers(&numbers, 0, reply);
        return Ok(());
    }
    for (setting, value) in changes {
        match setting {
            "ACKED" => rules.acked = value.is_some(),
            "MAXAGE" => rules.max_age = number(1, setting, value)?,
            _ => rules.max_len = number(0, setting, value)?,
        }
    }
    if rules != stream.retention_rules() {
        stream.set_retention(ctx, rules)?;
        keyspace::save(ctx, &stream);
        ctx.notify(Events::STREAM, "mq-retention", key)?;
    }
    reply.ok();
    Ok(())
}

/// Whatever is cleared comes first, so that `CLEAR ALL` with other options replaces every setting.
fn parse_changes<'a>(mut args: Args<'a>, settings: &[&'static str]) -> Result<Vec<Change<'a>>> {
    let named = |word: &[u8]| {
        settings.iter().copied().find(|setting| is_keyword(word, setting)).ok_or_else(|| {
            let known = settings.join(", ");
            Error::quoting("ERR unknown setting '{}'; there are {}", &[word, known.as_bytes()])
        })
    };
    let (mut cleared, mut set) = (Vec::new(), Vec::<Change>::new());
    while let Some(word) = args.take_optional() {
        if is_keyword(word, "CLEAR") {
            match args.take_optional() {
                Some(word) if is_keyword(word, "ALL") => cleared = settings.to_vec(),
                Some(word) => cleared.push(named(word)?),
                None => return Err(Error::new("ERR CLEAR needs the name of a setting, or ALL")),
            }
            continue;
        }
        let setting = named(word)?;
        if set.iter().any(|(earlier, _)| *earlier == setting) {
            return Err(Error::new(format!("ERR {setting} specified multiple times")));
        }
        let value = if setting == "ACKED" { Some(word) } else { args.take_optional() };
        let value = value.ok_or_else(|| Error::new(format!("ERR {setting} needs a value")))?;
        set.push((setting, Some(value)));
    }
    Ok(cleared.into_iter().map(|setting| (setting, None)).chain(set).collect())
}

fn number(min: u64, setting: &str, value: Option<&[u8]>) -> Result<Option<u64>> {
    value.map(|value| at_least(min, value, setting)).transpose()
}

fn write_policy(Settings { policy, dead_letter_key }: &Settings, reply: &mut Reply) {
    let numbers = [
        ("ackwait", policy.ack_wait),
        ("backoff", policy.max_backoff),
        ("consumerttl", policy.consumer_ttl),
        ("maxdeliver", policy.max_deliveries),
    ];
    write_numbers(&numbers, usize::from(dead_letter_key.is_some()), reply);
    if let Some(key) = dead_letter_key {
        reply.bulk("deadletter");
        reply.bulk(key);
    }
}

/// Begins a map with the numbers that are set. The caller must write `more` pairs after them.
fn write_numbers(numbers: &[(&str, Option<u64>)], more: usize, reply: &mut Reply) {
    let set = numbers.iter().filter_map(|(name, number)| Some((name, (*number)?)));
    reply.map(set.clone().count() + more);
    for (name, number) in set {
        reply.bulk(name);
        reply.integer(number);
    }
}
