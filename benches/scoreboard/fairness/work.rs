//! The kinds of heavy work.

use std::io::Read;
use std::net::SocketAddr;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use resp::Request;
use testkit::{Client, Value, tool};

use crate::report::in_repository;

const PATIENCE: Duration = Duration::from_secs(180);
const MIB: usize = 1 << 20;
const MILLION: usize = 1_000_000;
/// It takes about 220 MiB.
const HUNGRY_SCRIPT: &str =
    "local t, p = {}, string.rep('x', 40) for i = 1, 2e6 do t[i] = p .. i end return #t";

pub struct Work {
    pub title: &'static str,
    pub prepare: fn(SocketAddr),
    pub run: fn(SocketAddr) -> Outcome,
}

pub struct Outcome {
    pub took: Duration,
    pub errors: usize,
}

/// One client's commands.
#[derive(Clone, Default)]
struct Pipeline {
    frames: Vec<u8>,
    commands: usize,
}

pub const WORKS: &[Work] = &[
    Work {
        title: "One `SADD` of a million integers",
        prepare: drop,
        run: |to| send(to, &[add_members(MILLION)]),
    },
    Work {
        title: "`SUNIONSTORE` of a million",
        prepare: |to| _ = send(to, &[add_members(MILLION)]),
        run: |to| send(to, &[lines(&["SUNIONSTORE copy set"])]),
    },
    Work {
        title: "`ZUNIONSTORE` of a million",
        prepare: |to| _ = send(to, &[add_members(MILLION)]),
        run: |to| send(to, &[lines(&["ZUNIONSTORE ranked 1 set"])]),
    },
    Work {
        title: "`ZREMRANGEBYSCORE` of a million, which leaves one",
        prepare: |to| {
            let ranked = lines(&["ZUNIONSTORE ranked 1 set", "ZADD ranked 2 last"]);
            send(to, &[add_members(MILLION).then(ranked)]);
        },
        run: |to| send(to, &[lines(&["ZREMRANGEBYSCORE ranked 0 1"])]),
    },
    Work {
        title: "300 clients each send a pipeline of 1,000 `ZADD`s",
        prepare: drop,
        run: |to| {
            let add = |_| format!("ZADD jobs {} {}", fastrand::u32(..), fastrand::u64(..));
            send(to, &Vec::from_iter((0..300).map(|_| lines(&Vec::from_iter((0..1000).map(add))))))
        },
    },
    Work {
        title: "One pipeline of 600 scripts that each count to 3 million",
        prepare: drop,
        run: |to| send(to, &[script("EVAL", "for _ = 1, 3e6 do end").times(600)]),
    },
    Work {
        title: "One script that counts to 1.5 billion",
        prepare: drop,
        run: |to| send(to, &[script("EVAL", "for _ = 1, 1.5e9 do end")]),
    },
    Work {
        title: "BullMQ's `drain()` of 100,000 jobs",
        prepare: |to| _ = bullmq(to, "add"),
        run: |to| bullmq(to, "drain"),
    },
    Work {
        title: "A BullMQ job whose `removeOnComplete` removes 50,000 others",
        prepare: |to| _ = bullmq(to, "complete"),
        run: |to| bullmq(to, "trim"),
    },
    Work {
        title: "A script reads 40,000 jobs of 510 bytes that differ only in their id",
        prepare: |to| {
            let job =
                |id| format!(r#"RPUSH jobs {{"a":"{0}","id":{id:06},"b":"{0}"}}"#, "x".repeat(242));
            send(to, &[lines(&Vec::from_iter((0..40_000).map(job)))]);
        },
        run: |to| send(to, &[script("EVAL", "return #redis.call('LRANGE', 'jobs', 0, -1)")]),
    },
    Work {
        title: "`SUNIONSTORE` of 150 members and `DEL`, 40,000 times",
        prepare: |to| _ = send(to, &[add_members(150)]),
        run: |to| send(to, &[lines(&["SUNIONSTORE tmp set", "DEL tmp"]).times(40_000)]),
    },
    Work {
        title: "Three clients read a reply of 60 MiB at 1 MB/s, for 15 s",
        prepare: |to| _ = send(to, &[with_noise("SET large", 60 * MIB)]),
        run: |to| timed(3, |_| read_slowly(to)),
    },
    Work {
        title: "One `XADD` of 64 MiB",
        prepare: drop,
        run: |to| send(to, &[with_noise("XADD large * body", 64 * MIB)]),
    },
    Work {
        title: "Eight `GET`s of 64 MiB",
        prepare: |to| _ = send(to, &[with_noise("SET large", 64 * MIB)]),
        run: |to| send(to, &vec![lines(&["GET large"]); 8]),
    },
    Work {
        title: "45 subscribers that do not read are sent 28 MiB each",
        prepare: drop,
        run: |to| publish_to_stalled(to, 45),
    },
    Work {
        title: "18 transactions of 60 MB at once",
        prepare: drop,
        run: |to| {
            let transaction = large_transaction();
            timed(18, |_| transaction.send(&mut connect(to)))
        },
    },
    Work {
        title: "A transaction of 1,500 scripts that set a key whose name is 1 MiB",
        prepare: drop,
        run: |to| {
            let set = script("EVAL", "redis.call('SET', ('k'):rep(1024):rep(1024), 1)");
            send(to, &[lines(&["MULTI"]).then(set.times(1500)).then(lines(&["EXEC"]))])
        },
    },
    Work {
        title: "With a full cache, all at once: three each of seven large requests, and stalled subscribers",
        prepare: |to| {
            let entry = |number| with_noise(&format!("SET key{number}"), 1000);
            let fill = (0..250_000).map(entry).fold(Pipeline::default(), Pipeline::then);
            let reads =
                lines(&Vec::from_iter((0..250_000).step_by(8).map(|it| format!("GET key{it}"))));
            let large = ["SET large", "XADD entries * body"].map(|it| with_noise(it, 64 * MIB));
            [fill, reads].into_iter().chain(large).for_each(|it| _ = send(to, &[it]));
        },
        run: |to| {
            let kinds = [
                lines(&["GET large"]),
                lines(&["XRANGE entries - +"]),
                with_noise("RPUSH jobs", 64 * MIB).then(lines(&["LPOP jobs"])),
                script("EVAL", HUNGRY_SCRIPT),
                script("EVAL_RO", HUNGRY_SCRIPT),
                add_members(MILLION),
                large_transaction(),
            ];
            timed(3 * kinds.len() + 1, |client| match client {
                0 => publish_to_stalled(to, 20).errors,
                _ => kinds[client % kinds.len()].send(&mut connect(to)),
            })
        },
    },
];

pub fn connect(address: SocketAddr) -> Client {
    let mut client = Client::connect(address);
    client.set_timeout(PATIENCE);
    client
}

pub fn is_error(reply: &Value) -> bool {
    matches!(reply, Value::Error(_))
}

impl Pipeline {
    fn of<T: AsRef<[u8]>>(words: &[T]) -> Self {
        Self { frames: Request::new(words).frame().to_vec(), commands: 1 }
    }

    fn then(mut self, next: Self) -> Self {
        self.frames.extend(next.frames);
        Self { commands: self.commands + next.commands, ..self }
    }

    fn times(self, count: usize) -> Self {
        Self { frames: self.frames.repeat(count), commands: self.commands * count }
    }

    /// Writes all of it before it reads a reply, and returns the number of errors.
    fn send(&self, client: &mut Client) -> usize {
        client.send_raw(&self.frames);
        (0..self.commands).filter(|_| is_error(&client.receive())).count()
    }
}

fn lines(lines: &[impl AsRef<str>]) -> Pipeline {
    let command = |line: &str| Pipeline::of(&Vec::from_iter(line.split(' ')));
    lines.iter().map(|line| command(line.as_ref())).fold(Pipeline::default(), Pipeline::then)
}

fn script(command: &str, source: &str) -> Pipeline {
    Pipeline::of(&[command, source, "0"])
}

fn add_members(count: usize) -> Pipeline {
    lines(&[format!("SADD set{}", String::from_iter((0..count).map(|it| format!(" {it}"))))])
}

/// A command whose last word is random bytes.
fn with_noise(line: &str, bytes: usize) -> Pipeline {
    let mut noise = vec![0; bytes];
    fastrand::fill(&mut noise);
    Pipeline::of(&Vec::from_iter(line.split(' ').map(str::as_bytes).chain([&*noise])))
}

fn large_transaction() -> Pipeline {
    lines(&["MULTI"]).then(with_noise("SET queued", MILLION).times(60)).then(lines(&["EXEC"]))
}

/// Sends each pipeline from a client of its own.
fn send(address: SocketAddr, pipelines: &[Pipeline]) -> Outcome {
    timed(pipelines.len(), |client| pipelines[client].send(&mut connect(address)))
}

/// Runs some clients at once, each of which returns its number of errors.
fn timed(clients: usize, client: impl Fn(usize) -> usize + Sync) -> Outcome {
    let (started, client) = (Instant::now(), &client);
    let errors = thread::scope(|scope| {
        let threads = Vec::from_iter((0..clients).map(|it| scope.spawn(move || client(it))));
        threads.into_iter().map(|thread| thread.join().expect("a client has failed")).sum()
    });
    Outcome { took: started.elapsed(), errors }
}

fn read_slowly(address: SocketAddr) -> usize {
    let (mut client, mut piece) = (connect(address), vec![0; 100_000]);
    client.begin("GET large");
    let step = |_: &usize| {
        thread::sleep(Duration::from_millis(100));
        client.stream().read_exact(&mut piece).is_err()
    };
    (0..150).filter(step).count()
}

fn publish_to_stalled(address: SocketAddr, subscribers: usize) -> Outcome {
    let subscribe = |number| {
        let mut subscriber = connect(address);
        subscriber.run(&format!("SUBSCRIBE channel{number}"));
        subscriber
    };
    let _stalled = Vec::from_iter((0..subscribers).map(subscribe));
    let publish = |number| with_noise(&format!("PUBLISH channel{number}"), MIB).times(28);
    timed(1, |_| (0..subscribers).map(|it| publish(it).send(&mut connect(address))).sum())
}

fn bullmq(address: SocketAddr, step: &str) -> Outcome {
    let mut node = Command::new("node");
    node.arg(in_repository("benches/scoreboard/fairness/bullmq-backlog.js"));
    node.args([&address.port().to_string(), step]).env("NODE_PATH", tool("node/node_modules"));
    let output = node.output().expect("cannot run node");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let seconds = String::from_utf8_lossy(&output.stdout).trim().parse().expect("no time");
    Outcome { took: Duration::from_secs_f64(seconds), errors: 0 }
}
