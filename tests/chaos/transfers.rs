//! Coins move between two lists and a sorted set. None may ever be in two places, or in none.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed};

const COINS: usize = 12;
const AUDIT: [&str; 3] = ["LRANGE left 0 -1", "LRANGE right 0 -1", "ZRANGE vault 0 -1"];

#[derive(Default)]
pub struct Transfers {
    moved: AtomicUsize,
    aborted: AtomicUsize,
    audits: AtomicUsize,
}

impl Workload for Transfers {
    fn prepare(&self, client: &mut Client) {
        (0..COINS).for_each(|coin| _ = client.run(&format!("RPUSH left {coin}")).integer());
    }

    fn roles(&self) -> usize {
        1
    }

    fn step(&self, _: usize, worker: &mut Worker) {
        match worker.random.u8(..5) {
            0 => _ = worker.call_one("BLMOVE left right LEFT RIGHT 0.05".into()),
            1 => self.transfer(worker, "right", "LRANGE right 0 0", |coin| {
                ["LPOP right".into(), format!("ZADD vault 0 {coin}")]
            }),
            2 => self.transfer(worker, "vault", "ZRANGE vault 0 0", |coin| {
                ["ZPOPMIN vault".into(), format!("RPUSH left {coin}")]
            }),
            _ => {
                if let Fate::Done(places) = worker.transact(&AUDIT.map(String::from)).0 {
                    assert_whole(places.items());
                    self.audits.fetch_add(1, Relaxed);
                }
            }
        }
        worker.pause(10);
    }

    fn successes(&self) -> usize {
        self.moved.load(Relaxed)
    }

    fn check(&self, cluster: &Cluster) -> String {
        assert_whole(&AUDIT.map(|line| agreed(cluster, line)));
        let [moved, aborted, audits] =
            [&self.moved, &self.aborted, &self.audits].map(|it| it.load(Relaxed));
        format!("{moved} transfers, {aborted} aborted by a watch, {audits} audits")
    }
}

impl Transfers {
    /// Looks at the first coin, then takes whichever is first and gives the one that it saw. Only
    /// the watch keeps those the same.
    fn transfer(
        &self,
        worker: &mut Worker,
        from: &str,
        peek: &str,
        steps: fn(&str) -> [String; 2],
    ) {
        let (fates, _) = worker.call(&[format!("WATCH {from}"), peek.into()]);
        worker.pause(10);
        if let [Fate::Done(_), Fate::Done(first)] = &fates[..]
            && let Some(coin) = first.items().first()
            && worker.is_connected()
            && let Fate::Done(reply) = worker.transact(&steps(coin.text())).0
        {
            if reply.is_null() { &self.aborted } else { &self.moved }.fetch_add(1, Relaxed);
        } else {
            worker.call_one("UNWATCH".into());
        }
    }
}

fn assert_whole(places: &[Value]) {
    let mut coins: Vec<usize> =
        places.iter().flat_map(Value::items).map(|it| it.text().parse().unwrap()).collect();
    coins.sort_unstable();
    assert_eq!(coins, Vec::from_iter(0..COINS), "a transfer came apart");
}
