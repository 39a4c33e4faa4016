//! A dump file: a header, records, and a checksum.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Seek, Write};

use super::output::Output;
use super::value::Value;
use crate::checksum::CRC;
use crate::codes;
use crate::error::{Error, Result};
use crate::value::{Key, Part};
use crate::version::Version;

/// Writes a dump file. It buffers, so it can be given a bare file, which must be empty and open for
/// reading too. The file is a dump only once [`Self::finish`] has written its header.
pub struct Writer<W> {
    output: Output<W>,
    /// The versions that what has been written needs.
    versions: BTreeSet<Version>,
    database: Option<u64>,
    /// The key that is being written, and where it starts.
    key: Option<(Value, u64)>,
}

impl<W: Read + Write + Seek> Writer<W> {
    pub fn new(mut sink: W) -> Result<Self> {
        sink.rewind()?;
        let mut output = Output::new(sink);
        output.bytes(&vec![0; header(Version::OLDEST).len()]);
        Ok(Self { output, versions: BTreeSet::new(), database: None, key: None })
    }

    pub fn library(&mut self, code: &[u8]) -> Result<()> {
        self.end_key()?;
        self.versions.insert(Version::Redis7_0);
        self.output.bytes(&[codes::LIBRARY]);
        self.output.string(code);
        Ok(())
    }

    /// Ends the last key and begins another, whose parts `version` must hold. The version matters
    /// only to hashes and streams. A list, a set, a sorted set or a hash that gets no parts is left
    /// out. A server refuses a file that has a key, a member or a field twice.
    pub fn begin_key(&mut self, key: &Key, version: Version) -> Result<()> {
        self.end_key()?;
        let output = &mut self.output;
        if self.database.replace(key.database) != Some(key.database) {
            output.bytes(&[codes::SELECT]);
            output.number(key.database);
        }
        let start = output.position();
        if key.expires_at.is_some() {
            output.bytes(&[codes::DEADLINE_IN_MILLIS]);
            output.time(key.expires_at);
        }
        self.key = Some((Value::begin(output, Some(&key.name), &key.kind, version)?, start));
        Ok(())
    }

    pub fn part(&mut self, part: &Part) -> Result<()> {
        let (value, _) = self.key.as_mut().ok_or(Error::Unwritable("a part has no key"))?;
        value.part(&mut self.output, part)?;
        self.output.flush_if_full()
    }

    /// Ends the last key, and returns the oldest version that loads the file so far.
    pub fn version(&mut self) -> Result<Version> {
        self.end_key()?;
        let mut newer = self.versions.range(Version::Redis7_4..);
        if newer.next_back() == Some(&Version::Valkey9) && newer.next().is_some() {
            return Err(Error::Unwritable("one key needs Valkey, and another needs Redis"));
        }
        Ok(self.versions.last().copied().unwrap_or(Version::OLDEST))
    }

    /// Fills in the header, and reads the file through for its checksum.
    pub fn finish(mut self) -> Result<W> {
        let version = self.version()?;
        self.output.bytes(&[codes::END]);
        let mut sink = self.output.into_sink()?;
        sink.rewind()?;
        sink.write_all(header(version).as_bytes())?;
        sink.rewind()?;
        let checksum = checksum_of(&mut sink)?;
        sink.write_all(&checksum.to_le_bytes())?;
        sink.flush()?;
        Ok(sink)
    }

    fn end_key(&mut self) -> Result<()> {
        if let Some((value, start)) = self.key.take() {
            match value.end(&mut self.output)? {
                Some(version) => _ = self.versions.insert(version),
                // Only a part flushes a key's start, and this key had none.
                None => self.output.truncate(start),
            }
        }
        self.output.flush_if_full()
    }
}

fn header(version: Version) -> String {
    match version {
        Version::Valkey9 => format!("VALKEY{:03}", version as u16),
        _ => format!("REDIS{:04}", version as u16),
    }
}

fn checksum_of(source: impl Read) -> Result<u64> {
    let (mut source, mut checksum) = (BufReader::with_capacity(256 << 10, source), CRC.digest());
    loop {
        let bytes = source.fill_buf()?;
        let length = bytes.len();
        if length == 0 {
            return Ok(checksum.finalize());
        }
        checksum.update(bytes);
        source.consume(length);
    }
}
