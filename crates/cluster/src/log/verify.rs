//! Checks the log's files while the log is in use.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use engine::NodeId;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::Log;
use super::segment::Segment;
use super::writer::Change;
use crate::error::Error;
use crate::host::{damage, page_cache};
use crate::proto::log_record::Kind;

/// One of the log's files, as its writer knows it.
#[derive(Clone)]
pub(super) struct Listed {
    pub(super) directory: PathBuf,
    pub(super) node: NodeId,
    pub(super) number: u64,
    /// For the file being written, how many bytes are synced. Any other file ends with a record of
    /// kind `Continued`.
    pub(super) synced: Option<usize>,
}

impl Log {
    /// Verifies each file on the disk. `pause_for` gives the pause after a file from the file's
    /// size.
    pub(crate) async fn verify(&self, pause_for: fn(u64) -> Duration) -> Result<(), Error> {
        for file in self.list_files().await? {
            let number = file.number;
            match spawn_blocking(move || file.verify()).await? {
                Ok(bytes) => tokio::time::sleep(pause_for(bytes as u64)).await,
                Err(error) if self.list_files().await?.iter().any(|it| it.number == number) => {
                    return Err(error);
                }
                // The file has been purged since it was listed.
                Err(_) => {}
            }
        }
        Ok(())
    }

    async fn list_files(&self) -> Result<Vec<Listed>, Error> {
        let (sender, files) = oneshot::channel();
        self.commit(Change::List(sender)).await.map_err(Error::failed)?;
        files.await.map_err(Error::failed)
    }
}

impl Listed {
    /// Verifies the file's records, and returns the number of bytes read.
    fn verify(&self) -> Result<usize, Error> {
        let (number, directory) = (self.number, &self.directory);
        let segment = Segment::open(directory, number, self.node).map_err(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                Error::Damaged(format!("file {number} of the Raft log in {directory:?} is missing"))
            } else {
                Error::while_trying("open the Raft log")(error)
            }
        })?;
        let content = self
            .read(&segment)
            .map_err(|error| segment.damaged(format!("{}: {error}", damage::UNREADABLE)))?;
        let mut offset = 0;
        while Some(offset) != self.synced {
            match segment.decode(&content.slice(offset..), offset) {
                Some((Some(Kind::Continued(_)), _)) => break,
                Some((_, len)) => offset += len,
                None => return Err(segment.damaged(format!("has a bad record at byte {offset}"))),
            }
        }
        Ok(content.len())
    }

    fn read(&self, segment: &Segment) -> io::Result<Bytes> {
        let (mut content, limit) = (Vec::new(), self.synced.map_or(u64::MAX, |it| it as u64));
        page_cache::evict(&segment.file)?;
        (&segment.file).take(limit).read_to_end(&mut content)?;
        page_cache::evict(&segment.file)?;
        Ok(content.into())
    }
}
