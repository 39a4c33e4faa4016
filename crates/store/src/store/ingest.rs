//! Writes one large batch as a table file, which RocksDB then takes in whole.
//!
//! An ordinary write would hold the batch twice more in memory, as a `WriteBatch` and in a memtable,
//! and inserting millions of keys into a memtable takes seconds.

use std::collections::BTreeMap;
use std::path::Path;

use rocksdb::{DB, DBCompressionType, IngestExternalFileOptions, Options, SstFileWriter};

use crate::{Effect, Result, layout};

/// Range deletions take effect before all the other `effects`. Few of those may be outside the
/// databases' contents or out of order, since such effects are sorted in memory.
pub(super) fn ingest<'a>(
    db: &DB,
    options: &Options,
    directory: &Path,
    effects: impl Iterator<Item = Result<Effect<&'a [u8]>>>,
) -> Result<()> {
    let mut options = options.clone();
    // As after a flush, the next compaction rewrites the file.
    options.set_compression_per_level(&[DBCompressionType::None]);
    let mut paths = vec![directory.join("1.sst")];
    let mut file = SstFileWriter::create(&options);
    file.open(&paths[0])?;

    let (mut last, mut later) = (&b""[..], BTreeMap::new());
    for effect in effects {
        let (key, value) = match effect? {
            Effect::Put { key, value } => (key, Some(value)),
            Effect::Delete { key } => (key, None),
            Effect::DeleteRange { start, end } => {
                file.delete_range(start, end)?;
                continue;
            }
        };
        if key > last && layout::is_in_database(key) {
            add(&mut file, key, value)?;
            last = key;
        } else {
            later.insert(key, value);
        }
    }
    if later.first_key_value().is_some_and(|(first, _)| *first <= last) {
        file.finish()?;
        paths.push(directory.join("2.sst"));
        file = SstFileWriter::create(&options);
        file.open(&paths[1])?;
    }
    later.into_iter().try_for_each(|(key, value)| add(&mut file, key, value))?;
    file.finish()?;

    // The file is durable at once, so all earlier writes must be durable before it.
    db.flush()?;
    let mut moving = IngestExternalFileOptions::default();
    moving.set_move_files(true);
    Ok(db.ingest_external_file_opts(&moving, paths)?)
}

fn add(file: &mut SstFileWriter, key: &[u8], value: Option<&[u8]>) -> Result<()> {
    match value {
        Some(value) => Ok(file.put(key, value)?),
        None => Ok(file.delete(key)?),
    }
}
