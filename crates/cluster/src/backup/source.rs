//! Sends this node's state as a backup.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use commands::{Context, DATABASES, Millis};
use store::{Checkpoint, Overlay, State, Txn};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;

use super::Summary;
use crate::Error;
use crate::member::Member;
use crate::proto::BackupPart;
use crate::proto::backup_part::Kind;
use crate::raft::snapshot::{fail_if_damaged, last_piece, read_pieces};
use crate::raft::state_machine::position;
use crate::serving::barrier::catch_up;

/// A checkpoint keeps files on disk that the state no longer needs. So only a few may exist at a
/// time, and none waits long for its reader.
static TURNS: Semaphore = Semaphore::const_new(2);
const STALL_LIMIT: Duration = Duration::from_secs(120);

type Part = Result<BackupPart, Status>;
pub(crate) type Parts = ReceiverStream<Part>;

pub(crate) async fn send(member: &Arc<Member>) -> Result<Parts, Error> {
    let turn = TURNS.try_acquire().map_err(|_| Error::failed("it is busy with other backups"))?;
    let (time, member) = (catch_up(member).await?, member.clone());
    let (parts, queue) = mpsc::channel(2);
    spawn_blocking(move || {
        let _turn = turn;
        let sent = member.store.checkpoint().map_err(Error::from);
        match sent.and_then(|checkpoint| send_parts(&member, &checkpoint, time, &parts)) {
            Ok(index) => tracing::info!(index, "sent a backup"),
            Err(error) => {
                tracing::warn!(%error, "gave up a backup");
                pass(&parts, Err(Status::aborted(error.to_string()))).ok();
                fail_if_damaged(error, &member.health);
            }
        }
    });
    Ok(ReceiverStream::new(queue))
}

/// Returns the index of the last entry that the backup includes.
fn send_parts(
    member: &Member,
    checkpoint: &Checkpoint,
    time: Millis,
    parts: &mpsc::Sender<Part>,
) -> Result<u64, Error> {
    let send = |kind| pass(parts, Ok(BackupPart { kind: Some(kind) }));
    let failed = || Error::while_trying("send a backup");
    let state = checkpoint.open()?;
    let summary = summarize(&state, member.dialer.cluster().unwrap_or_default(), time)?;
    send(Kind::Summary(summary)).map_err(failed())?;
    read_pieces(checkpoint.path(), |piece| send(Kind::Piece(piece))).map_err(failed())?;
    // The pieces' checksums would vouch for whatever has rotted on this disk. RocksDB's own do not.
    state.verify()?;
    send(Kind::Piece(last_piece(member.metrics().vote))).map_err(failed())?;
    Ok(summary.index)
}

fn summarize(state: &State, cluster: u64, time: Millis) -> store::Result<Summary> {
    let (view, mut overlay) = (state.view(), Overlay::default());
    let index = position(&view)?.last_log_id.map_or(0, |id| id.index);
    let format = engine::load_progress(&view)?.active_format().number();
    let ctx = Context::new(commands::table::get(), Txn::new(&view, &mut overlay), time, 0);
    let keys = (0..DATABASES)
        .map(|db| Ok(commands::key_count(&ctx, db)?.keys))
        .sum::<store::Result<_>>()?;
    Ok(Summary { format, cluster, index, time: time.0, keys })
}

fn pass(parts: &mpsc::Sender<Part>, part: Part) -> io::Result<()> {
    let passed = Handle::current().block_on(parts.send_timeout(part, STALL_LIMIT));
    passed.map_err(|_| io::Error::other("its reader has gone, or has stopped reading"))
}
