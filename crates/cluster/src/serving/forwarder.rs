//! Holds this node's writes until they are answered, through any number of leaders.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use commands::pubsub::Topic;
use engine::proto::{Answer, Hello, Progress, Receipt, Run, ToLeader, ToNode};
use engine::{NodeId, Outbox};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::sleep;

use super::Unavailable;

/// How many bytes of runs a node has on their way at once. Other connections wait, and so stop
/// reading their sockets.
const BYTES_IN_FLIGHT: usize = 64 << 20;

pub(crate) struct Forwarder {
    outbox: Mutex<Outbox<Client>>,
    started: Instant,
    room: Semaphore,
    /// Wakes the link, which takes all that has gathered in the outbox.
    pub(super) has_message: Notify,
    linked: AtomicBool,
    /// Woken for as long as the node has been without a link for the request timeout.
    pub(super) cut_off: Notify,
}

struct Client {
    blocked: Option<oneshot::Sender<()>>,
    answer: oneshot::Sender<Answer>,
}

/// Releases a run whose client stops waiting for it.
struct Submitted<'a> {
    forwarder: &'a Forwarder,
    sequence: u64,
}

impl Forwarder {
    pub(super) fn new(node: NodeId, boot: u64) -> Self {
        Self {
            outbox: Mutex::new(Outbox::new(node, boot)),
            started: Instant::now(),
            room: Semaphore::new(BYTES_IN_FLIGHT),
            has_message: Notify::new(),
            linked: AtomicBool::new(false),
            cut_off: Notify::new(),
        }
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.linked.load(Ordering::Relaxed)
    }

    pub(super) fn set_linked(&self, linked: bool) {
        self.linked.store(linked, Ordering::Relaxed);
    }

    pub(crate) async fn execute(
        &self,
        run: Run,
        timeout: Duration,
        while_blocked: impl Future<Output = ()>,
    ) -> Result<Answer, Unavailable> {
        // Waiting for room is back-pressure, and does not count against the timeout.
        let room = tokio::select! {
            biased;
            room = self.room.acquire_many(run.commands.len().min(BYTES_IN_FLIGHT) as u32) => room,
            () = self.cut_off.notified() => return Err(Unavailable::ClusterDown),
        };
        let (blocked, is_blocked) = oneshot::channel();
        let (answer, mut answered) = oneshot::channel();
        let sequence = self.outbox.lock().submit(run, Client { blocked: Some(blocked), answer });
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
                    () = self.cut_off.notified() => Unavailable::CutOff,
                    never = unblock => never,
                }
            }
            () = sleep(timeout) => Unavailable::Timeout,
        };
        // Under one lock, so that the run cannot be sent after it was judged unsent.
        let mut outbox = self.outbox.lock();
        outbox.release(sequence);
        let failure = if outbox.was_sent(sequence) { failure } else { Unavailable::ClusterDown };
        drop(outbox);
        answered.try_recv().map_err(|_| failure)
    }

    pub(super) fn set_subscribers(&self, topic: Topic, count: u64) {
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
    pub(super) fn receive(&self, message: ToNode) {
        let mut outbox = self.outbox.lock();
        for sequence in message.blocked {
            let client = outbox.blocked(sequence, self.started.elapsed());
            client.and_then(|client| client.blocked.take()).map(|blocked| blocked.send(()));
        }
        message.answers.into_iter().for_each(|it| answer(&mut outbox, it));
    }

    /// Takes receipts from the log.
    pub(super) fn deliver(&self, receipts: Vec<Receipt>) {
        let mut outbox = self.outbox.lock();
        for receipt in receipts {
            if outbox.issued(&receipt) {
                answer(&mut outbox, receipt.answer.unwrap_or_default());
            }
        }
    }
}

/// The release goes to the leader with the link's next message.
fn answer(outbox: &mut Outbox<Client>, answer: Answer) {
    outbox.release(answer.run).map(|client| client.answer.send(answer));
}

impl Submitted<'_> {
    fn answered(self, answer: Answer) -> Answer {
        std::mem::forget(self);
        answer
    }
}

impl Drop for Submitted<'_> {
    /// The leader is told at once, so that a waiter whose client has gone takes nothing.
    fn drop(&mut self) {
        self.forwarder.outbox.lock().release(self.sequence);
        self.forwarder.has_message.notify_one();
    }
}
