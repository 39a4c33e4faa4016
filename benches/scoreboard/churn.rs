//! Items pass through a queue that stays short. What they leave behind must slow nothing down.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::{Value, ValueExt};

use crate::Options;
use crate::connection::{Connection, Target};
use crate::load::{Until, drive, payload};
use crate::report::{Samples, Table, decimals, mebibytes, rate};
use crate::streams;
use crate::systems::raftmq;
use crate::usage::{state_bytes, time_to_shrink};

/// How many items one command adds or removes, and how many stay in the queue.
const BATCH: usize = 100;
const WARM_UP: usize = 5000;
const WINDOW: usize = 100_000;

#[derive(Clone, Copy)]
enum Queue {
    Stream,
    PendingList,
    List,
    SortedSet,
}

/// A queue's clients, and how many items they have made.
struct Churn {
    queue: Queue,
    clients: Vec<Client>,
    made: Cell<usize>,
}

struct Client {
    connection: Connection,
    unacknowledged: Vec<Value>,
}

#[derive(Default)]
struct Figures {
    head_micros: Samples,
    rate: Samples,
}

pub async fn measure(options: &Options) -> Result<String> {
    let many = format!("After {} million", options.churn as f64 / 1e6);
    let mut table = Table::new(&[
        "Queue",
        "Fresh: µs to read the head",
        "After 100,000",
        &many,
        "Fresh: items per second",
        "After 100,000",
        &many,
        "Left on disk",
    ]);
    for queue in [Queue::Stream, Queue::PendingList, Queue::List, Queue::SortedSet] {
        let (mut cluster, target) = raftmq();
        let mut aged = Churn::begin(queue, target).await?;
        aged.pass(options.churn).await?;

        let [mut fresh, mut young, mut old] = <[Figures; 3]>::default();
        for _ in 0..options.rounds {
            old.measure(&mut aged).await?;
            let (_cluster, target) = raftmq();
            let mut new = Churn::begin(queue, target).await?;
            fresh.measure(&mut new).await?;
            young.measure(&mut new).await?;
        }
        time_to_shrink(&mut cluster, 64 << 20, Duration::from_secs(30)).await?;
        let times = |ratios: Samples| ratios.show(|ratio| format!("{ratio:.2}x"));
        table.row(
            queue.title(),
            [
                fresh.head_micros.show(decimals(1)),
                times(young.head_micros.over(&fresh.head_micros)),
                times(old.head_micros.over(&fresh.head_micros)),
                fresh.rate.show(rate),
                times(young.rate.over(&fresh.rate)),
                times(old.rate.over(&fresh.rate)),
                mebibytes(state_bytes(&mut cluster)?),
            ],
        );
    }
    Ok(table.finish())
}

impl Figures {
    async fn measure(&mut self, churn: &mut Churn) -> Result<()> {
        // In pipelines, or the round trip would hide the cost of the read.
        let read = async |Client { connection, .. }: &mut Client| {
            (0..BATCH).for_each(|_| connection.queue_line(churn.queue.head_read()));
            let replies = connection.round_trip().await?;
            ensure!(replies.iter().all(|it| !it.items().is_empty()), "the queue has no head");
            Ok(BATCH)
        };
        let reads = drive(&mut churn.clients[..1], Until::Messages(100 * BATCH), read).await?;
        self.head_micros.push(reads.cycle_micros.value_at_quantile(0.5) as f64 / BATCH as f64);
        self.rate.push(churn.pass(WINDOW).await?);
        Ok(())
    }
}

impl Churn {
    async fn begin(queue: Queue, target: Target) -> Result<Self> {
        let client = |connection| Client { connection, unacknowledged: Vec::new() };
        let clients = target.connect_many(8).await?.into_iter().map(client).collect();
        let mut churn = Self { queue, clients, made: Cell::new(0) };
        let first = &mut churn.clients[0].connection;
        if let Queue::PendingList = queue {
            first.run(streams::CREATE_GROUP).await?;
        }
        queue.add(first, &churn.made);
        first.round_trip().await?;
        churn.pass(WARM_UP).await?;
        Ok(churn)
    }

    /// Returns the rate.
    async fn pass(&mut self, items: usize) -> Result<f64> {
        let cycle = async |Client { connection, unacknowledged }: &mut Client| {
            self.queue.add(connection, &self.made);
            connection.queue_line(&match self.queue {
                Queue::Stream => format!("XTRIM bench MAXLEN {BATCH}"),
                Queue::PendingList => format!("XTRIM bench MAXLEN {}", 100 * BATCH),
                Queue::List => format!("LPOP bench {BATCH}"),
                Queue::SortedSet => format!("ZPOPMIN bench {BATCH}"),
            });
            connection.round_trip().await?;
            if let Queue::PendingList = self.queue {
                let entries = streams::read(connection, &format!("COUNT {BATCH}")).await?;
                let earlier = std::mem::replace(unacknowledged, entries);
                streams::acknowledge(connection, &earlier).await?;
            }
            Ok(BATCH)
        };
        Ok(drive(&mut self.clients, Until::Messages(items), cycle).await?.rate())
    }
}

impl Queue {
    fn title(self) -> &'static str {
        match self {
            Self::Stream => "Stream",
            Self::PendingList => "Pending list",
            Self::List => "List",
            Self::SortedSet => "Sorted set",
        }
    }

    fn head_read(self) -> &'static str {
        match self {
            Self::Stream => "XRANGE bench - + COUNT 1",
            Self::PendingList => "XPENDING bench workers - + 1",
            Self::List => "LRANGE bench 0 0",
            Self::SortedSet => "ZRANGE bench 0 0",
        }
    }

    fn add(self, connection: &mut Connection, made: &Cell<usize>) {
        let numbers = made.replace(made.get() + BATCH)..made.get();
        let items: Vec<_> = numbers.map(|number| (number.to_string(), payload())).collect();
        let command: Vec<&[u8]> = match self {
            Self::Stream | Self::PendingList => {
                return items.iter().for_each(|(_, item)| streams::queue_add(connection, item));
            }
            Self::List => {
                let items = items.iter().map(|(_, item)| &item[..]);
                [&b"RPUSH"[..], b"bench"].into_iter().chain(items).collect()
            }
            Self::SortedSet => {
                let items = items.iter().flat_map(|(score, item)| [score.as_bytes(), item]);
                [&b"ZADD"[..], b"bench"].into_iter().chain(items).collect()
            }
        };
        connection.queue(&command);
    }
}
