//! The data directory: its lock, and the identity file that says which node it belongs to.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use engine::NodeId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use store::{Format, sync_directory};

use super::{damage, random_id};
use crate::error::Error;

const IDENTITY: &str = "raftmq.json";
const NEW_IDENTITY: &str = "raftmq.json.new";
const LOG: &str = "raftmq-log";
const STATE: &str = "raftmq-state";
const SET_ASIDE_PREFIX: &str = "raftmq-set-aside-";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// The format version of everything in the directory. It is raised before the state's version,
    /// so that a program that is too old never opens the state.
    #[serde(skip)]
    pub(crate) format: Format,
    pub(crate) node: NodeId,
    pub(crate) address: String,
    /// `None` while the node is empty. It is stored before the node takes any part in Raft.
    pub(crate) cluster: Option<u64>,
    /// How often the node has started.
    pub(crate) boot: u64,
    /// The first voters of a cluster that this node has decided to found, until founding is done.
    pub(crate) founding: Option<BTreeMap<NodeId, String>>,
    /// Why the data cannot be trusted.
    pub(crate) damage: Option<String>,
    /// Why the node should replace its data at its next start, provided that the cluster can do
    /// without the node. A release that does not know this field starts with the existing data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) replace_if_spared: Option<String>,
    /// How far a restore has come, until the node has founded its cluster.
    pub(crate) restore: Option<Restore>,
}

impl Identity {
    /// Records why the node has stopped using its data, for the next start to act on.
    pub(crate) fn note_damage(&mut self, cause: &str) {
        let field = if damage::may_be_transient(cause) {
            &mut self.replace_if_spared
        } else {
            &mut self.damage
        };
        *field = Some(cause.to_owned());
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Restore {
    Begun,
    Unpacked,
}

#[derive(Serialize, Deserialize)]
struct IdentityFile {
    format: u32,
    identity: serde_json::Value,
    checksum: u32,
}

/// A directory that this process holds.
#[derive(Debug)]
pub(crate) struct DataDir {
    path: PathBuf,
    /// The directory itself, locked.
    handle: File,
    identity: Mutex<Identity>,
}

impl DataDir {
    /// Locks the directory, making it and the node's identity if need be.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let failed = || Error::while_trying(format!("use the data directory {path:?}"));
        // The directory is private, since it will hold every message and the passwords' hashes.
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed())?;
        let handle = File::open(path).map_err(failed())?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::Config(format!("the data directory {path:?} is locked by another process"))
            }
            TryLockError::Error(error) => failed()(error),
        })?;

        let identity = match fs::read(path.join(IDENTITY)) {
            Ok(text) => parse_identity(&text, path)?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(failed()(error)),
            Err(_) if path.join(LOG).exists() || path.join(STATE).exists() => {
                unknown_identity("is missing")
            }
            Err(_) => {
                let names = names_in(path).map_err(failed())?;
                if let Some(name) = names.iter().find(|name| is_foreign(name)) {
                    return Err(Error::Config(format!(
                        "{path:?} is not a raftmq data directory, and not empty: it holds {name:?}"
                    )));
                }
                let absolute = fs::canonicalize(path).map_err(failed())?;
                sync_directory(absolute.parent().unwrap_or(&absolute)).map_err(failed())?;
                fresh_identity()
            }
        };
        Ok(Self { path: path.to_owned(), handle, identity: Mutex::new(identity) })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.path.join(LOG)
    }

    pub(crate) fn state_path(&self) -> PathBuf {
        self.path.join(STATE)
    }

    pub(crate) fn identity(&self) -> Identity {
        self.identity.lock().clone()
    }

    /// Changes the identity, atomically and durably.
    pub(crate) fn update(&self, change: impl FnOnce(&mut Identity)) -> Result<(), Error> {
        let mut identity = self.identity.lock();
        let mut changed = identity.clone();
        change(&mut changed);
        self.store(&changed).map_err(Error::while_trying(format!("write to {:?}", self.path)))?;
        *identity = changed;
        Ok(())
    }

    /// Moves the data to a subdirectory, replacing any data that was set aside before, and takes
    /// the identity of a new, empty node. Returns the subdirectory.
    pub(crate) fn set_aside(&self) -> Result<PathBuf, Error> {
        let name = format!("{SET_ASIDE_PREFIX}{:016x}", self.identity.lock().node);
        let target = self.path.join(&name);
        let moved = || -> io::Result<()> {
            self.delete_set_aside_except(&name)?;
            fs::create_dir_all(&target)?;
            // The identity moves last, so a crash before then leaves a directory that looks
            // damaged.
            for name in [LOG, STATE, IDENTITY] {
                if self.path.join(name).exists() {
                    fs::rename(self.path.join(name), target.join(name))?;
                    self.handle.sync_all()?;
                }
            }
            sync_directory(&target)
        };
        moved().map_err(Error::while_trying(format!("set aside the data in {:?}", self.path)))?;
        *self.identity.lock() = fresh_identity();
        Ok(target)
    }

    /// Whether a node, or a restore, has used this directory.
    pub(crate) fn is_used(&self) -> bool {
        [LOG, STATE, IDENTITY].iter().any(|name| self.path.join(name).exists())
    }

    /// Deletes the log and state of an unfinished restore. The identity file stays, since it
    /// records that the restore did not finish.
    pub(crate) fn delete_unpacked(&self) -> io::Result<()> {
        let paths = [self.log_path(), self.state_path()];
        paths.iter().filter(|path| path.exists()).try_for_each(fs::remove_dir_all)
    }

    /// Leaves the directory as it was before a restore began.
    pub(crate) fn undo_restore(self) -> io::Result<()> {
        self.delete_unpacked()?;
        self.handle.sync_all()?;
        fs::remove_file(self.path.join(IDENTITY))
    }

    /// Makes room by deleting the data that was set aside, if any was.
    pub(crate) fn delete_set_aside(&self) -> Result<(), Error> {
        self.delete_set_aside_except("").map_err(Error::while_trying("delete the data set aside"))
    }

    fn delete_set_aside_except(&self, kept: &str) -> io::Result<()> {
        // Held so that two callers do not trip over each other.
        let _identity = self.identity.lock();
        for name in names_in(&self.path)? {
            if name.starts_with(SET_ASIDE_PREFIX) && name != kept {
                fs::remove_dir_all(self.path.join(&name))?;
                tracing::warn!(name, "deleted data that had been set aside");
            }
        }
        Ok(())
    }

    fn store(&self, identity: &Identity) -> io::Result<()> {
        let (format, identity) = (identity.format.number(), serde_json::to_value(identity)?);
        let content = IdentityFile { format, checksum: checksum(&identity), identity };
        let mut file = File::create(self.path.join(NEW_IDENTITY))?;
        file.write_all(format!("{}\n", serde_json::to_string_pretty(&content)?).as_bytes())?;
        file.sync_all()?;
        fs::rename(self.path.join(NEW_IDENTITY), self.path.join(IDENTITY))?;
        self.handle.sync_all()
    }
}

fn parse_identity(text: &[u8], path: &Path) -> Result<Identity, Error> {
    let Ok(file) = serde_json::from_slice::<IdentityFile>(text) else {
        return Ok(unknown_identity("is damaged"));
    };
    let format = Format::readable(file.format)
        .map_err(|format| Error::Config(format!("the data directory {path:?} has {format}")))?;
    let identity = Some(file.identity).filter(|identity| checksum(identity) == file.checksum);
    let identity = identity.and_then(|identity| serde_json::from_value(identity).ok());
    let identity = identity.map(reconsider_damage);
    Ok(Identity { format, ..identity.unwrap_or_else(|| unknown_identity("is damaged")) })
}

/// Reclassifies the stored damage, since release 0.1.0 stored even transient causes as damage.
fn reconsider_damage(mut identity: Identity) -> Identity {
    if let Some(cause) = identity.damage.take() {
        identity.note_damage(&cause);
    }
    identity
}

fn checksum(identity: &serde_json::Value) -> u32 {
    crc32fast::hash(identity.to_string().as_bytes())
}

fn fresh_identity() -> Identity {
    Identity { node: random_id(), ..Identity::default() }
}

fn unknown_identity(problem: &str) -> Identity {
    Identity { damage: Some(format!("{IDENTITY} {problem}")), ..fresh_identity() }
}

/// Whether a file is unexpected in a new data directory. A fresh volume has `lost+found`, and file
/// managers leave hidden files, so those are allowed.
fn is_foreign(name: &str) -> bool {
    let own = name == NEW_IDENTITY || name.starts_with(SET_ASIDE_PREFIX);
    !(own || name == "lost+found" || name.starts_with('.'))
}

fn names_in(path: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_certain_damage_stays_marked_as_such_whoever_stored_it() {
        let unreadable = "the Raft log is damaged: \"0.log\" cannot be read: Input/output error";
        let bad = "the Raft log is damaged: \"0.log\" has a bad record at byte 8";
        for (cause, is_certain) in [(damage::NO_ROOM, false), (unreadable, false), (bad, true)] {
            let directory = tempfile::tempdir().unwrap();
            let open = || DataDir::open(directory.path()).unwrap();
            open().update(|identity| identity.damage = Some(cause.into())).unwrap();
            let Identity { damage, replace_if_spared, .. } = open().identity();
            assert_eq!((damage.is_some(), replace_if_spared.is_some()), (is_certain, !is_certain));
        }
    }
}
