//! Drives three engines through seeded orders of proposal, loss, leader change and resend.
//!
//! The simulated log is more hostile than Raft's: any node may believe that it leads, and any
//! proposal may be lost, or commit late and out of order, whatever its proposer was told.
//! `SIMULATION_SEED` replays one order.

#![allow(clippy::unwrap_used)]

mod clients;
mod jobs;
mod silence;
mod world;

use store::Store;

use crate::world::World;

const SEEDS: u64 = 2000;
/// Emptying a store leaves tombstones, so it is replaced now and then.
const SEEDS_PER_STORE: usize = 25;
const STEPS: usize = 120;

#[test]
fn every_run_executes_at_most_once_and_is_answered_truthfully() {
    let chosen = std::env::var("SIMULATION_SEED").ok().map(|seed| seed.trim().parse().unwrap());
    let seeds: Vec<u64> = chosen.map_or_else(|| (0..SEEDS).collect(), |seed| vec![seed]);
    for seeds in seeds.chunks(SEEDS_PER_STORE) {
        let directories = [(); 3].map(|()| tempfile::tempdir().unwrap());
        let stores = directories.each_ref().map(|it| Store::open(it.path(), 16 << 20).unwrap());
        for &seed in seeds {
            let mut world = World::new(seed, &stores);
            (0..STEPS).for_each(|_| world.random_step());
            world.settle();
            world.check();
        }
    }
}
