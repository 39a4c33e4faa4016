//! Serves runs that only read, from this node's own state.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use commands::{Millis, Wait, Watchdog};
use engine::proto::{Answer, Run};
use engine::{LARGE_REPLY_BYTES, Read};
use store::Allowance;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::barrier::Barrier;
use super::threads::Threads;
use super::watchers::Watchers;
use crate::host::pool::Account;
use crate::proto::ReadIndexReply;
use crate::write::forwarder::{Answered, Forwarder};
use crate::write::request::{Cost, Unavailable, Watch};

/// A script may run for a minute on a core of its own.
const MAX_CONCURRENT_SCRIPTS: usize = 4;
/// This has room for a few dozen keys, which take well under a millisecond.
const SMALL_RUN_BYTES: usize = 1 << 10;
const MAX_REPLICA_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Reader {
    threads: Threads,
    barrier: Barrier,
    watchers: Arc<Watchers>,
    /// For the reads that only the leader can execute.
    forwarder: Arc<Forwarder>,
    watchdog: Watchdog,
    scripts: Arc<Semaphore>,
    /// Loading replies takes their whole slot of receipts, which may be far larger than they are.
    loading: Arc<Semaphore>,
}

/// A run, and what the reader must know of it.
pub(crate) struct Job<'a> {
    pub(crate) run: Run,
    pub(crate) cost: Cost,
    pub(crate) account: &'a Account,
}

impl Reader {
    pub(crate) fn new(
        threads: Threads,
        barrier: Barrier,
        watchers: Arc<Watchers>,
        forwarder: Arc<Forwarder>,
        watchdog: Watchdog,
    ) -> Self {
        let [scripts, loading] = [MAX_CONCURRENT_SCRIPTS, 1].map(|it| Arc::new(Semaphore::new(it)));
        Self { threads, barrier, watchers, forwarder, watchdog, scripts, loading }
    }

    pub(crate) async fn execute(
        &self,
        job: Job<'_>,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Answered, Unavailable> {
        let time = self.barrier.catch_up().await?;
        let wait = match self.read(&job, time).await? {
            Read::Done(answer) => return Ok(answer.into()),
            Read::NeedsLeader => return self.ask_leader(job.run, job.account).await,
            Read::Wait(wait) => wait,
        };
        let job = Job { run: job.run.retrying(&wait), cost: Cost::Unbounded, ..job };
        tokio::select! {
            answer = self.wait(&job, &wait) => answer.map_err(|_| Unavailable::CutOff),
            () = while_blocked => Ok(job.run.timed_out().into()),
        }
    }

    /// Reads this node's state as it is at `time`, without catching up first.
    pub(crate) async fn peek(&self, job: Job<'_>, time: Millis) -> Result<Answered, Unavailable> {
        match self.read(&job, time).await? {
            Read::Done(answer) => Ok(answer.into()),
            Read::NeedsLeader => self.ask_leader(job.run, job.account).await,
            Read::Wait(_) => Ok(job.run.timed_out().into()),
        }
    }

    /// Waits until there is memory for replies that were left in their receipt, and loads them.
    pub(crate) async fn complete(
        &self,
        mut answered: Answered,
        account: &Account,
    ) -> Result<Answered, Unavailable> {
        let Some(stored) = answered.stored.take() else { return Ok(answered) };
        let share = account.for_reply();
        share.grow_to(stored.bytes).await;
        let turn = self.loading.clone().acquire_owned().await;
        let replies = self.threads.run(move |store| {
            let _turn = turn;
            Ok(stored.load(&store.state().view())?.map(|replies| share.attach(replies)))
        });
        answered.answer.replies = replies.await?.ok_or(Unavailable::CutOff)?;
        Ok(answered)
    }

    pub(crate) async fn watch(&self, db: u8, keys: Vec<Bytes>) -> Result<Vec<Watch>, Unavailable> {
        let time = self.barrier.catch_up().await?;
        let watches = self.threads.run(move |store| engine::watch(store, db, keys, time)).await?;
        Ok(watches.into_iter().map(Watch).collect())
    }

    /// The number of nodes that have fsynced every acknowledged write, minus one. A majority of the
    /// `voters` always has, so the leader is asked only if more are `wanted`.
    pub(crate) async fn replicas(
        &self,
        voters: usize,
        wanted: usize,
        give_up: impl Future<Output = ()>,
    ) -> Result<usize, Unavailable> {
        let by_majority = voters / 2;
        if wanted <= by_majority {
            return Ok(by_majority);
        }
        let (mut give_up, mut interval) = (pin!(give_up), Duration::from_millis(1));
        let ReadIndexReply { index, mut synced, .. } = self.barrier.read_index().await?;
        loop {
            let replicas =
                synced.iter().filter(|synced| **synced >= index).count().saturating_sub(1);
            if replicas >= wanted || timeout(interval, &mut give_up).await.is_ok() {
                return Ok(replicas);
            }
            interval = (interval * 2).min(MAX_REPLICA_POLL_INTERVAL);
            synced = self.barrier.read_index().await?.synced;
        }
    }

    /// Tries the run again whenever its keys change. That needs no barrier: the state only moves
    /// forward from one that was recent enough.
    async fn wait(&self, job: &Job<'_>, wait: &Wait) -> Result<Answered, Unavailable> {
        let run = &job.run;
        let mut watch = self.watchers.watch(run.db as u8, &wait.keys);
        let mut timed_out = pin!(sleep(wait.timeout.unwrap_or(Duration::MAX)));
        loop {
            // A time of zero reads at the log's time, which is that of the change that woke the
            // read.
            if let Read::Done(answer) = self.read(job, Millis(0)).await? {
                return Ok(answer.into());
            }
            tokio::select! {
                () = watch.touched() => {}
                () = &mut timed_out, if wait.timeout.is_some() => break,
                () = self.forwarder.cut_off() => return Err(Unavailable::CutOff),
            }
        }
        // Catch up before timing out, since a node that is behind may have missed a write.
        match self.read(job, self.barrier.catch_up().await?).await? {
            Read::Done(answer) => Ok(answer.into()),
            Read::Wait(_) => Ok(run.timed_out().into()),
            Read::NeedsLeader => {
                self.ask_leader(Run { unblocked: true, ..run.clone() }, job.account).await
            }
        }
    }

    async fn ask_leader(&self, run: Run, account: &Account) -> Result<Answered, Unavailable> {
        self.forwarder.execute(run, Some(account.clone()), pending()).await
    }

    /// Tries a small read on this thread, since a trip to another costs several times as much. Any
    /// failure, such as needing the disk, leaves it to the ordinary way.
    fn read_at_once(&self, job: &Job<'_>, time: Millis) -> Option<Read> {
        if job.cost > Cost::Small || job.run.commands.len() > SMALL_RUN_BYTES {
            return None;
        }
        let (store, allowance) = (&self.threads.store, Allowance::without_waiting());
        engine::read(store, &job.run, time, fastrand::u64(..), &self.watchdog, &allowance).ok()
    }

    /// A read that runs out of memory gives all of it back, waits for more, and starts again.
    async fn read(&self, job: &Job<'_>, time: Millis) -> Result<Read, Unavailable> {
        if let Some(read) = self.read_at_once(job, time) {
            return Ok(read);
        }
        let mut wanted = 0;
        loop {
            let share = job.account.for_reply();
            share.grow_to(wanted).await;
            let slot = match job.cost == Cost::Script {
                true => self.scripts.clone().acquire_owned().await.ok(),
                false => None,
            };
            let (run, watchdog) = (job.run.clone(), self.watchdog.clone());
            let attempt = self.threads.run(move |store| {
                let (_slot, grow_to) = (slot, |bytes| share.try_grow_to(bytes));
                let allowance = Allowance::new(share.bytes(), &grow_to);
                match engine::read(store, &run, time, fastrand::u64(..), &watchdog, &allowance) {
                    Ok(Read::Done(answer)) if answer.replies.len() >= LARGE_REPLY_BYTES => {
                        Ok(Ok(Read::Done(Answer {
                            replies: share.attach(answer.replies),
                            ..answer
                        })))
                    }
                    Err(store::Error::NoMemory { wanted }) => Ok(Err(wanted)),
                    other => other.map(Ok),
                }
            });
            match attempt.await? {
                Ok(read) => return Ok(read),
                Err(more) => wanted = more,
            }
        }
    }
}
