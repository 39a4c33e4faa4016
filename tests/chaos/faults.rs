//! What can go wrong.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use strum::VariantArray;
use testkit::{
    FlippedBit, Hang, Process, Scratch, Signal, Value, files_under, wait_for, wait_until,
};

use crate::backups;
use crate::world::World;

const YEAR_SECONDS: i64 = 365 * 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray)]
pub enum Fault {
    KillOne,
    KillMajority,
    KillAll,
    Terminate,
    Pause,
    /// A node freezes while its workers wait, and is then killed.
    FreezeThenKill,
    Partition,
    OneWayPartition,
    /// Two sides that cannot reach each other, and one node that reaches both.
    Bridge,
    Delay,
    SlowLinks,
    /// Connections break, again and again, while the leader stays.
    Resets,
    ClockJump,
    BriefJumpOfAllClocks,
    SlowDisks,
    HungDisk,
    PowerCut,
    /// A power cut in which some of the unsynced sectors reach the disk.
    TornWrites,
    FailedSync,
    NearlyFullDisk,
    FullDisk,
    TransferLeader,
    Backup,
    WipedDisk,
    DamagedLog,
    DamagedState,
    DamagedSnapshot,
    LostFile,
    RemoveMember,
    RemoveMemberInPartition,
}

use Fault::*;

impl Fault {
    /// A few different faults. At most one costs data, and only a minority's, since no more than
    /// that can be survived.
    pub fn mix(random: &mut fastrand::Rng) -> Vec<Fault> {
        let mut faults = Self::VARIANTS.to_vec();
        random.shuffle(&mut faults);
        let mut costly = 0;
        faults.retain(|fault| {
            costly += usize::from(fault.costs_data());
            !fault.costs_data() || costly == 1
        });
        faults.truncate(random.usize(2..=4));
        faults
    }

    fn costs_data(self) -> bool {
        matches!(
            self,
            WipedDisk
                | DamagedLog
                | DamagedState
                | DamagedSnapshot
                | LostFile
                | RemoveMember
                | RemoveMemberInPartition
        )
    }

    pub fn inflict(self, world: &mut World) {
        let size = world.cluster.nodes.len();
        match self {
            KillOne => crash(world, 1),
            KillMajority => crash(world, size / 2 + 1),
            KillAll => crash(world, size),
            Terminate => {
                let node = world.victim();
                world.may_exit.insert(node);
                world.signal(&[node], Signal::TERM);
            }
            Pause => {
                let nodes = world.minority();
                let paused = world.signal(&nodes, Signal::STOP);
                world.paused.extend(paused);
            }
            Partition => {
                let nodes = world.minority();
                world.cluster.network.isolate(&nodes);
            }
            OneWayPartition => {
                let (nodes, deaf) = (world.shuffled(), world.random.bool());
                for &other in &nodes[1..] {
                    let (from, to) = if deaf { (other, nodes[0]) } else { (nodes[0], other) };
                    world.cluster.network.cut_one_way(from, to);
                }
            }
            Bridge => {
                let nodes = world.shuffled();
                world.cluster.network.separate(&nodes[..size / 2], &nodes[size / 2 + 1..]);
            }
            Delay => world.cluster.network.delay(Duration::from_millis(world.random.u64(5..200))),
            SlowLinks => {
                world.cluster.network.limit_bandwidth(world.random.u64(100_000..1_000_000))
            }
            Resets => {
                // Runs are then still in flight when their nodes send them again.
                slow_disks(world);
                for _ in 0..8 {
                    world.let_pass(150..300);
                    world.cluster.network.reset_connections();
                }
            }
            ClockJump => {
                let (node, shift) = (world.victim(), a_year_either_way(world));
                world.cluster.machines[node].shift_clock(shift);
                // A node believes the clock that it starts with, so it must also restart to heal.
                world.may_exit.insert(node);
                crash_nodes(world, &[node]);
            }
            BriefJumpOfAllClocks => jump_all_clocks(world),
            FreezeThenKill => freeze_then_kill(world),
            SlowDisks => slow_disks(world),
            HungDisk => hang_disk(world),
            PowerCut => cut_power(world, false),
            TornWrites => cut_power(world, true),
            FailedSync | FullDisk => {
                for node in world.minority() {
                    world.may_exit.insert(node);
                    let machine = &world.cluster.machines[node];
                    if self == FailedSync { machine.fail_syncs() } else { machine.fill_disk() }
                }
            }
            NearlyFullDisk => {
                let node = world.victim();
                let machine = &world.cluster.machines[node];
                machine.set_capacity(machine.used_bytes() * 11 / 10);
                if world.undisturbed {
                    let mut client = world.cluster.client(world.leader);
                    let is_refused =
                        |reply| matches!(reply, Value::Error(error) if error.starts_with(b"OOM"));
                    wait_until("adding is refused", || is_refused(client.run("RPUSH ballast x")));
                }
            }
            TransferLeader => {
                let moved = operate(world, &["transfer-leader"]);
                assert!(moved || !world.undisturbed, "the leadership did not move");
            }
            Backup => back_up(world),
            WipedDisk => replace_data(world, |world, node| world.cluster.nodes[node].wipe()),
            DamagedLog => {
                replace_data(world, |world, node| assert!(flip(world, node, "raftmq-log", ".log")))
            }
            DamagedState => replace_data(world, |world, node| {
                let kind = ["MANIFEST", ".blob", ".sst", ".sst"][world.random.usize(..4)];
                let flipped = flip(world, node, "raftmq-state", kind)
                    || flip(world, node, "raftmq-state", "MANIFEST");
                assert!(flipped);
            }),
            LostFile => replace_data(world, lose_file),
            DamagedSnapshot => damage_snapshot(world),
            RemoveMember | RemoveMemberInPartition => {
                let nodes = world.shuffled();
                if self == RemoveMemberInPartition {
                    world.cluster.network.isolate(&[nodes[world.random.usize(..2)]]);
                }
                world.may_be_replaced.insert(nodes[0]);
                let address = world.cluster.nodes[nodes[0]].advertise.clone();
                let removed = operate(world, &["member", "remove", &address]);
                assert!(
                    removed || !world.undisturbed || self != RemoveMember,
                    "no one was removed"
                );
            }
        }
    }
}

fn a_year_either_way(world: &mut World) -> i64 {
    if world.random.bool() { YEAR_SECONDS } else { -YEAR_SECONDS }
}

/// It does nothing while a node may be starting, which would take the jump for time that has passed.
fn jump_all_clocks(world: &mut World) {
    let is_calm = [&world.paused, &world.may_exit, &world.may_be_replaced].map(|it| it.is_empty());
    if is_calm == [true; 3] && world.cluster.nodes.iter().all(|node| node.raft_info().is_some()) {
        for shift in [a_year_either_way(world), 0] {
            world.cluster.machines.iter().for_each(|machine| machine.shift_clock(shift));
            world.let_pass(300..1000);
        }
    }
}

/// Alone, it also checks that the frozen node's workers take no job with them.
fn freeze_then_kill(world: &mut World) {
    let [node, other, ..] = world.shuffled()[..] else { unreachable!() };
    let workers = if world.undisturbed { 0..3 } else { 0..0 };
    let workers = Vec::from_iter(workers.map(|_| {
        // A later write through that node gives the pop time to reach the leader.
        let mut worker = world.cluster.client(node);
        worker.begin("BRPOP handed 0");
        world.cluster.client(node).try_run("DEL nothing").ok();
        worker
    }));
    world.signal(&[node], Signal::STOP);
    if world.undisturbed {
        let call = |line: &str| world.cluster.nodes[other].try_client()?.try_run(line).ok();
        // A push whose answer is lost may have executed, so each try has jobs of its own.
        let jobs = wait_for("jobs are pushed", || {
            let jobs = [(); 5].map(|()| fastrand::u64(..).to_string());
            call(&format!("RPUSH handed {}", jobs.join(" "))).filter(is_integer).map(|_| jobs)
        });
        wait_until("all jobs are in the queue", || {
            let queue = call("LRANGE handed 0 -1").map(|it| it.to_string()).unwrap_or_default();
            jobs.iter().all(|job| queue.contains(job))
        });
        wait_until("they are deleted", || call("DEL handed").as_ref().is_some_and(is_integer));
    }
    world.let_pass(0..1000);
    crash_nodes(world, &[node]);
    drop(workers);
}

fn is_integer(reply: &Value) -> bool {
    matches!(reply, Value::Integer(_))
}

fn crash(world: &mut World, count: usize) {
    let nodes = world.shuffled();
    crash_nodes(world, &nodes[..count]);
}

/// Half the time the nodes come straight back, while the other faults go on.
fn crash_nodes(world: &mut World, nodes: &[usize]) {
    world.kill(nodes);
    if world.random.bool() {
        world.revive(nodes);
    }
}

fn slow_disks(world: &mut World) {
    for machine in &world.cluster.machines {
        machine.delay_syncs(Duration::from_millis(world.random.u64(100..400)));
    }
}

fn hang_disk(world: &mut World) {
    // Alone, it strikes the leader, which must then make way.
    let nodes = if world.undisturbed { vec![world.leader] } else { world.minority() };
    let calls = if world.random.bool() { Hang::Syncs } else { Hang::Everything };
    nodes.iter().for_each(|node| world.cluster.machines[*node].hang(calls));
    if world.undisturbed {
        let others = world.cluster.nodes.iter().enumerate().filter(|(it, _)| *it != world.leader);
        wait_until("another node leads", || {
            others
                .clone()
                .any(|(_, it)| it.raft_info().is_some_and(|it| it["raft_role"] == "leader"))
        });
    }
}

fn cut_power(world: &mut World, torn: bool) {
    // No sync finishes in the last moments, so whatever is acknowledged in them will be missed.
    world.cluster.machines.iter().for_each(|machine| machine.delay_syncs(Duration::from_secs(10)));
    world.let_pass(300..600);
    let nodes = world.shuffled();
    world.kill(&nodes);
    for machine in &world.cluster.machines {
        machine.lose_unsynced_writes(|| torn && world.random.bool());
        machine.delay_syncs(Duration::ZERO);
    }
    world.revive(&nodes);
}

fn replace_data(world: &mut World, change: impl Fn(&mut World, usize)) {
    let nodes = world.minority();
    world.kill(&nodes);
    nodes.iter().for_each(|node| change(world, *node));
    world.may_be_replaced.extend(&nodes);
    world.revive(&nodes);
}

/// Flips a bit in one of the files under `directory` whose path holds `kind`, if there is any.
fn flip(world: &mut World, node: usize, directory: &str, kind: &str) -> bool {
    let mut files: Vec<PathBuf> =
        files_under(&world.cluster.nodes[node].data_dir().join(directory));
    files.retain(|file| file.to_string_lossy().contains(kind));
    let flipped = world
        .random
        .choice(files)
        .and_then(|file| FlippedBit::anywhere_in(&file, &mut world.random));
    flipped.map(|flipped| world.flipped.push(flipped)).is_some()
}

/// Deletes every file of one kind from the state. A node can do without some kinds.
fn lose_file(world: &mut World, node: usize) {
    let kind = ["CURRENT", "MANIFEST", ".sst", "IDENTITY"][world.random.usize(..4)];
    let files = files_under(&world.cluster.nodes[node].data_dir().join("raftmq-state"));
    for file in files.iter().filter(|file| file.to_string_lossy().contains(kind)) {
        std::fs::remove_file(file).unwrap();
    }
}

/// Damages a snapshot on the disk of the node that is receiving it.
fn damage_snapshot(world: &mut World) {
    let node = world.victim();
    world.kill(&[node]);
    world.cluster.nodes[node].wipe();
    world.may_be_replaced.insert(node);
    world.cluster.machines[node].delay_syncs(Duration::from_millis(40));
    world.revive(&[node]);
    let deadline = patience(world);
    while Instant::now() < deadline && !flip(world, node, "raftmq-state", "/files/0") {
        world.let_pass(2..5);
    }
    assert!(!world.flipped.is_empty() || !world.undisturbed, "no snapshot came");
}

fn back_up(world: &mut World) {
    let (scratch, node) = (Scratch::new("backup"), world.victim());
    let (file, add) = (scratch.join("backup"), || backups::add_receipt(world, node));
    let receipt = if world.undisturbed { Some(wait_for("a receipt is added", add)) } else { add() };
    let shard = world.cluster.shard().map(|name| format!("--only-shard={name}"));
    let arguments = ["backup", file.to_str().unwrap()].into_iter().chain(shard.as_deref());
    if operate(world, &Vec::from_iter(arguments)) {
        backups::check(world, &file, receipt);
        println!("a backup is whole");
    } else {
        assert!(!world.undisturbed, "the backup failed");
    }
}

/// Gives an operator's command a while, and returns whether it succeeded.
fn operate(world: &mut World, arguments: &[&str]) -> bool {
    let log = world.cluster.nodes[0].data_dir().with_file_name("operator.log");
    let mut process = Process::spawn(&mut world.cluster.operator_command(arguments), &log);
    let deadline = patience(world);
    while Instant::now() < deadline && process.exit_status().is_none() {
        world.let_pass(10..20);
    }
    process.exit_status().is_some_and(|status| status.success())
}

/// Until when to wait for a fault to take hold. With others about, it may never.
fn patience(world: &World) -> Instant {
    Instant::now() + if world.undisturbed { testkit::PATIENCE } else { Duration::from_secs(4) }
}
