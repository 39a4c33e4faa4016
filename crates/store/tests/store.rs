#![allow(clippy::unwrap_used)]

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use store::{Direction, Effect, Key, Overlay, Store, Txn};

fn open(directory: &tempfile::TempDir) -> Store {
    Store::open(directory.path(), 16 << 20).unwrap()
}

fn put(store: &Store, key: &'static str, value: &'static str) {
    store.write([Effect::Put { key: key.into(), value: value.into() }]).unwrap();
}

fn get(store: &Store, key: &str) -> Option<Bytes> {
    store.state().view().get(key.as_bytes()).unwrap()
}

fn key(number: u64) -> Key {
    Key::default().byte(b'k').number(number)
}

#[test]
fn an_installed_checkpoint_replaces_the_state_but_not_under_a_reader() {
    let (from, to) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (source, target) = (open(&from), open(&to));
    put(&source, "a", "copied");
    put(&target, "b", "replaced");
    let checkpoint = source.checkpoint().unwrap();
    put(&source, "a", "too late");

    let reader = target.state();
    target.install(checkpoint).unwrap();
    assert_eq!(reader.view().get(b"b").unwrap().unwrap(), "replaced");
    drop((reader, target));

    assert_eq!(std::fs::read_dir(&to).unwrap().count(), 1);
    let target = open(&to);
    assert_eq!((get(&target, "a"), get(&target, "b")), (Some("copied".into()), None));
}

#[test]
fn a_record_that_is_rewritten_reaches_rocksdb_once() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(&directory);
    for round in 0..3000_u32 {
        store.write([Effect::put(b"header", round.to_string().repeat(20))]).unwrap();
    }
    assert!(store.unflushed_bytes().unwrap() < 16 << 10);
    store.flush().unwrap();
    drop(store);
    assert_eq!(get(&open(&directory), "header").unwrap(), "2999".repeat(20));
}

#[test]
fn every_view_and_checkpoint_shows_whole_writes_while_the_buffer_fills_and_drains() {
    const KEYS: u64 = 40;
    let directory = tempfile::tempdir().unwrap();
    let store = open(&directory);
    let write = |round: u64| {
        // Long values skip the buffer, and new keys fill it.
        let value =
            Bytes::from(round.to_be_bytes().repeat(if round.is_multiple_of(50) { 600 } else { 1 }));
        let same = (0..KEYS).map(|at| Effect::put(&key(at), value.clone()));
        store.write(same.chain([Effect::put(&key(KEYS + round), vec![0; 4000])])).unwrap();
    };
    let round_in = |state: &store::State| {
        let (view, mut overlay) = (state.view(), Overlay::default());
        let txn = Txn::new(&view, &mut overlay);
        let first = txn.get(&key(0)).unwrap().unwrap();
        let all = txn.scan(key(0)..key(KEYS), Direction::Forward);
        assert_eq!(all.filter(|it| it.as_ref().unwrap().1 == first).count() as u64, KEYS);
        u64::from_be_bytes(first[..8].try_into().unwrap())
    };
    write(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| (1..=3000).for_each(write));
        let mut seen = 0;
        for turn in (0_u32..).take_while(|_| !writer.is_finished()) {
            let now = match turn % 200 {
                0 => round_in(&store.checkpoint().unwrap().open().unwrap()),
                _ => round_in(&store.state()),
            };
            assert!(now >= std::mem::replace(&mut seen, now));
        }
    });
    assert_eq!(round_in(&store.state()), 3000);
}

#[test]
fn the_space_of_a_large_deletion_comes_back_with_no_later_write() {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::open(directory.path(), 256 << 20).unwrap();
    let bytes = |number| Bytes::copy_from_slice(&key(number));
    let (mut random, mut value) = (fastrand::Rng::with_seed(1), vec![0; 4 << 10]);
    let record = |number| {
        random.fill(&mut value);
        Effect::put(&key(number), value.clone())
    };
    store.write((0..4000).map(record)).unwrap();
    store.flush().unwrap();
    assert!(store.disk_bytes().unwrap() > 15 << 20);

    let trim =
        |step: u64| Effect::DeleteRange { start: bytes(step * 399), end: bytes(step * 399 + 399) };
    store.write((0..10).map(trim)).unwrap();
    store.reclaim().unwrap();
    assert!(store.disk_bytes().unwrap() < 1 << 20);
    assert!(store.state().view().get(&key(3990)).unwrap().is_some());
}

#[test]
fn only_a_large_range_becomes_a_range_delete() {
    let directory = tempfile::tempdir().unwrap();
    let state = open(&directory).state();
    let view = state.view();
    for (keys, expected_effects) in [(10, 10), (10_000, 1)] {
        let mut overlay = Overlay::default();
        let mut txn = Txn::new(&view, &mut overlay);
        (0..keys).for_each(|number| txn.put(&key(number), "value"));
        txn.overlay().seal().for_each(drop);
        txn.delete_range(key(0)..key(keys)).unwrap();
        assert_eq!(overlay.seal().count(), expected_effects);
    }
}

#[derive(Clone, Debug)]
enum Step {
    Fill(u64, u64, u8),
    Extend(u64),
    Delete(u64),
    DeleteRange(u64, u64),
    Scan(u64, u64),
    Savepoint,
    Rollback,
    /// Some puts and range deletes with a savepoint after each, all taken back together.
    AbandonedScope(Vec<(u64, u64)>),
    Seal,
    Apply,
    /// Moves what is applied from the buffer to RocksDB.
    Drain,
}

fn step() -> impl Strategy<Value = Step> {
    let at = || prop_oneof![0..8u64, 0..700u64];
    prop_oneof![
        (at(), at(), any::<u8>()).prop_map(|(from, count, value)| Step::Fill(from, count, value)),
        at().prop_map(Step::Extend),
        at().prop_map(Step::Delete),
        (at(), at()).prop_map(|(from, to)| Step::DeleteRange(from, to)),
        (at(), at()).prop_map(|(from, to)| Step::Scan(from, to)),
        vec((at(), at()), 0..5).prop_map(Step::AbandonedScope),
        proptest::sample::select(vec![Step::Savepoint, Step::Rollback]),
        proptest::sample::select(vec![Step::Seal, Step::Apply]),
        proptest::sample::select(vec![Step::Seal, Step::Apply, Step::Drain]),
    ]
}

fn parts() -> impl Strategy<Value = (Vec<u8>, u64, Vec<u8>)> {
    let bytes = || vec(proptest::sample::select(vec![0, 1, 2, 0xff]), 0..4);
    (bytes(), prop_oneof![0..3u64, any::<u64>()], bytes())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 128,
        ..Default::default()
    })]

    #[test]
    fn the_overlay_over_rocksdb_acts_as_one_map(
        steps in vec(step(), 0..60),
        cache_bytes in proptest::sample::select(vec![0, 4 << 10, 1 << 20]),
    ) {
        let directory = tempfile::tempdir().unwrap();
        let store = open(&directory);
        let (mut overlay, mut sealed) = (Overlay::with_cache(cache_bytes), VecDeque::new());
        let mut model = BTreeMap::<u64, Vec<u8>>::new();
        let mut saved = model.clone();
        for step in steps.into_iter().chain([Step::Scan(0, 2000)]) {
            let state = store.state();
            let view = state.view();
            let mut txn = Txn::new(&view, &mut overlay);
            for at in (0..16).chain((16..1400).step_by(37)) {
                let found = txn.get(&key(at)).unwrap().map(Vec::from);
                prop_assert_eq!(found.as_ref(), model.get(&at));
            }
            match step {
                Step::Fill(from, count, value) => for at in from..from + count {
                    txn.put(&key(at), vec![value]);
                    model.insert(at, vec![value]);
                },
                Step::Extend(at) => if txn.extend_in_batch(&key(at), b"+", 3) {
                    model.get_mut(&at).unwrap().push(b'+');
                    prop_assert!(model[&at].len() <= 3);
                },
                Step::Delete(at) => {
                    txn.delete(&key(at));
                    model.remove(&at);
                }
                Step::DeleteRange(from, to) => {
                    txn.delete_range(key(from)..key(to)).unwrap();
                    model.retain(|at, _| !(from..to).contains(at));
                }
                Step::Scan(from, to) => {
                    let mut expected: Vec<_> = model.iter()
                        .filter(|(at, _)| (from..to).contains(at))
                        .map(|(at, value)| (key(*at).to_vec().into(), value.clone().into()))
                        .collect();
                    for direction in [Direction::Forward, Direction::Backward] {
                        let found = txn.scan(key(from)..key(to), direction).map(Result::unwrap);
                        prop_assert_eq!(&found.collect::<Vec<_>>(), &expected);
                        expected.reverse();
                    }
                }
                Step::Savepoint => {
                    overlay.savepoint();
                    saved = model.clone();
                }
                Step::Rollback => {
                    overlay.rollback();
                    model = saved.clone();
                }
                Step::AbandonedScope(ranges) => {
                    txn.overlay().begin_scope();
                    for (from, to) in ranges {
                        txn.extend_in_batch(&key(from), b"+", 3);
                        txn.delete_range(key(from + 1)..key(to)).unwrap();
                        // Up to hundreds of writes, so that either undo log may end with a copy.
                        (to..to + from).for_each(|at| txn.put(&key(at), "scope"));
                        if to % 3 == 0 {
                            txn.overlay().rollback();
                        }
                        txn.put(&key(to), "scope");
                        txn.overlay().savepoint();
                    }
                    overlay.end_scope();
                    overlay.rollback();
                    saved = model.clone();
                }
                Step::Seal => {
                    let effects = overlay.seal().map(|it| it.map(bytes::Bytes::copy_from_slice));
                    sealed.push_back(Vec::from_iter(effects));
                    saved = model.clone();
                }
                Step::Apply => if let Some(effects) = sealed.pop_front() {
                    // A view that is open makes the buffer drain first.
                    let _open = (Vec::len(&effects) % 3 == 0).then_some(view);
                    store.write(effects).unwrap();
                    overlay.retire();
                },
                Step::Drain => store.reclaim().unwrap(),
            }
        }
    }

    #[test]
    fn keys_sort_as_their_parts_and_come_apart_again(a in parts(), b in parts()) {
        let prefix = Key::default().byte(b'k');
        let build = |(name, number, tail): &(Vec<u8>, u64, Vec<u8>)| {
            prefix.clone().name(name).number(*number).tail(tail)
        };
        let built = build(&a);
        prop_assert_eq!(built.cmp(&build(&b)), a.cmp(&b));
        prop_assert_eq!(prefix.clone().name(&b.0).prefix_range().contains(&built), a.0 == b.0);

        let mut reader = prefix.parts_of(&built).unwrap();
        let read = (reader.name().unwrap(), reader.number().unwrap(), reader.tail().to_vec());
        prop_assert_eq!(read, a);
    }
}
