//! Long values, once a compaction has moved them to blob files.

#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use store::{Effect, Error, Key, Store};
use tempfile::TempDir;

/// 64 MiB of values, in files of 4 MiB.
const VALUES: u64 = 16_384;
const MEMORY_BYTES: usize = 16 << 20;

fn key(number: u64) -> Key {
    Key::default().byte(b'k').number(number)
}

fn value(number: u64) -> Vec<u8> {
    let mut value = vec![0; 4 << 10];
    fastrand::Rng::with_seed(number).fill(&mut value);
    value
}

fn append(store: &Store, numbers: Range<u64>) {
    for number in numbers {
        store.write([Effect::put(&key(number), value(number)), Effect::put(b"z", "hot")]).unwrap();
    }
    assert!(store.compact().unwrap());
}

fn empty() -> (TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path(), MEMORY_BYTES).unwrap();
    (directory, store)
}

fn backlog(values: u64) -> (TempDir, Store) {
    let (directory, store) = empty();
    append(&store, 0..values);
    assert!(store.disk_bytes().unwrap() > values << 12);
    (directory, store)
}

fn flip(file: &Path, at: usize) {
    let mut content = fs::read(file).unwrap();
    content[at] ^= 1;
    fs::write(file, content).unwrap();
}

fn blob_files(directory: &TempDir) -> BTreeSet<PathBuf> {
    files(directory, "blob")
}

fn files(directory: &TempDir, kind: &str) -> BTreeSet<PathBuf> {
    testkit::files_with_extension(&directory.path().join("0"), kind).into_iter().collect()
}

/// One call works for a limited time, so a busy machine may need several.
#[track_caller]
fn reclaim_until(store: &Store, bytes: u64) {
    let is_small = |_| store.reclaim().and_then(|()| store.disk_bytes()).unwrap() < bytes;
    assert!((0..30).any(is_small), "{} bytes are left", store.disk_bytes().unwrap());
}

/// Deletes all but the values that `stay`, and checks that only those are left.
fn assert_frees(deletions: impl IntoIterator<Item = Effect>, stay: impl Fn(u64) -> bool) {
    let (_directory, store) = backlog(VALUES);
    store.write(deletions).unwrap();
    reclaim_until(&store, 16 << 20);
    let state = store.state();
    for number in 0..VALUES {
        let found = state.view().get(&key(number)).unwrap();
        assert!(found == stay(number).then(|| value(number).into()), "value {number}");
    }
}

#[test]
fn a_backlog_is_not_rewritten_as_it_grows() {
    let (directory, store) = backlog(VALUES / 2);
    let before = blob_files(&directory);
    append(&store, VALUES / 2..VALUES);
    store.reclaim().unwrap();
    assert!(before.len() >= 8 && before.is_subset(&blob_files(&directory)));
}

#[test]
fn a_trimmed_backlog_gives_its_space_back() {
    let [start, end] = [0, VALUES - 10].map(|number| Bytes::copy_from_slice(&key(number)));
    assert_frees([Effect::DeleteRange { start, end }], |number| number >= VALUES - 10);
}

#[test]
fn a_trimmed_backlog_of_a_few_large_values_gives_its_space_back() {
    let (_directory, store) = empty();
    let large = Bytes::from_iter((0..32).flat_map(value));
    store.write((0..512).map(|number| Effect::put(&key(number), large.clone()))).unwrap();
    assert!(store.compact().unwrap() && store.disk_bytes().unwrap() > 64 << 20);

    let [start, end] = [0, 500].map(|number| Bytes::copy_from_slice(&key(number)));
    store.write([Effect::DeleteRange { start, end }]).unwrap();
    reclaim_until(&store, 16 << 20);
}

#[test]
fn a_compaction_that_fails_is_not_done() {
    let (directory, store) = backlog(1000);
    drop(store);
    flip(&files(&directory, "sst").pop_first().unwrap(), 100);
    let store = Store::open(directory.path(), MEMORY_BYTES).unwrap();
    store.write([Effect::delete(&key(0))]).unwrap();
    assert!(!store.compact().unwrap());
}

#[test]
fn a_backlog_that_is_popped_one_by_one_gives_its_space_back() {
    assert_frees((0..VALUES).map(|number| Effect::delete(&key(number))), |_| false);
}

#[test]
fn deletions_before_a_restart_or_in_a_snapshot_give_their_space_back() {
    let (directory, store) = backlog(VALUES / 2);
    let [start, end] = [0, VALUES].map(|number| Bytes::copy_from_slice(&key(number)));
    store.write([Effect::DeleteRange { start, end }]).unwrap();
    store.flush().unwrap();

    let (_other_directory, other) = empty();
    other.install(store.checkpoint().unwrap()).unwrap();
    reclaim_until(&other, 1 << 20);
    drop(store);
    reclaim_until(&Store::open(directory.path(), MEMORY_BYTES).unwrap(), 1 << 20);
}

#[test]
fn a_few_values_that_stay_do_not_hold_every_file() {
    let stay = |number| number % 100 == 0;
    assert_frees((0..VALUES).filter(|it| !stay(*it)).map(|it| Effect::delete(&key(it))), stay);
}

#[test]
fn a_deleted_backlog_gives_its_space_back_beside_more_in_short_values() {
    let (_directory, store) = backlog(VALUES / 2);
    for number in VALUES..2 * VALUES {
        let short = value(number);
        let put =
            |(at, part): (usize, &[u8])| Effect::put(&key(number).number(at as u64), part.to_vec());
        store.write(short.chunks(1024).enumerate().map(put)).unwrap();
    }
    assert!(store.compact().unwrap());
    let before = store.disk_bytes().unwrap();

    let [start, end] = [0, VALUES].map(|number| Bytes::copy_from_slice(&key(number)));
    store.write([Effect::DeleteRange { start, end }]).unwrap();
    reclaim_until(&store, before - (30 << 20));
}

#[test]
fn no_blob_is_moved_while_a_checkpoint_holds_the_files() {
    let (directory, store) = backlog(VALUES / 4);
    let (before, checkpoint) = (blob_files(&directory), store.checkpoint().unwrap());
    store.write((0..VALUES / 4).step_by(2).map(|number| Effect::delete(&key(number)))).unwrap();
    assert!(!store.compact().unwrap());
    assert!(blob_files(&directory).is_subset(&before));

    drop(checkpoint);
    assert!((0..30).any(|_| store.compact().unwrap()));
    assert!(store.disk_bytes().unwrap() < 9 << 20);
}

#[test]
fn compacting_frees_values_that_were_overwritten() {
    let (_directory, store) = backlog(VALUES);
    for number in (0..VALUES).filter(|number| number % 100 != 0) {
        store.write([Effect::put(&key(number), "short")]).unwrap();
    }
    assert!((0..30).any(|_| store.compact().unwrap()));
    assert!(store.disk_bytes().unwrap() < 2 << 20);
}

#[test]
fn a_checkpoint_has_the_blobs_and_a_flipped_bit_in_one_is_damage() {
    let (directory, store) = backlog(1000);
    let checkpoint = store.checkpoint().unwrap();
    assert_eq!(checkpoint.open().unwrap().view().get(&key(5)).unwrap().unwrap(), value(5));

    flip(&blob_files(&directory).pop_first().unwrap(), 2000);
    assert!(matches!(store.state().view().get(&key(0)), Err(Error::Damaged(_))));
    assert!(matches!(checkpoint.open().unwrap().verify(), Err(Error::Damaged(_))));
}

#[test]
fn a_missing_blob_file_is_damage() {
    let (directory, store) = backlog(1000);
    drop(store);
    drop(Store::open(directory.path(), MEMORY_BYTES).unwrap());
    fs::remove_file(blob_files(&directory).pop_first().unwrap()).unwrap();
    assert!(matches!(Store::open(directory.path(), MEMORY_BYTES), Err(Error::Damaged(_))));
}
