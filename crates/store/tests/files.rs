//! Files that go missing or rot, and the scrub that looks for them.

#![allow(clippy::unwrap_used)]

use std::cell::Cell;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use store::{Effect, Error, Store};
use tempfile::TempDir;

const MEMORY_BYTES: usize = 16 << 20;

fn open(directory: &TempDir) -> store::Result<Store> {
    // So small a disk makes for many small tables.
    Store::open_on_disk(directory.path(), MEMORY_BYTES, 16 << 20)
}

/// Every eighth value is long enough for a blob file.
fn write(store: &Store, numbers: Range<u32>) {
    for number in numbers {
        let mut value = vec![0; if number % 8 == 0 { 2000 } else { 500 }];
        fastrand::Rng::with_seed(number.into()).fill(&mut value);
        store.write([Effect::put(&number.to_be_bytes(), value)]).unwrap();
    }
    assert!(store.compact().unwrap());
}

fn filled() -> (TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = open(&directory).unwrap();
    write(&store, 0..3000);
    (directory, store)
}

fn files(directory: &TempDir, kind: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(directory.path().join("0")).unwrap().map(|it| it.unwrap().path());
    let mut files: Vec<_> =
        files.filter(|it| it.file_name().unwrap().to_string_lossy().contains(kind)).collect();
    files.sort();
    assert!(!files.is_empty(), "there is no {kind}");
    files
}

/// Returns how many bytes the pass has read.
fn scrub(store: &Store) -> store::Result<u64> {
    let (mut next, read) = (Some(Vec::new()), Cell::new(0));
    while let Some(key) = next {
        next = store.scrub(&key, 512 << 10, |bytes| read.set(read.get() + bytes))?;
    }
    Ok(read.get())
}

#[test]
fn any_missing_file_that_the_state_needs_is_damage() {
    let (directory, store) = filled();
    drop(store);
    assert!(files(&directory, ".sst").len() > 16, "RocksDB itself looks for 16 tables");
    let aside = directory.path().join("aside");
    for kind in ["CURRENT", "MANIFEST", ".sst", ".blob"] {
        for file in files(&directory, kind) {
            fs::rename(&file, &aside).unwrap();
            assert!(matches!(open(&directory), Err(Error::Damaged(_))), "{file:?}");
            fs::rename(&aside, &file).unwrap();
        }
    }
    for kind in ["IDENTITY", "OPTIONS", "LOCK", "LOG", ".log"] {
        files(&directory, kind).iter().for_each(|file| fs::remove_file(file).unwrap());
    }
    open(&directory).unwrap().state().verify().unwrap();
}

/// A link to itself stands in for a lack of permission, which does not stop root.
#[test]
fn a_file_that_cannot_be_opened_is_no_damage() {
    let (directory, store) = filled();
    drop(store);
    let aside = directory.path().join("aside");
    for kind in ["CURRENT", "MANIFEST", ".sst", ".blob"] {
        let file = files(&directory, kind).pop().unwrap();
        fs::rename(&file, &aside).unwrap();
        std::os::unix::fs::symlink(&file, &file).unwrap();
        let error = open(&directory).err();
        assert!(matches!(error, Some(Error::Io(_))), "{file:?}: {error:?}");
        fs::rename(&aside, &file).unwrap();
    }
}

#[test]
fn the_scrub_finds_damage_that_the_cache_hides() {
    let (directory, store) = filled();
    let read_all =
        || (0..3000u32).try_for_each(|it| store.state().view().get(&it.to_be_bytes()).map(drop));
    read_all().unwrap();
    assert!(scrub(&store).unwrap() > 3000 * 500);
    for kind in ["MANIFEST", ".sst", ".blob"] {
        let file = files(&directory, kind).pop().unwrap();
        let sound = fs::read(&file).unwrap();
        let mut rotten = sound.clone();
        rotten[100] ^= 1;
        fs::write(&file, rotten).unwrap();
        read_all().unwrap();
        assert!(matches!(scrub(&store), Err(Error::Damaged(_))), "{file:?} flipped");
        fs::remove_file(&file).unwrap();
        assert!(matches!(scrub(&store), Err(Error::Damaged(_))), "{file:?} missing");
        fs::write(&file, sound).unwrap();
    }
    scrub(&store).unwrap();
}

#[test]
fn a_compaction_in_the_middle_of_a_slice_is_no_damage_and_loses_no_file() {
    let (directory, store) = filled();
    let rewritten = Cell::new(false);
    let rewrite_once = |_| {
        if !rewritten.replace(true) {
            write(&store, 0..3000);
        }
    };
    assert_eq!(store.scrub(&[], u64::MAX, rewrite_once).unwrap(), None);
    // The reader now knows nothing of the newest files, and must not clear them away as it closes.
    store.scrub(&[], 1, |_| write(&store, 3000..3100)).unwrap();
    drop(store);
    open(&directory).unwrap().state().verify().unwrap();
}
