//! `SLOWLOG`: the runs that this node's clients waited long for, not counting those that blocked.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use commands::node::SlowLog as Subcommand;
use commands::{Args, Error, Result};
use parking_lot::Mutex;
use resp::{Protocol, Reply, Request, Requests, Value};

use crate::clients::Card;
use crate::shared::Shared;
use crate::{info, relay, secrets};

/// These three are Redis's.
const MAX_ENTRIES: usize = 128;
const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 128;

/// Entries as they are sent, oldest first.
#[derive(Default)]
pub(crate) struct SlowLog(Mutex<VecDeque<Bytes>>);

impl SlowLog {
    /// `commands` are the frames that were answered together, after `took`.
    pub fn record<'a>(
        shared: &Shared,
        card: &Card,
        mut commands: impl Iterator<Item = resp::Arguments<'a>>,
        took: Duration,
    ) {
        if took < shared.config.slow_log_threshold {
            return;
        }
        let first = secrets::redact(&commands.next().unwrap_or_default());
        let shown = if first.len() > MAX_WORDS { MAX_WORDS - 1 } else { first.len() };
        let mut words: Vec<Vec<u8>> = first[..shown].iter().map(|word| shortened(word)).collect();
        for (more, what) in [(first.len() - shown, "arguments"), (commands.count(), "commands")] {
            words.extend((more > 0).then(|| format!("... ({more} more {what})").into_bytes()));
        }

        let (now, mut entry) = (info::unix_time(), Reply::new(Protocol::Resp2));
        entry.array(6);
        // The time makes an id that grows, and that no node has to ask another for.
        entry.integer(now.as_micros());
        entry.integer(now.as_secs());
        entry.integer(took.as_micros());
        entry.raw(Request::new(&words).frame());
        entry.bulk(card.peer.to_string());
        entry.bulk(&card.facts.lock().name);
        let mut entries = shared.slow_log.0.lock();
        entries.push_back(entry.into_bytes());
        if entries.len() > MAX_ENTRIES {
            entries.pop_front();
        }
    }

    /// This node's entries, each as one word. A reset drops them.
    pub fn report(&self, subcommand: Subcommand) -> Bytes {
        let mut entries = self.0.lock();
        if subcommand == Subcommand::Reset {
            entries.clear();
        }
        Request::new(entries.make_contiguous()).frame().clone()
    }
}

pub(crate) async fn answer(
    shared: &Shared,
    subcommand: Subcommand,
    args: Args<'_>,
    reply: &mut Reply,
) -> Result<()> {
    let count = match args.rest() {
        [] => 10,
        [count] => resp::parse_integer(count)
            .filter(|count| *count >= -1)
            .ok_or_else(|| Error::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    let answers = relay::ask_all(shared, Request::new(args.whole()).frame()).await;
    let mut entries: Vec<&[u8]> =
        answers.iter().flat_map(|answer| Requests::new(answer).flatten()).collect();
    match subcommand {
        Subcommand::Reset => reply.ok(),
        Subcommand::Len => reply.integer(entries.len()),
        Subcommand::Get => {
            // Decoded entries sort by their ids.
            entries.sort_by_cached_key(|entry| std::cmp::Reverse(Value::decode(entry).ok()));
            entries.truncate(usize::try_from(count).unwrap_or(usize::MAX));
            reply.array(entries.len());
            entries.into_iter().for_each(|entry| reply.raw(entry));
        }
    }
    Ok(())
}

fn shortened(word: &[u8]) -> Vec<u8> {
    match word.split_at_checked(MAX_WORD_BYTES) {
        Some((shown, rest @ [_, ..])) => {
            [shown, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
        }
        _ => word.to_vec(),
    }
}
