//! Sends this node's state as a backup.

use std::io;
use std::time::Duration;

use commands::Millis;
use store::{Checkpoint, State, Store};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use crate::error::Error;
use crate::host::health::Health;
use crate::log::types::Vote;
use crate::proto::BackupPart;
use crate::proto::backup_part::{Kind, Summary};
use crate::raft::snapshot::{fail_if_damaged, last_piece, read_pieces};
use crate::state::position;

/// Limits concurrent backups. A checkpoint keeps files on disk that the state no longer needs, so
/// only a few may exist at a time, and a backup whose reader stalls is aborted.
static TURNS: Semaphore = Semaphore::const_new(2);
const STALL_LIMIT: Duration = Duration::from_secs(120);

type Part = Result<BackupPart, Status>;
pub(crate) type Parts = ReceiverStream<Part>;

/// The cluster that a backup comes from, and when the backup was taken.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) cluster: u64,
    pub(crate) vote: Vote,
    pub(crate) time: Millis,
}

pub(crate) fn take_turn() -> Result<SemaphorePermit<'static>, Error> {
    TURNS.try_acquire().map_err(|_| Error::failed("it is busy with other backups"))
}

pub(crate) fn send_backup(
    turn: SemaphorePermit<'static>,
    store: Store,
    origin: Origin,
    health: Health,
) -> Parts {
    let (parts, queue) = mpsc::channel(2);
    spawn_blocking(move || {
        let _turn = turn;
        let sent = store.checkpoint().map_err(Error::from);
        match sent.and_then(|checkpoint| send_parts(&checkpoint, origin, &parts)) {
            Ok(index) => tracing::info!(index, "sent a backup"),
            Err(error) => {
                tracing::warn!(%error, "gave up a backup");
                pass(&parts, Err(Status::aborted(error.to_string()))).ok();
                fail_if_damaged(error, &health);
            }
        }
    });
    ReceiverStream::new(queue)
}

/// Returns the index of the last entry that the backup includes.
fn send_parts(
    checkpoint: &Checkpoint,
    origin: Origin,
    parts: &mpsc::Sender<Part>,
) -> Result<u64, Error> {
    let send = |kind| pass(parts, Ok(BackupPart { kind: Some(kind) }));
    let failed = || Error::while_trying("send a backup");
    let state = checkpoint.open()?;
    let summary = summarize(&state, origin)?;
    send(Kind::Summary(summary)).map_err(failed())?;
    read_pieces(checkpoint.path(), |piece| send(Kind::Piece(piece))).map_err(failed())?;
    // The pieces' checksums were computed just now, so only RocksDB's own can reveal disk
    // corruption.
    state.verify()?;
    send(Kind::Piece(last_piece(origin.vote))).map_err(failed())?;
    Ok(summary.index)
}

fn summarize(state: &State, Origin { cluster, time, .. }: Origin) -> store::Result<Summary> {
    let view = state.view();
    let index = position(&view)?.last_log_id.map_or(0, |id| id.index);
    let format = engine::load_progress(&view)?.active_format().number();
    let keys = engine::key_counts(state)?.iter().map(|count| count.keys).sum();
    Ok(Summary { format, cluster, index, time: time.0, keys })
}

fn pass(parts: &mpsc::Sender<Part>, part: Part) -> io::Result<()> {
    let passed = Handle::current().block_on(parts.send_timeout(part, STALL_LIMIT));
    passed.map_err(|_| io::Error::other("its reader has gone, or has stopped reading"))
}
