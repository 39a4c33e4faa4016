//! Takes in the leader's snapshots, and finds room for them.

use std::sync::Arc;

use store::Store;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tonic::Streaming;

use crate::error::Error;
use crate::host::damage;
use crate::host::data_dir::DataDir;
use crate::host::disk_space::DiskSpace;
use crate::host::health::Health;
use crate::log::types::Vote;
use crate::membership::Members;
use crate::membership::quorum::may_give_up_data;
use crate::proto::SnapshotPiece;
use crate::raft::handle::RaftHandle;
use crate::raft::snapshot;

pub(crate) struct SnapshotReceiver {
    data_dir: Arc<DataDir>,
    store: Store,
    members: Arc<Members>,
    health: Health,
    /// One snapshot at a time, since each takes as much disk as the state.
    receiving: Mutex<()>,
}

impl SnapshotReceiver {
    pub(crate) fn new(
        data_dir: Arc<DataDir>,
        store: Store,
        members: Arc<Members>,
        health: Health,
    ) -> Self {
        Self { data_dir, store, members, health, receiving: Mutex::default() }
    }

    /// Returns this node's vote.
    pub(crate) async fn install(
        &self,
        raft: &RaftHandle,
        pieces: Streaming<SnapshotPiece>,
    ) -> Result<Vote, Error> {
        let _only_one = self.receiving.lock().await;
        let (vote, received) =
            snapshot::receive(self.store.clone(), pieces, |bytes| self.make_room(bytes)).await?;
        Ok(raft.install_full_snapshot(vote, received).await.map_err(Error::failed)?.vote)
    }

    /// Makes sure that a snapshot of `bytes` fits next to this node's data. If the snapshot fits
    /// only in place of the data, the node restarts and gives the data up, unless the majority
    /// needs the node.
    async fn make_room(&self, bytes: u64) -> Result<(), Error> {
        let (data_dir, store) = (self.data_dir.clone(), self.store.clone());
        let measured = spawn_blocking(move || {
            let shortfall = || {
                let space = DiskSpace::measure(data_dir.path())?;
                Ok::<_, Error>((bytes + space.reserve() / 2).saturating_sub(space.free))
            };
            if shortfall()? > 0 {
                data_dir.delete_set_aside()?;
            }
            Ok::<_, Error>((shortfall()?, store.disk_bytes()?))
        });
        let (missing, own) = measured.await??;
        if missing == 0 {
            return Ok(());
        }
        let too_small =
            format!("its disk is {} MiB too small for the data", missing.div_ceil(1 << 20));
        if missing > own {
            return Err(Error::Config(too_small));
        }
        if may_give_up_data(&self.members).await {
            return Err(Error::failed(self.health.fail(Error::Damaged(damage::NO_ROOM.into()))));
        }
        let kept = "it keeps its old copy until its peers show a majority without it";
        tracing::warn!("this node needs a snapshot, but {too_small}, and {kept}");
        Err(Error::Config(format!("{too_small}, and {kept}")))
    }
}
