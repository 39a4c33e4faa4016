//! The reply to `MQ.QUEUES` as JSON, from which the table is made too.

use anyhow::Result;
use commands::printable;
use commands::queues::{Order, Queues, Summary};
use commands::throughput::QueueId;
use migrate::client::Reply;
use serde_json::Value;

/// Puts together the queues of two shards.
pub fn merge(mut all: Value, mut more: Value, order: Order, limit: usize) -> Value {
    let summary = |queue: &Value| Summary {
        id: QueueId { db: 0, key: queue["name"].as_str().unwrap_or_default().to_owned().into() },
        kind: "",
        length: queue["length"].as_u64().unwrap_or(0),
        backlog: queue["backlog"].as_u64().unwrap_or(0),
        oldest_ms: queue["oldest_ms"].as_u64(),
        has_groups: queue["groups"].get(0).is_some(),
        has_dead_letters: false,
        is_held_up: false,
    };
    let lists = [&mut all, &mut more].map(|it| it["queues"].as_array_mut().map(std::mem::take));
    let mut queues =
        Vec::from_iter(lists.into_iter().flatten().flatten().map(|it| (summary(&it), it)));
    queues.sort_by(|(a, _), (b, _)| order.compare(a, b));
    let cut = queues.drain(limit.min(queues.len())..).count() as u64;
    for (name, cut) in [("omitted_queues", cut), ("omitted_groups", 0)] {
        all[name] =
            ([&all, &more].iter().filter_map(|it| it[name].as_u64()).sum::<u64>() + cut).into();
    }
    all["queues"] = queues.into_iter().map(|(_, queue)| queue).collect();
    all
}

pub fn as_json(queues: &Queues) -> Result<Value> {
    let mut reply = resp::Reply::new(resp::Protocol::Resp2);
    queues.write(&mut reply);
    to_json(Reply::read_whole(&mut reply.as_bytes())?)
}

/// Names become [`printable`], so they are the same as in the metrics.
pub fn to_json(map: Reply) -> Result<Value> {
    let field = |(name, value): (Reply, Reply)| {
        let name = String::from_utf8(name.bytes()?)?;
        let value = match (&*name, value) {
            (_, Reply::Nil) => Value::Null,
            (_, Reply::Array(items)) => items.into_iter().map(to_json).collect::<Result<_>>()?,
            ("name" | "type", text) => printable(&text.bytes()?).into(),
            ("paused", flag) => (flag.parse::<u8>()? == 1).into(),
            (_, number) => number.parse::<u64>()?.into(),
        };
        Ok((name, value))
    };
    map.pairs()?.into_iter().map(field).collect()
}
