//! Keeps this node linked to the executor of the current reign, wherever that is.

use std::sync::Arc;
use std::time::{Duration, Instant};

use engine::proto::{Hello, ToLeader, ToNode};
use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::sleep;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::forwarder::Forwarder;
use crate::Error;
use crate::member::{Member, silence};
use crate::raft::LEASE;
use crate::rpc::{Lane, call};
use crate::ticks::{TICK, every};
use crate::upkeep::failover;

const MIN_RETRY_DELAY: Duration = Duration::from_millis(5);
const MAX_RETRY_DELAY: Duration = Duration::from_millis(200);

pub(crate) async fn keep_linked(member: Arc<Member>) -> Result<(), Error> {
    let forwarder = &member.driver.clients.forwarder;
    let mut reigns = member.driver.clients.progress.subscribe();
    loop {
        let leader = reigns.borrow_and_update().leader;
        let linking = async {
            let mut delay = MIN_RETRY_DELAY;
            loop {
                link(&member).await;
                if forwarder.is_linked() {
                    forwarder.set_linked(false);
                    delay = MIN_RETRY_DELAY;
                    failover::replace_if_dead(&member, leader).await;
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

/// Tells blocked and subscribed clients when the node has been without a link, or without word from
/// the cluster, for the request timeout.
pub(crate) async fn watch_for_cut_off(member: Arc<Member>) -> Result<(), Error> {
    let forwarder = &member.driver.clients.forwarder;
    let mut last_linked = Instant::now();
    let mut was_linked = true;
    let mut ticks = every(TICK);
    loop {
        ticks.tick().await;
        // The link may have lasted until just now.
        if std::mem::replace(&mut was_linked, forwarder.is_linked()) || was_linked {
            last_linked = Instant::now();
        }
        let limit = member.config.request_timeout;
        if last_linked.elapsed() >= limit
            || silence(&member.metrics()).is_some_and(|it| it >= limit.max(2 * LEASE))
        {
            forwarder.cut_off.notify_waiters();
            member.driver.clients.hub.cut_off();
        }
    }
}

/// Opens one link, and serves it until it ends.
async fn link(member: &Member) -> Option<()> {
    let forwarder = &member.driver.clients.forwarder;
    let applied = *member.driver.clients.progress.borrow();
    let leader = member.entry_of(applied.leader)?;
    let ungranted = member.driver.clients.ungranted.lock().clone();
    let hello = Hello { ungranted, ..forwarder.open_link(&applied) };
    if leader.id == member.id {
        let (link, replies) = member.driver.open_link(hello);
        return exchange(
            forwarder,
            |message| link.send(message),
            UnboundedReceiverStream::new(replies),
        )
        .await;
    }

    let (messages, queue) = unbounded_channel();
    messages.send(ToLeader { hello: Some(hello), ..ToLeader::default() }).ok()?;
    let mut client = member.dialer.peer(leader.id, &leader.address, Lane::Forwarding).ok()?;
    let replies = call(client.link(UnboundedReceiverStream::new(queue))).await.ok()?;
    let replies: BoxStream<ToNode> =
        tokio_stream::StreamExt::map_while(replies, Result::ok).boxed();
    // A failure to send shows as the end of the replies.
    exchange(forwarder, |message| drop(messages.send(message)), replies).await
}

async fn exchange(
    forwarder: &Arc<Forwarder>,
    send: impl Fn(ToLeader),
    mut replies: impl Stream<Item = ToNode> + Unpin,
) -> Option<()> {
    // No run is sent before the link is accepted, so that CLUSTERDOWN can be told from TIMEOUT.
    replies.next().await?;
    forwarder.set_linked(true);
    // Releases wait this long for a run to travel with.
    let mut ticks = every(TICK);
    loop {
        tokio::select! {
            reply = replies.next() => {
                forwarder.receive(reply?);
                continue;
            }
            // Lets the other connections that are ready add their runs to this message.
            () = forwarder.has_message.notified() => tokio::task::yield_now().await,
            _ = ticks.tick() => {}
        }
        std::iter::from_fn(|| forwarder.next_message()).for_each(&send);
    }
}
