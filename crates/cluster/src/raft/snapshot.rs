//! Sends a checkpoint to another node, a piece at a time.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use store::{Checkpoint, Store};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Streaming};

use super::state_machine::{Snapshot, SnapshotData};
use crate::error::Error;
use crate::host::health::Health;
use crate::log::types::Vote;
use crate::proto::SnapshotPiece;
use crate::state::position;
use crate::transport::dialer::PeerClient;

pub(crate) const PIECE_BYTES: u64 = 1 << 20;
/// The receiver syncs as it writes, since one large fsync at the end would delay its log's fsyncs.
const SYNC_EVERY_PIECES: usize = 16;
const STALL_LIMIT: Duration = Duration::from_secs(30);

/// Sends the state as it is now, and returns the receiver's vote.
pub(crate) async fn send(
    mut client: PeerClient,
    vote: Vote,
    data: SnapshotData,
    health: Health,
) -> Result<Vote, Error> {
    let checkpoint =
        data.into_checkpoint().await.map_err(|error| fail_if_damaged(error, &health))?;
    let (pieces, queue) = mpsc::channel(2);
    let reader = spawn_blocking(move || {
        let send =
            |piece| pieces.blocking_send(piece).map_err(|_| io::ErrorKind::BrokenPipe.into());
        (read_pieces(checkpoint.path(), send).and_then(|()| send(last_piece(vote))), checkpoint)
    });
    let status = match client.install_snapshot(ReceiverStream::new(queue)).await {
        Ok(reply) => return Ok(reply.into_inner().into()),
        Err(status) => status,
    };
    // The receiver verifies what it gets. If it found damage, check whether this node's copy has
    // it.
    if status.code() == Code::DataLoss {
        let (_, checkpoint) = reader.await?;
        let verified = spawn_blocking(move || checkpoint.open()?.verify()).await?;
        verified.map_err(|error| fail_if_damaged(error.into(), &health))?;
    }
    if status.code() == Code::FailedPrecondition {
        return Err(Error::Config(status.message().to_owned()));
    }
    Err(Error::failed(status.message()))
}

pub(crate) fn fail_if_damaged(error: Error, health: &Health) -> Error {
    if matches!(error, Error::Damaged(_)) { health.fail(error) } else { error }
}

/// Passes `send` all the pieces but the last.
pub(crate) fn read_pieces(
    directory: &Path,
    send: impl Fn(SnapshotPiece) -> io::Result<()>,
) -> io::Result<()> {
    let entries = fs::read_dir(directory)?.collect::<io::Result<Vec<_>>>()?;
    let total_bytes =
        entries.iter().map(|entry| Ok(entry.metadata()?.len())).sum::<io::Result<_>>()?;
    send(SnapshotPiece { total_bytes, ..SnapshotPiece::default() })?;
    for entry in entries {
        let file = File::open(entry.path())?;
        let mut more = true;
        while more {
            let mut data = Vec::with_capacity(PIECE_BYTES as usize);
            more = (&file).take(PIECE_BYTES).read_to_end(&mut data)? as u64 == PIECE_BYTES;
            send(SnapshotPiece {
                file: entry.file_name().to_string_lossy().into_owned(),
                checksum: crc32fast::hash(&data),
                data: data.into(),
                ..SnapshotPiece::default()
            })?;
        }
    }
    Ok(())
}

pub(crate) fn last_piece(vote: Vote) -> SnapshotPiece {
    SnapshotPiece { ballot: Some(vote.into()), ..SnapshotPiece::default() }
}

/// Stores a received checkpoint durably next to the state, and verifies it. Returns the sender's
/// vote too. `make_room` is called first, with the checkpoint's size in bytes.
pub(crate) async fn receive<F: Future<Output = Result<(), Error>>>(
    store: Store,
    mut pieces: Streaming<SnapshotPiece>,
    make_room: impl FnOnce(u64) -> F,
) -> Result<(Vote, Snapshot), Error> {
    let mut next = async || tokio::time::timeout(STALL_LIMIT, pieces.message()).await.ok()?.ok()?;
    make_room(next().await.unwrap_or_default().total_bytes).await?;
    let (sender, mut queue) = mpsc::channel(2);
    let writer = spawn_blocking(move || {
        let checkpoint = store.incoming_checkpoint()?;
        let vote = write_pieces(&checkpoint, || queue.blocking_recv())
            .map_err(Error::while_trying("store a snapshot"))?;
        let state = checkpoint.open()?;
        state.verify()?;
        let meta = position(&state.view())?;
        Ok((vote, Snapshot { meta, snapshot: SnapshotData::Received(checkpoint) }))
    });
    while let Some(piece) = next().await
        && sender.send(piece).await.is_ok()
    {}
    drop(sender);
    writer.await?
}

/// Writes all the pieces after the first, which has only the size. Returns the sender's vote.
pub(crate) fn write_pieces(
    checkpoint: &Checkpoint,
    mut next: impl FnMut() -> Option<SnapshotPiece>,
) -> io::Result<Vote> {
    let mut current: Option<(String, File)> = None;
    for count in 1.. {
        let Some(piece) = next() else { break };
        if let Some((_, finished)) = current.take_if(|(name, _)| *name != piece.file) {
            finished.sync_all()?;
        }
        if let Some(ballot) = piece.ballot {
            return Ok(ballot.into());
        }
        let is_plain_name = Path::new(&piece.file).file_name() == Some(piece.file.as_ref());
        if !is_plain_name || crc32fast::hash(&piece.data) != piece.checksum {
            return Err(io::Error::other("a piece arrived damaged"));
        }
        let (_, file) = match &mut current {
            Some(current) => current,
            None => {
                let file = File::create_new(checkpoint.path().join(&piece.file))?;
                current.insert((piece.file, file))
            }
        };
        file.write_all(&piece.data)?;
        if count % SYNC_EVERY_PIECES == 0 {
            file.sync_data()?;
        }
    }
    Err(io::Error::other("the transfer broke off"))
}
