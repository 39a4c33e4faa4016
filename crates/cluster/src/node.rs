//! One node, as the server sees it.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use commands::acl::{Principal, Users};
use commands::{Context, DATABASES, KeyCount, Millis, Watchdog};
use engine::NodeId;
use futures::FutureExt;
use futures::future::join_all;
use store::{Overlay, Txn};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::data_dir::DataDir;
use crate::health::Health;
use crate::member::Member;
use crate::raft::network::Network;
use crate::raft::state_machine::StateMachine;
use crate::raft::{self, Raft};
use crate::rpc::{self, Dialer, Lane};
use crate::serving::barrier::Barrier;
use crate::serving::driver::Driver;
use crate::serving::forwarder::Answered;
use crate::serving::reader::Reader;
use crate::serving::{link, proposer};
use crate::space::Space;
use crate::upkeep::disk::{self, Disks};
use crate::upkeep::{departure, formation, handover, membership, upgrade};
use crate::{
    Budget, Config, Error, Gauge, Outcome, Run, Status, Subscriber, SubscriberLimits, Transacted,
    Transaction, Unavailable, Unready, Watch, proto, readiness, start,
};

/// A handle to a running node. Clones share it.
#[derive(Clone)]
pub struct Node {
    pub(crate) member: Arc<Member>,
    reader: Arc<Reader>,
    stop: CancellationToken,
}

impl Node {
    /// Opens the data directory and starts listening for peers, without waiting for them. Only a
    /// node whose data is damaged waits here, for a majority to copy from.
    pub async fn start(mut config: Config) -> Result<Self, Error> {
        config.check_addresses().await?;
        let data_dir = Arc::new(DataDir::open(&config.data_dir)?);
        config.max_log_bytes =
            config.max_log_bytes.min(Space::measure(data_dir.path())?.room_for_log());
        // Tried now, so that a port in use is reported before any data is made.
        drop(listen(&config).await?);
        let (dialer, health) = (Arc::new(Dialer::new(config.trust.clone())), Health::default());
        let (log, store) = start::open_or_replace(&config, &data_dir, &dialer, &health).await?;
        let listener = listen(&config).await?;

        let identity = data_dir.identity();
        identity.cluster.into_iter().for_each(|cluster| dialer.enter_cluster(cluster));
        dialer.require_format(identity.format);
        let record_format = {
            let (data_dir, dialer) = (data_dir.clone(), dialer.clone());
            move |format| upgrade::record(&data_dir, &dialer, format)
        };
        let (clock, disks) = (Arc::new(Clock::new()), Arc::<Disks>::default());
        let (driver, raft_jobs) = Driver::start(
            identity.node,
            identity.boot,
            store.clone(),
            clock.clone(),
            health.clone(),
            record_format,
        )?;
        let state_machine = StateMachine::new(store.clone(), driver.clone(), health.clone())?;
        let network = Network {
            dialer: dialer.clone(),
            clock: clock.clone(),
            disks: disks.clone(),
            health: health.clone(),
        };
        let raft = Raft::new(
            identity.node,
            Arc::new(raft::settings()),
            network,
            log.clone(),
            state_machine,
        );
        let member = Arc::new(Member {
            id: identity.node,
            config,
            data_dir,
            raft: raft.await.map_err(Error::failed)?,
            log,
            store,
            driver,
            dialer,
            clock,
            disks,
            health,
            meters: Default::default(),
            responder: Default::default(),
            roll: Default::default(),
            changing: Default::default(),
            stopping: Default::default(),
            connected_clients: Default::default(),
        });

        let (barrier, serve_barrier) = Barrier::new(member.clone());
        let reader = Arc::new(Reader::new(member.clone(), barrier));
        let node = Self { member: member.clone(), reader, stop: CancellationToken::new() };
        node.spawn(rpc::serve(member.clone(), listener));
        node.spawn(serve_barrier);
        node.spawn(proposer::run_jobs(member.clone(), raft_jobs));
        node.spawn(proposer::follow_raft(member.clone()));
        node.spawn(link::keep_linked(member.clone()));
        node.spawn(link::watch_for_cut_off(member.clone()));
        node.spawn(formation::take_part(member.clone()));
        node.spawn(membership::keep_reconciled(member.clone()));
        node.spawn(upgrade::raise_when_supported(member.clone()));
        node.spawn(departure::sweep(member.clone()));
        node.spawn(disk::watch_free_space(member.clone()));
        node.spawn(disk::keep_log_short(member.clone()));
        node.spawn(disk::reclaim(member));
        Ok(node)
    }

    /// Executes a run, holding it through a change of leader. It may end early, at a size limit or
    /// around a command that blocks; the caller then sends the rest as its next run.
    ///
    /// `while_blocked` is polled only if the first command begins to wait. If it resolves, the
    /// command times out, unless it has just been served. Dropping the future cancels the command
    /// too. What it has popped is then given back, and whether any other has executed is unknown.
    pub async fn execute(
        &self,
        principal: Principal,
        run: Run,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Outcome, Unavailable> {
        if self.member.health.has_failed() {
            return Err(Unavailable::CutOff);
        }
        let caller = principal.into_wire();
        let (on_leader, run) = (run.on_leader, engine::proto::Run { caller, ..run.into() });
        if !on_leader {
            return Ok(Answered::from(self.reader.execute(run, while_blocked).await?).into());
        }
        let forwarder = &self.member.driver.clients.forwarder;
        let answered = forwarder.execute(run, self.member.config.request_timeout, while_blocked);
        let outcome = Outcome::from(answered.await?);
        Ok(Outcome { replies: self.reply_room().count(outcome.replies), ..outcome })
    }

    pub async fn transact(&self, transaction: Transaction) -> Result<Transacted, Unavailable> {
        let (forwarder, timeout) =
            (&self.member.driver.clients.forwarder, self.member.config.request_timeout);
        Ok(forwarder
            .execute(transaction.into(), timeout, std::future::pending())
            .await?
            .answer
            .into())
    }

    /// Notes how keys are now. A transaction with these watches aborts if any has changed since.
    pub async fn watch(&self, db: u8, keys: Vec<Bytes>) -> Result<Vec<Watch>, Unavailable> {
        self.reader.watch(db, keys).await
    }

    /// The large replies that [`Self::execute`] gives count against this until they are dropped.
    pub fn reply_room(&self) -> &Budget {
        &self.reader.reply_room
    }

    /// Whoever serves a client counts it here. A node with none applies in larger steps.
    pub fn connected_clients(&self) -> &Gauge {
        &self.member.connected_clients
    }

    /// The users, as far as this node has applied the log.
    pub fn users(&self) -> watch::Receiver<Arc<Users>> {
        self.member.driver.clients.users.subscribe()
    }

    /// Waits until this node has applied every write acknowledged before now.
    pub async fn catch_up(&self) -> Result<(), Unavailable> {
        self.reader.catch_up().await.map(drop)
    }

    /// `on_loss` is cancelled if the subscriber comes to miss a message.
    pub fn subscriber(&self, limits: SubscriberLimits, on_loss: CancellationToken) -> Subscriber {
        Subscriber::new(self.member.clone(), limits, on_loss)
    }

    /// How many nodes, beside the first, have fsynced every write acknowledged so far. It waits
    /// for `wanted` of them until `give_up` resolves.
    pub async fn replicas(
        &self,
        wanted: usize,
        give_up: impl Future<Output = ()>,
    ) -> Result<usize, Unavailable> {
        self.reader.replicas(wanted, give_up).await
    }

    /// Sets how this node answers [`Self::ask_others`]. Only the first call counts.
    pub fn respond_with<F>(&self, responder: impl Fn(Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Bytes> + Send + 'static,
    {
        self.member.responder.get_or_init(|| Box::new(move |question| responder(question).boxed()));
    }

    /// Waits until the leader knows of every command that has been cancelled here.
    pub async fn settle(&self) -> Result<(), Unavailable> {
        let run =
            Run { db: 0, protocol: Default::default(), commands: Bytes::new(), on_leader: true };
        self.execute(Principal::Nobody, run, std::future::pending()).await.map(drop)
    }

    /// The answers of the other members, less those that give none in good time.
    pub async fn ask_others(&self, question: Bytes) -> Vec<Bytes> {
        let ask = async |id: NodeId, address: &str| {
            let mut client = self.member.dialer.peer(id, address, Lane::Control).ok()?;
            let asked = client.relay(proto::Relayed { content: question.clone() });
            Some(timeout(raft::LEASE, asked).await.ok()?.ok()?.into_inner().content)
        };
        let membership = self.member.metrics().membership_config;
        let others = membership.nodes().filter(|(id, _)| **id != self.member.id);
        let asked: Vec<_> = others.map(|(id, node)| ask(*id, &node.addr)).collect();
        join_all(asked).await.into_iter().flatten().collect()
    }

    /// It watches the scripts that run on this node.
    pub fn watchdog(&self) -> &Watchdog {
        &self.member.driver.watchdog
    }

    pub fn status(&self) -> Status {
        self.member.status()
    }

    /// Takes a round trip to the leader.
    pub async fn readiness(&self) -> Result<(), Unready> {
        readiness::check(&self.member, &self.reader).await
    }

    /// How many keys each database holds, as far as this node has applied the log.
    pub async fn key_counts(&self) -> Vec<KeyCount> {
        let state = self.member.store.state();
        let counted = spawn_blocking(move || {
            let (view, mut overlay) = (state.view(), Overlay::default());
            let ctx = Context::new(
                commands::table::get(),
                Txn::new(&view, &mut overlay),
                Millis::default(),
                0,
            );
            (0..DATABASES).map_while(|db| commands::key_count(&ctx, db).ok()).collect()
        });
        counted.await.unwrap_or_default()
    }

    /// Hands over and turns unready, but goes on serving its clients. With a roster, it first waits
    /// a while for the cluster to be able to do without it.
    pub async fn prepare_to_stop(&self) {
        departure::wait_for_turn(&self.member).await;
        self.hand_over().await;
        self.member.stopping.store(true, Ordering::Relaxed);
    }

    /// If this node leads, has another take over.
    async fn hand_over(&self) {
        self.member.raft.runtime_config().elect(false);
        if self.member.metrics().state.is_leader() && self.status().voters > 1 {
            match handover::hand_over(&self.member, None).await {
                Ok(leader) => tracing::info!(to = leader.address, "handed over the leadership"),
                Err(error) => tracing::info!(%error, "stopping without a successor"),
            }
        }
    }

    /// Leaves the cluster if the roster says so, hands over, stops, and flushes the state so that
    /// the next start has little to replay.
    pub async fn shutdown(&self) {
        departure::leave_if_dismissed(&self.member).await;
        self.hand_over().await;
        self.stop.cancel();
        self.member.raft.shutdown().await.ok();
        let store = self.member.store.clone();
        if let Ok(Err(error)) = spawn_blocking(move || store.flush()).await {
            tracing::warn!(%error, "cannot flush the state; the log will be replayed instead");
        }
    }

    /// Resolves if the node cannot go on. After [`Error::Damaged`], starting it again heals it.
    pub async fn failed(&self) -> Error {
        let error = self.member.health.failed().await;
        self.stop.cancel();
        if let Error::Damaged(damage) = &error
            && let Err(unrecorded) =
                self.member.data_dir.update(|it| it.damage = Some(damage.clone()))
        {
            return Error::Failed(format!("{damage}, and {unrecorded}"));
        }
        error
    }

    /// Runs a task until the node stops. If it fails or panics, so does the node.
    fn spawn(&self, task: impl Future<Output = Result<(), Error>> + Send + 'static) {
        let (health, stop) = (self.member.health.clone(), self.stop.clone());
        let task = std::panic::AssertUnwindSafe(task).catch_unwind();
        tokio::spawn(async move {
            let outcome = stop.run_until_cancelled(task).await.filter(|_| !stop.is_cancelled());
            match outcome {
                Some(Ok(Err(error))) => drop(health.fail(error)),
                Some(Err(_)) => drop(health.fail(Error::failed("a task has panicked"))),
                Some(Ok(Ok(()))) | None => {}
            }
        });
    }
}

async fn listen(config: &Config) -> Result<TcpListener, Error> {
    let failed = Error::while_trying(format!("listen for other nodes on {}", config.listen));
    TcpListener::bind(&config.listen).await.map_err(failed)
}
