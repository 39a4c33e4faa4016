//! What heavy work costs a bystander that sends one small write at a time.

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::{Client, Value};

use crate::Options;
use crate::report::{Samples, Table, decimals, mebibytes};
use crate::systems::{System, raftmq};
use crate::usage::peak_memory;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
enum Work {
    Pipelines,
    Scripts,
    LongScript,
    LargeSet,
    TemporarySets,
}

#[derive(Default)]
struct Measured {
    seconds: Samples,
    longest_wait_ms: Samples,
    errors: usize,
}

pub fn measure(options: &Options) -> Result<String> {
    let mut table = Table::new(&[
        "Work",
        "Seconds",
        "Redis's",
        "Bystander's longest wait, ms",
        "Redis's",
        "Errors",
        "Redis's",
        "Peak memory",
    ]);
    for work in
        [Work::Pipelines, Work::Scripts, Work::LongScript, Work::LargeSet, Work::TemporarySets]
    {
        let [mut ours, mut theirs] = <[Measured; 2]>::default();
        let mut memory = 0;
        for _ in 0..options.rounds {
            let (mut cluster, target) = raftmq();
            ours.add(work, target.address);
            memory = memory.max(peak_memory(&mut cluster)?);
            drop(cluster);
            let redis = System::OneRedis.start();
            theirs.add(work, redis.target.address);
        }
        let both = [ours, theirs];
        let seconds = both.iter().map(|it| it.seconds.show(decimals(1)));
        let waits = both.iter().map(|it| it.longest_wait_ms.show(decimals(0)));
        let errors = both.iter().map(|it| it.errors.to_string());
        table.row(work.title(), seconds.chain(waits).chain(errors).chain([mebibytes(memory)]));
    }
    Ok(table.finish())
}

impl Work {
    fn title(self) -> &'static str {
        match self {
            Self::Pipelines => "300 clients each send a pipeline of 1,000 `ZADD`s",
            Self::Scripts => "One pipeline of 600 scripts that each count to 3 million",
            Self::LongScript => "One script that counts to 1.5 billion",
            Self::LargeSet => "One `SADD` of a million integers",
            Self::TemporarySets => "`SUNIONSTORE` of 150 members and `DEL`, 40,000 times",
        }
    }

    /// Each client's pipeline.
    fn pipelines(self) -> Vec<Vec<Vec<String>>> {
        let count_to =
            |end: u32| vec!["EVAL".into(), format!("for _ = 1, {end} do end"), "0".into()];
        let add = |_| {
            let [score, member] = [fastrand::u32(..).to_string(), fastrand::u64(..).to_string()];
            vec!["ZADD".into(), "jobs".into(), score, member]
        };
        let words = |line: &str| Vec::from_iter(line.split(' ').map(str::to_owned));
        let set_of =
            |size: u32| [words("SADD set"), (0..size).map(|it| it.to_string()).collect()].concat();
        match self {
            Self::LargeSet => vec![vec![set_of(1_000_000)]],
            Self::TemporarySets => {
                let turns = (0..40_000).flat_map(|_| ["SUNIONSTORE tmp set", "DEL tmp"].map(words));
                vec![[set_of(150)].into_iter().chain(turns).collect()]
            }
            Self::Pipelines => (0..300).map(|_| (0..1000).map(add).collect()).collect(),
            Self::Scripts => vec![vec![count_to(3_000_000); 600]],
            Self::LongScript => vec![vec![count_to(1_500_000_000)]],
        }
    }
}

impl Measured {
    fn add(&mut self, work: Work, address: SocketAddr) {
        let connect = || {
            let mut client = Client::connect(address);
            client.set_timeout(PATIENCE);
            client
        };
        let is_error = |reply: &Value| matches!(reply, Value::Error(_));
        let clients = Vec::from_iter(work.pipelines().into_iter().map(|it| (connect(), it)));
        let (mut bystander, is_done, started) = (connect(), AtomicBool::new(false), Instant::now());
        thread::scope(|scope| {
            let waits = scope.spawn(|| {
                let (mut longest, mut errors) = (Duration::ZERO, 0);
                while !is_done.load(Relaxed) {
                    let sent = Instant::now();
                    errors += usize::from(is_error(&bystander.run("LPUSH other job")));
                    longest = longest.max(sent.elapsed());
                    thread::sleep(Duration::from_millis(5));
                }
                (longest, errors)
            });
            let run = |(mut client, pipeline): (Client, Vec<Vec<String>>)| {
                scope.spawn(move || client.pipeline(&pipeline).into_iter().filter(is_error).count())
            };
            let senders = Vec::from_iter(clients.into_iter().map(run));
            let errors = Vec::from_iter(senders.into_iter().map(|sender| sender.join()));
            self.seconds.push(started.elapsed().as_secs_f64());
            is_done.store(true, Relaxed);
            let (longest, own_errors) = waits.join().expect("the bystander has failed");
            self.longest_wait_ms.push(longest.as_secs_f64() * 1000.0);
            let errors = errors.into_iter().map(|count| count.expect("a client has failed"));
            self.errors += own_errors + errors.sum::<usize>();
        });
    }
}
