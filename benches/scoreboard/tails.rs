//! The time from publishing to receipt under open-loop load, and what overload does.
//!
//! Messages are due at fixed times whatever the server does, and each is timed from when it was
//! due. So a stall counts against every message that it holds up.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use hdrhistogram::Histogram;
use testkit::{ValueExt, files_with_extension};
use tokio::time::{sleep, sleep_until};

use crate::Options;
use crate::connection::{Connection, Target};
use crate::load::{Until, drive, payload, warmed};
use crate::report::{Table, decimals, mebibytes, rate};
use crate::streams;
use crate::systems::raftmq;
use crate::usage::peak_memory;

/// Long enough to include flushes, compactions and snapshots.
const LONG_RUN: usize = 4_000_000;
const SHORT_RUN: usize = 2_000_000;
const OVERLOAD_CLIENTS: usize = 2000;
const OVERLOAD_PIPELINE: usize = 500;

/// What one more client does meanwhile.
#[derive(Clone, Copy)]
enum Neighbour {
    None,
    Replaying,
    SlowRead,
    SlowWrite,
}

pub async fn measure(options: &Options) -> Result<String> {
    let peak = {
        let (_cluster, target) = raftmq();
        let mut clients = target.connect_many(16).await?;
        clients[0].run(streams::CREATE_GROUP).await?;
        warmed(&mut clients, options.duration, streams::add_and_consume).await?.0.rate()
    };
    let (cluster, target) = raftmq();
    target.connect().await?.run(streams::CREATE_GROUP).await?;
    let files = |kind| files_with_extension(cluster.nodes[0].data_dir(), kind).into_iter();
    let title = format!("Milliseconds, at {} messages per second", rate(peak / 2.0));
    let mut table = Table::new(&[&title, "Median", "p99", "p99.9", "Longest"]);
    for (title, neighbour, messages) in [
        ("Four million messages", Neighbour::None, LONG_RUN),
        ("Two million more, while a client replays the stream", Neighbour::Replaying, SHORT_RUN),
        ("Two million more, while a client runs a slow read", Neighbour::SlowRead, SHORT_RUN),
        ("Two million more, with a slow write every second", Neighbour::SlowWrite, SHORT_RUN),
    ] {
        let (oldest_log, mut tables) = (files("log").min(), BTreeSet::new());
        // A new node has no table yet, so they are noted as they come.
        let note_tables = async {
            loop {
                tables.extend(files("sst"));
                sleep(Duration::from_secs(1)).await;
            }
        };
        let micros = tokio::select! {
            micros = deliver(target, messages, peak / 2.0) => micros?,
            Err(error) = neighbour.disturb(target) => return Err(error),
            never = note_tables => never,
        };
        ensure!(files("log").min() != oldest_log, "the run was too short for a snapshot");
        ensure!(
            tables.iter().any(|table| !table.exists()),
            "the run was too short for a compaction"
        );
        let millis = |quantile| decimals(1)(micros.value_at_quantile(quantile) as f64 / 1000.0);
        table.row(title, [0.5, 0.99, 0.999, 1.0].map(millis));
    }
    drop(cluster);
    Ok(format!("{}\n{}\n", table.finish(), overload(options).await?))
}

async fn deliver(target: Target, messages: usize, per_second: f64) -> Result<Histogram<u64>> {
    let (mut producers, mut consumers) =
        (target.connect_many(8).await?, target.connect_many(8).await?);
    let (start, micros) = (Instant::now(), RefCell::new(Histogram::new(3)?));
    let due = |number: usize| Duration::from_secs_f64(number as f64 / per_second);

    let stride = producers.len();
    let produce = async |first: usize, producer: &mut Connection| {
        let mut numbers = (first..messages).step_by(stride).peekable();
        while let Some(next) = numbers.peek() {
            sleep_until((start + due(*next)).into()).await;
            let now = start.elapsed();
            while let Some(number) = numbers.next_if(|number| due(*number) <= now) {
                let mut payload = payload();
                payload[..8].copy_from_slice(&(number as u64).to_le_bytes());
                streams::queue_add(producer, &payload);
            }
            producer.round_trip().await?;
        }
        anyhow::Ok(())
    };
    let consume = async |consumer: &mut Connection| {
        let entries = streams::read(consumer, "COUNT 256 BLOCK 500").await?;
        let now = start.elapsed();
        for entry in &entries {
            let number = u64::from_le_bytes(entry.items()[1].items()[1].bytes()[..8].try_into()?);
            micros.borrow_mut().record((now - due(number as usize)).as_micros() as u64)?;
        }
        streams::acknowledge(consumer, &entries).await
    };
    let produced = try_join_all(producers.iter_mut().enumerate().map(|(at, it)| produce(at, it)));
    tokio::try_join!(produced, drive(&mut consumers, Until::Messages(messages), consume))?;
    Ok(micros.into_inner())
}

impl Neighbour {
    async fn disturb(self, target: Target) -> Result<()> {
        let (mut client, mut from) = (target.connect().await?, "-".to_owned());
        loop {
            match self {
                Self::None => return Ok(()),
                Self::Replaying => {
                    let page = client.run(&format!("XRANGE bench {from} + COUNT 100")).await?;
                    let after = |entry: &testkit::Value| format!("({}", entry.items()[0].text());
                    from = page.items().last().map_or("-".to_owned(), after);
                }
                Self::SlowRead => {
                    client.queue(&[b"EVAL_RO", b"for i = 1, 3e7 do end", b"0"]);
                    client.round_trip().await?;
                }
                Self::SlowWrite => {
                    client.queue(&[b"EVAL", b"for i = 1, 1e7 do end", b"0"]);
                    tokio::join!(client.round_trip(), sleep(Duration::from_secs(1))).0?;
                }
            }
        }
    }
}

async fn overload(options: &Options) -> Result<String> {
    let (mut cluster, target) = raftmq();
    let mut clients = target.connect_many(OVERLOAD_CLIENTS).await?;
    let add = async |client: &mut Connection| streams::add(client, OVERLOAD_PIPELINE).await;
    let tally = drive(&mut clients, Until::Time(3 * options.duration), add).await?;
    streams::expect_length(&mut clients[0], tally.messages).await?;
    Ok(format!(
        "With {OVERLOAD_CLIENTS} connections that each keep {OVERLOAD_PIPELINE} XADDs under way, \
         {} went through per second.\nNone was refused or dropped, the longest round trip took \
         {:.1} s, and peak memory was {}.",
        rate(tally.rate()),
        tally.cycle_micros.max() as f64 / 1e6,
        mebibytes(peak_memory(&mut cluster)?),
    ))
}
