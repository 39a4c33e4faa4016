//! What heavy work costs the node, and a bystander that sends one small command at a time.

mod work;

use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::Cluster;

use self::work::{WORKS, Work, connect, is_error};
use crate::Options;
use crate::report::{Samples, Table, decimals, mebibytes};
use crate::systems::{System, raftmq};
use crate::usage::{cpu_time, peak_memory, reset_peak_memory};

#[derive(Default)]
struct Measured {
    seconds: Samples,
    longest_wait_ms: Samples,
    errors: usize,
    peak_memory: u64,
}

pub fn measure(options: &Options) -> Result<String> {
    let mut table = Table::new(&[
        "Work",
        "Seconds",
        "Redis's",
        "Leader's CPU seconds",
        "Bystander's longest wait, ms",
        "Redis's",
        "Errors",
        "Redis's",
        "Peak memory",
        "Redis's",
    ]);
    for work in WORKS.iter().filter(|work| options.has_chosen(work.title)) {
        let ([mut ours, mut theirs], mut cpu) = (<[Measured; 2]>::default(), Samples::default());
        for _ in 0..options.rounds {
            cpu.push(ours.add_raftmq(work, raftmq().0)?.as_secs_f64());
            theirs.add_redis(work);
        }
        let both = [ours, theirs];
        let seconds = both.iter().map(|it| it.seconds.show(decimals(1)));
        let waits = both.iter().map(|it| it.longest_wait_ms.show(decimals(0)));
        let errors = both.iter().map(|it| it.errors.to_string());
        let memory = both.iter().map(|it| mebibytes(it.peak_memory));
        let cells = seconds.chain([cpu.show(decimals(1))]).chain(waits).chain(errors).chain(memory);
        table.row(work.title, cells);
    }
    Ok(table.finish())
}

impl Measured {
    /// Returns the leader's CPU time.
    fn add_raftmq(&mut self, work: &Work, mut cluster: Cluster) -> Result<Duration> {
        let leader = cluster.leader();
        let address = cluster.nodes[leader].address();
        (work.prepare)(address);
        reset_peak_memory(&mut cluster)?;
        let before = cpu_time(&mut cluster.nodes[leader])?;
        self.add(work, address);
        self.peak_memory = self.peak_memory.max(peak_memory(&mut cluster)?);
        Ok(cpu_time(&mut cluster.nodes[leader])?.saturating_sub(before))
    }

    fn add_redis(&mut self, work: &Work) {
        let redis = System::OneRedis.start();
        let address = redis.target.address;
        (work.prepare)(address);
        self.add(work, address);
        let peak = connect(address).info("memory")["used_memory_peak"].parse().unwrap_or(0);
        self.peak_memory = self.peak_memory.max(peak);
    }

    fn add(&mut self, work: &Work, address: SocketAddr) {
        let (mut bystander, is_done) = (connect(address), AtomicBool::new(false));
        bystander.call(&["SET", "moderate", &"x".repeat(200_000)]);
        thread::scope(|scope| {
            let waits = scope.spawn(|| {
                let (mut longest, mut errors) = (Duration::ZERO, 0);
                let commands = ["LPUSH other job", "GET moderate"].into_iter().cycle();
                for command in commands.take_while(|_| !is_done.load(Relaxed)) {
                    let sent = Instant::now();
                    errors += usize::from(is_error(&bystander.run(command)));
                    longest = longest.max(sent.elapsed());
                    thread::sleep(Duration::from_millis(5));
                }
                (longest, errors)
            });
            let outcome = scope.spawn(|| (work.run)(address)).join();
            is_done.store(true, Relaxed);
            let outcome = outcome.expect("a client has failed");
            let (longest, own_errors) = waits.join().expect("the bystander has failed");
            self.seconds.push(outcome.took.as_secs_f64());
            self.longest_wait_ms.push(longest.as_secs_f64() * 1000.0);
            self.errors += own_errors + outcome.errors;
        });
    }
}
