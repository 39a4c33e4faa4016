//! Serves runs that only read, from this node's own state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use commands::{Millis, Wait};
use engine::Read;
use engine::proto::{Answer, Run};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use super::Unavailable;
use super::barrier::Barrier;
use crate::Error;
use crate::member::Member;

/// Each read under way takes a thread, and may build a large reply.
const MAX_CONCURRENT_READS: usize = 8;

pub(crate) struct Reader {
    member: Arc<Member>,
    barrier: Barrier,
    threads: Arc<Semaphore>,
}

impl Reader {
    pub(crate) fn new(member: Arc<Member>, barrier: Barrier) -> Self {
        Self { member, barrier, threads: Arc::new(Semaphore::new(MAX_CONCURRENT_READS)) }
    }

    pub(crate) async fn execute(
        &self,
        run: Run,
        on_blocked: impl FnOnce(),
    ) -> Result<Answer, Unavailable> {
        let time = self.catch_up().await.ok_or(Unavailable::ClusterDown)?;
        match self.read(&run, time).await? {
            Read::Done(answer) => Ok(answer),
            Read::Wait(wait) => {
                on_blocked();
                self.wait(Run { commands: wait.retry.frame().clone(), ..run }, &wait, time).await
            }
        }
    }

    /// Tries `run` again whenever its keys change. That needs no barrier: the state only moves
    /// forward from one that was recent enough.
    async fn wait(&self, run: Run, wait: &Wait, since: Millis) -> Result<Answer, Unavailable> {
        let clients = &self.member.driver.clients;
        let mut watch = clients.watchers.watch(run.db as u8, &wait.keys);
        let mut timed_out = std::pin::pin!(sleep(wait.timeout.unwrap_or(Duration::MAX)));
        let started = Instant::now();
        loop {
            if let Read::Done(answer) = self.read(&run, since + started.elapsed()).await? {
                return Ok(answer);
            }
            tokio::select! {
                () = watch.touched() => {}
                () = &mut timed_out, if wait.timeout.is_some() => break,
                () = clients.forwarder.cut_off.notified() => return Err(Unavailable::CutOff),
            }
        }
        // "Nothing came" is only true if this node has not fallen behind.
        let time = self.catch_up().await.ok_or(Unavailable::CutOff)?;
        Ok(match self.read(&run, time).await? {
            Read::Done(answer) => answer,
            Read::Wait(_) => run.timed_out(),
        })
    }

    /// Waits until the state holds every write acknowledged before now. Returns the time.
    async fn catch_up(&self) -> Option<Millis> {
        let caught_up = async {
            let reply = self.barrier.read_index().await?;
            let mut applied = self.member.driver.clients.applied_index.subscribe();
            applied.wait_for(|applied| *applied >= reply.index).await.ok()?;
            Some(Millis(reply.time))
        };
        timeout(self.member.config.request_timeout, caught_up).await.ok()?
    }

    async fn read(&self, run: &Run, time: Millis) -> Result<Read, Unavailable> {
        let thread = self.threads.clone().acquire_owned().await;
        let (store, run) = (self.member.store.clone(), run.clone());
        let read = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            engine::read(&store, &run, time, fastrand::u64(..)).map_err(Error::from)
        });
        read.await.map_err(Error::from).flatten().map_err(|error| {
            self.member.health.fail(error);
            Unavailable::CutOff
        })
    }
}
