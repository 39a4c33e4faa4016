//! The bytes of a dump, with gaps for counts that are not known yet.

use std::io::{Seek, SeekFrom, Write};

use crate::error::Result;
use crate::value::StreamId;

const BUFFER: usize = 1 << 20;
/// The size of a number in its longest encoding.
const GAP: usize = 9;

/// The place of a count, and the count so far.
pub struct Count {
    position: u64,
    pub value: u64,
}

pub struct Output<W> {
    sink: W,
    /// How many bytes the sink has. The buffer follows them.
    written: u64,
    buffer: Vec<u8>,
}

impl<W> Output<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, written: 0, buffer: Vec::new() }
    }

    pub fn position(&self) -> u64 {
        self.written + self.buffer.len() as u64
    }

    /// Takes back what follows a position, which must not have been flushed.
    pub fn truncate(&mut self, position: u64) {
        self.buffer.truncate((position - self.written) as usize);
    }

    /// All the bytes, if none has been flushed.
    pub fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn number(&mut self, number: u64) {
        let (bytes, length) = encode(number);
        self.bytes(&bytes[..length]);
    }

    pub fn string(&mut self, string: &[u8]) {
        self.number(string.len() as u64);
        self.bytes(string);
    }

    pub fn time(&mut self, time: Option<u64>) {
        self.bytes(&time.map_or(-1, |time| time.try_into().unwrap_or(i64::MAX)).to_le_bytes());
    }

    pub fn id(&mut self, id: StreamId) {
        self.number(id.ms);
        self.number(id.seq);
    }

    pub fn begin_count(&mut self) -> Count {
        let position = self.position();
        self.bytes(&[0; GAP]);
        Count { position, value: 0 }
    }
}

impl<W: Write + Seek> Output<W> {
    /// Fills in a count. That may move what follows, so counts end in the reverse of the order in
    /// which they began.
    pub fn end_count(&mut self, count: &Count) -> Result<()> {
        if let Some(start) = count.position.checked_sub(self.written) {
            let (start, (bytes, length)) = (start as usize, encode(count.value));
            self.buffer.splice(start..start + GAP, bytes.into_iter().take(length));
        } else {
            self.sink.seek(SeekFrom::Start(count.position))?;
            self.sink.write_all(&encode_at_length(count.value))?;
            self.sink.seek(SeekFrom::Start(self.written))?;
        }
        Ok(())
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.buffer.len() < BUFFER { Ok(()) } else { self.flush() }
    }

    pub fn into_sink(mut self) -> Result<W> {
        self.flush().map(|()| self.sink)
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.write_all(&self.buffer)?;
        self.written = self.position();
        self.buffer.clear();
        Ok(())
    }
}

/// The shortest encoding of a number, and how many of the bytes it takes.
fn encode(number: u64) -> ([u8; GAP], usize) {
    let [.., a, b, c, d] = number.to_be_bytes();
    match number {
        0..0x40 => ([d, 0, 0, 0, 0, 0, 0, 0, 0], 1),
        0x40..0x4000 => ([0x40 | c, d, 0, 0, 0, 0, 0, 0, 0], 2),
        0x4000..=0xffff_ffff => ([0x80, a, b, c, d, 0, 0, 0, 0], 5),
        _ => (encode_at_length(number), GAP),
    }
}

fn encode_at_length(number: u64) -> [u8; GAP] {
    let mut bytes = [0x81; GAP];
    bytes[1..].copy_from_slice(&number.to_be_bytes());
    bytes
}
