//! Copies the source's keys to the target, and then reads both sides again. Only the comparison
//! says how it went.

mod between_servers;
mod compare;
mod from_file;
mod libraries;
mod plan;
mod settings;
mod strangers;
mod to_file;
mod users;

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub use self::from_file::load;
pub use self::plan::{Direction, check_sides, check_version, sizes};
pub use self::settings::name_what_stays;
pub use self::users::carry as carry_users;
use crate::client::{Connection, Endpoint};
use crate::findings::Findings;
use crate::read::{Contents, Dump};

pub enum Place {
    Server(Endpoint),
    /// A dump file.
    File(PathBuf),
}

/// Puts a question to the user, and returns whether the answer is yes.
pub type Confirm = dyn Fn(&str) -> Result<bool> + Send + Sync;

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// Replace what the target has already.
    pub overwrite: bool,
    /// Only the keys that match this.
    pub pattern: Option<&'a [u8]>,
    /// Delete the keys that only the target has, if the user confirms it.
    pub prune: Option<&'a Confirm>,
    pub users: bool,
}

/// From a server or a dump file into raftmq.
pub fn import(source: &Place, target: &Endpoint, options: Options) -> Result<()> {
    let findings = Findings::default();
    match source {
        Place::Server(source) => {
            between_servers::carry(source, target, Direction::In, options, &findings)?;
        }
        Place::File(path) => {
            ensure!(!options.users, "a dump file holds no users");
            plan::check_raftmq(&mut Connection::greet(target)?.0, Direction::In)?;
            let (file, contents) = open(path, options.pattern)?;
            load(&file, &contents, target, options, None, &findings)
                .context("the import stopped, and can be run again")?;
        }
    }
    findings.summarize();
    findings.note_no_match(options.pattern);
    findings.conclude("import")
}

/// From raftmq to a server or a dump file.
pub fn export(source: &Endpoint, target: &Place, options: Options) -> Result<()> {
    let findings = Findings::default();
    match target {
        Place::Server(target) => {
            between_servers::carry(source, target, Direction::Out, options, &findings)?;
        }
        Place::File(_) if options.users => bail!("a dump file holds no users"),
        Place::File(_) if options.prune.is_some() => {
            bail!("--prune is for a target that is a server")
        }
        Place::File(path) => to_file::save(source, path, options, &findings)?,
    }
    findings.summarize();
    findings.note_no_match(options.pattern);
    findings.conclude("export")
}

/// Reads the file through, so that a damaged one is refused before anything is written.
pub fn open(path: &Path, pattern: Option<&[u8]>) -> Result<(File, Contents)> {
    let cannot = || format!("cannot read {path:?}");
    let file = File::open(path).with_context(cannot)?;
    let contents = Dump::open(&file, pattern).and_then(Dump::contents).with_context(cannot)?;
    ensure!(
        !contents.is_aof,
        "{path:?} is of an append-only file, whose later writes are not in its dump. Start a Redis on it, \
         and import from that, or from the dump that its SAVE writes"
    );
    Ok((file, contents))
}
