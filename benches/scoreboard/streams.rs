//! What clients do with the stream `bench` and its group `workers`.

use anyhow::{Result, ensure};
use testkit::{Value, ValueExt};

use crate::connection::Connection;
use crate::load::payload;

/// How many messages a pipelining client handles at a time.
pub const PIPELINE: usize = 32;
pub const CREATE_GROUP: &str = "XGROUP CREATE bench workers 0 MKSTREAM";

pub fn queue_add(connection: &mut Connection, payload: &[u8]) {
    connection.queue(&[b"XADD", b"bench", b"*", b"data", payload]);
}

pub async fn add(connection: &mut Connection, count: usize) -> Result<usize> {
    (0..count).for_each(|_| queue_add(connection, &payload()));
    for reply in connection.round_trip().await? {
        ensure!(matches!(reply, Value::Bulk(_)), "XADD replied {reply}");
    }
    Ok(count)
}

/// New entries for this consumer. `options` has their count.
pub async fn read(connection: &mut Connection, options: &str) -> Result<Vec<Value>> {
    let line = format!("XREADGROUP GROUP workers {} {options} STREAMS bench >", connection.name);
    if let Value::Array(mut streams) = connection.run(&line).await?
        && let Some(Value::Array(mut stream)) = streams.pop()
        && let Some(Value::Array(entries)) = stream.pop()
    {
        return Ok(entries);
    }
    Ok(Vec::new())
}

pub async fn acknowledge(connection: &mut Connection, entries: &[Value]) -> Result<usize> {
    let count = entries.len();
    if count > 0 {
        let ids = entries.iter().map(|entry| entry.items()[0].bytes());
        connection
            .queue(&Vec::from_iter([&b"XACK"[..], b"bench", b"workers"].into_iter().chain(ids)));
        let replies = connection.round_trip().await?;
        ensure!(
            replies == [Value::Integer(count as i64)],
            "XACK of {count} replied {}",
            replies[0]
        );
    }
    Ok(count)
}

pub async fn consume(connection: &mut Connection) -> Result<usize> {
    let entries = read(connection, &format!("COUNT {PIPELINE}")).await?;
    acknowledge(connection, &entries).await
}

/// Every connection adds as many as it then reads, so a full batch is always waiting.
pub async fn add_and_consume(connection: &mut Connection) -> Result<usize> {
    add(connection, PIPELINE).await?;
    ensure!(consume(connection).await? == PIPELINE, "XREADGROUP returned too few entries");
    Ok(PIPELINE)
}

/// Checks that the server holds what its replies claimed.
pub async fn expect_length(connection: &mut Connection, added: usize) -> Result<()> {
    let length = connection.run("XLEN bench").await?.integer();
    ensure!(length == added as i64, "{added} messages were added, and {length} are there");
    Ok(())
}
