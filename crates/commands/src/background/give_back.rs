//! Gives back the elements of a pop whose reply reached no client.
//!
//! The elements are read from that reply, which the pop's receipt holds anyway. So a pop stores
//! only where they came from.

use prost::Message;
use resp::Value;

use crate::command::{Context, Popped, Source};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::sharding::{self, Envelope, Returned, Route, slot_of};
use crate::time::Millis;
use crate::types::{list, sorted_set};

/// How many elements went back, and how many had nowhere to go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GivenBack {
    pub returned: u64,
    pub dropped: u64,
}

impl std::ops::AddAssign for GivenBack {
    fn add_assign(&mut self, more: Self) {
        self.returned += more.returned;
        self.dropped += more.dropped;
    }
}

/// Undoes pops, given what [`Context::take_popped`] said of each, and its reply. They count as one
/// command, which neither a full disk nor a user's rights can refuse.
pub fn give_back<'p>(
    ctx: &mut Context,
    pops: impl IntoIterator<Item = (&'p [u8], &'p [u8])>,
) -> store::Result<GivenBack> {
    ctx.begin_command(0);
    let mut total = GivenBack::default();
    for (popped, reply) in pops {
        let popped = Popped::decode(popped).map_err(store::Error::damaged)?;
        let words = words_in(reply.get(popped.elements_at as usize..).unwrap_or_default());
        let returned =
            ctx.attempt("give back", &popped.key, |ctx| restore(ctx, &popped, &words))?;
        let returned = returned.unwrap_or(0);
        total += GivenBack { returned, dropped: count(&popped, &words) - returned };
    }
    Ok(total)
}

/// Puts the elements of one pop back, and returns how many went back.
fn restore(ctx: &mut Context, popped: &Popped, words: &[Vec<u8>]) -> Result<u64> {
    let Some(db) = keyspace::database_number(ctx, popped.database_id)? else { return Ok(0) };
    ctx.select(db);
    put_back(ctx, popped, words)
}

/// The same, in the selected database. If the key's slot has moved, the elements follow it.
pub(super) fn put_back(ctx: &mut Context, popped: &Popped, words: &[Vec<u8>]) -> Result<u64> {
    if !ctx.serves(&popped.key)? {
        let state = ctx.shard_state()?;
        let to = match state.route(slot_of(&popped.key)) {
            Route::Shard(owner) => owner,
            _ => &state.name,
        };
        let returned = Some(Returned { popped: popped.encode_to_vec(), words: words.to_vec() });
        ctx.send(
            sharding::Kind::Letter,
            Envelope { to: to.to_owned(), returned, ..Envelope::default() },
        )?;
        return Ok(count(popped, words));
    }
    let (key, deadline) = (&popped.key[..], Millis::from_stored(popped.deadline));
    let kind = keyspace::kind_of(ctx, key)?;
    if kind.map_or_else(|| ctx.has_passed(deadline), |kind| kind != kind_of(popped)) {
        return Ok(0);
    }
    let returned = match popped.source() {
        Source::SortedSet => sorted_set::give_back(ctx, key, words)?,
        end => list::give_back(ctx, key, end == Source::Head, words)?,
    };
    // The pop had emptied the key, and so taken its deadline too.
    if kind.is_none() && deadline.is_some() {
        let header = keyspace::header_of(ctx, key)?.ok_or_else(Error::no_such_key)?;
        keyspace::set_deadline(ctx, key, header, deadline)?;
    }
    Ok(returned)
}

fn count(popped: &Popped, words: &[Vec<u8>]) -> u64 {
    words.len() as u64 / if kind_of(popped) == Kind::SortedSet { 2 } else { 1 }
}

fn kind_of(popped: &Popped) -> Kind {
    if popped.source() == Source::SortedSet { Kind::SortedSet } else { Kind::List }
}

/// The strings and doubles in some encoded values, in order, whatever arrays they are in.
fn words_in(mut encoded: &[u8]) -> Vec<Vec<u8>> {
    fn collect(value: Value, words: &mut Vec<Vec<u8>>) {
        match value {
            Value::Array(items) => items.into_iter().for_each(|item| collect(item, words)),
            Value::Bulk(word) | Value::Double(word) => words.push(word),
            _ => {}
        }
    }
    let mut words = Vec::new();
    while let Ok(Some((value, len))) = Value::decode(encoded) {
        collect(value, &mut words);
        encoded = &encoded[len..];
    }
    words
}
