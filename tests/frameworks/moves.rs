//! A running application moves from Redis to raftmq, as docs/migration.md says to.
//!
//! Each job writes its number to a file, so that the count does not depend on either server.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use testkit::{Cluster, Importer, Process, Redis, Scratch, Signal, wait_until};

use crate::programs::{node, python, python_tool};

const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");

struct Application {
    producer: fn() -> Command,
    worker: fn() -> Command,
    scratch: Scratch,
}

impl Application {
    fn start(&self, server: SocketAddr) -> [Process; 2] {
        [("producer.log", self.producer), ("worker.log", self.worker)].map(|(log, program)| {
            let mut command = program();
            command.env_remove("SENTINELS").env("REDIS_URL", format!("redis://{server}"));
            Process::spawn(command.current_dir(self.scratch.path()), &self.scratch.join(log))
        })
    }

    /// The numbers in the file `queued` or `done`, sorted.
    fn numbers(&self, file: &str) -> Vec<u32> {
        let text = fs::read_to_string(self.scratch.join(file)).unwrap_or_default();
        let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let mut numbers: Vec<u32> = lines.map(|line| line.parse().unwrap()).collect();
        numbers.sort_unstable();
        numbers
    }

    fn wait_for_more_jobs(&self, programs: &mut [Process]) {
        let before = ["queued", "done"].map(|file| self.numbers(file).len());
        wait_until("more jobs are queued and done", || {
            programs.iter_mut().for_each(Process::assert_running);
            self.numbers("queued").len() > before[0] && self.numbers("done").len() > before[1] + 30
        });
    }
}

fn stop(program: &mut Process) {
    program.signal(Signal::TERM);
    assert!(program.wait().success(), "{}", program.output());
}

fn move_across(producer: fn() -> Command, worker: fn() -> Command) {
    let redis = Redis::start_with(&["--repl-diskless-sync-delay", "0"]);
    let cluster = Cluster::start(BINARY, 3);
    let node = cluster.nodes[cluster.followers()[0]].address();
    let application = Application { producer, worker, scratch: Scratch::new("move") };

    let mut programs = application.start(redis.address());
    application.wait_for_more_jobs(&mut programs);
    let mut importer = Importer::start(BINARY, redis.address(), node);
    application.wait_for_more_jobs(&mut programs);
    // The worker goes first, so that jobs are waiting when they move.
    stop(&mut programs[1]);
    let done = application.numbers("done").len();
    wait_until("jobs are waiting", || application.numbers("queued").len() > done + 20);
    stop(&mut programs[0]);
    importer.finish();
    drop(redis);

    let [mut producer, mut worker] = application.start(node);
    let moved = application.numbers("queued").len();
    wait_until("new jobs are queued", || application.numbers("queued").len() > moved + 20);
    stop(&mut producer);
    let queued = application.numbers("queued");
    wait_until("every job is done", || {
        worker.assert_running();
        let done = application.numbers("done");
        queued.iter().all(|number| done.binary_search(number).is_ok())
    });
    stop(&mut worker);
    assert_eq!(application.numbers("done"), queued);
}

#[test]
fn a_running_bullmq_moves_with_no_job_lost_or_run_twice() {
    move_across(|| node("bullmq-move.js", "produce"), || node("bullmq-move.js", "work"));
}

#[test]
fn a_running_celery_moves_with_no_job_lost_or_run_twice() {
    move_across(
        || python("celery_move", "produce"),
        || python_tool("celery --app celery_move worker --concurrency 2 --without-mingle"),
    );
}
