//! Holds this node's writes until they are answered, through any number of leaders.
//!
//! The engine's [`Outbox`] makes every decision about a run, so that the simulation can test it.
//! This adds only what needs threads and timers: the lock, the timeout and waking clients.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use commands::pubsub::Topic;
use commands::sharding::Slot;
use engine::proto::{Answer, Hello, Progress, Run, ToLeader, ToNode};
use engine::{Arrival, LARGE_REPLY_BYTES, NodeId, Outbox, OwnRuns, StoredReplies};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, Semaphore, oneshot};

use super::request::{self, Unavailable};
use super::timeout::RequestTimeout;
use crate::host::pool::Account;
use crate::tracking::Reads;

/// How many bytes of runs a node may have in flight. Above this limit connections wait, and so stop
/// reading their sockets.
const BYTES_IN_FLIGHT: usize = 16 << 20;
/// A run up to this size does not count, so it never waits behind others' pipelines. A connection
/// has one run at a time, so the number of clients bounds these.
const SMALL_RUN_BYTES: usize = 2 << 10;

pub(crate) struct Forwarder {
    outbox: Mutex<Outbox<Client>>,
    started: Instant,
    pub(crate) timeout: Arc<RequestTimeout>,
    room: Semaphore,
    /// Wakes the link, which takes all that has gathered in the outbox.
    pub(super) has_message: Notify,
    linked: AtomicBool,
    cut_off: Notify,
}

struct Client {
    /// The node's own runs have none, since their replies are small.
    account: Option<Account>,
    blocked: Option<oneshot::Sender<()>>,
    answer: oneshot::Sender<Answered>,
}

/// The replies to the first `executed` commands of a run, which may be none. The others have not run.
pub struct Outcome {
    pub replies: Bytes,
    pub executed: usize,
    /// The first command blocked, and got nothing.
    pub timed_out: bool,
    /// Later commands have executed, but their replies cannot be sent. The connection must close.
    pub interrupted: bool,
    /// The first command was not executed, since this shard does not serve this slot.
    pub redirected: Option<Slot>,
    pub pops: Option<Delivering>,
    pub reads: Reads,
}

pub(crate) struct Answered {
    pub(crate) answer: Answer,
    /// Where the replies are, if there was no memory for them.
    pub(crate) stored: Option<StoredReplies>,
    pub(crate) delivering: Option<Delivering>,
}

/// Keeps a run's receipt. When it is dropped, the elements that the run has popped go back to their
/// keys, unless their replies have been [sent](Self::sent) in full.
pub struct Delivering {
    forwarder: Arc<Forwarder>,
    sequence: u64,
    /// Where the reply of the last pop ends.
    end: u32,
    /// How many bytes of the run's replies may have reached the client.
    pub sent: usize,
}

/// Abandons a run whose client stops waiting for it.
struct Submitted<'a> {
    forwarder: &'a Forwarder,
    sequence: u64,
}

impl Forwarder {
    pub(crate) fn new(node: NodeId, boot: u64, timeout: Duration) -> Self {
        Self {
            outbox: Mutex::new(Outbox::new(node, boot)),
            started: Instant::now(),
            timeout: Arc::new(RequestTimeout::new(timeout)),
            room: Semaphore::new(BYTES_IN_FLIGHT),
            has_message: Notify::new(),
            linked: AtomicBool::new(false),
            cut_off: Notify::new(),
        }
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.linked.load(Ordering::Relaxed)
    }

    /// Resolves when the node has been without a link, or without word from the cluster, for the
    /// request timeout.
    pub(crate) async fn cut_off(&self) {
        self.cut_off.notified().await;
    }

    pub(super) fn announce_cut_off(&self) {
        self.cut_off.notify_waiters();
    }

    pub(super) fn set_linked(&self, linked: bool) {
        self.linked.store(linked, Ordering::Relaxed);
        if linked {
            self.timeout.note_new_link();
        }
    }

    /// Returns once the executor has received all that this node sent before.
    pub(crate) async fn settle(&self) -> Result<Answer, Unavailable> {
        Ok(self.execute(request::Run::empty(), None, std::future::pending()).await?.answer)
    }

    pub(crate) async fn execute(
        &self,
        run: Run,
        account: Option<Account>,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Answered, Unavailable> {
        // Waiting for room is back-pressure, and does not count against the timeout.
        let bytes = run.commands.len().min(BYTES_IN_FLIGHT);
        let room = tokio::select! {
            biased;
            () = std::future::ready(()), if bytes <= SMALL_RUN_BYTES => None,
            room = self.room.acquire_many(bytes as u32) => room.ok(),
            () = self.cut_off() => return Err(Unavailable::ClusterDown),
        };
        let (blocked, is_blocked) = oneshot::channel();
        let (answer, mut answered) = oneshot::channel();
        let client = Client { account, blocked: Some(blocked), answer };
        let sequence = self.outbox.lock().submit(run, client);
        let submitted = Submitted { forwarder: self, sequence };
        self.has_message.notify_one();

        let failure = tokio::select! {
            biased;
            Ok(answer) = &mut answered => return Ok(submitted.answered(answer)),
            Ok(()) = is_blocked => {
                drop(room);
                let unblock = async {
                    while_blocked.await;
                    self.outbox.lock().unblock(sequence);
                    self.has_message.notify_one();
                    std::future::pending().await
                };
                tokio::select! {
                    biased;
                    Ok(answer) = &mut answered => return Ok(submitted.answered(answer)),
                    () = self.cut_off() => Unavailable::CutOff,
                    never = unblock => never,
                }
            }
            () = self.timeout.expired() => Unavailable::Timeout,
        };
        // Under one lock, so that the run cannot be sent after it was judged unsent.
        let mut outbox = self.outbox.lock();
        outbox.abandon(sequence);
        let failure = if outbox.was_sent(sequence) { failure } else { Unavailable::ClusterDown };
        drop(outbox);
        answered.try_recv().map_err(|_| failure)
    }

    pub(crate) fn set_subscribers(&self, topic: Topic, count: u64) {
        self.outbox.lock().set_subscribers(topic, count);
        self.has_message.notify_one();
    }

    pub(super) fn open_link(&self, applied: &Progress) -> Hello {
        self.outbox.lock().open_link(applied)
    }

    pub(super) fn next_message(&self) -> Option<ToLeader> {
        self.outbox.lock().next_message(self.started.elapsed())
    }

    /// Takes a message from the current link.
    pub(super) fn receive(self: &Arc<Self>, message: ToNode) {
        let is_large = |answer: &&Answer| answer.replies.len() >= LARGE_REPLY_BYTES;
        let large = Vec::from_iter(message.answers.iter().filter(is_large).map(|it| it.run));
        let blocked = |client: &mut Client| _ = client.blocked.take().map(|it| it.send(()));
        let mut answers = self.outbox.lock().receive(message, self.started.elapsed(), blocked);
        // These replies are stored nowhere else, so they count whether or not there is room.
        for Arrival { client, answer, .. } in &mut answers {
            if let Some(account) = client.account.as_ref().filter(|_| large.contains(&answer.run)) {
                answer.replies = account.for_reply().attach(answer.replies.clone());
            }
        }
        self.pass_on(answers);
    }

    pub(crate) fn applied(self: &Arc<Self>, news: OwnRuns) {
        if self.is_linked() {
            self.timeout.note_progress();
        }
        let mut outbox = self.outbox.lock();
        let answers = outbox.applied(news, Client::admit);
        self.wake_link_if_urgent(outbox);
        self.pass_on(answers);
    }

    /// Sends answers to their clients. The outbox must not be locked: if a client has gone,
    /// dropping its pops locks the outbox.
    fn pass_on(self: &Arc<Self>, answers: Vec<Arrival<Client>>) {
        for arrival in answers {
            let delivering = arrival.needs_report().then(|| Delivering {
                forwarder: self.clone(),
                sequence: arrival.answer.run,
                end: arrival.answer.pops_after(0).next_back().map_or(0, |last| last.reply_end),
                sent: 0,
            });
            let Arrival { client, answer, stored } = arrival;
            client.answer.send(Answered { answer, stored, delivering }).ok();
        }
    }

    fn wake_link_if_urgent(&self, outbox: MutexGuard<Outbox<Client>>) {
        if outbox.has_urgent_requests() {
            self.has_message.notify_one();
        }
    }
}

impl Client {
    fn admit(&self, replies: Bytes) -> Option<Bytes> {
        let Some(share) = self.account.as_ref().map(Account::for_reply) else {
            return Some(replies);
        };
        share.try_grow_to(replies.len()).then(|| share.attach(replies))
    }
}

impl From<Answer> for Answered {
    fn from(answer: Answer) -> Self {
        Self { answer, stored: None, delivering: None }
    }
}

impl From<Answered> for Outcome {
    fn from(Answered { answer, delivering, .. }: Answered) -> Self {
        let pops = delivering.filter(|_| answer.pops.is_some());
        let Answer { replies, executed, timed_out, interrupted, keys_read, redirected, .. } =
            answer;
        Self {
            replies,
            executed: executed as usize,
            timed_out,
            interrupted,
            redirected,
            pops,
            reads: Reads(keys_read),
        }
    }
}

impl Drop for Delivering {
    fn drop(&mut self) {
        let only = u32::try_from(self.sent).ok().filter(|sent| *sent < self.end);
        let mut outbox = self.forwarder.outbox.lock();
        outbox.delivered(self.sequence, only);
        self.forwarder.wake_link_if_urgent(outbox);
    }
}

impl Submitted<'_> {
    fn answered(self, answer: Answered) -> Answered {
        std::mem::forget(self);
        answer
    }
}

impl Drop for Submitted<'_> {
    /// The leader is told at once, so that a waiter whose client has gone takes nothing.
    fn drop(&mut self) {
        self.forwarder.outbox.lock().abandon(self.sequence);
        self.forwarder.has_message.notify_one();
    }
}
