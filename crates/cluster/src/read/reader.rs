//! Serves runs that only read, from this node's own state.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use commands::{Millis, Wait, Watchdog};
use engine::Read;
use engine::proto::{Answer, Run};
use store::Store;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::barrier::Barrier;
use super::watchers::Watchers;
use crate::error::Error;
use crate::host::budget::{Budget, LARGE_BYTES};
use crate::host::health::Health;
use crate::proto::ReadIndexReply;
use crate::write::forwarder::Forwarder;
use crate::write::request::{Unavailable, Watch};

/// Each read under way takes a thread, and may build a large reply.
const MAX_CONCURRENT_READS: usize = 8;
/// A script may run for a minute, so scripts leave half of the threads to other reads.
const MAX_CONCURRENT_SCRIPTS: usize = MAX_CONCURRENT_READS / 2;
const MAX_REPLICA_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Reader {
    store: Store,
    barrier: Barrier,
    watchers: Arc<Watchers>,
    /// For the reads that only the leader can execute.
    forwarder: Arc<Forwarder>,
    watchdog: Watchdog,
    health: Health,
    reply_room: Budget,
    threads: Arc<Semaphore>,
    scripts: Arc<Semaphore>,
}

impl Reader {
    pub(crate) fn new(
        store: Store,
        barrier: Barrier,
        watchers: Arc<Watchers>,
        forwarder: Arc<Forwarder>,
        watchdog: Watchdog,
        health: Health,
        reply_room: Budget,
    ) -> Self {
        let threads = Arc::new(Semaphore::new(MAX_CONCURRENT_READS));
        let scripts = Arc::new(Semaphore::new(MAX_CONCURRENT_SCRIPTS));
        Self { store, barrier, watchers, forwarder, watchdog, health, reply_room, threads, scripts }
    }

    pub(crate) async fn execute(
        &self,
        run: Run,
        has_script: bool,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Answer, Unavailable> {
        let time = self.barrier.catch_up().await?;
        let wait = match self.read(&run, has_script, time).await? {
            Read::Done(answer) => return Ok(answer),
            Read::NeedsLeader => return self.ask_leader(run).await,
            Read::Wait(wait) => wait,
        };
        let run = run.retrying(&wait);
        tokio::select! {
            answer = self.wait(&run, &wait) => answer.map_err(|_| Unavailable::CutOff),
            () = while_blocked => Ok(run.timed_out()),
        }
    }

    pub(crate) async fn watch(&self, db: u8, keys: Vec<Bytes>) -> Result<Vec<Watch>, Unavailable> {
        let time = self.barrier.catch_up().await?;
        let watches = self.on_thread(move |store| engine::watch(store, db, keys, time)).await?;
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

    /// Tries `run` again whenever its keys change. That needs no barrier: the state only moves
    /// forward from one that was recent enough.
    async fn wait(&self, run: &Run, wait: &Wait) -> Result<Answer, Unavailable> {
        let mut watch = self.watchers.watch(run.db as u8, &wait.keys);
        let mut timed_out = pin!(sleep(wait.timeout.unwrap_or(Duration::MAX)));
        loop {
            // A time of zero reads at the log's time, which is that of the change that woke the
            // read.
            if let Read::Done(answer) = self.read(run, false, Millis(0)).await? {
                return Ok(answer);
            }
            tokio::select! {
                () = watch.touched() => {}
                () = &mut timed_out, if wait.timeout.is_some() => break,
                () = self.forwarder.cut_off() => return Err(Unavailable::CutOff),
            }
        }
        // Catch up before timing out, since a node that is behind may have missed a write.
        match self.read(run, false, self.barrier.catch_up().await?).await? {
            Read::Done(answer) => Ok(answer),
            Read::Wait(_) => Ok(run.timed_out()),
            Read::NeedsLeader => self.ask_leader(Run { unblocked: true, ..run.clone() }).await,
        }
    }

    async fn ask_leader(&self, run: Run) -> Result<Answer, Unavailable> {
        Ok(self.forwarder.execute(run, pending()).await?.answer)
    }

    /// If a large reply does not fit in the memory budget, it is dropped, and the read is repeated
    /// once there is room.
    async fn read(&self, run: &Run, has_script: bool, time: Millis) -> Result<Read, Unavailable> {
        let mut reserved = None;
        loop {
            let answer = match self.read_once(run, has_script, time).await? {
                Read::Done(answer) if answer.replies.len() >= LARGE_BYTES => answer,
                other => return Ok(other),
            };
            let bytes = answer.replies.len();
            if let Some(share) = reserved.take().or_else(|| self.reply_room.try_take(bytes)) {
                return Ok(Read::Done(Answer { replies: share.attach(answer.replies), ..answer }));
            }
            drop(answer);
            reserved = Some(self.reply_room.take(bytes).await);
        }
    }

    async fn read_once(
        &self,
        run: &Run,
        has_script: bool,
        time: Millis,
    ) -> Result<Read, Unavailable> {
        let slot = if has_script { self.scripts.clone().acquire_owned().await.ok() } else { None };
        let (run, watchdog) = (run.clone(), self.watchdog.clone());
        self.on_thread(move |store| {
            let _slot = slot;
            engine::read(store, &run, time, fastrand::u64(..), &watchdog)
        })
        .await
    }

    async fn on_thread<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> store::Result<T> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let (thread, store) = (self.threads.clone().acquire_owned().await, self.store.clone());
        let read = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            read(&store).map_err(Error::from)
        });
        read.await.map_err(Error::from).flatten().map_err(|error| {
            self.health.fail(error);
            Unavailable::CutOff
        })
    }
}
