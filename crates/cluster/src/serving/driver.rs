//! The thread that runs the engine.
//!
//! Executing and applying share it, so neither ever sees the other half done, and neither a slow
//! command nor a stall in RocksDB holds up the network or Raft's heartbeats.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use commands::acl::Users;
use commands::{GivenBack, Watchdog};
use engine::proto::{Hello, Progress, ToLeader, ToNode, Ungranted};
use engine::{Committed, Engine, Event, LinkId, NodeId, Output, load_progress};
use foldhash::HashMap;
use parking_lot::Mutex;
use store::{Checkpoint, Effect, Format, Store};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::{oneshot, watch};

use super::forwarder::Forwarder;
use super::hub::Hub;
use super::proposer::RaftJob;
use super::watchers::Watchers;
use crate::Error;
use crate::clock::Clock;
use crate::health::Health;
use crate::log::Proposal;
use crate::raft::state_machine::position;
use crate::wait_timer::WaitTimer;

/// Committed entries to apply as one write, together with `also`.
pub(crate) struct Step {
    pub(crate) last_index: u64,
    pub(crate) proposals: Vec<(u64, Proposal)>,
    pub(crate) also: Vec<Effect>,
    pub(crate) changes_members: bool,
}

/// What the engine's thread keeps up to date for this node's clients.
pub(crate) struct Clients {
    pub(crate) forwarder: Arc<Forwarder>,
    pub(crate) watchers: Watchers,
    pub(super) hub: Hub,
    pub(crate) users: watch::Sender<Arc<Users>>,
    pub(crate) applied_index: watch::Sender<u64>,
    /// The last batch applied. It counts as changed only when the node must link anew: to another
    /// reign, in another format version, or after a snapshot, which skips receipts.
    pub(crate) progress: watch::Sender<Progress>,
    /// What the next link must report of this node's last reign.
    pub(super) ungranted: Mutex<Vec<Ungranted>>,
    pub(crate) given_back: Mutex<GivenBack>,
}

enum Message {
    Event(Event),
    Wake,
    OpenLink(LinkId, Hello, UnboundedSender<ToNode>),
    Apply(Step, oneshot::Sender<()>),
    Install(Checkpoint, u64, oneshot::Sender<()>),
}

/// A handle to the thread, which ends with the last of them.
#[derive(Clone)]
pub(crate) struct Driver {
    inbox: mpsc::Sender<Message>,
    pub(crate) clients: Arc<Clients>,
    pub(crate) watchdog: Watchdog,
    /// Times each step of applying, which takes long only if RocksDB makes it wait.
    pub(crate) applying: WaitTimer,
    /// Times each turn of the executor, which may take long on a sound disk too.
    pub(crate) executing: WaitTimer,
}

/// A node's way in to the executor. Dropping it closes the link.
pub(crate) struct Link {
    id: LinkId,
    driver: Driver,
}

impl Driver {
    /// Starts the thread. Returns it with what it will want of Raft. The thread calls
    /// `record_format` before the state takes on anything in a newer format.
    pub(crate) fn start(
        node: NodeId,
        boot: u64,
        store: Store,
        clock: Arc<Clock>,
        health: Health,
        record_format: impl Fn(Format) -> Result<(), Error> + Send + 'static,
    ) -> Result<(Self, UnboundedReceiver<RaftJob>), Error> {
        let script_clock = clock.clone();
        let watchdog = Watchdog::new(move || script_clock.monotonic());
        let engine =
            Engine::new(node, store.clone(), crate::member::random_id(), watchdog.clone())?;
        let applied = position(&store.state().view())?.last_log_id.map_or(0, |id| id.index);
        let clients = Arc::new(Clients {
            forwarder: Arc::new(Forwarder::new(node, boot)),
            watchers: Watchers::default(),
            hub: Hub::default(),
            users: watch::Sender::new(Arc::new(Users::load(&store.state().view())?)),
            applied_index: watch::Sender::new(applied),
            progress: watch::Sender::new(engine.progress()),
            ungranted: Mutex::default(),
            given_back: Mutex::default(),
        });
        clients.hub.skip_to(engine.progress().messages);
        clock.witness(&engine.progress());
        let (inbox, messages) = mpsc::channel();
        let (raft_jobs, jobs) = unbounded_channel();
        let (applying, executing) = (WaitTimer::default(), WaitTimer::default());
        let mut thread = EngineThread {
            engine,
            store,
            clock,
            clients: clients.clone(),
            raft_jobs,
            links: HashMap::default(),
            record_format: Box::new(record_format),
            applying: applying.clone(),
            executing: executing.clone(),
        };
        let builder = std::thread::Builder::new().name("engine".into());
        let spawned =
            builder.spawn(move || thread.run(&messages).map_err(|error| health.fail(error)));
        spawned.map_err(Error::while_trying("start a thread"))?;
        Ok((Self { inbox, clients, watchdog, applying, executing }, jobs))
    }

    pub(crate) fn send(&self, event: Event) {
        self.post(Message::Event(event));
    }

    /// Has the engine look at the clock.
    pub(crate) fn wake(&self) {
        self.post(Message::Wake);
    }

    /// The executor accepts the link with an empty message, or closes it.
    pub(crate) fn open_link(&self, hello: Hello) -> (Link, UnboundedReceiver<ToNode>) {
        static LINKS_OPENED: AtomicU64 = AtomicU64::new(0);
        let id = LinkId(LINKS_OPENED.fetch_add(1, Ordering::Relaxed));
        let (sender, receiver) = unbounded_channel();
        self.post(Message::OpenLink(id, hello, sender));
        (Link { id, driver: self.clone() }, receiver)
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
        finished.await.map_err(|_| Error::failed("the engine has stopped"))
    }

    /// If the thread has stopped, it has reported why, and the node is on its way down.
    fn post(&self, message: Message) {
        self.inbox.send(message).ok();
    }
}

impl Link {
    pub(crate) fn send(&self, message: ToLeader) {
        self.driver.send(Event::LinkMessage(self.id, message));
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.driver.send(Event::LinkClosed(self.id));
    }
}

struct EngineThread {
    engine: Engine,
    store: Store,
    clock: Arc<Clock>,
    clients: Arc<Clients>,
    raft_jobs: UnboundedSender<RaftJob>,
    links: HashMap<LinkId, UnboundedSender<ToNode>>,
    record_format: Box<dyn Fn(Format) -> Result<(), Error> + Send>,
    applying: WaitTimer,
    executing: WaitTimer,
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
            Message::Wake => {}
            Message::OpenLink(link, hello, replies) => {
                self.links.insert(link, replies);
                self.engine.handle(Event::LinkOpened(link, hello), self.clock.monotonic());
            }
            Message::Apply(Step { last_index, proposals, also, changes_members }, done) => {
                let _timing = self.applying.start();
                let load = |(index, proposal): (u64, Proposal)| {
                    let entry = Committed { index, proposal: proposal.load()? };
                    entry.upgrade()?.map(&self.record_format).transpose()?;
                    Ok(entry)
                };
                let entries = proposals.into_iter().map(load).collect::<Result<_, Error>>()?;
                let applied = self.engine.apply(entries, also)?;
                if changes_members {
                    self.load_members()?;
                }
                // Before the messages, which a subscriber may no longer be allowed to see.
                if applied.users_changed {
                    self.load_users()?;
                }
                self.clients.hub.deliver(applied.messages, self.engine.progress().messages);
                self.clients.forwarder.deliver(applied.receipts, &applied.granted);
                self.count(applied.given_back);
                self.clients.watchers.wake(&applied.touched);
                self.announce(last_index, false);
                done.send(()).ok();
            }
            Message::Install(checkpoint, index, done) => {
                let format = load_progress(&checkpoint.open()?.view())?.active_format();
                (self.record_format)(format)?;
                self.store.install(checkpoint)?;
                self.engine.reload()?;
                self.load_members()?;
                self.load_users()?;
                self.clients.watchers.wake_all();
                self.clients.hub.skip_to(self.engine.progress().messages);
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

    fn load_users(&self) -> Result<(), Error> {
        self.clients.users.send_replace(Arc::new(Users::load(&self.store.state().view())?));
        Ok(())
    }

    fn count(&self, given_back: GivenBack) {
        *self.clients.given_back.lock() += given_back;
        if given_back.dropped > 0 {
            tracing::warn!(
                elements = given_back.dropped,
                "a pop reached no client, and its key has changed too much to take it back"
            );
        }
    }

    fn announce(&self, applied_index: u64, relink: bool) {
        self.clock.witness(&self.engine.progress());
        self.clients.applied_index.send_replace(applied_index);
        let progress = self.engine.progress();
        self.clients.progress.send_if_modified(|known| {
            let before = std::mem::replace(known, progress);
            if before.rewinds != progress.rewinds {
                let seconds = before.time.saturating_sub(progress.time) / 1000;
                tracing::warn!(seconds, "the cluster's time has followed the clocks back");
            }
            if before.reign != progress.reign {
                *self.clients.ungranted.lock() = self.engine.ungranted().to_vec();
            }
            (before.reign, before.format) != (progress.reign, progress.format) || relink
        });
    }

    /// A receiver that has gone needs nothing: its link's end, or the node's, is on its way.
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
            }
        }
    }
}
