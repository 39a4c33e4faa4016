use std::fs;
use std::path::PathBuf;

use bytes::Bytes;
use openraft::EntryPayload;
use openraft::storage::RaftLogStorageExt;
use tempfile::TempDir;

use super::proposal::Proposal;
use super::*;
use crate::proto;

const NODE: NodeId = 7;
/// Makes files of 4 KiB.
const SMALL: u64 = 0;

fn open(directory: &TempDir) -> Result<Log, Error> {
    Log::open(directory.path(), NODE, SMALL, Health::default())
}

fn new_log() -> (TempDir, Log) {
    let directory = TempDir::new().unwrap();
    Log::create(directory.path(), NODE, SMALL).unwrap();
    let log = open(&directory).unwrap();
    (directory, log)
}

fn id(term: u64, index: u64) -> LogId {
    proto::LogId { term, leader: NODE, index }.into()
}

fn entry(term: u64, index: u64, bytes: usize) -> Entry {
    let content = Bytes::from(vec![(index % 255) as u8 + 1; bytes]);
    Entry { log_id: id(term, index), payload: EntryPayload::Normal(Proposal::new(content)) }
}

async fn entries(log: &mut Log) -> Vec<proto::Entry> {
    let entries = log.try_get_log_entries(..).await.unwrap();
    entries.iter().map(|entry| entry.try_into().unwrap()).collect()
}

fn files(directory: &TempDir) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    files.sort();
    files
}

/// A closed log of 30 entries over three files, each entry synced by itself.
async fn three_files() -> TempDir {
    let (directory, mut log) = new_log();
    for index in 0..30 {
        log.blocking_append([entry(1, index, 300)]).await.unwrap();
    }
    assert_eq!(files(&directory).len(), 3);
    directory
}

fn used_bytes(content: &[u8]) -> usize {
    content.iter().rposition(|&byte| byte != 0).unwrap() + 1
}

#[tokio::test]
async fn any_sequence_of_changes_survives_reopening() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (directory, mut log) = new_log();
        let (mut purged, mut next) = (0, 0);
        for term in 1..40 {
            match random.u8(..5) {
                0 if purged < next => {
                    next = random.u64(purged..next) + 1;
                    log.truncate_after(Some(id(term, next - 1))).await.unwrap();
                }
                1 => {
                    purged = random.u64(purged..next + 2) + 1;
                    next = next.max(purged);
                    log.purge(id(term, purged - 1)).await.unwrap();
                }
                _ => {
                    let added = next..next + random.u64(1..5);
                    next = added.end;
                    let added = added.map(|index| entry(term, index, random.usize(..3000)));
                    log.blocking_append(added.collect::<Vec<_>>()).await.unwrap();
                }
            }
            if random.u8(..4) == 0 {
                let vote = Vote::new(term, NODE);
                log.save_vote(&vote).await.unwrap();
                let before = (entries(&mut log).await, log.get_log_state().await.unwrap());
                assert_eq!(before.0.len() as u64, next - purged, "seed {seed}");
                log = open(&directory).unwrap();
                let after = (entries(&mut log).await, log.get_log_state().await.unwrap());
                assert_eq!(after, before, "seed {seed}");
                assert_eq!(log.read_vote().await.unwrap(), Some(vote), "seed {seed}");
            }
        }
    }
}

#[tokio::test]
async fn purging_deletes_files() {
    let directory = three_files().await;
    let mut log = open(&directory).unwrap();
    log.purge(id(1, 28)).await.unwrap();
    log.save_vote(&Vote::new(1, NODE)).await.unwrap();
    assert_eq!(files(&directory).len(), 1);
    assert_eq!(entries(&mut open(&directory).unwrap()).await.len(), 1);
}

#[tokio::test]
async fn a_torn_write_is_dropped_even_if_its_later_part_reached_the_disk() {
    let (directory, mut log) = new_log();
    log.blocking_append([entry(1, 0, 100)]).await.unwrap();
    let file = &files(&directory)[0];
    let synced = used_bytes(&fs::read(file).unwrap());
    log.blocking_append([entry(1, 1, 1000), entry(1, 2, 1000)]).await.unwrap();

    // As if the fsync had never finished: a hole in the first entry, and nothing vouching for it.
    let mut content = fs::read(file).unwrap();
    let end = used_bytes(&content).next_multiple_of(8);
    content[synced + 100..synced + 612].fill(0);
    content[end - 16..end].fill(0);
    fs::write(file, content).unwrap();

    let mut log = open(&directory).unwrap();
    assert_eq!(entries(&mut log).await.len(), 1);
    log.blocking_append([entry(2, 1, 984)]).await.unwrap();
    assert_eq!(
        open(&directory).unwrap().get_log_state().await.unwrap().last_log_id,
        Some(id(2, 1))
    );
}

#[tokio::test]
async fn a_flipped_bit_never_costs_an_entry_silently() {
    let directory = three_files().await;
    let expected = entries(&mut open(&directory).unwrap()).await;
    let mut caught = 0;
    for file in files(&directory) {
        let content = fs::read(&file).unwrap();
        for at in (0..used_bytes(&content)).step_by(23) {
            let mut flipped = content.clone();
            flipped[at] ^= 1 << (at % 8);
            fs::write(&file, flipped).unwrap();
            match open(&directory) {
                Ok(mut log) => assert_eq!(entries(&mut log).await, expected, "{file:?} at {at}"),
                Err(Error::Damaged(_)) => caught += 1,
                Err(other) => panic!("{other}"),
            }
        }
        fs::write(&file, content).unwrap();
    }
    assert!(caught > 400, "{caught}");
}

#[tokio::test]
async fn a_missing_or_shortened_file_is_damage() {
    let directory = three_files().await;
    for file in files(&directory) {
        let content = fs::read(&file).unwrap();
        fs::write(&file, &content[..1000]).unwrap();
        assert!(matches!(open(&directory), Err(Error::Damaged(_))), "{file:?} shortened");
        fs::remove_file(&file).unwrap();
        assert!(matches!(open(&directory), Err(Error::Damaged(_))), "{file:?} missing");
        fs::write(&file, content).unwrap();
    }
}

#[tokio::test]
async fn damage_after_the_start_is_found_on_reading() {
    let directory = three_files().await;
    let mut log = open(&directory).unwrap();
    fs::write(&files(&directory)[0], [0; 4096]).unwrap();
    let first = &log.try_get_log_entries(..1).await.unwrap()[0];
    assert!(matches!(proto::Entry::try_from(first), Err(Error::Damaged(_))));
}

#[tokio::test]
async fn the_log_gives_way_to_a_state_that_is_ahead_of_it_or_disagrees() {
    for (applied, entries_left) in [(id(1, 10), 30), (id(2, 10), 0), (id(2, 50), 0)] {
        let directory = three_files().await;
        let mut log = open(&directory).unwrap();
        log.align_with(Some(applied)).await.unwrap();
        assert_eq!(entries(&mut log).await.len(), entries_left);
        assert!(log.get_log_state().await.unwrap().last_log_id >= Some(applied));
    }
}

#[tokio::test]
async fn a_state_from_before_the_logs_start_is_damage() {
    let mut log = open(&three_files().await).unwrap();
    log.index.write().purge(id(1, 20));
    assert!(matches!(log.align_with(Some(id(1, 10))).await, Err(Error::Damaged(_))));
}

#[tokio::test]
async fn a_log_in_use_is_checked_for_flipped_bits_and_missing_files() {
    let directory = three_files().await;
    let log = open(&directory).unwrap();
    let verify = async || log.verify(|_| std::time::Duration::ZERO).await;
    verify().await.unwrap();
    for file in files(&directory) {
        let mut content = fs::read(&file).unwrap();
        for is_damaged in [true, false] {
            content[200] ^= 1;
            let handle = fs::File::options().write(true).open(&file).unwrap();
            std::os::unix::fs::FileExt::write_all_at(&handle, &content[200..201], 200).unwrap();
            assert_eq!(matches!(verify().await, Err(Error::Damaged(_))), is_damaged, "{file:?}");
        }
    }
    fs::remove_file(&files(&directory)[0]).unwrap();
    assert!(matches!(verify().await, Err(Error::Damaged(_))));
}
