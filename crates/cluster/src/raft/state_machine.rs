//! The engine and the store, as openraft's state machine.
//!
//! No copy of the state is kept as a snapshot. "Building" a snapshot only flushes the state, after
//! which the log up to that point may be purged. A checkpoint is made only when a follower needs
//! one.

use std::io;
use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias;
use openraft::{EntryPayload, RaftSnapshotBuilder};
use parking_lot::Mutex;
use prost::Message;
use store::{Checkpoint, Effect, Store, layout};

use crate::error::Error;
use crate::host::health::Health;
use crate::log::index::content_bytes;
use crate::log::types::{LogId, SnapshotMeta, StoredMembership, Types};
use crate::proto;
use crate::state::position;
use crate::state::thread::{EngineHandle, Step};

/// Entries are applied in steps of about this size.
const STEP_BYTES: usize = 4 << 20;

pub(crate) enum SnapshotData {
    /// The state, which by now is at least as recent as the snapshot says.
    Live(Store),
    Received(Checkpoint),
}

impl SnapshotData {
    pub(crate) async fn into_checkpoint(self) -> Result<Checkpoint, Error> {
        match self {
            Self::Live(store) => {
                Ok(tokio::task::spawn_blocking(move || store.checkpoint()).await??)
            }
            Self::Received(checkpoint) => Ok(checkpoint),
        }
    }
}

pub(crate) type Snapshot = alias::SnapshotOf<Types, SnapshotData>;

#[derive(Clone)]
pub(crate) struct StateMachine {
    store: Store,
    engine: EngineHandle,
    health: Health,
    /// A position that the state on disk has reached.
    flushed: Arc<Mutex<SnapshotMeta>>,
}

impl StateMachine {
    /// The store must not have been written to since it was opened.
    pub(crate) fn new(store: Store, engine: EngineHandle, health: Health) -> store::Result<Self> {
        let flushed = Arc::new(Mutex::new(position(&store.state().view())?));
        Ok(Self { store, engine, health, flushed })
    }

    fn position(&self) -> Result<SnapshotMeta, Error> {
        position(&self.store.state().view()).map_err(|error| self.health.fail(error))
    }

    fn snapshot(&self, meta: SnapshotMeta) -> Snapshot {
        Snapshot { meta, snapshot: SnapshotData::Live(self.store.clone()) }
    }

    fn note_flushed(&self, meta: &SnapshotMeta) {
        let mut flushed = self.flushed.lock();
        if meta.last_log_id > flushed.last_log_id {
            *flushed = meta.clone();
        }
    }

    /// Applies entries, in one atomic write with the position after them.
    async fn apply_step(&self, entries: Vec<EntryResponder<Types>>) -> Result<(), Error> {
        let Some(last) = entries.last().map(|(entry, _)| entry.log_id) else { return Ok(()) };
        let applied = Effect::put(&layout::applied(), proto::LogId::from(last).encode_to_vec());
        let mut step = Step {
            last_index: last.index,
            proposals: Vec::new(),
            also: vec![applied],
            changes_members: false,
        };
        let mut responders = Vec::new();
        for (entry, responder) in entries {
            match entry.payload {
                EntryPayload::Blank => {}
                EntryPayload::Normal(proposal) => {
                    step.proposals.push((entry.log_id.index, proposal))
                }
                EntryPayload::Membership(membership) => {
                    let (id, membership) = (Some(entry.log_id.into()), Some((&membership).into()));
                    let stored = proto::AppliedMembership { id, membership }.encode_to_vec();
                    step.also.push(Effect::put(&layout::membership(), stored));
                    step.changes_members = true;
                }
            }
            responders.extend(responder);
        }
        self.engine.apply(step).await?;
        responders.into_iter().for_each(|responder| responder.send(()));
        Ok(())
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembership)> {
        let position = self.position()?;
        Ok((position.last_log_id, position.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let (mut step, mut bytes) = (Vec::new(), 0);
        while let Some(next) = entries.try_next().await? {
            // A large entry takes least memory in a step of its own.
            if content_bytes(&next.0) >= STEP_BYTES {
                self.apply_step(std::mem::take(&mut step)).await?;
            }
            bytes += content_bytes(&next.0);
            step.push(next);
            if bytes >= STEP_BYTES {
                self.apply_step(std::mem::take(&mut step)).await?;
                bytes = 0;
            }
        }
        Ok(self.apply_step(step).await?)
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        data: SnapshotData,
    ) -> io::Result<()> {
        let index = meta.last_log_id.map_or(0, |id| id.index);
        self.engine.install(data.into_checkpoint().await?, index).await?;
        self.note_flushed(meta);
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let meta = self.flushed.lock().clone();
        Ok(meta.last_log_id.is_some().then(|| self.snapshot(meta)))
    }
}

impl RaftSnapshotBuilder<Types> for StateMachine {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let store = self.store.clone();
        let flushed = tokio::task::spawn_blocking(move || {
            // Read first: the flush then covers at least this much.
            let meta = position(&store.state().view())?;
            store.flush().map(|()| meta)
        });
        let meta = flushed.await?.map_err(|error| self.health.fail(error))?;
        self.note_flushed(&meta);
        Ok(self.snapshot(meta))
    }
}
