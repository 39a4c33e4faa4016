//! What `SCAN` and its kin share.
//!
//! Names are stored in the order of a seeded 64-bit hash, and a cursor is the hash to go on from.
//! So it needs no state, and means the same on every node.

use bytes::Bytes;
use resp::Reply;

use crate::limits::MAX_OUTPUT_BYTES;
use crate::{Args, Error, Result, glob};

const DEFAULT_COUNT: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scan<'a> {
    /// The lowest hash to visit.
    pub(crate) cursor: u64,
    /// The type that `SCAN` was asked for.
    pub(crate) kind: Option<&'a [u8]>,
    /// Whether `HSCAN` was asked for names alone.
    pub(crate) no_values: bool,
    pattern: Option<&'a [u8]>,
    count: u64,
}

/// What is scanned, which decides the options.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Subject {
    Keys,
    Fields,
    Members,
}

impl<'a> Scan<'a> {
    /// Redis checks the cursor before it looks at the key, and the options afterwards.
    pub(crate) fn parse_cursor(text: &[u8]) -> Result<u64> {
        let number = str::from_utf8(text.trim_ascii_start()).ok().and_then(|it| it.parse().ok());
        number.ok_or_else(|| Error::new("ERR invalid cursor"))
    }

    /// Parses `[MATCH pattern] [COUNT count]`, and `[TYPE type]` for a scan `of_keys`.
    pub(crate) fn parse(cursor: u64, args: Args<'a>, of_keys: bool) -> Result<Self> {
        Self::parse_of(if of_keys { Subject::Keys } else { Subject::Members }, cursor, args)
    }

    /// Parses `[MATCH pattern] [COUNT count] [NOVALUES]`.
    pub(crate) fn parse_of_hash(cursor: u64, args: Args<'a>) -> Result<Self> {
        Self::parse_of(Subject::Fields, cursor, args)
    }

    fn parse_of(subject: Subject, cursor: u64, mut args: Args<'a>) -> Result<Self> {
        let mut scan =
            Self { cursor, kind: None, no_values: false, pattern: None, count: DEFAULT_COUNT };
        while !args.is_empty() {
            if let Some(pattern) = args.option("MATCH") {
                scan.pattern = Some(pattern);
            } else if let Some(count) = args.option("COUNT") {
                let count = resp::parse_integer(count).ok_or_else(Error::not_an_integer)?;
                scan.count =
                    u64::try_from(count).ok().filter(|it| *it > 0).ok_or_else(Error::syntax)?;
            } else if subject == Subject::Keys
                && let Some(kind) = args.option("TYPE")
            {
                scan.kind = Some(kind);
            } else if args.flag("NOVALUES") {
                if subject != Subject::Fields {
                    return Err(Error::new("ERR NOVALUES option can only be used in HSCAN"));
                }
                scan.no_values = true;
            } else {
                return Err(Error::syntax());
            }
        }
        Ok(scan)
    }

    /// The reply for a key that does not exist.
    pub(crate) fn reply_empty(reply: &mut Reply) {
        reply.array(2);
        reply.bulk("0");
        reply.array(0);
    }

    /// Replies with the next page of `items`: hashes from the cursor on, in order, each with its
    /// name and anything else. `write` gets those that match, and says how many values it wrote.
    pub(crate) fn reply<T>(
        &self,
        items: impl Iterator<Item = Result<(u64, Bytes, T)>>,
        reply: &mut Reply,
        mut write: impl FnMut(&mut Reply, &[u8], T) -> usize,
    ) -> Result<()> {
        let mut page = Reply::new(reply.protocol());
        let (mut visited, mut written, mut last_hash, mut next) = (0, 0, None, 0);
        for item in items {
            let (hash, name, rest) = item?;
            // A page never ends between two names with the same hash.
            if visited >= self.count && last_hash != Some(hash) {
                next = hash;
                break;
            }
            (visited, last_hash) = (visited + 1, Some(hash));
            if self.pattern.is_none_or(|pattern| glob::matches(pattern, &name)) {
                written += write(&mut page, &name, rest);
                if page.len() > MAX_OUTPUT_BYTES {
                    return Err(Error::output_too_large());
                }
            }
        }
        reply.array(2);
        reply.bulk(itoa::Buffer::new().format(next));
        reply.array(written);
        reply.raw(page.as_bytes());
        Ok(())
    }
}
