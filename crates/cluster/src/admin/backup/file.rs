//! A backup's file. It is written and read from start to end, so it can go through a pipe.
//!
//! ```text
//! raftmq backup 1\n
//! length part       for each part: four bytes, big-endian, and a `BackupPart` of that length
//! digest            the SHA-256 of all before it
//! ```

use std::io::{self, ErrorKind, Read, Write};

use bytes::Bytes;
use prost::Message;
use sha2::{Digest, Sha256};
use store::Format;

use crate::error::Error;
use crate::proto::backup_part::{Kind, Summary};
use crate::proto::{BackupPart, SnapshotPiece};
use crate::raft::snapshot::PIECE_BYTES;

const FIRST_LINE: &[u8] = b"raftmq backup 1\n";
const MAX_PART_BYTES: u64 = 2 * PIECE_BYTES;

pub(super) struct Writer<W> {
    output: W,
    digest: Sha256,
}

impl<W: Write> Writer<W> {
    pub(super) fn new(output: W) -> io::Result<Self> {
        let mut writer = Self { output, digest: Sha256::new() };
        writer.write(FIRST_LINE).map(|()| writer)
    }

    pub(super) fn add(&mut self, part: &BackupPart) -> io::Result<()> {
        let bytes = part.encode_to_vec();
        self.write(&(bytes.len() as u32).to_be_bytes())?;
        self.write(&bytes)
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.output.write_all(&self.digest.finalize())?;
        self.output.flush()
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.digest.update(bytes);
        self.output.write_all(bytes)
    }
}

pub(super) struct Reader<R> {
    input: R,
    digest: Sha256,
}

impl<R: Read> Reader<R> {
    /// Reads up to the first piece of a file.
    pub(super) fn open(input: R) -> Result<(Self, Summary), Error> {
        let mut reader = Self { input, digest: Sha256::new() };
        if reader.read(FIRST_LINE.len())? != FIRST_LINE {
            return Err(Error::Config(
                "this is no raftmq backup: it does not begin with \"raftmq backup 1\"".into(),
            ));
        }
        let (Kind::Summary(summary), Kind::Piece(_sizes)) = (reader.part()?, reader.part()?) else {
            return Err(damaged("its summary is missing"));
        };
        Format::readable(summary.format)
            .map_err(|format| Error::Config(format!("the backup has {format}")))?;
        Ok((reader, summary))
    }

    /// Reads the next piece. The last piece, which has a ballot, is returned only after the whole
    /// file's checksum has been verified.
    pub(super) fn piece(&mut self) -> Result<SnapshotPiece, Error> {
        let Kind::Piece(piece) = self.part()? else { return Err(damaged("a piece is missing")) };
        if crc32fast::hash(&piece.data) != piece.checksum {
            return Err(damaged("a piece does not match its checksum"));
        }
        if piece.ballot.is_some() {
            let digest = self.digest.clone().finalize();
            if self.read(digest.len())? != digest[..] {
                return Err(damaged("it does not match its checksum"));
            }
            if io::copy(&mut self.input, &mut io::sink()).map_err(cannot_read)? > 0 {
                return Err(damaged("something follows its end"));
            }
        }
        Ok(piece)
    }

    fn part(&mut self) -> Result<Kind, Error> {
        let length = bytes::Buf::get_u32(&mut self.read(4)?);
        if u64::from(length) > MAX_PART_BYTES {
            return Err(damaged("a part is too long"));
        }
        let part = BackupPart::decode(self.read(length as usize)?).ok().and_then(|part| part.kind);
        part.ok_or_else(|| damaged("a part cannot be decoded"))
    }

    fn read(&mut self, length: usize) -> Result<Bytes, Error> {
        let mut bytes = vec![0; length];
        self.input.read_exact(&mut bytes).map_err(cannot_read)?;
        self.digest.update(&bytes);
        Ok(bytes.into())
    }
}

fn cannot_read(error: io::Error) -> Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => damaged("it is cut short"),
        _ => Error::while_trying("read the backup")(error),
    }
}

fn damaged(how: &str) -> Error {
    Error::Failed(format!("the backup is damaged: {how}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::admin::backup::check;
    use crate::proto::Ballot;

    fn small_backup() -> Vec<u8> {
        let (data, piece) = (Bytes::from("content"), SnapshotPiece::default());
        let checksum = crc32fast::hash(&data);
        let mut bytes = Vec::new();
        let mut writer = Writer::new(&mut bytes).unwrap();
        for kind in [
            Kind::Summary(Summary { format: 2, cluster: 7, index: 8, time: 9, keys: 1 }),
            Kind::Piece(SnapshotPiece { total_bytes: 7, ..piece.clone() }),
            Kind::Piece(SnapshotPiece { file: "CURRENT".into(), data, checksum, ..piece.clone() }),
            Kind::Piece(SnapshotPiece { ballot: Some(Ballot::default()), ..piece }),
        ] {
            writer.add(&BackupPart { kind: Some(kind) }).unwrap();
        }
        writer.finish().unwrap();
        bytes
    }

    #[test]
    fn any_flipped_bit_and_any_other_length_is_noticed() {
        let sound = small_backup();
        assert_eq!(check(&sound[..]).unwrap().index, 8);
        for bit in 0..sound.len() * 8 {
            let mut flipped = sound.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert!(check(&flipped[..]).is_err(), "bit {bit}");
        }
        for length in 0..sound.len() {
            assert!(check(&sound[..length]).is_err(), "{length} bytes");
        }
        assert!(check(&[&sound[..], b"\n"].concat()[..]).is_err());
    }
}
