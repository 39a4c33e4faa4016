//! Gives back the elements of a pop whose reply reached no client.
//!
//! The elements are read from that reply, which the pop's receipt holds anyway. So a pop stores
//! only where they came from.

use prost::Message;
use resp::Value;

use crate::keyspace::Kind;
use crate::pop::{Popped, Source};
use crate::{Context, Error, Millis, Result, list, sorted_set};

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

impl Context<'_> {
    /// Takes what the last command popped, if it was a plain pop that got something. `reply_start`
    /// is where that command's reply began.
    pub fn take_popped(&mut self, reply_start: usize) -> Option<Vec<u8>> {
        let mut popped = self.popped.take()?;
        popped.elements_at -= reply_start as u64;
        Some(popped.encode_to_vec())
    }

    /// Undoes pops, given what [`Self::take_popped`] said of each, and its reply. They count as one
    /// command, which neither a full disk nor a user's rights can refuse.
    pub fn give_back<'p>(
        &mut self,
        pops: impl IntoIterator<Item = (&'p [u8], &'p [u8])>,
    ) -> store::Result<GivenBack> {
        self.begin_command(0);
        let mut total = GivenBack::default();
        for (popped, reply) in pops {
            let popped = Popped::decode(popped).map_err(store::Error::damaged)?;
            let words = words_in(reply.get(popped.elements_at as usize..).unwrap_or_default());
            let count = words.len() / if popped.kind() == Kind::SortedSet { 2 } else { 1 };
            let returned =
                self.attempt("give back", &popped.key, |it| it.restore(&popped, &words))?;
            let returned = returned.unwrap_or(0);
            total += GivenBack { returned, dropped: count as u64 - returned };
        }
        Ok(total)
    }

    /// Returns how many elements went back.
    fn restore(&mut self, popped: &Popped, words: &[Vec<u8>]) -> Result<u64> {
        let Some(db) = self.database_number(popped.database_id)? else { return Ok(0) };
        self.select(db);
        let (key, deadline) = (&popped.key[..], Millis::from_stored(popped.deadline));
        let kind = self.kind_of(key)?;
        if kind.map_or_else(|| self.has_passed(deadline), |kind| kind != popped.kind()) {
            return Ok(0);
        }
        let returned = match popped.source() {
            Source::SortedSet => sorted_set::give_back(self, key, words)?,
            end => list::give_back(self, key, end == Source::Head, words)?,
        };
        // The pop had emptied the key, and so taken its deadline too.
        if kind.is_none() && deadline.is_some() {
            let header = self.header(key)?.ok_or_else(Error::no_such_key)?;
            self.set_deadline(key, header, deadline)?;
        }
        Ok(returned)
    }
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
