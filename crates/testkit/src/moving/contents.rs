//! All that a server holds, read with ordinary commands, to compare two servers.

use std::collections::BTreeMap;

use crate::{Client, Value, ValueExt};

/// For each aspect of each key, and for the libraries, what the server says.
#[derive(PartialEq)]
pub struct Contents(BTreeMap<String, Value>);

impl Contents {
    /// Leaves out idle times, the spelling of scores, and orders that mean nothing.
    pub fn of(client: &mut Client) -> Self {
        let mut all = BTreeMap::new();
        for db in 0..16 {
            client.run(&format!("SELECT {db}"));
            let keys = client.run("KEYS *");
            let questions = keys.items().iter().flat_map(|key| {
                ["TYPE", "PTTL", "PEXPIRETIME", "GET"].map(|name| [name.as_bytes(), key.bytes()])
            });
            let replies = client.pipeline(&questions.collect::<Vec<_>>());
            for (key, [kind, left, deadline, text]) in
                keys.items().iter().zip(replies.as_chunks().0)
            {
                let mut found = match kind.text() {
                    "string" => vec![("value".into(), text.clone())],
                    kind => aspects(client, key.bytes(), kind),
                };
                found.push(("type".into(), kind.clone()));
                found.push(("expires".into(), Value::Boolean(left.integer() >= 0)));
                found.push(("deadline".into(), deadline.clone()));
                all.extend(
                    found
                        .into_iter()
                        .map(|(it, value)| (format!("db {db} key {key}: {it}"), value)),
                );
            }
        }
        client.run("SELECT 0");
        if let Value::Array(libraries) = client.run("FUNCTION LIST WITHCODE") {
            for library in libraries {
                let name = format!("library {}: code", library.field("library_name"));
                all.insert(name, library.field("library_code").clone());
            }
        }
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `ignored` names aspects, such as `deadline` or `deliveries`.
    #[track_caller]
    pub fn assert_same(&self, other: &Self, ignored: &[&str]) {
        let counts = |name: &&String| !ignored.iter().any(|it| name.ends_with(&format!(" {it}")));
        for name in self.0.keys().chain(other.0.keys()).filter(counts) {
            let [one, other] = [self, other].map(|it| it.0.get(name).unwrap_or(&Value::Null));
            assert!(
                one == other,
                "{name} differs:\n{:.2000}\n{:.2000}",
                one.to_string(),
                other.to_string()
            );
        }
    }
}

fn aspects(client: &mut Client, key: &[u8], kind: &str) -> Vec<(String, Value)> {
    let mut ask = |before: &str, after: &[&[u8]]| {
        let before = before.split(' ').map(str::as_bytes);
        client.call(&before.chain([key]).chain(after.iter().copied()).collect::<Vec<_>>())
    };
    let mut found = Vec::new();
    let mut add = |aspect: &str, value| found.push((aspect.to_owned(), value));
    match kind {
        "list" => add("elements", ask("LRANGE", &[b"0", b"-1"])),
        "set" => add("members", sorted(&ask("SMEMBERS", &[]), 1)),
        "zset" => {
            let members = ask("ZRANGE", &[b"0", b"-1", b"WITHSCORES"]);
            let scored = members.items().chunks(2).flat_map(|pair| {
                let score: f64 = pair[1].text().parse().expect("a score is a number");
                [pair[0].clone(), Value::Integer((score + 0.0).to_bits() as i64)]
            });
            add("members", Value::Array(scored.collect()));
        }
        "hash" => {
            let fields = sorted(&ask("HGETALL", &[]), 2);
            let names = Vec::from_iter(fields.items().iter().step_by(2).map(ValueExt::bytes));
            let count = names.len().to_string();
            let question = [&[b"FIELDS", count.as_bytes()], &names[..]].concat();
            if let Value::Array(deadlines) = ask("HPEXPIRETIME", &question)
                && deadlines.iter().any(|deadline| deadline.integer() > 0)
            {
                add("fields' deadline", Value::Array(deadlines));
            }
            add("fields", fields);
        }
        _ => {
            add("entries", ask("XRANGE", &[b"-", b"+"]));
            let counters = ["last-generated-id", "entries-added", "max-deleted-entry-id"];
            named(&ask("XINFO STREAM", &[]), &counters).for_each(|(name, value)| add(name, value));
            for group in ask("XINFO GROUPS", &[]).items() {
                let name = group.field("name");
                for (field, value) in named(group, &["last-delivered-id", "entries-read"]) {
                    add(&format!("{name} {field}"), value);
                }
                let consumers = ask("XINFO CONSUMERS", &[name.bytes()]);
                add(&format!("{name} consumers"), column(&consumers, 1));
                let pending = ask("XPENDING", &[name.bytes(), b"-", b"+", b"1000000"]);
                for (aspect, index) in [("pending", 0), ("owners", 1), ("deliveries", 3)] {
                    add(&format!("{name} {aspect}"), column(&pending, index));
                }
            }
        }
    }
    found
}

fn sorted(list: &Value, width: usize) -> Value {
    let mut items: Vec<_> = list.items().chunks(width).collect();
    items.sort();
    Value::Array(items.concat())
}

fn column(rows: &Value, index: usize) -> Value {
    Value::Array(rows.items().iter().map(|row| row.items()[index].clone()).collect())
}

/// Those of the `wanted` fields that the server has.
fn named<'a>(fields: &'a Value, wanted: &'a [&str]) -> impl Iterator<Item = (&'a str, Value)> {
    let pairs = fields.items().chunks(2).map(|pair| (pair[0].text(), pair[1].clone()));
    pairs.filter(|(name, _)| wanted.contains(name))
}
