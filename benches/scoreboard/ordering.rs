//! A group with `ORDERBY`, beside a plain one that gets the same messages.

use std::cell::RefCell;
use std::collections::HashSet;

use anyhow::{Result, ensure};
use testkit::{Value, ValueExt};

use crate::Options;
use crate::connection::Connection;
use crate::load::{Until, drive, payload, warmed};
use crate::report::{Samples, Table, decimals, mebibytes, rate};
use crate::streams::{self, PIPELINE};
use crate::systems::raftmq;
use crate::usage::peak_memory;

const POLICY: &str = "MQ.POLICY bench workers ACKWAIT 3600000 ORDERBY key";

pub async fn measure(options: &Options) -> Result<String> {
    let mut table =
        Table::new(&["Keys", "Messages per second", "To a plain group's", "Peak memory"]);
    for (title, keys, held) in [
        ("1,000", 1000, 0),
        ("A million", 1_000_000, 0),
        ("1,000, beside one with a million messages held", 1000, 1_000_000),
    ] {
        let [(mut cluster, ordered), (_other, plain)] = [raftmq(), raftmq()];
        for target in [ordered, plain] {
            target.connect().await?.run(streams::CREATE_GROUP).await?;
        }
        let mut clients = ordered.connect_many(8).await?;
        ensure!(clients[0].run(POLICY).await?.text() == "OK");
        if held > 0 {
            drive(&mut clients, Until::Messages(held), async |it: &mut Connection| {
                add(it, || u32::MAX).await
            })
            .await?;
            ensure!(streams::read(&mut clients[0], "COUNT 2").await?.len() == 1);
            ensure!(streams::read(&mut clients[0], "COUNT 2").await?.is_empty());
        }

        let [mut with, mut without] = <[Samples; 2]>::default();
        for _ in 0..options.rounds {
            for (samples, target, is_ordered) in
                [(&mut with, ordered, true), (&mut without, plain, false)]
            {
                let (mut clients, out) = (target.connect_many(16).await?, RefCell::default());
                let cycle = async |client: &mut Connection| {
                    add(client, || fastrand::u32(..keys)).await?;
                    consume(client, &out, is_ordered).await
                };
                samples.push(warmed(&mut clients, options.duration, cycle).await?.0.rate());
            }
        }
        let ratio = with.over(&without).show(decimals(2));
        table.row(title, [with.show(rate), ratio, mebibytes(peak_memory(&mut cluster)?)]);
    }
    Ok(table.finish())
}

async fn add(client: &mut Connection, key: impl Fn() -> u32) -> Result<usize> {
    for _ in 0..PIPELINE {
        client.queue(&[
            b"XADD",
            b"bench",
            b"*",
            b"key",
            key().to_string().as_bytes(),
            b"data",
            &payload(),
        ]);
    }
    let replies = client.round_trip().await?;
    ensure!(
        replies.iter().all(|reply| matches!(reply, Value::Bulk(_))),
        "XADD replied {}",
        replies[0]
    );
    Ok(PIPELINE)
}

/// Reads and acknowledges once. `out` has the keys that clients are working on.
async fn consume(
    client: &mut Connection,
    out: &RefCell<HashSet<Vec<u8>>>,
    is_ordered: bool,
) -> Result<usize> {
    let entries = streams::read(client, &format!("COUNT {PIPELINE}")).await?;
    let keys = || entries.iter().map(|entry| entry.items()[1].items()[1].bytes());
    let repeats = keys().filter(|key| !out.borrow_mut().insert(key.to_vec())).count();
    ensure!(repeats == 0 || !is_ordered, "two messages of one key are out");
    tokio::task::yield_now().await;
    keys().for_each(|key| _ = out.borrow_mut().remove(key));
    streams::acknowledge(client, &entries).await
}
