//! Backups. A backup is a checkpoint of the state, sent in the same pieces as a snapshot and stored
//! in one file.
//!
//! `source` is the node's side, `file` is the format, and `restore` makes a new node from a backup.

mod file;
pub(crate) mod restore;
pub(crate) mod source;

use std::io::Write;

pub use self::restore::{check, restore};
use super::operator::Operator;
use crate::error::Error;
use crate::proto::Empty;
use crate::proto::backup_part::Kind;
pub use crate::proto::backup_part::Summary;

impl Operator {
    /// Writes a backup with every write that was acknowledged before this call. `progress` is
    /// called with the bytes received and the total. After an error, the output is not a valid
    /// backup.
    pub async fn backup(
        &self,
        output: impl Write,
        progress: impl Fn(u64, u64),
    ) -> Result<Summary, Error> {
        let mut parts =
            self.on_any(async |mut node| node.backup(Empty {}).await).await?.into_inner();
        let broke_off = |cause: &str| Error::Failed(format!("the backup broke off: {cause}"));
        let cannot_write = || Error::while_trying("write the backup");
        let mut file = file::Writer::new(output).map_err(cannot_write())?;
        let (mut summary, mut done, mut total) = (Summary::default(), 0, 0);
        while let Some(part) = parts.message().await.map_err(|it| broke_off(it.message()))? {
            file.add(&part).map_err(cannot_write())?;
            match part.kind {
                Some(Kind::Summary(given)) => summary = given,
                Some(Kind::Piece(piece)) if piece.ballot.is_some() => {
                    return file.finish().map(|()| summary).map_err(cannot_write());
                }
                Some(Kind::Piece(piece)) if crc32fast::hash(&piece.data) == piece.checksum => {
                    (done, total) = (done + piece.data.len() as u64, total + piece.total_bytes);
                    progress(done, total);
                }
                _ => return Err(broke_off("a piece arrived damaged")),
            }
        }
        Err(broke_off("the node stopped sending"))
    }
}
