//! The figures of the queues, from this node's own state.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use commands::acl::Rights;
use commands::queues::{self, Census, Order, Queues, Readers, Summary};
use commands::throughput::QueueId;
use commands::{Context, Millis};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::measure::Instruments;
use crate::error::Error;
use crate::host::health::Health;
use crate::state::throughput::Throughputs;

/// The census that monitoring shares keeps this many queues.
const MAX_CENSUS_QUEUES: usize = 250_000;
/// A census of more queues than this is reused, for so many times as long as it took.
const MAX_FRESH_QUEUES: usize = 2000;
const REUSE_FACTOR: u32 = 100;
/// After this long, a caller is given the last census while the next one goes on.
const CENSUS_WAIT: Duration = Duration::from_millis(250);
const MEASURING_THREADS: usize = 2;

/// What `MQ.QUEUES` and `raftmq queues` ask for.
#[derive(Clone)]
pub struct QueueQuery {
    pub pattern: Vec<u8>,
    pub order: Order,
    /// The most queues, and the most groups.
    pub limit: usize,
}

type FindReaders = dyn Fn() -> BoxFuture<'static, Readers> + Send + Sync;

pub struct QueueMonitor {
    instruments: Arc<Instruments>,
    health: Health,
    find_readers: OnceLock<Box<FindReaders>>,
    /// With the time until which it may be reused.
    last_census: Mutex<Option<(Arc<Census>, Instant)>>,
    /// However many requests there are, each kind of work has only this many threads. So no user's
    /// queries delay a scrape.
    shared_census: Arc<Semaphore>,
    queries: Arc<Semaphore>,
    measuring: Arc<Semaphore>,
}

impl QueueMonitor {
    pub(super) fn new(instruments: Arc<Instruments>, health: Health) -> Arc<Self> {
        let [shared_census, queries, measuring] =
            [1, 1, MEASURING_THREADS].map(|threads| Arc::new(Semaphore::new(threads)));
        let (find_readers, last_census) = Default::default();
        Arc::new(Self {
            instruments,
            health,
            find_readers,
            last_census,
            shared_census,
            queries,
            measuring,
        })
    }

    /// Sets how to learn which consumers the nodes' clients are reading as. Only the first call counts.
    pub fn find_readers_with<F>(&self, find: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Readers> + Send + 'static,
    {
        self.find_readers.get_or_init(|| Box::new(move || find().boxed()));
    }

    pub async fn readers(&self) -> Readers {
        match self.find_readers.get() {
            Some(find) => find().await,
            None => Readers::new(),
        }
    }

    pub fn throughputs(&self) -> Throughputs {
        self.instruments.applied.throughputs()
    }

    /// The queues that matter most, in that order. If there are many, it may be some time old.
    pub async fn census(self: &Arc<Self>) -> Result<Arc<Census>, Error> {
        let last = self.last_census.lock().clone().map(|(census, _)| census);
        let last = last.filter(|census| census.queues.len() > MAX_FRESH_QUEUES);
        if let Some(last) = &last
            && self.shared_census.available_permits() == 0
        {
            return Ok(last.clone());
        }
        let (own, asked) = (self.clone(), Instant::now());
        let next = self.read(&self.shared_census, move |ctx| {
            if let Some((census, _)) =
                own.last_census.lock().clone().filter(|(_, until)| asked < *until)
            {
                return Ok(census);
            }
            let started = Instant::now();
            let census =
                queues::census(ctx, b"*", &Rights::All, Order::Importance, MAX_CENSUS_QUEUES)?;
            let factor = if census.queues.len() > MAX_FRESH_QUEUES { REUSE_FACTOR } else { 0 };
            let taken = (Arc::new(census), started + started.elapsed() * factor);
            Ok(own.last_census.lock().insert(taken).0.clone())
        });
        match last {
            Some(last) => timeout(CENSUS_WAIT, next).await.unwrap_or(Ok(last)),
            None => next.await,
        }
    }

    /// The figures of these queues now, with at most `max_groups` groups.
    pub async fn measure(&self, ids: Vec<QueueId>, max_groups: usize) -> Result<Queues, Error> {
        let readers = self.readers().await;
        self.read(&self.measuring, move |ctx| queues::measure(ctx, &ids, max_groups, &readers))
            .await
    }

    pub async fn summarize(&self, ids: Vec<QueueId>) -> Result<Vec<Summary>, Error> {
        self.read(&self.measuring, move |ctx| queues::summarize(ctx, &ids)).await
    }

    /// Goes through all queues anew, and gives what `rights` show of those that were asked for.
    pub async fn query(&self, query: QueueQuery, rights: Rights) -> Result<Queues, Error> {
        let (QueueQuery { pattern, order, limit }, readers) = (query, self.readers().await);
        let find = move |ctx: &mut Context| {
            let census = queues::census(ctx, &pattern, &rights, order, limit)?;
            let found = queues::measure(ctx, &census.ids(), limit, &readers)?;
            let queues = found.queues.into_iter().filter_map(|it| it.seen_with(&rights)).collect();
            Ok(Queues { queues, omitted_queues: census.omitted, ..found })
        };
        self.read(&self.queries, find).await
    }

    async fn read<T: Send + 'static>(
        &self,
        threads: &Arc<Semaphore>,
        read: impl FnOnce(&mut Context) -> commands::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = threads.clone().acquire_owned().await;
        self.inspect(move |ctx| {
            let _turn = turn;
            read(ctx)
        })
        .await
    }

    /// A failure of the store stops the node, as it does for any other read.
    pub(super) async fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Context) -> commands::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (state, now) = (self.instruments.store.state(), self.now());
        let found = spawn_blocking(move || engine::inspect(&state, now, read));
        found.await?.map_err(|error| match error {
            commands::Error::Store(error) => self.health.fail(error),
            commands::Error::Reply(message) => Error::failed(message.escape_ascii()),
        })
    }

    /// The time that ages are counted up to. It needs no leader.
    pub fn now(&self) -> Millis {
        let Instruments { clock, applied, .. } = &*self.instruments;
        clock.wall().max(Millis(applied.progress().time))
    }
}
