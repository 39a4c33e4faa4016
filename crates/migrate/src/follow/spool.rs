//! The source's stream of commands, kept on disk from when it arrives until it is applied.
//!
//! A source drops a replica that reads too slowly, and its backlog is small. So the stream is taken
//! at once, even while a snapshot is loading or the target is away.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::{Condvar, Mutex};

use crate::stash::NO_ROOM;

/// A file goes once all of it has been read.
const FILE_BYTES: u64 = 64 << 20;

pub struct Spool {
    state: Mutex<State>,
    has_changed: Condvar,
}

struct State {
    /// Each file, with the offset of its first byte.
    files: VecDeque<(u64, Arc<File>)>,
    end: u64,
    /// The source's replication id. A source that is promoted goes on under a new one.
    history: String,
    is_abandoned: bool,
}

impl Spool {
    pub fn new(history: String, offset: u64) -> Arc<Self> {
        let state = State { files: VecDeque::new(), end: offset, history, is_abandoned: false };
        Arc::new(Self { state: Mutex::new(state), has_changed: Condvar::new() })
    }

    /// The source's offset after the last byte.
    pub fn end(&self) -> u64 {
        self.state.lock().end
    }

    pub fn history(&self) -> String {
        self.state.lock().history.clone()
    }

    pub fn is_abandoned(&self) -> bool {
        self.state.lock().is_abandoned
    }

    pub fn rename(&self, history: String) {
        self.state.lock().history = history;
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        let mut state = self.state.lock();
        let end = state.end;
        let (start, file) = match state.files.back() {
            Some(last) if end - last.0 < FILE_BYTES => last,
            _ => state.files.push_back_mut((end, Arc::new(tempfile::tempfile().context(NO_ROOM)?))),
        };
        file.write_all_at(bytes, end - start).context(NO_ROOM)?;
        state.end += bytes.len() as u64;
        self.has_changed.notify_all();
        Ok(())
    }

    /// Ends the stream for both sides, since a new snapshot is to replace what is left of it.
    pub fn abandon(&self) {
        self.state.lock().is_abandoned = true;
        self.has_changed.notify_all();
    }
}

/// The spool's only reader. It waits for more.
pub struct SpoolReader {
    pub spool: Arc<Spool>,
    pub offset: u64,
}

impl Read for SpoolReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut state = self.spool.state.lock();
        self.spool
            .has_changed
            .wait_while(&mut state, |it| it.end == self.offset && !it.is_abandoned);
        if state.is_abandoned {
            return Ok(0);
        }
        while state.files.get(1).is_some_and(|(start, _)| *start <= self.offset) {
            state.files.pop_front();
        }
        let ((start, file), written) = (state.files[0].clone(), state.end - self.offset);
        drop(state);
        let length = buffer.len().min(written.try_into().unwrap_or(usize::MAX));
        let length = file.read_at(&mut buffer[..length], self.offset - start)?;
        self.offset += length as u64;
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_come_out_in_order_across_files_which_then_go() {
        let spool = Spool::new("id".into(), 7);
        let mut reader = SpoolReader { spool: spool.clone(), offset: 7 };
        let mut block = vec![0; 24 << 20];
        (0..4).for_each(|number| spool.append(&vec![number; block.len()]).unwrap());
        assert_eq!(spool.state.lock().files.len(), 2);
        for number in 0..4 {
            reader.read_exact(&mut block).unwrap();
            assert!(block == vec![number; block.len()]);
        }
        assert_eq!(reader.offset, spool.end());
        assert_eq!(spool.state.lock().files.len(), 1);
        spool.abandon();
        assert_eq!(reader.read(&mut block).unwrap(), 0);
    }
}
