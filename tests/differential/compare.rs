//! Runs a case on both sides, and shrinks one that fails.

use std::fmt;

use commands::sharding::slot_of;
use testkit::{Client, Cluster, Redis, RedisCluster, Shards, Value, ValueExt};

use crate::case::{Case, Command, STEPS};
use crate::dumps::find_bad_copy;
use crate::notifications::Listener;

const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");
const NODES: usize = 3;
const BOUNDARY: u16 = 15_000;
const REDIS_SETTINGS: &[[&str; 2]] = &[
    // Redis times blocked clients out only as often as it ticks.
    ["--hz", "500"],
    // `SORT` compares text in this locale.
    ["--locale-collate", "C"],
    // Trimming with `MAXLEN` and `ACKED` can stop short at the end of a node, so there is only one.
    ["--stream-node-max-entries", "0"],
    ["--stream-node-max-bytes", "0"],
];

pub struct Servers {
    sides: Sides,
    /// On Redis, and on a node.
    listeners: [Listener; 2],
}

enum Sides {
    Plain(Redis, Cluster),
    /// The commands go to the first master and the first shard, which have the slots below [`BOUNDARY`].
    Sharded(RedisCluster, Shards),
}

impl Sides {
    fn redis(&self) -> Client {
        match self {
            Self::Plain(redis, _) => redis.client(),
            Self::Sharded(redis, _) => redis.masters[0].client(),
        }
    }

    fn node(&self, index: usize) -> Client {
        match self {
            Self::Plain(_, cluster) => cluster.client(index),
            Self::Sharded(_, shards) => shards.clusters[0].client(index),
        }
    }

    /// Takes every key to the other shard and back, which no reply may show.
    fn move_slots(&self) {
        let Self::Sharded(_, shards) = self else { return };
        let keys = self.node(0).run("KEYS *");
        let slots = Vec::from_iter(keys.items().iter().map(|key| slot_of(key.bytes()).to_string()));
        for shard in [2, 1].into_iter().filter(|_| !slots.is_empty()) {
            shards.run(&format!("move --slots {} --to shard-{shard}", slots.join(",")));
        }
    }
}

/// Takes out of a reply of Redis's, and raftmq's to the same command, what may differ in a cluster.
fn align((theirs, ours): (Value, Value)) -> (Value, Value) {
    let error = |reply: &Value| matches!(reply, Value::Error(_)).then(|| reply.to_string());
    let [their_error, our_error] = [&theirs, &ours].map(|it| error(it).unwrap_or_default());
    let is_about_slots =
        |error: &str| error.starts_with("-CROSSSLOT") || error.starts_with("-MOVED");
    let is_alike = if their_error.starts_with("-MOVED") && our_error.starts_with("-MOVED") {
        their_error.split(' ').nth(1) == our_error.split(' ').nth(1)
    } else if is_about_slots(&their_error) {
        // Redis finds keys even after a count such as `01`, which it then refuses too.
        our_error.contains("not an integer") || our_error.contains("numkeys")
    } else {
        // It stops looking at a transaction's keys once a watch has failed. Neither side executes it.
        our_error.starts_with("-CROSSSLOT")
            && (theirs.is_null() || their_error.starts_with("-EXECABORT"))
    };
    if is_alike { (ours.clone(), ours) } else { (theirs, ours) }
}

/// The first step whose replies differ, or the end of a pipeline whose notifications do.
pub struct Difference {
    step: usize,
    about: &'static str,
    redis: Vec<Value>,
    raftmq: Vec<Value>,
}

impl Servers {
    pub fn start() -> Self {
        let redis = Redis::start_with(REDIS_SETTINGS.as_flattened());
        Self::of(Sides::Plain(redis, Cluster::start(BINARY, NODES)))
    }

    pub fn start_sharded() -> Self {
        let redis = RedisCluster::start(BOUNDARY, REDIS_SETTINGS.as_flattened());
        let shards =
            Shards::start_these(vec![Cluster::new(BINARY, NODES), Cluster::new(BINARY, 1)]);
        shards.run(&format!("move --slots 0-{} --to shard-1", BOUNDARY - 1));
        Self::of(Sides::Sharded(redis, shards))
    }

    pub fn is_sharded(&self) -> bool {
        matches!(self.sides, Sides::Sharded(..))
    }

    fn of(sides: Sides) -> Self {
        Self { listeners: [sides.redis(), sides.node(NODES - 1)].map(Listener::new), sides }
    }

    /// Sends each pipeline to Redis, and to the next node in turn.
    pub fn compare(&mut self, case: &Case) -> Option<Difference> {
        let connect = |client: Client| client.speaking(case.protocol);
        let mut redis = connect(self.sides.redis());
        let mut nodes: Vec<_> = (0..NODES).map(|node| connect(self.sides.node(node))).collect();
        for command in ["FLUSHALL", "FUNCTION FLUSH"] {
            assert_eq!(redis.run(command), nodes[0].run(command));
        }
        let setting = ["CONFIG", "SET", "notify-keyspace-events", case.events];
        assert_eq!(redis.call(&setting), nodes[0].call(&setting));

        let mut steps_done = 0;
        for (turn, steps) in case.steps.split_inclusive(|step| step.ends_pipeline).enumerate() {
            if (steps_done..steps_done + steps.len()).contains(&(STEPS / 2)) {
                self.sides.move_slots();
            }
            let commands: Vec<&Command> = steps.iter().flat_map(|step| step.commands()).collect();
            // In a shard, `PUBSUB` counts the listener only on its own node.
            let needs_listener = self.is_sharded() && commands.iter().any(|it| it[0] == "PUBSUB");
            let node = &mut nodes[if needs_listener { NODES - 1 } else { turn % NODES }];
            let (expected, actual) = (redis.pipeline(&commands), node.pipeline(&commands));
            let (expected, actual): (Vec<_>, Vec<_>) =
                expected.into_iter().zip(actual).map(align).unzip();
            let (mut expected, mut actual) = (expected.into_iter(), actual.into_iter());
            let heard_from_redis = self.listeners[0].heard_after(&commands, &mut redis);
            let heard = self.listeners[1].heard_after(&commands, node);
            for step in steps {
                let view = |replies: &mut dyn Iterator<Item = Value>| {
                    step.view(replies.take(step.commands().count()).collect())
                };
                let (redis, raftmq) = (view(&mut expected), view(&mut actual));
                if redis != raftmq {
                    return Some(Difference {
                        step: steps_done,
                        about: "step's replies",
                        redis,
                        raftmq,
                    });
                }
                steps_done += 1;
            }
            if heard_from_redis != heard {
                let [redis, raftmq] = [heard_from_redis, heard].map(|it| vec![Value::Array(it)]);
                let about = "pipeline's notifications";
                return Some(Difference { step: steps_done - 1, about, redis, raftmq });
            }
            // Redis has one connection, so the cluster's three must agree on their database.
            let selects: Vec<_> = commands.into_iter().filter(|it| it[0] == "SELECT").collect();
            for node in &mut nodes {
                node.pipeline(&selects);
            }
        }
        self.exchange_payloads(steps_done.saturating_sub(1))
    }

    fn exchange_payloads(&self, step: usize) -> Option<Difference> {
        let (mut redis, mut node) = (self.sides.redis(), self.sides.node(0));
        for client in [&mut redis, &mut node] {
            client.call(&["CONFIG", "SET", "notify-keyspace-events", ""]);
        }
        let (about, on_redis, here) = match find_bad_copy(&mut redis, &mut node) {
            Some([original, copy]) => ("state of a key, and of its copy on raftmq", original, copy),
            None => {
                let [original, copy] = find_bad_copy(&mut node, &mut redis)?;
                ("state of a key, and of its copy on Redis", copy, original)
            }
        };
        Some(Difference { step, about, redis: vec![on_redis], raftmq: vec![here] })
    }

    /// Drops ever shorter stretches of steps, for as long as some difference remains.
    pub fn shrink(&mut self, mut case: Case, mut difference: Difference) -> (Case, Difference) {
        case.steps.truncate(difference.step + 1);
        let mut stretch = case.steps.len().div_ceil(2);
        loop {
            let before = case.steps.len();
            for start in (0..before).step_by(stretch).rev() {
                let mut smaller = case.clone();
                let len = smaller.steps.len();
                smaller.steps.drain(start.min(len)..(start + stretch).min(len));
                if let Some(found) = self.compare(&smaller) {
                    smaller.steps.truncate(found.step + 1);
                    (case, difference) = (smaller, found);
                }
            }
            if stretch == 1 && case.steps.len() == before {
                return (case, difference);
            }
            stretch = stretch.div_ceil(2);
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "The last {}:", self.about)?;
        for (redis, raftmq) in self.redis.iter().zip(&self.raftmq).filter(|(a, b)| a != b) {
            writeln!(f, "  Redis:  {redis}\n  raftmq: {raftmq}")?;
        }
        Ok(())
    }
}
