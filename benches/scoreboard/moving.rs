//! How long it takes to move a million jobs, and how long clients are stopped in a live move.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testkit::{Importer, Redis, Scratch, Signal, ValueExt, raftmq_command};

use crate::Options;
use crate::report::{Samples, Table, decimals};
use crate::systems::{RAFTMQ, raftmq};

const JOBS: i64 = 1_000_000;
/// As BullMQ stores them: a hash for each job, and a list of their ids.
const ADD_JOBS: &str = "for n = ARGV[1], ARGV[2] do
    redis.call('HSET', 'bull:mail:' .. n, 'name', 'send', 'data', '{\"to\":\"user' .. n ..
        '@example.com\",\"template\":\"welcome\"}', 'opts', '{\"attempts\":3}',
        'timestamp', 1767225600000 + n, 'delay', 0, 'priority', 0)
    redis.call('LPUSH', 'bull:mail:wait', n)
end";
const LIVE_JOBS: i64 = 100_000;

const ROWS: [&str; 6] = [
    "`import` from Redis",
    "`import` from a dump file",
    "`export` to Redis",
    "`export` to a dump file",
    "`import --follow`, until it follows",
    "`import --follow`, from the last write until it exits",
];

pub fn measure(options: &Options) -> Result<String> {
    let mut samples = ROWS.map(|_| Samples::default());
    for _ in 0..options.rounds {
        let seconds = round()?;
        eprintln!("{seconds:.2?}");
        samples.iter_mut().zip(seconds).for_each(|(samples, seconds)| samples.push(seconds));
    }
    let mut table = Table::new(&["A million jobs", "Seconds"]);
    for (index, (name, samples)) in ROWS.iter().zip(samples).enumerate() {
        table.row(name, [samples.show(decimals(if index + 1 == ROWS.len() { 2 } else { 1 }))]);
    }
    Ok(table.finish())
}

fn round() -> Result<[f64; ROWS.len()]> {
    let (redis, scratch) =
        (Redis::start_with(&["--repl-diskless-sync-delay", "0"]), Scratch::new("moving"));
    add_jobs(&redis, 0, JOBS, 10_000);
    redis.client().run("SAVE").text();
    let url = |address| format!("redis://{address}");
    let path = |path: PathBuf| path.display().to_string();

    let (cluster, _) = raftmq();
    let from_file =
        time("import", &path(redis.dump_file()), &url(cluster.nodes[cluster.leader()].address()))?;
    drop(cluster);
    let (cluster, _) = raftmq();
    let (node, empty) = (url(cluster.nodes[cluster.leader()].address()), Redis::start());
    let from_redis = time("import", &url(redis.address()), &node)?;
    let to_redis = time("export", &node, &url(empty.address()))?;
    let to_file = time("export", &node, &path(scratch.join("out.rdb")))?;
    drop((cluster, empty));

    let (loading, stop) = follow(&redis)?;
    Ok([from_redis, from_file, to_redis, to_file, loading, stop])
}

fn add_jobs(redis: &Redis, first: i64, count: i64, at_once: i64) {
    let mut client = redis.client();
    for start in (first..first + count).step_by(at_once as usize) {
        let [start, end] = [start, start + at_once - 1].map(|it| it.to_string());
        assert!(client.call(&["EVAL", ADD_JOBS, "0", &start, &end]).is_null());
    }
}

/// The time includes the comparison, which must find every key alike.
fn time(subcommand: &str, source: &str, target: &str) -> Result<f64> {
    let start = Instant::now();
    let output = raftmq_command(RAFTMQ).args([subcommand, source, target]).output()?;
    let is_whole =
        String::from_utf8_lossy(&output.stdout).contains(&format!("sides: {}.", JOBS + 1));
    ensure!(output.status.success() && is_whole, "{output:?}");
    Ok(start.elapsed().as_secs_f64())
}

/// One client adds jobs as fast as it can, one at a time, and Ctrl-C comes right after its last.
fn follow(redis: &Redis) -> Result<(f64, f64)> {
    let (cluster, _) = raftmq();
    let (leader, start) = (cluster.leader(), Instant::now());
    let mut importer =
        Importer::spawn(RAFTMQ, redis.address(), cluster.nodes[leader].address(), &[]);
    // This may take longer than a test would wait.
    while !importer.process.output().contains("Following") {
        importer.process.assert_running();
        thread::sleep(Duration::from_millis(50));
    }
    let loading = start.elapsed().as_secs_f64();
    add_jobs(redis, JOBS, LIVE_JOBS, 1);
    let start = Instant::now();
    importer.process.signal(Signal::INT);
    ensure!(importer.process.wait().success(), "{}", importer.process.output());
    let stop = start.elapsed().as_secs_f64();
    let length = cluster.client(leader).run("LLEN bull:mail:wait").integer();
    ensure!(length == JOBS + LIVE_JOBS, "the target has {length} jobs");
    Ok((loading, stop))
}
