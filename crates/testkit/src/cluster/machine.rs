//! A node's disk and clock, as the preloaded `faults` library lets a test control them.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Buf;
use rustix::io::Errno;

use crate::Node;
use crate::files::files_under;

/// The least that a disk writes whole.
const SECTOR_BYTES: u64 = 512;

/// The fields of the library's `Settings`, in order.
#[derive(Clone, Copy)]
enum Setting {
    ClockOffset,
    SyncDelay,
    SyncError,
    GrowthError,
    Capacity,
    Hanging,
    ReadError,
}

const NO_FAULTS: [u8; 7 * 8] = [0; 7 * 8];

/// What a disk may stop answering. The values are sums of the library's `HANG_` constants.
#[derive(Clone, Copy, Debug)]
pub enum Hang {
    /// Only the fsyncs of RocksDB's flushes and compactions.
    StateSyncs = 1,
    /// Only those of `raftmq.json`.
    IdentitySyncs = 4,
    Syncs = 7,
    /// Reads too.
    Everything = 15,
}

#[derive(Debug)]
pub struct Machine {
    data_dir: PathBuf,
    journals: PathBuf,
    settings: File,
}

impl Machine {
    /// Takes effect when the node next starts. Its connections will come from `address`.
    pub fn attach(node: &mut Node, address: Ipv4Addr) -> Self {
        let (data_dir, journals) =
            (node.data_dir().to_owned(), node.data_dir().with_extension("faults"));
        fs::create_dir(&journals).expect("cannot make a directory");
        let settings = File::create(journals.join("settings")).expect("cannot make the settings");
        // Cargo builds it into the directory that test binaries run from.
        let test = std::env::current_exe().expect("the test has no path");
        let library = test.with_file_name("libfaults.so");
        assert!(library.exists(), "{} is missing", library.display());
        for (name, path) in
            [("LD_PRELOAD", &library), ("FAULTS_DIR", &journals), ("FAULTS_DATA", &data_dir)]
        {
            node.environment.insert(name.into(), path.display().to_string());
        }
        node.environment.insert("FAULTS_ADDRESS".into(), address.to_string());
        let machine = Self { data_dir, journals, settings };
        machine.repair();
        machine
    }

    /// Ends every fault that was set.
    pub fn repair(&self) {
        self.settings.write_all_at(&NO_FAULTS, 0).expect("cannot write the settings");
    }

    pub fn shift_clock(&self, seconds: i64) {
        self.set(Setting::ClockOffset, seconds);
    }

    pub fn delay_syncs(&self, delay: Duration) {
        self.set(Setting::SyncDelay, delay.as_millis() as i64);
    }

    /// These calls do not return until the next [`repair`](Self::repair).
    pub fn hang(&self, calls: Hang) {
        self.set(Setting::Hanging, calls as i64);
    }

    pub fn fail_reads(&self) {
        self.set(Setting::ReadError, Errno::IO.raw_os_error().into());
    }

    pub fn fail_syncs(&self) {
        self.set(Setting::SyncError, Errno::IO.raw_os_error().into());
    }

    /// Fails every write that needs new space, as if something else had just filled the disk.
    pub fn fill_disk(&self) {
        self.set(Setting::GrowthError, Errno::NOSPC.raw_os_error().into());
    }

    /// Makes the disk seem this large, with nothing on it but the node's data.
    pub fn set_capacity(&self, bytes: u64) {
        self.set(Setting::Capacity, bytes as i64);
    }

    pub fn used_bytes(&self) -> u64 {
        let files = files_under(&self.data_dir).into_iter().flat_map(fs::metadata);
        files.map(|file| file.len() / file.nlink().max(1)).sum()
    }

    /// Takes back what the stopped node had written and not synced. `survives` may spare some
    /// sectors, which tears the write. Returns how many bytes were lost.
    pub fn lose_unsynced_writes(&self, mut survives: impl FnMut() -> bool) -> u64 {
        let mut lost = 0;
        for path in files_under(&self.data_dir) {
            let file = File::options().write(true).open(&path).expect("cannot open a data file");
            let journal =
                self.journals.join(file.metadata().expect("no metadata").ino().to_string());
            let Ok(content) = fs::read(&journal) else { continue };
            fs::remove_file(journal).expect("cannot remove a journal");
            for write in Write::parse_all(&content).iter().rev() {
                lost += write.undo(&file, &mut survives).expect("cannot undo a write");
            }
        }
        lost
    }

    fn set(&self, setting: Setting, value: i64) {
        let written = self.settings.write_all_at(&value.to_ne_bytes(), setting as u64 * 8);
        written.expect("cannot write the settings");
    }
}

/// One record of an undo journal.
struct Write<'a> {
    offset: u64,
    size_before: u64,
    len: u64,
    /// What it replaced, less any zeros at the end.
    old: &'a [u8],
}

impl<'a> Write<'a> {
    /// A record that the kill cut short is of a write that never began.
    fn parse_all(mut journal: &'a [u8]) -> Vec<Self> {
        let next = || {
            let mut number = || journal.try_get_u64_le().ok();
            let (offset, size_before, len, old_len) = (number()?, number()?, number()?, number()?);
            Some(Self { offset, size_before, len, old: journal.split_off(..old_len as usize)? })
        };
        std::iter::from_fn(next).collect()
    }

    fn undo(&self, file: &File, survives: &mut impl FnMut() -> bool) -> std::io::Result<u64> {
        let size = file.metadata()?.len();
        // A file system records a new size only once the data is there, so an append is never torn.
        let kept_size = self.size_before.min(size);
        file.set_len(kept_size)?;
        let mut lost = size - kept_size;

        let mut old = self.old.to_vec();
        old.resize(self.len.min(kept_size.saturating_sub(self.offset)) as usize, 0);
        let (mut offset, mut rest) = (self.offset, &old[..]);
        while !rest.is_empty() {
            let (sector, after) =
                rest.split_at(rest.len().min((SECTOR_BYTES - offset % SECTOR_BYTES) as usize));
            if !survives() {
                file.write_all_at(sector, offset)?;
                lost += sector.len() as u64;
            }
            (offset, rest) = (offset + sector.len() as u64, after);
        }
        Ok(lost)
    }
}

/// One wrong bit in a file, which follows the file through renames.
#[derive(Debug)]
pub struct FlippedBit {
    file: File,
    offset: u64,
}

impl FlippedBit {
    /// Flips a bit in the part of the file that is in use. `None` if the file is gone or empty.
    pub fn anywhere_in(path: &Path, random: &mut fastrand::Rng) -> Option<Self> {
        let file = File::options().read(true).write(true).open(path).ok()?;
        let last_used = fs::read(path).ok()?.iter().rposition(|&byte| byte != 0)?;
        let flipped = Self { file, offset: random.u64(..=last_used as u64) };
        flipped.flip();
        Some(flipped)
    }

    #[track_caller]
    pub fn at(path: &Path, offset: u64) -> Self {
        let file = File::options().read(true).write(true).open(path).expect("cannot open the file");
        let flipped = Self { file, offset };
        flipped.flip();
        flipped
    }

    pub fn restore(self) {
        self.flip();
    }

    fn flip(&self) {
        let mut byte = [0];
        self.file.read_exact_at(&mut byte, self.offset).expect("cannot read the file");
        self.file.write_all_at(&[byte[0] ^ 0x10], self.offset).expect("cannot write the file");
    }
}
