//! Keeps this node linked to the executor of the current reign, wherever that is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::proto::{ToLeader, ToNode};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Interval, sleep};
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::forwarder::Forwarder;
use crate::error::Error;
use crate::host::disk_health::DiskHealth;
use crate::host::ticks::{TICK, every};
use crate::host::wait_timer::WaitTimer;
use crate::raft::handle::{RaftHandle, silence};
use crate::raft::{LEASE, failover};
use crate::state::thread::EngineHandle;
use crate::transport::dialer::{Dialer, Traffic};
use crate::transport::{call, parts};

const MIN_RETRY_DELAY: Duration = Duration::from_millis(5);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(200);
/// The executor counts as busy once a round has taken this long, which an idle one's rounds do not.
const BUSY_ROUND: Duration = Duration::from_micros(500);

pub(crate) async fn keep_linked(
    forwarder: Arc<Forwarder>,
    engine: EngineHandle,
    raft: RaftHandle,
    dialer: Arc<Dialer>,
    disk: Arc<DiskHealth>,
) -> Result<(), Error> {
    let mut reigns = engine.applied.watch_reign();
    loop {
        let leader = reigns.borrow_and_update().leader;
        let linking = async {
            let mut delay = MIN_RETRY_DELAY;
            loop {
                link(&forwarder, &engine, &raft, &dialer, &disk).await;
                if forwarder.is_linked() {
                    forwarder.set_linked(false);
                    delay = MIN_RETRY_DELAY;
                    failover::replace_if_dead(&raft, &dialer, leader).await;
                }
                sleep(delay).await;
                delay = (delay * 2).min(MAX_RETRY_DELAY);
            }
        };
        tokio::select! {
            _ = reigns.changed() => forwarder.set_linked(false),
            () = linking => {}
        }
    }
}

/// Wakes blocked clients and calls `on_cut_off` at every tick while the node has had no link, or no
/// contact with the cluster, for longer than `limit`.
pub(crate) async fn watch_for_cut_off(
    forwarder: Arc<Forwarder>,
    raft: RaftHandle,
    limit: Duration,
    on_cut_off: impl Fn(),
) -> Result<(), Error> {
    let mut last_linked = Instant::now();
    let mut was_linked = true;
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        // Being linked at the previous tick counts too, since the link may have broken only just
        // now.
        if std::mem::replace(&mut was_linked, forwarder.is_linked()) || was_linked {
            last_linked = Instant::now();
        }
        // A busy leader accepts a link only when its script ends.
        if last_linked.elapsed().min(forwarder.timeout.since_progress()) >= limit
            || silence(&raft.current()).is_some_and(|it| it >= limit.max(2 * LEASE))
        {
            forwarder.announce_cut_off();
            on_cut_off();
        }
    }
}

/// Opens one link, and serves it until it ends.
async fn link(
    forwarder: &Arc<Forwarder>,
    engine: &EngineHandle,
    raft: &RaftHandle,
    dialer: &Dialer,
    disk: &Arc<DiskHealth>,
) -> Option<()> {
    let applied = engine.applied.progress();
    let leader = raft.member(applied.leader)?;
    let hello = forwarder.open_link(&applied);
    if leader.id == raft.id() {
        let (link, replies) = engine.open_link(hello);
        let replies = with_busy_signals(replies, engine.executing.clone(), disk.clone(), true);
        return exchange(forwarder, disk, |message| link.send(message), replies).await;
    }

    // The forwarder's limit on the bytes in flight bounds this queue.
    let (messages, queue) = unbounded_channel();
    messages.send(ToLeader { hello: Some(hello), ..ToLeader::default() }).ok()?;
    let mut client = dialer.peer(leader.id, &leader.address, Traffic::Forwarding).ok()?;
    let replies = call(client.link(UnboundedReceiverStream::new(queue))).await.ok()?;
    let replies: BoxStream<ToNode> =
        tokio_stream::StreamExt::map_while(replies, Result::ok).boxed();
    // A failure to send shows as the end of the replies.
    let send =
        |message| parts::split(message, dialer.format()).for_each(|it| drop(messages.send(it)));
    exchange(forwarder, disk, send, replies).await
}

/// The leader's end of a link: the executor's replies, and a signal at each tick while it is busy.
/// The executor cannot send that signal itself, since one script may occupy it for a minute.
pub(crate) fn with_busy_signals(
    replies: UnboundedReceiver<ToNode>,
    executing: WaitTimer,
    disk: Arc<DiskHealth>,
    knows_busy: bool,
) -> BoxStream<'static, ToNode> {
    type State = (UnboundedReceiver<ToNode>, Interval, bool);
    let next = move |(mut replies, mut ticks, may_signal): State| {
        let (executing, disk) = (executing.clone(), disk.clone());
        async move {
            let message = loop {
                tokio::select! {
                    reply = replies.recv() => break reply?,
                    // A released node takes the first message as the executor's acceptance of the link.
                    _ = ticks.tick(), if may_signal => {}
                }
                if executing.outstanding() >= BUSY_ROUND && !disk.is_stalled() {
                    break ToNode { busy: true, ..ToNode::default() };
                }
            };
            Some((message, (replies, ticks, true)))
        }
    };
    futures::stream::unfold((replies, every(TICK), knows_busy), next).boxed()
}

async fn exchange(
    forwarder: &Arc<Forwarder>,
    disk: &DiskHealth,
    send: impl Fn(ToLeader),
    mut replies: impl Stream<Item = ToNode> + Unpin,
) -> Option<()> {
    // No run is sent before the link is accepted. A run that times out unsent certainly did not
    // execute, so its client gets CLUSTERDOWN instead of TIMEOUT.
    let note_if_busy = |reply: &ToNode| {
        // With a stalled disk, this node could not apply the answers that it waits for.
        if reply.busy && !disk.is_stalled() {
            forwarder.timeout.note_progress();
        }
    };
    while replies.next().await.inspect(note_if_busy)?.busy {}
    forwarder.set_linked(true);
    // Releases are sent with the next run, or at the next tick if no run comes.
    let mut ticks = every(TICK);
    loop {
        tokio::select! {
            reply = replies.next() => {
                forwarder.receive(reply.inspect(note_if_busy)?);
                continue;
            }
            // Lets the other connections that are ready add their runs to this message.
            () = forwarder.has_message.notified() => tokio::task::yield_now().await,
            _ = ticks.tick() => {}
        }
        std::iter::from_fn(|| forwarder.next_message()).for_each(&send);
    }
}
