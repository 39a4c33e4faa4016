//! A group that a rule orders by key, with workers that die, are late, or give messages back.
//!
//! A worker acknowledges a message and logs its id in one transaction. So the log has the order in
//! which messages were finished, and each key's must be in the order of their ids.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use testkit::{Client, Cluster, Value, ValueExt, wait_until};

use crate::worker::{Fate, Worker, Workload, agreed, agreed_entries, id_of};

const KEYS: u8 = 6;

#[derive(Default)]
pub struct Ordered {
    finished: AtomicUsize,
}

impl Workload for Ordered {
    fn prepare(&self, client: &mut Client) {
        for line in [
            "MQ.RULE events ACKWAIT 200 RETRYDELAY 10 ORDERBY key MAXPENDING 5",
            "XGROUP CREATE events workers 0 MKSTREAM",
        ] {
            assert_eq!(client.run(line).text(), "OK");
        }
    }

    fn roles(&self) -> usize {
        2
    }

    fn step(&self, role: usize, worker: &mut Worker) {
        if role == 0 {
            let key = worker.random.u8(..KEYS);
            worker.call_one(format!("XADD events * key {key}"));
            return worker.pause(150);
        }
        let read =
            format!("XREADGROUP GROUP workers w{} COUNT 3 BLOCK 300 STREAMS events >", worker.id);
        let (Fate::Done(reply), _) = worker.call_one(read) else { return };
        for id in delivered(&reply) {
            match worker.random.u8(..20) {
                0 => return worker.hang_up(),
                1 | 2 => _ = worker.call_one(format!("MQ.NACK events workers {id}")),
                roll => {
                    worker.pause(if roll == 3 { 400 } else { 5 });
                    if let (Fate::Done(_), _) = worker.transact(&finish(id)) {
                        self.finished.fetch_add(1, Relaxed);
                    }
                }
            }
        }
    }

    fn successes(&self) -> usize {
        self.finished.load(Relaxed)
    }

    fn check(&self, cluster: &Cluster) -> String {
        let mut client = cluster.client(0);
        // Only a few go out at a time, so the backlog may take longer than any one wait.
        while has_events_left(&mut client) {
            wait_until("another event goes out", || {
                let reply = client.run("XREADGROUP GROUP workers last STREAMS events >");
                let lines = Vec::from_iter(delivered(&reply).flat_map(finish));
                let commands = Vec::from_iter(lines.iter().map(|it| Vec::from_iter(it.split(' '))));
                client.pipeline(&commands).iter().for_each(|reply| _ = reply.integer());
                !lines.is_empty() || !has_events_left(&mut client)
            });
        }
        let entries = agreed_entries(cluster, "events");
        let with_key =
            entries.iter().map(Value::items).map(|it| (id_of(&it[0]), it[1].field("key").text()));
        let keys = BTreeMap::from_iter(with_key);

        // A worker that was late logs an id again.
        let (log, mut seen, mut last) =
            (agreed(cluster, "LRANGE {events}:log 0 -1"), BTreeSet::new(), BTreeMap::new());
        for id in log.items().iter().map(id_of).filter(|id| seen.insert(*id)) {
            let earlier = last.insert(keys[&id], id);
            assert!(earlier < Some(id), "{id:?} was finished after {earlier:?}");
        }
        assert!(seen.iter().eq(keys.keys()), "an event was never finished");
        format!("{} events in order, {} finished twice", seen.len(), log.items().len() - seen.len())
    }
}

fn has_events_left(client: &mut Client) -> bool {
    let groups = client.run("XINFO GROUPS events");
    ["pending", "lag"].iter().any(|name| groups.items()[0].field(name).integer() > 0)
}

fn delivered(reply: &Value) -> impl Iterator<Item = &str> {
    let entries = if reply.is_null() { &[] } else { reply.items()[0].items()[1].items() };
    entries.iter().map(|entry| entry.items()[0].text())
}

fn finish(id: &str) -> [String; 2] {
    [format!("RPUSH {{events}}:log {id}"), format!("XACK events workers {id}")]
}
