//! `BITOP`.

use resp::Reply;

use crate::command::args::is_keyword;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::keyspace;
use crate::types::string::text::{Text, pieces};

/// Which bits of one byte are set in the first source, and in how many of the others.
#[derive(Clone, Copy)]
struct Tally {
    first: u8,
    in_any: u8,
    in_all: u8,
    in_several: u8,
    in_odd: u8,
}

type Operation = fn(Tally) -> u8;

const OPERATIONS: [(&str, Operation); 8] = [
    ("AND", |it| it.first & it.in_all),
    ("OR", |it| it.first | it.in_any),
    ("XOR", |it| it.first ^ it.in_odd),
    ("NOT", |it| !it.first),
    ("DIFF", |it| it.first & !it.in_any),
    ("DIFF1", |it| !it.first & it.in_any),
    ("ANDOR", |it| it.first & it.in_any),
    ("ONE", |it| (it.first ^ it.in_any) & !it.in_several),
];

impl Tally {
    fn new(first: u8) -> Self {
        Self { first, in_any: 0, in_all: u8::MAX, in_several: 0, in_odd: 0 }
    }

    fn add(&mut self, byte: u8) {
        self.in_several |= self.in_any & byte;
        self.in_any |= byte;
        self.in_all &= byte;
        self.in_odd ^= byte;
    }
}

pub(super) fn bitop(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (word, destination, keys) = (args.take()?, args.take()?, args.rest());
    let operation = OPERATIONS.into_iter().find(|(name, _)| is_keyword(word, name));
    let (name, operation) = operation.ok_or_else(Error::syntax)?;
    let needed = match (name, keys.len()) {
        ("NOT", 2..) => Some("a single source key"),
        ("DIFF" | "DIFF1" | "ANDOR", 1) => Some("at least two source keys"),
        _ => None,
    };
    if let Some(needed) = needed {
        return Err(Error::new(format!("ERR BITOP {name} must be called with {needed}.")));
    }
    ctx.reserve_keys(keys.len())?;
    let sources = keys.iter().map(|key| Text::open(ctx, key)).collect::<Result<Vec<_>>>()?;
    let len = sources.iter().flatten().map(Text::len).max().unwrap_or(0);

    let mut result = Vec::with_capacity(len);
    for piece in pieces(0..len) {
        // Missing and short sources all read as zeros, so one of them stands for the rest.
        let reaches =
            |source: &&Option<Text>| source.as_ref().is_some_and(|it| it.len() > piece.start);
        let others =
            sources[1..].iter().filter(reaches).chain(sources[1..].iter().find(|it| !reaches(it)));
        let read = |source: &Option<Text>| match source {
            Some(text) => text.read_padded(ctx, piece.clone()),
            None => Ok(vec![0; piece.len()]),
        };
        let mut tallies = Vec::from_iter(read(&sources[0])?.into_iter().map(Tally::new));
        for other in others {
            tallies.iter_mut().zip(read(other)?).for_each(|(tally, byte)| tally.add(byte));
        }
        result.extend(tallies.into_iter().map(operation));
    }
    reply.integer(len);
    if len == 0 {
        return keyspace::delete(ctx, destination).map(drop);
    }
    let mut text = Text::from(keyspace::replace(ctx, destination)?);
    text.replace(ctx, &result)?;
    text.save_as(ctx, "set")
}
