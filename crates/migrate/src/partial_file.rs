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
        Self::persist_all(vec![self])
    }

    /// None gets its name until all are on disk.
    pub fn persist_all(files: Vec<Self>) -> Result<()> {
        let cannot = |path: &Path| format!("cannot write {path:?}");
        for Self { draft, path, .. } in &files {
            draft.as_file().sync_all().with_context(|| cannot(path))?;
        }
        let mut renamed = Vec::new();
        for Self { draft, directory, path, overwrite } in files {
            let named =
                if overwrite { draft.persist(&path) } else { draft.persist_noclobber(&path) };
            named.with_context(|| cannot(&path))?;
            renamed.push((directory, path));
        }
        renamed.iter().try_for_each(|(it, path)| it.sync_all().with_context(|| cannot(path)))
    }
}
