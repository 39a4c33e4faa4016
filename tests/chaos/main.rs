//! Chaos: real processes under load and faults, with a recorded history that is checked afterwards.
//!
//! A seed fixes the faults and the clients' choices, though not the timing. `CHAOS_SEED` replays
//! one, and `CHAOS_MINUTES` makes the mixed tests go on with fresh seeds for that long.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod backups;
mod caches;
mod faults;
mod heavy;
mod invoices;
mod jobs;
mod linearizable;
mod mover;
mod ordered;
mod pops;
mod pubsub;
mod queue;
mod transfers;
mod users;
mod worker;
mod world;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use strum::VariantArray;
use testkit::{ValueExt, number_from_env, wait_until};

use crate::faults::Fault;
use crate::mover::Mover;
use crate::worker::{Worker, Workload};
use crate::world::World;

/// How many sets of faults one cluster goes through before its history is checked.
const MIXES: usize = 7;
/// The same with neither `CHAOS_SEED` nor `CHAOS_MINUTES`. A replay begins with these sets.
const QUICK_MIXES: usize = 4;

#[test]
fn three_nodes_survive_each_fault_alone() {
    let seed = number_from_env("CHAOS_SEED").unwrap_or(1);
    let mut faults = Fault::VARIANTS.to_vec();
    fastrand::Rng::with_seed(seed).shuffle(&mut faults);
    run(1, 3, seed, faults.into_iter().map(|fault| vec![fault]).collect());
}

#[test]
fn three_nodes_survive_mixed_faults() {
    run_mixed(1, 3);
}

#[test]
fn five_nodes_survive_mixed_faults() {
    run_mixed(1, 5);
}

#[test]
fn two_shards_survive_mixed_faults_while_slots_move() {
    run_mixed(2, 3);
}

fn run_mixed(shards: usize, nodes: usize) {
    let minutes = number_from_env("CHAOS_MINUTES");
    let end = Instant::now() + Duration::from_secs(60 * minutes.unwrap_or(0));
    let fresh = minutes.map(|_| fastrand::u64(..1 << 32));
    let first = number_from_env("CHAOS_SEED").or(fresh);
    let mixes = if first.is_some() { MIXES } else { QUICK_MIXES };
    for seed in first.unwrap_or(nodes as u64).. {
        let mut random = fastrand::Rng::with_seed(seed);
        run(shards, nodes, seed, (0..mixes).map(|_| Fault::mix(&mut random)).collect());
        if Instant::now() >= end {
            break;
        }
    }
}

fn run(shards: usize, nodes: usize, seed: u64, plan: Vec<Vec<Fault>>) {
    let mut worlds = World::start(shards, nodes, seed);
    let mover =
        (shards > 1).then(|| Mover::new(&Vec::from_iter(worlds.iter().map(|it| &it.cluster))));
    let workloads: [&dyn Workload; 11] = [
        &heavy::Heavy::default(),
        &queue::Queue::default(),
        &jobs::Jobs::default(),
        &invoices::Invoices::default(),
        &ordered::Ordered::default(),
        &linearizable::Registers::default(),
        &pops::Pops::default(),
        &transfers::Transfers::default(),
        &caches::Caches::default(),
        &users::Users::default(),
        &pubsub::Broadcast::new(shards > 1),
    ];
    workloads.iter().for_each(|workload| workload.prepare(&mut worlds[0].cluster.client(0)));

    for other in &worlds[1..] {
        other.cluster.client(0).call(&["SCRIPT", "LOAD", transfers::DEPOSIT]).text();
    }

    let (stop, started) = (AtomicBool::new(false), Instant::now());
    thread::scope(|scope| {
        let _stop = StopOnDrop(&stop);
        let mut answered = Vec::new();
        if let Some(mover) = &mover {
            let (mut random, stop) = (fastrand::Rng::with_seed(seed), &stop);
            scope.spawn(move || {
                while !stop.load(Relaxed) {
                    mover.step(&mut random);
                }
            });
        }
        for (node, workload) in (0..nodes).flat_map(|it| workloads.map(|w| (it, w))) {
            let addresses =
                Vec::from_iter(worlds.iter().map(|it| it.cluster.nodes[node].address()));
            for role in 0..workload.roles() {
                let (mut worker, stop) =
                    (Worker::new(answered.len() as u32, addresses.clone(), seed, started), &stop);
                answered.push(worker.answered.clone());
                scope.spawn(move || {
                    while !stop.load(Relaxed) {
                        workload.step(role, &mut worker);
                    }
                });
            }
        }
        for (round, faults) in plan.iter().enumerate() {
            // Of two shards, the faults strike the first, the second, and then both.
            let struck =
                &mut worlds[if shards > 1 { [0..1, 1..2, 0..2][round % 3].clone() } else { 0..1 }];
            struck.iter_mut().for_each(|world| world.suffer(faults));
            struck.iter_mut().for_each(World::heal);
            // Once the faults end, every worker and every workload must get somewhere again.
            let progress = || -> Vec<usize> {
                let workers = answered.iter().map(|count| count.load(Relaxed));
                let moves = mover.iter().map(|mover| mover.moves.load(Relaxed));
                workers.chain(workloads.map(Workload::successes)).chain(moves).collect()
            };
            let before = progress();
            wait_until("all make progress", || {
                progress().iter().zip(&before).all(|(now, then)| now > then)
            });
        }
    });
    // A write that goes through each node comes after whatever its clients left under way.
    for node in worlds.iter().flat_map(|world| &world.cluster.nodes) {
        node.client().run("PUBLISH nothing nothing").integer();
    }
    let checked = workloads.iter().map(|workload| workload.check(&worlds[0].cluster));
    for summary in mover.iter().map(Mover::finish).chain(checked) {
        println!("{shards} × {nodes} nodes, seed {seed}: {summary}");
    }
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
