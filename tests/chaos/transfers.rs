//! Coins move between two lists and a sorted set. None may ever be in two places, or in none.

use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed};

const COINS: usize = 12;
const AUDIT: [&str; 3] =
    ["LRANGE {bank}left 0 -1", "LRANGE {bank}right 0 -1", "ZRANGE {bank}vault 0 -1"];

/// Half way through this, a coin is where no audit looks. These two are sent as one word each.
const HAND_OVER: &str = "return(redis.call('RPOPLPUSH','{bank}right','{bank}hand'))\
    and(redis.call('RPOPLPUSH','{bank}hand','{bank}left'))";
const AUDIT_SCRIPT: &str = "return{redis.call('LRANGE','{bank}left',0,-1),\
    redis.call('LRANGE','{bank}right',0,-1),redis.call('ZRANGE','{bank}vault',0,-1)}";
/// Loaded once, before any fault. A full disk stops it when it has already taken the coin.
pub const DEPOSIT: &str = "
    local coin = redis.call('LPOP', '{bank}left')
    if not coin then return false end
    redis.call('ZADD', '{bank}vault', 0, coin)
    return redis.call('INCR', '{bank}deposits')";

#[derive(Default)]
pub struct Transfers {
    deposit_digest: OnceLock<String>,
    deposited: AtomicUsize,
    perhaps_deposited: AtomicUsize,
    moved: AtomicUsize,
    aborted: AtomicUsize,
    audits: AtomicUsize,
}

impl Workload for Transfers {
    fn prepare(&self, client: &mut Client) {
        (0..COINS).for_each(|coin| _ = client.run(&format!("RPUSH {{bank}}left {coin}")).integer());
        client.run("SET {bank}deposits 0");
        self.deposit_digest.get_or_init(|| client.call(&["SCRIPT", "LOAD", DEPOSIT]).text().into());
    }

    fn roles(&self) -> usize {
        1
    }

    fn step(&self, _: usize, worker: &mut Worker) {
        match worker.random.u8(..11) {
            0..3 => _ = worker.call_one("BLMOVE {bank}left {bank}right LEFT RIGHT 0.05".into()),
            3 => self.transfer(worker, "{bank}right", "LRANGE {bank}right 0 0", |coin| {
                ["LPOP {bank}right".into(), format!("ZADD {{bank}}vault 0 {coin}")]
            }),
            4..7 => self.transfer(worker, "{bank}vault", "ZRANGE {bank}vault 0 0", |coin| {
                ["ZPOPMIN {bank}vault".into(), format!("RPUSH {{bank}}left {coin}")]
            }),
            7 => _ = worker.call_one(format!("EVAL {HAND_OVER} 1 bank")),
            8 => self.deposit(worker),
            9 => self.audit(worker.call_one(format!("EVAL_RO {AUDIT_SCRIPT} 1 bank")).0),
            _ => self.audit(worker.transact(&AUDIT.map(String::from)).0),
        }
        worker.pause(10);
    }

    fn successes(&self) -> usize {
        // The test waits for this to rise, so it cannot end without a deposit.
        if self.deposited.load(Relaxed) == 0 { 0 } else { self.moved.load(Relaxed) }
    }

    fn check(&self, cluster: &Cluster) -> String {
        assert_whole_in(cluster);
        let [moved, aborted, audits] =
            [&self.moved, &self.aborted, &self.audits].map(|it| it.load(Relaxed));
        let [sure, unsure] = [&self.deposited, &self.perhaps_deposited].map(|it| it.load(Relaxed));
        let deposits: usize = agreed(cluster, "GET {bank}deposits").text().parse().unwrap();
        assert!(
            (sure..=sure + unsure).contains(&deposits),
            "{deposits} deposits took effect, of {sure} acknowledged and {unsure} unknown"
        );
        format!(
            "{moved} transfers, {aborted} aborted by a watch, {deposits} deposits by a script, \
             {audits} audits"
        )
    }
}

impl Transfers {
    fn audit(&self, fate: Fate) {
        if let Fate::Done(places) = fate {
            assert_whole(places.items());
            self.audits.fetch_add(1, Relaxed);
        }
    }

    /// A node that has lost the script, in a restart or a snapshot, fails this with `NOSCRIPT`.
    fn deposit(&self, worker: &mut Worker) {
        let line = format!("EVALSHA {} 1 bank", self.deposit_digest.get().unwrap());
        match worker.transact(&[line]).0 {
            Fate::Done(replies) if !replies.items()[0].is_null() => {
                assert!(replies.items()[0].integer() > 0);
                self.deposited.fetch_add(1, Relaxed);
            }
            Fate::Unknown => _ = self.perhaps_deposited.fetch_add(1, Relaxed),
            Fate::Done(_) | Fate::Refused => {}
        }
    }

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

pub fn assert_whole_in(cluster: &Cluster) {
    assert_whole(&AUDIT.map(|line| agreed(cluster, line)));
}

fn assert_whole(places: &[Value]) {
    let mut coins: Vec<usize> =
        places.iter().flat_map(Value::items).map(|it| it.text().parse().unwrap()).collect();
    coins.sort_unstable();
    assert_eq!(coins, Vec::from_iter(0..COINS), "a transfer came apart");
}
