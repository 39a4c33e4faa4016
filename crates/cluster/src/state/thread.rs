//! The thread that runs the engine.
//!
//! Executing and applying share it, so neither ever sees the other half done, and neither a slow
//! command nor a stall in RocksDB holds up the network or Raft's heartbeats.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use bytes::Bytes;
use commands::acl::Users;
use commands::sharding::ShardState;
use commands::{Abandonment, Suspension, Watchdog};
use engine::proto::{Hello, Progress, ToLeader, ToNode};
use engine::{Applied, Committed, Engine, Event, LinkId, NodeId, Output, load_progress};
use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use store::{Checkpoint, Effect, Format, Store, View};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};

use super::applied::{AppliedState, Published};
use super::position;
use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::health::Health;
use crate::host::random_id;
use crate::host::wait_timer::WaitTimer;
use crate::log::proposal::Proposal;

/// Committed entries to apply as one write, together with `also`.
pub(crate) struct Step {
    pub(crate) last_index: u64,
    pub(crate) proposals: Vec<(u64, Proposal)>,
    pub(crate) also: Vec<Effect>,
    pub(crate) changes_members: bool,
}

/// The parts of a node that must act on applied entries, in order and before the new index is
/// published. The engine's thread calls these methods, so they must not wait for clients.
pub(crate) trait Observer: Send + 'static {
    /// Called before the state stores anything in a newer format.
    fn upgrading(&self, format: Format) -> Result<(), Error>;
    fn applied(&self, applied: Applied, progress: &Progress);
    /// Called when the state has been opened or replaced by a snapshot, with no entries to observe.
    fn loaded(&self, progress: &Progress);
}

/// A request from the executor to Raft.
pub(crate) enum RaftJob {
    Propose { nonce: u64, proposal: Bytes },
    Confirm { nonce: u64 },
}

enum Message {
    Event(Event),
    /// This node no longer leads. Its scripts stay suspended until the engine has been told.
    StepDown(Suspension),
    /// A link's message that cancels runs. Their scripts are interrupted until the engine has it.
    Cancel(Event, Abandonment),
    Wake,
    OpenLink(LinkId, Hello, UnboundedSender<ToNode>),
    Apply(Step, oneshot::Sender<()>),
    Install(Checkpoint, u64, oneshot::Sender<()>),
}

/// A handle to the engine's thread. The thread ends when the last handle is dropped.
#[derive(Clone)]
pub(crate) struct EngineHandle {
    /// The queue is bounded by its senders. Raft waits for each step that it sends, and a node keeps
    /// at most 16 MiB of runs or one larger run in flight, and one small run for each client.
    inbox: mpsc::Sender<Message>,
    /// Closes once the thread has ended, and has reported why.
    running: watch::Receiver<()>,
    pub(crate) applied: AppliedState,
    pub(crate) watchdog: Watchdog,
    /// Times each step of applying, which takes long only if RocksDB makes it wait.
    pub(crate) applying: WaitTimer,
    /// Times each turn of the executor, which may take long on a sound disk too.
    pub(crate) executing: WaitTimer,
    pub(crate) long_commands: Counter,
}

/// A node's way in to the executor. Dropping it closes the link.
pub(crate) struct Link {
    id: LinkId,
    engine: EngineHandle,
}

impl EngineHandle {
    /// Reads all that [`Self::start`] will, so that damage there is found while the data can still
    /// be set aside.
    pub(crate) fn check_state(view: &View) -> store::Result<()> {
        load_progress(view)?;
        Users::load(view)?;
        ShardState::load(view).map(drop)
    }

    /// Starts the thread. Returns its handle and its queue of requests to Raft. For each reign, the
    /// queue holds at most the two batches and the one confirmation that an executor has
    /// outstanding.
    pub(crate) fn start(
        node: NodeId,
        store: Store,
        clock: Arc<Clock>,
        script_timeout: Duration,
        health: Health,
        observer: impl Observer,
    ) -> Result<(Self, UnboundedReceiver<RaftJob>), Error> {
        let script_clock = clock.clone();
        let watchdog = Watchdog::new(move || script_clock.monotonic(), script_timeout);
        let engine = Engine::new(node, store.clone(), random_id(), watchdog.clone())?;
        let index = position(&store.state().view())?.last_log_id.map_or(0, |id| id.index);
        let published = Arc::new(Published {
            index: watch::Sender::new(index),
            progress: watch::Sender::new(engine.progress()),
            users: watch::Sender::new(Arc::new(Users::load(&store.state().view())?)),
            shard: watch::Sender::new(ShardState::load(&store.state().view())?.map(Arc::new)),
            exchange: watch::Sender::new(()),
            given_back: Mutex::default(),
            throughputs: Mutex::default(),
        });
        observer.loaded(&engine.progress());
        clock.observe_log(&engine.progress());
        let (inbox, messages) = mpsc::channel();
        let (raft_jobs, jobs) = unbounded_channel();
        let (applying, executing) = (WaitTimer::default(), WaitTimer::default());
        let long_commands = Counter::default();
        let mut thread = EngineThread {
            engine,
            store,
            clock,
            published: published.clone(),
            raft_jobs,
            links: HashMap::default(),
            observer: Box::new(observer),
            applying: applying.clone(),
            executing: executing.clone(),
            long_commands: long_commands.clone(),
        };
        let builder = std::thread::Builder::new().name("engine".into());
        let (ending, running) = watch::channel(());
        let spawned = builder.spawn(move || {
            let _ending = ending;
            thread.run(&messages).map_err(|error| health.fail(error))
        });
        spawned.map_err(Error::while_trying("start a thread"))?;
        let applied = AppliedState(published);
        Ok((Self { inbox, running, applied, watchdog, applying, executing, long_commands }, jobs))
    }

    pub(crate) fn send(&self, event: Event) {
        self.post(match event {
            // A script whose outcome can no longer commit must not keep this node from applying.
            Event::Leading(false) => Message::StepDown(self.watchdog.suspend()),
            event => Message::Event(event),
        });
    }

    /// Wakes the engine, so that it reads the clock again.
    pub(crate) fn wake(&self) {
        self.post(Message::Wake);
    }

    /// The executor accepts the link with an empty message, or closes it. Each later message answers
    /// runs that came over the link, so the node's runs in flight bound the queue.
    pub(crate) fn open_link(&self, hello: Hello) -> (Link, UnboundedReceiver<ToNode>) {
        static LINKS_OPENED: AtomicU64 = AtomicU64::new(0);
        let id = LinkId(LINKS_OPENED.fetch_add(1, Ordering::Relaxed));
        let (sender, receiver) = unbounded_channel();
        self.post(Message::OpenLink(id, hello, sender));
        (Link { id, engine: self.clone() }, receiver)
    }

    pub(crate) async fn apply(&self, step: Step) -> Result<(), Error> {
        self.ask(|done| Message::Apply(step, done)).await
    }

    /// Replaces the state with one that has applied the log up to `index`.
    pub(crate) async fn install(&self, checkpoint: Checkpoint, index: u64) -> Result<(), Error> {
        self.ask(|done| Message::Install(checkpoint, index, done)).await
    }

    async fn ask(&self, message: impl FnOnce(oneshot::Sender<()>) -> Message) -> Result<(), Error> {
        let (done, finished) = oneshot::channel();
        self.post(message(done));
        if finished.await.is_ok() {
            return Ok(());
        }
        // A node's first failure counts. That must be the cause, which may be damage that it can heal.
        self.running.clone().changed().await.ok();
        Err(Error::failed("the engine has stopped"))
    }

    /// A failed send is ignored: the thread has already reported its error, and the node is
    /// stopping.
    fn post(&self, message: Message) {
        self.inbox.send(message).ok();
    }
}

impl Link {
    pub(crate) fn send(&self, message: ToLeader) {
        let cancelled = Vec::from_iter(message.undelivered.iter().map(|it| (self.id.0, it.run)));
        let event = Event::LinkMessage(self.id, message);
        self.engine.post(match cancelled[..] {
            [] => Message::Event(event),
            _ => Message::Cancel(event, self.engine.watchdog.abandon(cancelled)),
        });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.engine.send(Event::LinkClosed(self.id));
    }
}

struct EngineThread {
    engine: Engine,
    store: Store,
    clock: Arc<Clock>,
    published: Arc<Published>,
    /// Bounded by the executor, which has at most two batches and one confirmation outstanding.
    raft_jobs: UnboundedSender<RaftJob>,
    links: HashMap<LinkId, UnboundedSender<ToNode>>,
    observer: Box<dyn Observer>,
    applying: WaitTimer,
    executing: WaitTimer,
    long_commands: Counter,
}

impl EngineThread {
    fn run(&mut self, messages: &mpsc::Receiver<Message>) -> Result<(), Error> {
        self.load_members()?;
        let mut idle_for = None;
        loop {
            let first = match messages.recv_timeout(idle_for.unwrap_or(Duration::MAX)) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(()),
                received => received.ok(),
            };
            for message in first.into_iter().chain(messages.try_iter()) {
                self.handle(message)?;
                self.dispatch();
            }
            idle_for = self.executing.time(|| self.engine.work(self.clock.now()))?;
            self.dispatch();
        }
    }

    fn handle(&mut self, message: Message) -> Result<(), Error> {
        match message {
            Message::Event(event) => {
                if let Event::LinkClosed(link) = &event {
                    self.links.remove(link);
                }
                self.engine.handle(event, self.clock.monotonic());
            }
            Message::StepDown(_suspension) => {
                self.engine.handle(Event::Leading(false), self.clock.monotonic());
            }
            Message::Cancel(event, _abandonment) => {
                self.engine.handle(event, self.clock.monotonic())
            }
            Message::Wake => {}
            Message::OpenLink(link, hello, replies) => {
                self.links.insert(link, replies);
                self.engine.handle(Event::LinkOpened(link, hello), self.clock.monotonic());
            }
            Message::Apply(Step { last_index, proposals, also, changes_members }, done) => {
                let _timing = self.applying.start();
                let load = |(index, proposal): (u64, Proposal)| {
                    let entry = Committed { index, proposal: proposal.load()? };
                    entry.upgrade()?.map(|format| self.observer.upgrading(format)).transpose()?;
                    Ok(entry)
                };
                let entries = proposals.into_iter().map(load).collect::<Result<_, Error>>()?;
                let mut applied = self.engine.apply(entries, also)?;
                if changes_members {
                    self.load_members()?;
                }
                // Reload users before delivering messages, which a subscriber may no longer be
                // allowed to see.
                if applied.users_changed {
                    self.load_users()?;
                }
                if applied.shard_changed {
                    self.load_shard()?;
                }
                if applied.exchange_changed {
                    self.published.exchange.send_replace(());
                }
                self.count(&mut applied);
                self.observer.applied(applied, &self.engine.progress());
                self.announce(last_index, false);
                done.send(()).ok();
            }
            Message::Install(checkpoint, index, done) => {
                let format = load_progress(&checkpoint.open()?.view())?.active_format();
                self.observer.upgrading(format)?;
                self.store.install(checkpoint)?;
                self.engine.reload()?;
                self.load_members()?;
                self.load_users()?;
                self.load_shard()?;
                self.observer.loaded(&self.engine.progress());
                self.announce(index, true);
                tracing::info!(index, "installed a snapshot");
                done.send(()).ok();
            }
        }
        Ok(())
    }

    fn load_members(&mut self) -> Result<(), Error> {
        let membership = position(&self.store.state().view())?.last_membership;
        let members = membership.nodes().map(|(id, _)| *id).collect();
        self.engine.handle(Event::Members(members), self.clock.monotonic());
        Ok(())
    }

    fn load_shard(&self) -> Result<(), Error> {
        self.published
            .shard
            .send_replace(ShardState::load(&self.store.state().view())?.map(Arc::new));
        Ok(())
    }

    fn load_users(&self) -> Result<(), Error> {
        self.published.users.send_replace(Arc::new(Users::load(&self.store.state().view())?));
        Ok(())
    }

    fn count(&self, Applied { given_back, throughput, .. }: &mut Applied) {
        let (given_back, mut sums) = (*given_back, self.published.throughputs.lock());
        throughput.drain(..).for_each(|(queue, more)| sums.add(queue, more));
        drop(sums);
        *self.published.given_back.lock() += given_back;
        if given_back.dropped > 0 {
            tracing::warn!(
                elements = given_back.dropped,
                "a pop reached no client, and its key has changed too much to take it back"
            );
        }
    }

    fn announce(&self, applied_index: u64, relink: bool) {
        self.clock.observe_log(&self.engine.progress());
        self.published.index.send_replace(applied_index);
        let progress = self.engine.progress();
        self.published.progress.send_if_modified(|known| {
            let before = std::mem::replace(known, progress);
            if before.rewinds != progress.rewinds {
                let seconds = before.time.saturating_sub(progress.time) / 1000;
                tracing::warn!(seconds, "the cluster's time has followed the clocks back");
            }
            (before.reign, before.format) != (progress.reign, progress.format) || relink
        });
    }

    /// Sends the engine's outputs. A failed send is ignored, since it means that the link is
    /// closing or the node is stopping.
    fn dispatch(&mut self) {
        for output in self.engine.take_outputs() {
            match output {
                Output::Propose { nonce, proposal } => {
                    self.raft_jobs.send(RaftJob::Propose { nonce, proposal }).ok();
                }
                Output::Confirm { nonce } => {
                    self.raft_jobs.send(RaftJob::Confirm { nonce }).ok();
                }
                Output::Send(link, message) => {
                    self.links.get(&link).map(|replies| replies.send(message));
                }
                Output::Close(link) => {
                    self.links.remove(&link);
                }
                Output::LongCommand { name, took } => {
                    self.long_commands.inc();
                    let ms = took.as_millis() as u64;
                    tracing::warn!(command = name, ms, "one command kept all other writes waiting");
                }
            }
        }
    }
}
