//! The leader's CPU time for a command, which is what limits a cluster whose nodes each have a
//! machine of their own.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use testkit::{Client, tool};

use crate::Options;
use crate::report::{Samples, Table, decimals};
use crate::systems::{System, raftmq};
use crate::usage::{cpu_time, thread_cpu_time};
use crate::workloads::bullmq;

const PIPELINED: usize = 500_000;
const UNPIPELINED: usize = 80_000;

struct Row {
    title: &'static str,
    /// Runs first, pipelined, and is not measured.
    fill: Option<&'static str>,
    load: Load,
}

/// In a command, `VALUE` stands for 100 bytes and `RANDOM` for one of a million numbers.
#[derive(Clone, Copy)]
enum Load {
    Pipelined(&'static str),
    Unpipelined(&'static str),
    Bullmq,
}

const XADD: &str = "XADD stream * field VALUE";
const LPUSH: &str = "LPUSH list VALUE";
const SET: &str = "SET key:RANDOM VALUE";
const ZADD: &str = "ZADD ranked RANDOM member:RANDOM";

const fn row(title: &'static str, fill: Option<&'static str>, load: Load) -> Row {
    Row { title, fill, load }
}

const ROWS: &[Row] = &[
    row("A BullMQ job, with `removeOnComplete: {count: 1000}`", None, Load::Bullmq),
    row("`XADD`, pipelines of 32", None, Load::Pipelined(XADD)),
    row("`XADD`, no pipeline", None, Load::Unpipelined(XADD)),
    row("`LPUSH`, pipelines of 32", None, Load::Pipelined(LPUSH)),
    row("`RPOP`, pipelines of 32", Some(LPUSH), Load::Pipelined("RPOP list")),
    row(
        "`HSET` of two fields, pipelines of 32",
        None,
        Load::Pipelined("HSET job:RANDOM name job data VALUE"),
    ),
    row("`SET`, pipelines of 32", None, Load::Pipelined(SET)),
    row("`ZADD` at scattered scores, pipelines of 32", None, Load::Pipelined(ZADD)),
    row("`ZPOPMIN`, pipelines of 32", Some(ZADD), Load::Pipelined("ZPOPMIN ranked")),
    row("`GET`, no pipeline", Some(SET), Load::Unpipelined("GET key:RANDOM")),
];

pub fn measure(options: &Options) -> Result<String> {
    let mut table = Table::new(&[
        "Command",
        "Leader's CPU, microseconds",
        "Redis's",
        "Ratio within a round",
        "The executor's share, %",
    ]);
    for row in ROWS.iter().filter(|row| options.has_chosen(row.title)) {
        let [mut ours, mut theirs, mut share] = <[Samples; 3]>::default();
        for _ in 0..3 * options.rounds {
            let (mut cluster, target) = raftmq();
            let leader = cluster.leader();
            let leader = &mut cluster.nodes[leader];
            let used = || Ok([cpu_time(leader)?, thread_cpu_time(leader, "engine")?]);
            let [all, executor] = row.micros(target.address, options.duration, used)?;
            ours.push(all);
            share.push(100.0 * executor / all);
            drop(cluster);

            let redis = System::OneRedis.start();
            let used = || Ok([redis_cpu_time(redis.target.address)?]);
            theirs.push(row.micros(redis.target.address, options.duration, used)?[0]);
        }
        let times = [&ours, &theirs, &ours.over(&theirs)].map(|it| it.show(decimals(1)));
        table.row(row.title, times.into_iter().chain([share.show(decimals(0))]));
    }
    Ok(table.finish())
}

impl Row {
    /// How much each of the `used` times grows for one command.
    fn micros<const N: usize>(
        &self,
        address: SocketAddr,
        duration: Duration,
        mut used: impl FnMut() -> Result<[Duration; N]>,
    ) -> Result<[f64; N]> {
        if let Some(fill) = self.fill {
            // Members repeat, so more must be added than will be popped.
            redis_benchmark(address, fill, PIPELINED / 2 * 3, 32)?;
        }
        let before = used()?;
        let commands = match self.load {
            Load::Pipelined(command) => redis_benchmark(address, command, PIPELINED, 32)?,
            Load::Unpipelined(command) => redis_benchmark(address, command, UNPIPELINED, 1)?,
            Load::Bullmq => bullmq(address, duration, 1000)?.jobs,
        };
        let after = used()?;
        Ok(std::array::from_fn(|at| (after[at] - before[at]).as_secs_f64() * 1e6 / commands as f64))
    }
}

/// It fails at any error reply. Returns `count`.
fn redis_benchmark(to: SocketAddr, command: &str, count: usize, pipeline: usize) -> Result<usize> {
    let command = command.replace("VALUE", &"v".repeat(100)).replace("RANDOM", "__rand_int__");
    let line = format!("-p {} -c 50 -r 1000000 -n {count} -P {pipeline} -q {command}", to.port());
    let output = Command::new(tool("bin/redis-benchmark")).args(line.split(' ')).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(count)
}

fn redis_cpu_time(address: SocketAddr) -> Result<Duration> {
    let info = Client::connect(address).info("cpu");
    let seconds = info["used_cpu_user"].parse::<f64>()? + info["used_cpu_sys"].parse::<f64>()?;
    Ok(Duration::from_secs_f64(seconds))
}
