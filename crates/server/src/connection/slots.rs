//! In a shard: what becomes of a command whose slot is not served here.
//!
//! The executor decides that, against the state that the command would have seen. So `MOVED` always means
//! that the command was not executed. A command for a slot that is moving waits here, since some clients
//! never retry `TRYAGAIN`.
//!
//! A node that is stopping sends its clients to its shard's next master, as in a planned failover of Redis.
//! Some clients look for a new master only when they are redirected, and not when a connection is refused.

use std::time::Duration;

use bytes::Bytes;
use commands::Error;
use commands::pubsub::TopicKind;
use commands::sharding::{Route, Slot, common_slot, slot_of};
use commands::table::{Access, Command};
use resp::Requests;
use shards::ListedNode;
use tokio::time::sleep;

use super::{Connection, End, Failure};

/// A command that waits for a move checks this often that the node still has a majority.
const RECHECK_INTERVAL: Duration = Duration::from_secs(1);

impl Connection {
    /// Waits until it is clear where a slot is served. Returns the error for the client, unless that is here.
    pub(crate) async fn locate(&mut self, slot: Slot) -> Result<Option<Error>, Failure> {
        let mut states = self.shared.shard_state.clone();
        loop {
            self.shared.node.catch_up().await?;
            states.mark_unchanged();
            if let Some(settled) = self.settled(slot) {
                return Ok(settled);
            }
            self.flush().await.map_err(End::from)?;
            tokio::select! {
                _ = states.changed() => {}
                () = sleep(RECHECK_INTERVAL) => {}
                () = self.draining.cancelled() => return Err(End::Draining.into()),
                cause = self.socket.gave_up() => return Err(End::from(cause).into()),
            }
        }
    }

    /// As [`Self::locate`], from what this node has applied. It is `None` while the slot is moving.
    fn settled(&self, slot: Slot) -> Option<Option<Error>> {
        let Ok((shard, state)) = self.shared.sharding() else { return Some(None) };
        let master = match state.route(slot) {
            Route::Here => match self.successor() {
                None => return Some(None),
                successor => successor,
            },
            Route::Undecided => return None,
            Route::Shard(owner) => shard.nodes_of(&state, owner).into_iter().next(),
            Route::Nowhere => None,
        };
        Some(Some(Error::new(match master {
            Some(node) => format!("MOVED {slot} {}:{}", node.address.host, node.address.port),
            None => "CLUSTERDOWN Hash slot not served".to_owned(),
        })))
    }

    /// Who takes over this node's clients, if it is in a shard and is stopping.
    fn successor(&self) -> Option<ListedNode> {
        let (shard, state) =
            self.shared.node.is_stopping().then(|| self.shared.sharding())?.ok()?;
        shard.nodes_of(&state, &state.name).into_iter().find(|node| node.is_up && !node.is_myself)
    }

    /// If this node has a successor, redirects the first of `commands`, and returns how many.
    pub(super) async fn redirect_to_successor(
        &mut self,
        commands: &[u8],
        wants_reply: bool,
    ) -> Result<usize, End> {
        let slot = self.successor().and_then(|_| self.slot_of(&Requests::new(commands).next()?));
        match slot {
            Some(slot) => self.redirect(slot, commands, wants_reply).await,
            None => Ok(0),
        }
    }

    /// `None` also for a command that is refused wherever it is sent.
    fn slot_of(&self, words: &[&[u8]]) -> Option<Slot> {
        let (row, _) = self.table.lookup(words).ok()?;
        self.rights().ok()?.check(row, words).ok()?;
        common_slot(row.keys.among(words)).ok()?
    }

    /// Answers the first of `commands`, which has not been executed for its `slot`, and those after
    /// it that are for other shards too. Returns how many they are. None means that it is to be sent again.
    pub(super) async fn redirect(
        &mut self,
        slot: Slot,
        commands: &[u8],
        wants_reply: bool,
    ) -> Result<usize, End> {
        let mut refusal = match self.locate(slot).await {
            Ok(refusal) => refusal,
            Err(Failure::Error(error)) => Some(error),
            Err(Failure::Unavailable(cause)) => Some(Error::new(self.refuse(cause)?)),
            Err(Failure::End(end)) => return Err(end),
        };
        let (mut requests, mut count) = (Requests::new(commands).peekable(), 0);
        while let Some((error, words)) = refusal.take().zip(requests.next()) {
            count += 1;
            self.note_error(&words, &error.message());
            if wants_reply {
                self.reply.error(error.message());
            }
            refusal = requests.peek().and_then(|words| self.settled(self.slot_of(words)?)?);
        }
        Ok(count)
    }

    /// Checks a command that is queued, or that this node answers itself.
    pub(super) async fn check_slot(
        &mut self,
        command: &Command,
        words: &[&[u8]],
    ) -> Result<(), Failure> {
        if !self.shared.is_sharded() || command.access == Access::Unsubscribe {
            return Ok(());
        }
        match common_slot(command.keys.among(words))? {
            Some(slot) if !matches!(self.settled(slot), Some(None)) => {
                self.locate(slot).await?.map_or(Ok(()), |it| Err(it.into()))
            }
            _ => Ok(()),
        }
    }

    /// Ends the subscriptions to shard channels whose slots have moved, and says so.
    pub(super) async fn leave_moved_channels(&mut self) -> Result<(), End> {
        let (kind, state) =
            (TopicKind::ShardChannels, self.shard_state.borrow_and_update().clone());
        let Some((subscriber, state)) = self.subscriber.as_mut().zip(state) else { return Ok(()) };
        let has_moved = |name: &&Bytes| state.topology.claim(slot_of(name)).0 != state.name;
        let moved = Vec::from_iter(subscriber.names(kind).iter().filter(has_moved).cloned());
        if moved.is_empty() {
            return Ok(());
        }
        subscriber.unsubscribe(kind, &moved).await;
        self.send_waiting_messages().await?;
        for (index, name) in moved.iter().enumerate() {
            self.reply.push(3);
            self.reply.bulk("sunsubscribe");
            self.reply.bulk(name);
            self.reply.integer(self.subscriptions(kind) + moved.len() - index - 1);
        }
        self.update_activity();
        Ok(())
    }
}
