//! In a shard: what becomes of a command whose slot is not served here.
//!
//! The executor decides that, against the state that the command would have seen. So `MOVED` always means
//! that the command was not executed. A command for a slot that is moving waits here, since some clients
//! never retry `TRYAGAIN`.

use std::time::Duration;

use bytes::Bytes;
use commands::Error;
use commands::pubsub::TopicKind;
use commands::sharding::{Route, Slot, common_slot, slot_of};
use commands::table::{Access, Command, Flags};
use resp::Requests;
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
            Route::Here => return Some(None),
            Route::Undecided => return None,
            Route::Shard(owner) => shard.nodes_of(&state, owner).into_iter().next(),
            Route::Nowhere => None,
        };
        Some(Some(Error::new(match master {
            Some(node) => format!("MOVED {slot} {}:{}", node.address.host, node.address.port),
            None => "CLUSTERDOWN Hash slot not served".to_owned(),
        })))
    }

    /// Answers the first of `commands`, which the executor has not executed for its `slot`, and those after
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
            refusal = requests.peek().and_then(|words| {
                let (row, _) = self.table.lookup(words).ok()?;
                self.rights().ok()?.check(row, words).ok()?;
                self.settled(common_slot(row.keys.among(words)).ok()??)?
            });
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

    /// For a command that has succeeded here: the error to give instead, if it is for all shards and some
    /// have not taken it.
    pub(crate) async fn missed_shards(&self, flags: Flags) -> Option<Error> {
        let (shard, _) =
            self.shared.sharding().ok().filter(|_| flags.contains(Flags::EVERY_SHARD))?;
        let missed = shard.wait_for_settings().await.ok().filter(|missed| !missed.is_empty())?;
        let missed = Vec::from_iter(missed).join(", ");
        Some(Error::new(format!(
            "ERR a change of settings has not reached {missed} yet, and will once that answers"
        )))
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
