//! Users are made and then lose their rights. Once either is acknowledged, it holds on every node.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Worker, Workload, agreed};

#[derive(Clone, Copy, PartialEq)]
enum Rights {
    Granted,
    Unknown,
    Revoked,
}

#[derive(Default)]
pub struct Users {
    /// Each one's name, which is also its password, in the order in which they were made.
    users: Mutex<Vec<(String, Rights)>>,
    admitted: AtomicUsize,
    refused: AtomicUsize,
}

impl Workload for Users {
    fn prepare(&self, client: &mut Client) {
        client.run("SET payroll secret").text();
    }

    fn roles(&self) -> usize {
        1
    }

    fn step(&self, _: usize, worker: &mut Worker) {
        worker.pause(400);
        let name = format!("clerk{}", worker.token());
        if !administer(worker, &format!("ACL SETUSER {name} on >{name} ~payroll +get")) {
            return;
        }
        let index = {
            let mut users = self.users.lock().unwrap();
            users.push((name.clone(), Rights::Granted));
            users.len() - 1
        };
        for _ in 0..3 {
            self.read_as_a_recent_user(worker);
            worker.pause(200);
        }
        self.users.lock().unwrap()[index].1 = Rights::Unknown;
        if administer(worker, &format!("ACL SETUSER {name} resetkeys")) {
            self.users.lock().unwrap()[index].1 = Rights::Revoked;
        }
    }

    fn successes(&self) -> usize {
        self.admitted.load(Relaxed).min(self.refused.load(Relaxed))
    }

    fn check(&self, cluster: &Cluster) -> String {
        let users = self.users.lock().unwrap();
        for (name, _) in users.iter().filter(|(_, rights)| *rights == Rights::Revoked) {
            let keys = agreed(cluster, &format!("ACL GETUSER {name}")).field("keys").clone();
            assert_eq!(keys.text(), "", "{name} has its rights back");
        }
        let [admitted, refused] = [&self.admitted, &self.refused].map(|it| it.load(Relaxed));
        format!("{} users, {admitted} reads allowed, {refused} refused", users.len())
    }
}

impl Users {
    fn read_as_a_recent_user(&self, worker: &mut Worker) {
        let (index, (name, before)) = {
            let users = self.users.lock().unwrap();
            let index = worker.random.usize(users.len().saturating_sub(6)..users.len());
            (index, users[index].clone())
        };
        let reply = read_as(worker, &name);
        let after = self.users.lock().unwrap()[index].1;
        match reply {
            Some(Value::Error(error)) if error.starts_with(b"NOPERM") => {
                assert!(after != Rights::Granted, "{name} was refused");
                self.refused.fetch_add(1, Relaxed);
            }
            Some(error @ Value::Error(_)) => {
                let is_outage = ["CLUSTERDOWN", "TIMEOUT"].map(|it| error.error().starts_with(it));
                assert!(worker.follow(&error) || is_outage.contains(&true), "{name} got {error}");
            }
            Some(_) => {
                assert!(before != Rights::Revoked, "{name} read without the right to");
                self.admitted.fetch_add(1, Relaxed);
            }
            None => {}
        }
    }
}

/// Returns whether the change was acknowledged.
fn administer(worker: &Worker, line: &str) -> bool {
    let reply = worker.connect().and_then(|mut client| client.try_run(line).ok());
    let is_done = reply.is_some_and(|reply| !matches!(reply, Value::Error(_)));
    worker.answered.fetch_add(is_done.into(), Relaxed);
    is_done
}

fn read_as(worker: &Worker, name: &str) -> Option<Value> {
    let mut client = worker.connect()?;
    match client.try_call(&["AUTH", name, name]).ok()? {
        error @ Value::Error(_) => Some(error),
        _ => client.try_run("GET payroll").ok(),
    }
}
