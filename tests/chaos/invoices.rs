//! Producers that send a message again until it is acknowledged, through a function, while the
//! stream is replaced again and again by its own dump. `IDMP` must keep each message to one entry.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed, agreed_entries};

const LIBRARY: &str = "#!lua name=invoices
    redis.register_function('send', function(keys, args)
        return redis.call('XADD', keys[1], 'IDMP', args[1], args[2], '*', 'token', args[2])
    end)
    redis.register_function('rebuild', function(keys)
        return redis.call('RESTORE', keys[1], 0, redis.call('DUMP', keys[1]), 'REPLACE')
    end)";
const TRIES: usize = 5;

#[derive(Default)]
pub struct Invoices {
    /// The token of each, and the id that its producer was told.
    acknowledged: Mutex<Vec<(String, String)>>,
    resent: AtomicUsize,
    rebuilt: AtomicUsize,
}

impl Workload for Invoices {
    fn prepare(&self, client: &mut Client) {
        client.call(&["FUNCTION", "LOAD", LIBRARY]).text();
        client.run_all(
            "MQ.SCHEDULE invoices AT 9000000000000 token later
            XCFGSET invoices IDMP-DURATION 86400",
        );
    }

    fn roles(&self) -> usize {
        1
    }

    fn step(&self, _: usize, worker: &mut Worker) {
        worker.pause(200);
        if worker.random.u8(..10) == 0 {
            let (fate, _) = worker.call_one("FCALL rebuild 1 invoices".into());
            self.rebuilt.fetch_add(matches!(fate, Fate::Done(_)).into(), Relaxed);
            return;
        }
        let token = worker.token();
        for _ in 0..TRIES {
            let (fate, _) = worker.call_one(format!("FCALL send 1 invoices {} {token}", worker.id));
            // Now and then a producer takes an answer for lost.
            match fate {
                Fate::Done(id) if worker.random.u8(..5) > 0 => {
                    return self.acknowledged.lock().unwrap().push((token, id.text().into()));
                }
                Fate::Refused => {}
                Fate::Done(_) | Fate::Unknown => _ = self.resent.fetch_add(1, Relaxed),
            }
        }
    }

    fn successes(&self) -> usize {
        self.acknowledged.lock().unwrap().len()
    }

    fn check(&self, cluster: &Cluster) -> String {
        let entries = agreed_entries(cluster, "invoices");
        let stored = entries.iter().map(Value::items);
        let stored =
            BTreeSet::from_iter(stored.map(|it| (it[1].field("token").text(), it[0].text())));
        let tokens = BTreeSet::from_iter(stored.iter().map(|(token, _)| token));
        assert_eq!(tokens.len(), entries.len(), "an invoice was added twice");
        for (token, id) in &*self.acknowledged.lock().unwrap() {
            assert!(stored.contains(&(token, id)), "invoice {token} is not entry {id}");
        }
        assert_eq!(agreed(cluster, "MQ.SCHEDULED invoices").items().len(), 1);
        let [resent, rebuilt] = [&self.resent, &self.rebuilt].map(|it| it.load(Relaxed));
        format!("{} invoices, {resent} sent again, {rebuilt} restores", entries.len())
    }
}
