//! Keeps the items of one key until they can be passed on: in memory, or else in a temporary file.

use std::fs::File;
use std::io::{BufReader, BufWriter, Seek, Write};

use anyhow::{Context, Result};
use resp::Request;

use crate::client::{Reply, Words};

const MEMORY_BYTES: usize = 4 << 20;
pub const NO_ROOM: &str = "cannot write a temporary file; TMPDIR says where those go";

#[derive(Default)]
pub struct Stash {
    first: Vec<Words>,
    bytes: usize,
    rest: Option<(BufWriter<File>, u64)>,
}

impl Stash {
    pub fn push(&mut self, item: Words) -> Result<()> {
        self.bytes += item.iter().map(|word| word.len() + size_of::<Vec<u8>>()).sum::<usize>();
        if self.bytes <= MEMORY_BYTES {
            self.first.push(item);
            return Ok(());
        }
        let (file, count) = match &mut self.rest {
            Some(rest) => rest,
            none => none.insert((BufWriter::new(tempfile::tempfile().context(NO_ROOM)?), 0)),
        };
        *count += 1;
        file.write_all(Request::new(&item).frame()).context(NO_ROOM)
    }

    pub fn drain(self, mut take: impl FnMut(Words) -> Result<()>) -> Result<()> {
        self.first.into_iter().try_for_each(&mut take)?;
        let Some((file, count)) = self.rest else { return Ok(()) };
        let mut file = BufReader::new(file.into_inner().context(NO_ROOM)?);
        file.rewind()?;
        (0..count).try_for_each(|_| take(Reply::read_whole(&mut file)?.strings()?))
    }
}
