//! Runs a case on both sides, and shrinks one that fails.

use std::fmt;

use testkit::{Client, Cluster, Redis, Value};

use crate::case::{Case, Command};
use crate::dumps::find_bad_copy;
use crate::notifications::Listener;

const NODES: usize = 3;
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
    redis: Redis,
    cluster: Cluster,
    /// On Redis, and on a node.
    listeners: [Listener; 2],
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
        let cluster = Cluster::start(env!("CARGO_BIN_EXE_raftmq"), NODES);
        let listeners = [redis.client(), cluster.client(NODES - 1)].map(Listener::new);
        Self { redis, cluster, listeners }
    }

    /// Sends each pipeline to Redis, and to the next node in turn.
    pub fn compare(&mut self, case: &Case) -> Option<Difference> {
        let connect = |client: Client| client.speaking(case.protocol);
        let mut redis = connect(self.redis.client());
        let mut nodes: Vec<_> = (0..NODES).map(|node| connect(self.cluster.client(node))).collect();
        for command in ["FLUSHALL", "FUNCTION FLUSH"] {
            assert_eq!(redis.run(command), nodes[0].run(command));
        }
        let setting = ["CONFIG", "SET", "notify-keyspace-events", case.events];
        assert_eq!(redis.call(&setting), nodes[0].call(&setting));

        let mut steps_done = 0;
        for (turn, steps) in case.steps.split_inclusive(|step| step.ends_pipeline).enumerate() {
            let commands: Vec<&Command> = steps.iter().flat_map(|step| step.commands()).collect();
            let mut expected = redis.pipeline(&commands).into_iter();
            let mut actual = nodes[turn % NODES].pipeline(&commands).into_iter();
            let heard_from_redis = self.listeners[0].heard_after(&commands, &mut redis);
            let heard = self.listeners[1].heard_after(&commands, &mut nodes[turn % NODES]);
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
        let (mut redis, mut node) = (self.redis.client(), self.cluster.client(0));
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
