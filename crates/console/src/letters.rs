//! Reads the dead letters in one stream, and sorts them by where they came from and why.

use commands::queues::{Origin, origin_of};
use commands::throughput::QueueId;

use crate::messages::{Cursor, Message, Source};
use crate::view::format::excerpt;
use crate::view::url::{Params, Url};
use crate::visit::{Result, Visit};

pub const BATCH_LETTERS: usize = 500;
const MAX_REASON_LETTERS: usize = 120;
/// A longer number in a reason is taken for an id. A shorter one may be a status, such as 503.
const MAX_CODE_DIGITS: usize = 3;

pub struct Letter {
    /// With the message's own fields only.
    pub message: Message,
    pub cause: Cause,
    pub original_id: String,
    pub reason: Vec<u8>,
    pub deliveries: String,
    pub consumer: Vec<u8>,
}

/// What letters are grouped by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    pub source: Vec<u8>,
    pub group: Vec<u8>,
    pub reason: String,
}

impl Letter {
    /// `None` if the entry is no dead letter.
    pub fn of(mut message: Message) -> Option<Self> {
        let Origin { own_fields, source, id, group, deliveries, reason, consumer } =
            origin(&message)?;
        let cause =
            Cause { source: source.to_vec(), group: group.to_vec(), reason: generalized(reason) };
        let [original_id, deliveries] =
            [id, deliveries].map(|text| excerpt(text, MAX_REASON_LETTERS));
        let (reason, consumer) = (reason.to_vec(), consumer.to_vec());
        message.fields.truncate(own_fields);
        Some(Self { message, cause, original_id, reason, deliveries, consumer })
    }
}

pub fn is_letter(message: &Message) -> bool {
    origin(message).is_some()
}

fn origin(message: &Message) -> Option<Origin<'_>> {
    origin_of(&Vec::from_iter(message.fields.iter().map(|[name, value]| [&name[..], &value[..]])))
}

impl Cause {
    /// `page`, showing only the letters of this cause.
    pub fn narrow(&self, page: &Url) -> Url {
        page.with("source", &self.source).with("group", &self.group).with("reason", &self.reason)
    }

    /// Whether it has each of the parts that the address names.
    pub fn is_chosen(&self, query: &Params) -> bool {
        let parts =
            [("source", &*self.source), ("group", &self.group), ("reason", self.reason.as_bytes())];
        parts.into_iter().all(|(name, own)| query.get(name).is_none_or(|chosen| chosen == own))
    }
}

/// The first line of a reason, without what differs from one message to the next.
fn generalized(reason: &[u8]) -> String {
    let line = reason.trim_ascii().split(|byte| *byte == b'\n').next().unwrap_or_default();
    let line = excerpt(line.trim_ascii(), 2 * MAX_REASON_LETTERS);
    let word = |word: &str| {
        let core = word.trim_end_matches(|it: char| !it.is_alphanumeric());
        match core.matches(|it: char| it.is_ascii_digit()).count() > MAX_CODE_DIGITS {
            true => format!("#{}", &word[core.len()..]),
            false => word.to_owned(),
        }
    };
    let words = line.split_inclusive(|it: char| !it.is_alphanumeric() && it != '-');
    excerpt(words.map(word).collect::<String>().as_bytes(), MAX_REASON_LETTERS)
}

/// The page of a stream's letters, narrowed as `query` is.
pub fn page(stream: &QueueId, query: &Params) -> Url {
    let parts = query.pairs().filter(|(name, _)| ["source", "group", "reason"].contains(name));
    parts.fold(Url::of("/letters", stream), |url, (name, value)| url.with(name, value))
}

/// The id of the stream's last entry. An action goes no further than this, so it affects what it has said.
pub async fn last_id(visit: &Visit<'_>, stream: &QueueId) -> Result<Option<String>> {
    let last = Cursor::new(visit, stream, Source::Stream, true, "").batch(1).await?.pop();
    Ok(last.map(|entry| entry.id))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reasons_that_differ_only_in_an_id_are_one() {
        let reasons = [
            "card declined for order 10442.\r\n  at charge()",
            "no user 3f2a9c1e-77b0-4c1d-8e55-0a1b2c3d4e5f: HTTP 404",
        ];
        let expected = ["card declined for order #.", "no user #: HTTP 404"];
        assert_eq!(reasons.map(|reason| generalized(reason.as_bytes())), expected);
    }
}
