//! One command's part of the reply to `COMMAND INFO`.

use std::fmt::Display;

use resp::Reply;

use super::tips::tips;
use crate::command::{Categories, Command, Flags, Keys, Row};

pub(super) fn write(command: &Row, reply: &mut Reply) {
    reply.array(10);
    reply.bulk(command.name);
    reply.integer(command.arity);
    write_set(&flags(command), "", reply);
    let first_last_step = match command.keys {
        Keys::None | Keys::Counted(_) | Keys::CountedWithValues | Keys::Streams(_) => [0, 0, 0],
        Keys::DestinationAndCounted | Keys::FirstAndOption(_) | Keys::Sorted { .. } => [1, 1, 1],
        Keys::Pair | Keys::Peers => [1, 2, 1],
        Keys::WithValues => [1, -1, 2],
        Keys::BeforeTimeout => [1, -2, 1],
        Keys::At(index) => [index as i64, index as i64, 1],
        Keys::From(index) | Keys::DestinationAndRest(index) => [index as i64, -1, 1],
    };
    for number in first_last_step {
        reply.integer(number);
    }
    write_set(&command.categories.names(), "@", reply);
    let tips = tips(command.name);
    reply.set(tips.len());
    tips.iter().for_each(|tip| reply.bulk(tip));
    write_key_specifications(command, reply);
    match command.subcommands().count() {
        0 => reply.set(0),
        count => reply.array(count),
    }
    for subcommand in command.subcommands() {
        write(subcommand, reply);
    }
}

fn flags(command: &Row) -> Vec<&'static str> {
    let has = |flag| command.flags.contains(flag);
    those_that_apply([
        ("write", has(Flags::WRITE)),
        ("readonly", has(Flags::READ)),
        ("denyoom", has(Flags::ADDS_DATA)),
        ("admin", has(Flags::ADMIN)),
        ("pubsub", command.categories.contains(Categories::PUBSUB)),
        ("blocking", command.may_block()),
        ("fast", has(Flags::FAST)),
        ("no_auth", has(Flags::NO_AUTH)),
        ("movablekeys", command.keys.are_movable()),
    ])
}

fn those_that_apply<const N: usize>(names: [(&'static str, bool); N]) -> Vec<&'static str> {
    names.into_iter().filter_map(|(name, applies)| applies.then_some(name)).collect()
}

fn write_set(names: &[impl Display], prefix: &str, reply: &mut Reply) {
    reply.set(names.len());
    for name in names {
        reply.simple(format!("{prefix}{name}"));
    }
}

fn write_key_specifications(command: &Command, reply: &mut Reply) {
    let parts: &[Keys] = match command.keys {
        Keys::None => &[],
        Keys::Pair => &[Keys::At(1), Keys::At(2)],
        Keys::DestinationAndCounted => &[Keys::At(1), Keys::Counted(2)],
        Keys::DestinationAndRest(index) => &[Keys::At(index), Keys::From(index + 1)],
        Keys::Sorted { .. } => &[Keys::At(1)],
        keys @ Keys::FirstAndOption(_) => &[Keys::At(1), keys],
        keys => &[keys],
    };
    let unknown = match command.keys {
        Keys::Sorted { stores } => 1 + usize::from(stores),
        _ => 0,
    };
    reply.set(parts.len() + unknown);
    parts.iter().for_each(|keys| write_key_specification(command, *keys, reply));
    (0..unknown).for_each(|_| write_unknown_key_specification(command, reply));
}

/// For keys that no fixed rule finds.
fn write_unknown_key_specification(command: &Command, reply: &mut Reply) {
    open_key_specification(command, reply);
    open_step("begin_search", "unknown", 0, reply);
    open_step("find_keys", "unknown", 0, reply);
}

fn write_key_specification(command: &Command, keys: Keys, reply: &mut Reply) {
    let step = if matches!(keys, Keys::WithValues | Keys::CountedWithValues) { 2 } else { 1 };
    let range = |last, limit| ("range", [("lastkey", last), ("keystep", step), ("limit", limit)]);
    let counted = ("keynum", [("keynumidx", 0), ("firstkey", 1), ("keystep", step)]);
    let (start, (search, parameters)) = match keys {
        Keys::At(start) => (start, range(0, 0)),
        Keys::From(start) => (start, range(-1, 0)),
        Keys::BeforeTimeout => (1, range(-2, 0)),
        Keys::Streams(start) => (start, range(-1, 2)),
        Keys::FirstAndOption(_) => (3, range(0, 0)),
        Keys::Peers => (1, range(1, 0)),
        Keys::WithValues => (1, range(-1, 0)),
        Keys::Counted(start) => (start, counted),
        Keys::CountedWithValues => (1, counted),
        Keys::None
        | Keys::Pair
        | Keys::DestinationAndCounted
        | Keys::DestinationAndRest(_)
        | Keys::Sorted { .. } => return,
    };
    open_key_specification(command, reply);
    let keyword = match keys {
        Keys::Streams(_) => Some("STREAMS"),
        Keys::FirstAndOption(keyword) => Some(keyword),
        _ => None,
    };
    if let Some(keyword) = keyword {
        open_step("begin_search", "keyword", 2, reply);
        reply.bulk("keyword");
        reply.bulk(keyword);
        reply.bulk("startfrom");
    } else {
        open_step("begin_search", "index", 1, reply);
        reply.bulk("index");
    }
    reply.integer(start);

    open_step("find_keys", search, 3, reply);
    for (name, value) in parameters {
        reply.bulk(name);
        reply.integer(value);
    }
}

/// Begins a specification. Its two steps must follow.
fn open_key_specification(command: &Command, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("flags");
    let writes =
        command.flags.contains(Flags::WRITE) || (command.runs_script() && command.runs_on_leader());
    let flags: &[&str] = if writes { &["RW", "access", "update"] } else { &["RO", "access"] };
    write_set(flags, "", reply);
}

/// Begins one step of the search for keys. Its `parameters` pairs must follow.
fn open_step(step: &str, kind: &str, parameters: usize, reply: &mut Reply) {
    reply.bulk(step);
    reply.map(2);
    reply.bulk("type");
    reply.bulk(kind);
    reply.bulk("spec");
    reply.map(parameters);
}
