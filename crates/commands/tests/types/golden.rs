//! Runs the files in each type's `scripts/`. `UPDATE_GOLDENFILES=1` rewrites their expected output.
//!
//! ```text
//! > COMMAND …         runs a command; "" is an empty word, and 1..3 stands for 1 2 3
//!                     `…` is one word, in which ¶ stands for a line break
//! [cost] > COMMAND …  also says whether it wrote and whether it woke waiters
//! [quiet] > COMMAND … shows nothing, and requires that it succeeds
//! [events] …          also lists the keyspace events that a command or a sweep published
//! > MULTI … ; …       runs commands as a transaction, and shows the reply of EXEC
//! > … PAYLOAD …       PAYLOAD is the reply of the last DUMP or FUNCTION DUMP
//! retry               runs the last blocked command again, as a wake-up would
//! fill KEY FROM TO    appends the entries FROM-0 to TO-0 to a stream
//! sweep LIMIT         deletes expired keys and runs timers, as the leader does between commands
//! at MS               sets the time and sweeps; with [cost], says whether that wrote and woke
//! wait                makes the last blocked command known to sweeps, until
//! hang_up             its client goes
//! new_leader          forgets what only a leader knows
//! clock MS            sets the time, which starts at 1000000
//! rewind MS           sets it back, as the leader does when the clocks have stayed behind
//! give_back           gives back the last pop, as if its reply had reached no client
//! protocol 2|3
//! disk_full BOOL
//! format VERSION
//! batch               ends and applies the batch, and counts its effects
//! records             counts the records in the store
//! ```

use std::error::Error;
use std::path::Path;

use commands::{BlockedConsumers, Millis, Wait};
use goldenscript::{Command, Context};
use resp::{Protocol, Request, Value};
use store::{Effect, Format};

use crate::node::{Node, Outcome, Sweep};

/// Declares a test for each of the named files in `$directory/scripts`.
macro_rules! scripts {
    ($directory:literal: $($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            $crate::golden::run(concat!($directory, "/scripts/", stringify!($name)));
        }
    )*};
}
pub(crate) use scripts;

pub fn run(script: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/types").join(script);
    goldenscript::run(&mut Runner { node: Node::new(), blocked: None, payload: Vec::new() }, path)
        .unwrap();
}

struct Runner {
    node: Node,
    blocked: Option<Box<Wait>>,
    payload: Vec<u8>,
}

impl goldenscript::Runner for Runner {
    type Command = Command;

    fn run(&mut self, command: &Command, context: &Context) -> Result<String, Box<dyn Error>> {
        let mut args = command.consume_args();
        let mut next = || args.next_pos().ok_or("an argument is missing");
        match command.name.as_str() {
            "clock" => self.node.now = Millis(next()?.parse()?),
            "rewind" => self.node.rewind(Millis(next()?.parse()?)),
            "give_back" => {
                let Some(it) = self.node.give_back() else {
                    return Ok("nothing to give back".into());
                };
                let events = self.events(context);
                return Ok(format!("{} returned, {} dropped{events}", it.returned, it.dropped));
            }
            "sweep" => {
                let next_deadline = self.node.sweep(next()?.parse()?).next;
                return Ok(format!("next deadline: {next_deadline:?}{}", self.events(context)));
            }
            "at" => {
                self.node.now = Millis(next()?.parse()?);
                let Sweep { wrote, woke_waiters, .. } = self.node.sweep(usize::MAX);
                let output = cost(wrote, woke_waiters, context) + &self.events(context);
                return Ok(output.trim_start().to_owned());
            }
            "wait" | "hang_up" => {
                let Wait { keys, consumer, .. } =
                    &**self.blocked.as_ref().ok_or("nothing is blocked")?;
                let consumer = consumer.as_ref().ok_or("no consumer is blocked")?;
                if command.name == "wait" {
                    self.node.blocked_consumers.block(0, keys, consumer);
                } else {
                    self.node.blocked_consumers.unblock(0, keys, consumer, false);
                    self.node.sweep(0);
                }
            }
            "new_leader" => self.node.blocked_consumers = BlockedConsumers::default(),
            "disk_full" => self.node.disk_full = next()?.parse()?,
            "format" => self.node.format = Format::from_field(next()?.parse()?),
            "protocol" if next()? == "3" => self.node.protocol = Protocol::Resp3,
            "protocol" => self.node.protocol = Protocol::Resp2,
            "fill" => {
                let (key, from, to) = (next()?, next()?.parse::<u64>()?, next()?.parse()?);
                for ms in from..=to {
                    let id = self.node.run(&format!("XADD {key} {ms} n {ms}"));
                    assert_eq!(id, Value::Bulk(format!("{ms}-0").into()));
                }
            }
            "batch" => return Ok(self.end_batch()),
            "records" => return Ok(format!("records: {}", self.node.records())),
            "retry" => {
                let request = self.blocked.take().ok_or("nothing is blocked")?.retry;
                return self.show(|node| node.retry(&request.arguments()), context);
            }
            line if line.starts_with("MULTI ") => {
                let requests: Vec<_> = line["MULTI ".len()..].split(" ; ").map(parse).collect();
                return Ok(match self.node.exec(&requests) {
                    Ok(replies) => Value::Array(replies).to_string(),
                    Err(cause) => format!("discarded: {cause}"),
                });
            }
            line if line.starts_with("DUMP ") || line == "FUNCTION DUMP" => {
                let reply = self.node.run(line);
                let Value::Bulk(payload) = reply else { return Ok(reply.to_string()) };
                self.payload = payload;
                return Ok(format!(
                    "a payload of version {}",
                    self.payload[self.payload.len() - 10]
                ));
            }
            line => {
                let (request, payload) = (parse(line), self.payload.clone());
                let mut words = request.arguments();
                words
                    .iter_mut()
                    .filter(|word| **word == b"PAYLOAD")
                    .for_each(|word| *word = &payload);
                return self.show(|node| node.execute(&words), context);
            }
        }
        Ok(String::new())
    }
}

impl Runner {
    fn show(
        &mut self,
        run: impl FnOnce(&mut Node) -> Outcome,
        context: &Context,
    ) -> Result<String, Box<dyn Error>> {
        let Outcome { reply, wrote, woke_waiters, .. } = run(&mut self.node);
        let quiet = context.tags.contains("quiet");
        let mut output = match reply {
            Ok(error @ Value::Error(_)) if quiet => return Err(error.to_string().into()),
            Ok(value) => value.to_string(),
            Err(wait) => describe(self.blocked.insert(wait)),
        };
        output += &cost(wrote, woke_waiters, context);
        Ok(if quiet { String::new() } else { output + &self.events(context) })
    }

    fn events(&self, context: &Context) -> String {
        if !context.tags.contains("events") {
            return String::new();
        }
        let events = self.node.published.iter().map(|message| {
            let channel = String::from_utf8_lossy(&message.channel);
            let event = channel.trim_start_matches("__keyevent@0__:");
            format!("{event} {}", message.payload.escape_ascii())
        });
        format!("  ({})", events.collect::<Vec<_>>().join(", "))
    }

    fn end_batch(&mut self) -> String {
        let (mut puts, mut deletes, mut ranges) = (0, 0, 0);
        for effect in self.node.seal() {
            match effect {
                Effect::Put { .. } => puts += 1,
                Effect::Delete { .. } => deletes += 1,
                Effect::DeleteRange { .. } => ranges += 1,
            }
        }
        self.node.apply();
        format!("batch: {puts} put, {deletes} deleted, {ranges} ranges deleted")
    }
}

fn cost(wrote: bool, woke_waiters: bool, context: &Context) -> String {
    if !context.tags.contains("cost") {
        return String::new();
    }
    let wakes = if woke_waiters { ", wakes" } else { "" };
    format!("  ({}{wakes})", if wrote { "writes" } else { "no write" })
}

fn parse(line: &str) -> Request {
    let expand = |word: &str| match word.split_once("..").map(|(a, b)| (a.parse(), b.parse())) {
        Some((Ok(from), Ok(to))) => (from..=to).map(|number: u64| number.to_string()).collect(),
        _ => vec![word.replace("\"\"", "")],
    };
    let words = line.split('`').enumerate().flat_map(|(index, part)| match index % 2 {
        0 => part.split_whitespace().flat_map(expand).collect(),
        _ => vec![part.replace('¶', "\n")],
    });
    Request::new(&words.collect::<Vec<_>>())
}

fn describe(wait: &Wait) -> String {
    let keys: Vec<_> = wait.keys.iter().map(|key| String::from_utf8_lossy(key)).collect();
    let timeout = wait.timeout.map_or("ever".to_owned(), |timeout| format!("{timeout:?}"));
    let wake_at = wait.wake_at.map(|at| format!(", waking at {}", at.0)).unwrap_or_default();
    let retry = String::from_utf8_lossy(&wait.retry.arguments().join(&b' ')).into_owned();
    format!("waits on {} for {timeout}{wake_at}, to run {retry}", keys.join(" and "))
}
