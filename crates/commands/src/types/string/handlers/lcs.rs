//! `LCS`.

use resp::Reply;
use store::Purpose;

use crate::command::args::integer;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::types::string::subsequence::{Match, check_lengths, longest_common, table_bytes};
use crate::types::string::text::Text;

pub(super) fn lcs(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let texts = [open(ctx, args.take()?)?, open(ctx, args.take()?)?];
    let options = Options::parse(args)?;
    check_lengths(texts.each_ref().map(|text| text.as_ref().map_or(0, Text::len)))?;
    let [a, b] = texts.map(|text| text.map(|text| text.value(ctx)).transpose());
    let (a, b) = (a?.unwrap_or_default(), b?.unwrap_or_default());

    ctx.txn.reserve(Purpose::Gathered, table_bytes([a.len(), b.len()]))?;
    let matches = longest_common(&a, &b);
    let len: usize = matches.iter().map(|it| it.len).sum();
    if options.positions {
        reply.map(2);
        reply.bulk("matches");
        options.write_positions(matches, reply);
        reply.bulk("len");
        reply.integer(len);
    } else if options.only_len {
        reply.integer(len);
    } else {
        let stretches = matches.iter().rev().map(|it| &a[it.starts[0]..][..it.len]);
        reply.bulk(stretches.collect::<Vec<_>>().concat());
    }
    Ok(())
}

fn open<'k>(ctx: &mut Context, key: &'k [u8]) -> Result<Option<Text<'k>>> {
    if keyspace::kind_of(ctx, key)?.is_some_and(|kind| kind != Kind::String) {
        return Err(Error::new("ERR The specified keys must contain string values"));
    }
    Text::open(ctx, key)
}

#[derive(Default)]
struct Options {
    only_len: bool,
    positions: bool,
    min_match_len: usize,
    with_match_len: bool,
}

impl Options {
    fn parse(mut args: Args) -> Result<Self> {
        let mut it = Self::default();
        while !args.is_empty() {
            if args.flag("LEN") {
                it.only_len = true;
            } else if args.flag("IDX") {
                it.positions = true;
            } else if args.flag("WITHMATCHLEN") {
                it.with_match_len = true;
            } else {
                let len = integer(args.option("MINMATCHLEN").ok_or_else(Error::syntax)?)?;
                it.min_match_len = usize::try_from(len).unwrap_or(0);
            }
        }
        if it.only_len && it.positions {
            return Err(Error::new(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(it)
    }

    fn write_positions(&self, mut matches: Vec<Match>, reply: &mut Reply) {
        matches.retain(|it| it.len >= self.min_match_len);
        reply.array(matches.len());
        for Match { starts, len } in matches {
            reply.array(2 + usize::from(self.with_match_len));
            for start in starts {
                reply.array(2);
                reply.integer(start);
                reply.integer(start + len - 1);
            }
            if self.with_match_len {
                reply.integer(len);
            }
        }
    }
}
