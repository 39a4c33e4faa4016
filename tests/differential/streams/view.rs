//! Takes out of stream replies what the two servers need not agree on.

use std::time::SystemTime;

use testkit::Value;

use crate::case::Command;

/// The generator's idle times are multiples of this many milliseconds, and a case takes far less.
const TIME_STEP: i64 = 1_000_000;
/// No idle time that the generator asks for comes near this, and every reading of the clock does.
const YEAR: i64 = 365 * 24 * 3600 * 1000;

fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().expect("the clock is before 1970").as_millis() as i64
}

/// The number of entries that two trims removed together. It is larger on a side whose approximate
/// trim removed more than an exact one would.
pub fn total_trimmed(_: &[Command], replies: Vec<Value>) -> Vec<Value> {
    match replies[..] {
        [Value::Integer(first), Value::Integer(second)] => vec![Value::Integer(first + second)],
        _ => replies,
    }
}

pub fn without_clock(commands: &[Command], mut replies: Vec<Value>) -> Vec<Value> {
    for (command, reply) in commands.iter().zip(&mut replies) {
        visit(reply, &mut |value| {
            hide_generated_id(value);
            match command[0].as_str() {
                "XINFO" => {
                    fields(value).for_each(|(name, value)| normalise_field(&name, value));
                    round_delivery_time(value);
                }
                "XPENDING" | "XREADGROUP" => round_delivery_time(value),
                _ => {}
            }
        });
    }
    replies
}

/// Calls `change` on every value inside `value`, and then on itself.
fn visit(value: &mut Value, change: &mut impl FnMut(&mut Value)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        Value::Map(pairs) => pairs.iter_mut().for_each(|(_, item)| visit(item, change)),
        _ => {}
    }
    change(value);
}

/// The names and values of a map, in either protocol.
fn fields(value: &mut Value) -> impl Iterator<Item = (Vec<u8>, &mut Value)> {
    let pairs: Vec<(&mut Value, &mut Value)> = match value {
        Value::Map(pairs) => pairs.iter_mut().map(|(name, value)| (name, value)).collect(),
        Value::Array(items) => {
            items.as_chunks_mut().0.iter_mut().map(|[name, value]| (name, value)).collect()
        }
        _ => Vec::new(),
    };
    pairs.into_iter().filter_map(|(name, value)| match name {
        Value::Bulk(name) => Some((name.clone(), value)),
        _ => None,
    })
}

fn normalise_field(name: &[u8], value: &mut Value) {
    let Value::Integer(number) = value else { return };
    match name {
        b"radix-tree-keys" | b"radix-tree-nodes" => *number = 0,
        b"idle" | b"inactive" | b"seen-time" | b"active-time" => round_time(number),
        // Redis goes below zero when `XSETID` lowers the count of entries added.
        b"lag" => *number = (*number).max(0),
        _ => {}
    }
}

/// In every list of pending entries, an item ends with its time and its delivery count.
fn round_delivery_time(value: &mut Value) {
    if let Value::Array(items) = value
        && let [Value::Bulk(_), .., Value::Integer(time), Value::Integer(_)] = &mut items[..]
    {
        round_time(time);
    }
}

/// Rounds an idle time, or how long ago a moment was. The -1 that means "never" stays.
fn round_time(time: &mut i64) {
    if *time >= 0 {
        let span = if *time > YEAR { now() - *time } else { *time };
        *time = (span + TIME_STEP / 2) / TIME_STEP;
    }
}

fn hide_generated_id(value: &mut Value) {
    if let Value::Bulk(text) = value
        && let Some((ms, _)) = str::from_utf8(text).ok().and_then(|text| text.split_once('-'))
        && ms.parse::<i64>().is_ok_and(|ms| ms.abs_diff(now()) < YEAR as u64)
    {
        *text = b"<generated>".to_vec();
    }
}
