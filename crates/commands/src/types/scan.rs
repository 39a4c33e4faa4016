//! What `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share.
//!
//! Names are stored in the order of a seeded 64-bit hash, and a cursor is the first bits of the
//! hash to go on from. So it needs no state, and means the same on every node.
//!
//! Nodes that know only format 2 use the whole hash as the cursor, and during an upgrade a scan
//! may pass between the two kinds. Such a node takes a short cursor for a very low hash, so it
//! starts again and skips nothing. A cursor that is too large to be a short one is a whole hash.

use bytes::Bytes;
use resp::Reply;

use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::glob;

const DEFAULT_COUNT: u64 = 10;

/// Clients keep cursors in doubles, and Lua prints only 14 digits of those. That would allow 46
/// bits. But an older node uses the whole hash as its cursor, and among millions of names its first
/// cursors are below 2^46, so they would be mistaken for short ones.
const CURSOR_BITS: u32 = 31;
const DROPPED_BITS: u32 = u64::BITS - CURSOR_BITS;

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
    /// Returns the lowest hash to visit.
    pub(crate) fn parse_cursor(text: &[u8]) -> Result<u64> {
        let number = str::from_utf8(text.trim_ascii_start()).ok().and_then(|it| it.parse().ok());
        let cursor: u64 = number.ok_or_else(|| Error::new("ERR invalid cursor"))?;
        Ok(if cursor >> CURSOR_BITS == 0 { cursor << DROPPED_BITS } else { cursor })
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
        ctx: &Context,
        items: impl Iterator<Item = Result<(u64, Bytes, T)>>,
        reply: &mut Reply,
        mut write: impl FnMut(&mut Reply, &[u8], T) -> usize,
    ) -> Result<()> {
        let page = reply.open_array();
        let (written, next) = self.visit(items, |name, rest| {
            let values = write(reply, name, rest);
            ctx.check_output(reply).map(|()| values)
        })?;
        reply.insert_header(page, |reply| {
            reply.array(2);
            reply.bulk(itoa::Buffer::new().format(next));
            reply.array(written);
        });
        Ok(())
    }

    /// Returns how many values were written, and the next cursor.
    fn visit<T>(
        &self,
        items: impl Iterator<Item = Result<(u64, Bytes, T)>>,
        mut write: impl FnMut(&[u8], T) -> Result<usize>,
    ) -> Result<(usize, u64)> {
        let (mut visited, mut written, mut last_cursor, mut next) = (0, 0, None, 0);
        for item in items {
            let (hash, name, rest) = item?;
            let cursor = hash >> DROPPED_BITS;
            // A page never ends between two names with the same cursor.
            if visited >= self.count && last_cursor != Some(cursor) {
                next = cursor;
                break;
            }
            (visited, last_cursor) = (visited + 1, Some(cursor));
            if self.pattern.is_none_or(|pattern| glob::matches(pattern, &name)) {
                written += write(&name, rest)?;
            }
        }
        Ok((written, next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The page of one name that `cursor` gives, among names that are their own hashes.
    fn page(hashes: &[u64], cursor: u64) -> String {
        let from = Scan::parse_cursor(cursor.to_string().as_bytes()).unwrap();
        let scan = Scan { cursor: from, kind: None, no_values: false, pattern: None, count: 1 };
        let rest = hashes.iter().filter(|hash| **hash >= scan.cursor);
        let items = rest.map(|hash| Ok((*hash, format!("{hash:x}").into(), ())));
        let mut names = Vec::new();
        let write = |name: &[u8], ()| {
            names.push(name.escape_ascii().to_string());
            Ok(1)
        };
        let (_, next) = scan.visit(items, write).unwrap();
        format!(r#"["{next}", {names:?}]"#)
    }

    #[test]
    fn names_that_share_a_cursor_share_a_page() {
        let hashes = [1, 2, 0x2_0000_0000, 0x3_ffff_ffff, u64::MAX];
        assert_eq!(page(&hashes, 0), r#"["1", ["1", "2"]]"#);
        assert_eq!(page(&hashes, 1), r#"["2147483647", ["200000000", "3ffffffff"]]"#);
        assert_eq!(page(&hashes, 2147483647), r#"["0", ["ffffffffffffffff"]]"#);
    }

    #[test]
    fn a_whole_hash_from_an_older_node_goes_on_from_its_name() {
        let hashes = [1, 0x8000_0000, 0x4_0000_0001, 0x4_0000_0002];
        assert_eq!(page(&hashes, hashes[1]), r#"["2", ["80000000"]]"#);
        assert_eq!(page(&hashes, hashes[3]), r#"["0", ["400000002"]]"#);
    }
}
