//! One node, as the server sees it.

pub(crate) mod config;
mod open;
mod start;
mod tasks;

use std::future::pending;
use std::sync::Arc;

use bytes::Bytes;
use commands::Watchdog;
use commands::acl::{Principal, Users};
use store::Store;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::config::Config;
use self::tasks::Tasks;
use crate::admin::{Admin, Status};
use crate::error::Error;
use crate::host::data_dir::DataDir;
use crate::host::gauge::Gauge;
use crate::host::pool::{Account, Pool};
use crate::membership::description::Describer;
use crate::membership::{Members, departure, handover};
use crate::pubsub::mailbox::SubscriberLimits;
use crate::pubsub::subscriber::{PubSub, Subscriber};
use crate::raft::LEASE;
use crate::raft::handle::RaftHandle;
use crate::read::barrier::Barrier;
use crate::read::reader::{Job, Reader};
use crate::services::relay::Relay;
use crate::state::thread::EngineHandle;
use crate::tracking::{Inbox, Tracker, Tracking, TrackingFigures};
use crate::write::forwarder::{Answered, Forwarder, Outcome};
use crate::write::request::{Run, Transacted, Transaction, Unavailable, Watch};
use crate::write::reservation::Reservations;

/// A handle to a running node. Clones share it.
#[derive(Clone)]
pub struct Node(Arc<Inner>);

struct Inner {
    forwarder: Arc<Forwarder>,
    reservations: Reservations,
    reader: Reader,
    barrier: Barrier,
    pubsub: Arc<PubSub>,
    tracking: Arc<Tracking>,
    relay: Arc<Relay>,
    admin: Arc<Admin>,
    engine: EngineHandle,
    pool: Pool,
    connected_clients: Gauge,
    // The remaining fields are needed only for stopping.
    tasks: Tasks,
    raft: RaftHandle,
    members: Arc<Members>,
    describer: Arc<Describer>,
    data_dir: Arc<DataDir>,
    store: Store,
}

impl Node {
    /// Opens the data directory and starts listening for peers, without waiting for them. Only a
    /// node whose data is damaged waits here, for a majority to copy from.
    pub async fn start(config: Config) -> Result<Self, Error> {
        Ok(Self(Arc::new(start::start(config).await?)))
    }

    /// Executes a run with the rights of `principal`, holding it through a change of leader. It may
    /// end early: at a size limit, at the end of its turn, or around a command that blocks. The
    /// caller then sends the rest as its next run. Large replies count against `account`.
    ///
    /// `while_blocked` is polled only if the first command blocks. If `while_blocked` resolves, the
    /// command times out, unless it has just been served. Dropping the returned future also cancels
    /// the run. Anything that the run has popped is then given back, and it is unknown whether its
    /// other commands have executed.
    pub async fn execute(
        &self,
        principal: Principal,
        run: Run,
        account: &Account,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Outcome, Unavailable> {
        if self.0.tasks.has_failed() {
            return Err(Unavailable::CutOff);
        }
        let (on_leader, cost) = (run.on_leader, run.workload.cost);
        let run = run.by(principal);
        let reader = &self.0.reader;
        let answered = match on_leader {
            true => self.write(run, account, while_blocked).await?,
            false => reader.execute(Job { run, cost, account }, while_blocked).await?,
        };
        Ok(reader.complete(answered, account).await?.into())
    }

    /// Executes a run that changes nothing against this node's own state, which may be out of date.
    /// It needs no majority, unless the run meets something that has to be written first.
    pub async fn peek(
        &self,
        principal: Principal,
        run: Run,
        account: &Account,
    ) -> Result<Outcome, Unavailable> {
        let (reader, job) =
            (&self.0.reader, Job { cost: run.workload.cost, run: run.by(principal), account });
        let answered = reader.peek(job, self.0.admin.queues().now()).await?;
        Ok(reader.complete(answered, account).await?.into())
    }

    pub async fn transact(
        &self,
        transaction: Transaction,
        account: &Account,
    ) -> Result<Transacted, Unavailable> {
        let answered = self.write(transaction.into(), account, pending()).await?;
        Ok(self.0.reader.complete(answered, account).await?.answer.into())
    }

    async fn write(
        &self,
        run: engine::proto::Run,
        account: &Account,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Answered, Unavailable> {
        let reservation = self.0.reservations.reserve(run.commands.len()).await;
        // A run may block for ever, and must not keep other large runs waiting meanwhile.
        let while_blocked = async {
            drop(reservation);
            while_blocked.await;
        };
        self.0.forwarder.execute(run, Some(account.clone()), while_blocked).await
    }

    /// Records the keys' current state. A transaction with these watches aborts if any key changes.
    pub async fn watch(&self, db: u8, keys: Vec<Bytes>) -> Result<Vec<Watch>, Unavailable> {
        self.0.reader.watch(db, keys).await
    }

    /// The memory that this node's clients share.
    pub fn pool(&self) -> &Pool {
        &self.0.pool
    }

    /// The server counts each connected client here. A node without clients applies in larger
    /// steps.
    pub fn connected_clients(&self) -> &Gauge {
        &self.0.connected_clients
    }

    /// The users, as far as this node has applied the log.
    pub fn users(&self) -> watch::Receiver<Arc<Users>> {
        self.0.engine.applied.users()
    }

    /// Waits until this node has applied every write acknowledged before now.
    pub async fn catch_up(&self) -> Result<(), Unavailable> {
        self.0.barrier.catch_up().await.map(drop)
    }

    /// `on_loss` is cancelled if the subscriber ever misses a message.
    pub fn subscriber(&self, limits: SubscriberLimits, on_loss: CancellationToken) -> Subscriber {
        Subscriber::new(self.0.pubsub.clone(), limits, on_loss)
    }

    /// Begins to track keys for the client with this `id`. `on_loss` is cancelled if this node loses
    /// the cluster. `None` if the cluster's format is too old.
    pub fn tracker(
        &self,
        id: u64,
        on_loss: CancellationToken,
        inbox: Arc<Inbox>,
    ) -> Option<Tracker> {
        let is_supported = self.0.engine.applied.format().has_tracking();
        is_supported.then(|| Tracker::new(self.0.tracking.clone(), id, on_loss, inbox))
    }

    pub fn tracking_figures(&self) -> TrackingFigures {
        self.0.tracking.figures()
    }

    /// Counts replicas as `WAIT` does: the nodes that have fsynced every write acknowledged so far,
    /// minus one. Waits until the count reaches `wanted` or `give_up` resolves.
    pub async fn replicas(
        &self,
        wanted: usize,
        give_up: impl Future<Output = ()>,
    ) -> Result<usize, Unavailable> {
        self.0.reader.replicas(self.0.raft.voters(), wanted, give_up).await
    }

    /// Sets how this node answers [`Self::ask_others`]. Only the first call counts.
    pub fn respond_with<F>(&self, responder: impl Fn(Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Bytes> + Send + 'static,
    {
        self.0.relay.respond_with(responder);
    }

    /// Waits until the leader knows of every command that has been cancelled here.
    pub async fn settle(&self) -> Result<(), Unavailable> {
        self.0.forwarder.settle().await.map(drop)
    }

    /// Sends a question to the other members, and returns the answers that arrive in time.
    pub async fn ask_others(&self, question: Bytes) -> Vec<Bytes> {
        self.0.relay.ask_others(question).await
    }

    /// Stops the scripts that run on this node, when they take too long or are killed.
    pub fn watchdog(&self) -> &Watchdog {
        &self.0.engine.watchdog
    }

    /// Whether this node has begun to stop.
    pub fn is_stopping(&self) -> bool {
        self.0.describer.is_stopping()
    }

    pub fn admin(&self) -> &Admin {
        &self.0.admin
    }

    pub fn status(&self) -> Status {
        self.0.admin.status()
    }

    /// Hands over the leadership and turns unready, but keeps serving clients. With a roster, first
    /// waits a limited time until the cluster can do without this node.
    pub async fn prepare_to_stop(&self) {
        departure::wait_for_turn(&self.0.members).await;
        self.hand_over().await;
        self.0.describer.set_stopping();
    }

    /// If this node leads, has another take over.
    async fn hand_over(&self) {
        self.0.raft.runtime_config().elect(false);
        if self.0.raft.current().state.is_leader() && self.0.raft.voters() > 1 {
            match handover::hand_over(&self.0.members, None).await {
                Ok(leader) => {
                    tracing::info!(to = leader.address, "handed over the leadership");
                    // A link to the successor reports the pops that this node had not granted.
                    timeout(LEASE, self.settle()).await.ok();
                }
                Err(error) => tracing::info!(%error, "stopping without a successor"),
            }
        }
    }

    /// Leaves the cluster if the roster says so, hands over, stops, and flushes the state so that
    /// the next start has little to replay.
    pub async fn shutdown(&self) {
        departure::leave_if_off_roster(&self.0.members).await;
        self.hand_over().await;
        self.0.tasks.stop();
        self.0.engine.send(engine::Event::Leading(false));
        self.0.raft.shutdown().await.ok();
        let store = self.0.store.clone();
        if let Ok(Err(error)) = spawn_blocking(move || store.flush()).await {
            tracing::warn!(%error, "cannot flush the state; the log will be replayed instead");
        }
    }

    /// Resolves when the node fails. After [`Error::Damaged`], a restart replaces the node's data
    /// with a copy from its peers.
    pub async fn failed(&self) -> Error {
        let error = self.0.tasks.failed().await;
        if let Error::Damaged(damage) = &error
            && let Err(unrecorded) = self.0.data_dir.update(|it| it.note_damage(damage))
        {
            return Error::Failed(format!("{damage}, and {unrecorded}"));
        }
        error
    }
}
