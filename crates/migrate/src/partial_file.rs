//! A file that gets its name only once it is whole and on disk.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// It is deleted if it is dropped.
pub struct PartialFile {
    draft: NamedTempFile,
    directory: File,
    path: PathBuf,
    overwrite: bool,
}

impl PartialFile {
    pub fn create(path: &Path, overwrite: bool) -> Result<Self> {
        if let Ok(found) = path.symlink_metadata() {
            ensure!(found.is_file(), "{path:?} is not a plain file");
            ensure!(overwrite, "{path:?} exists; give another name, or --overwrite");
        }
        let cannot = || format!("cannot write {path:?}");
        let parent = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let directory = File::open(parent).with_context(cannot)?;
        let draft =
            tempfile::Builder::new().prefix(".raftmq-").suffix(".partial").tempfile_in(parent);
        Ok(Self { draft: draft.with_context(cannot)?, directory, path: path.into(), overwrite })
    }

    pub fn file(&self) -> &File {
        self.draft.as_file()
    }

    pub fn persist(self) -> Result<()> {
        let Self { draft, directory, path, overwrite } = self;
        let persist = || {
            draft.as_file().sync_all()?;
            if overwrite { draft.persist(&path) } else { draft.persist_noclobber(&path) }?;
            directory.sync_all()
        };
        persist().with_context(|| format!("cannot write {path:?}"))
    }
}
