//! Each framework, with its producer on one follower and its workers on the other.

use std::process::Command;

use testkit::{Signal, wait_until};

use crate::programs::{node, python, python_tool, ruby, sidekiq, with_arq};
use crate::stage::{Address, Stage};

/// The workers start only once the producer has queued its first jobs, so that priorities show.
/// Also returns the third node, which leads.
fn start(
    address: Address,
    producer: Command,
    workers: impl IntoIterator<Item = Command>,
) -> (Stage, usize) {
    let mut stage = Stage::new(address);
    let leader = stage.cluster.leader();
    stage.start(producer, (leader + 1) % 3);
    stage.wait_for_cue("start the workers");
    workers.into_iter().for_each(|worker| stage.start(worker, (leader + 2) % 3));
    (stage, leader)
}

/// Two tests for each framework: given one node's address, and given all three as sentinels.
macro_rules! frameworks {
    ($($name:ident: $producer:expr, $workers:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn runs_given_a_plain_address() {
                start(Address::Plain, $producer, $workers).0.finish();
            }

            #[test]
            #[ignore = "doubles the suite's time, so scripts/soak runs it"]
            fn runs_given_sentinels() {
                start(Address::Sentinel, $producer, $workers).0.finish();
            }
        }
    )*};
}

frameworks! {
    arq: with_arq(python("arq_jobs", "check")),
        [with_arq(python_tool("python -m arq arq_jobs.WorkerSettings"))];
    bullmq: node("bullmq-jobs.js", "check"), [node("bullmq-jobs.js", "work")];
    celery: python("celery_jobs", "check"), [celery_worker()];
    django_channels: python("channels_jobs", "check"), [python("channels_jobs", "work")];
    dramatiq: python("dramatiq_jobs", "check"),
        [python_tool("dramatiq dramatiq_jobs --processes 1 --threads 2")];
    faststream: python("faststream_jobs", "check"), [python("faststream_jobs", "work")];
    huey: python("huey_jobs", "check"), [python_tool("huey_consumer huey_jobs.huey")];
    rq: python("rq_jobs", "check"), [python("rq_jobs", "work")];
    sidekiq: ruby("sidekiq_jobs.rb"), [sidekiq("sidekiq_jobs.rb")];
    socket_io: node("socket-io.js", "check"), [node("socket-io.js", "work")];
    streaq: python("streaq_jobs", "check"), [python_tool("streaq run streaq_jobs:worker")];
    taskiq: python("taskiq_jobs", "check"), [
        python_tool("taskiq worker taskiq_jobs:broker --workers 1"),
        python_tool("taskiq scheduler taskiq_jobs:scheduler --update-interval 1"),
    ];
}

fn celery_worker() -> Command {
    python_tool("celery --app celery_jobs worker --concurrency 1")
}

/// The producer keeps the worker busy from before the leader dies until after it has.
fn kill_the_leader_mid_run(producer: Command, worker: Command) {
    let (mut stage, leader) = start(Address::Plain, producer, [worker]);
    stage.wait_for_cue("kill the leader");
    stage.cluster.nodes[leader].kill();
    stage.give_cue("killed");
    stage.finish();
}

#[test]
fn bullmq_does_every_job_when_the_leader_is_killed() {
    kill_the_leader_mid_run(
        node("bullmq-jobs.js", "checkFailover"),
        node("bullmq-jobs.js", "work"),
    );
}

#[test]
fn celery_does_every_job_when_the_leader_is_killed() {
    kill_the_leader_mid_run(python("celery_jobs", "check_failover"), celery_worker());
}

#[test]
fn rq_does_every_job_when_the_leader_is_killed() {
    kill_the_leader_mid_run(python("rq_jobs", "check_failover"), python("rq_jobs", "work"));
}

/// The worker waits in `BRPOP` on a node that freezes, and is later killed and started again.
fn freeze_and_kill_the_workers_node(producer: Command, worker: Command) {
    let (mut stage, leader) = start(Address::Plain, producer, [worker]);
    let node = (leader + 2) % 3;
    stage.wait_for_cue("freeze the worker's node");
    let mut client = stage.cluster.client(node);
    wait_until("the worker waits", || client.info("clients")["blocked_clients"] != "0");
    stage.cluster.nodes[node].process().signal(Signal::STOP);
    stage.give_cue("frozen");
    stage.wait_for_cue("kill the worker's node");
    stage.cluster.nodes[node].restart();
    stage.finish();
}

#[test]
fn celery_does_every_job_when_its_workers_node_freezes_and_is_killed() {
    freeze_and_kill_the_workers_node(python("celery_jobs", "check_frozen_worker"), celery_worker());
}

#[test]
fn sidekiq_does_every_job_when_its_workers_node_freezes_and_is_killed() {
    let mut producer = ruby("sidekiq_jobs.rb");
    producer.arg("frozen");
    freeze_and_kill_the_workers_node(producer, sidekiq("sidekiq_jobs.rb"));
}

#[test]
fn an_rq_worker_outlives_an_outage() {
    let programs = (python("rq_jobs", "check_outage"), python("rq_jobs", "work"));
    let (mut stage, leader) = start(Address::Plain, programs.0, [programs.1]);
    stage.wait_for_cue("stop the majority");
    let node = (leader + 2) % 3;
    stage.cluster.wait_for_blocked_clients(node, 1);
    (0..3).filter(|other| *other != node).for_each(|other| stage.cluster.nodes[other].kill());
    // The first closes its blocked pop. The later ones are of commands that it sent anew.
    wait_until("its node has closed connections for a while", || {
        stage.cluster.nodes[node].log().matches("closing connections").count() >= 2
    });
    stage.cluster.start_all();
    stage.give_cue("restarted");
    stage.finish();
}
