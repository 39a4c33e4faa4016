//! Large writes, scans over many tombstones, and reads that may not wait.

#![allow(clippy::unwrap_used)]

use bytes::Bytes;
use store::{Allowance, Direction, Effect, Error, Key, Overlay, Store, Txn, layout};

fn key(number: u64) -> Key {
    layout::headers(1).number(number)
}

/// All records, and how many tombstones the scan passed.
fn dump(store: &Store) -> (Vec<(Bytes, Bytes)>, u64) {
    let (state, all) = (store.state(), Key::default()..Key::default().byte(u8::MAX));
    let (view, mut overlay) = (state.view(), Overlay::default());
    let txn = Txn::new(&view, &mut overlay);
    let records = txn.scan(all, Direction::Forward).map(Result::unwrap).collect();
    (records, view.reads().tombstones)
}

#[test]
fn a_large_write_does_what_an_ordinary_one_does_and_makes_all_before_it_durable() {
    let directories = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let open = |index: usize| Store::open(directories[index].path(), 16 << 20).unwrap();
    let (large, ordinary, mut random) = (open(0), open(1), fastrand::Rng::with_seed(1));
    for round in 0..12_u8 {
        let earlier = Effect::put(&key(random.u64(..300)), vec![round]);
        let [start, end] =
            [random.u64(..150), random.u64(150..300)].map(|it| key(it).to_vec().into());
        let mut effects = vec![Effect::DeleteRange { start, end }];
        for number in 0..300 {
            match random.u8(..5) {
                0 => effects.push(Effect::put(&key(number), vec![round; random.usize(..3000)])),
                1 => effects.push(Effect::delete(&key(number))),
                _ => {}
            }
        }
        effects.push(Effect::put(
            &layout::receipts(),
            vec![round; if round == 5 { 5 << 20 } else { 1 }],
        ));
        effects.push(Effect::put(&layout::progress(), vec![round]));
        // Out of order.
        effects.extend((round % 3 == 0).then(|| Effect::put(&key(150), "late")));

        large.write([earlier.clone()]).unwrap();
        large.write_large(effects.iter().map(|effect| Ok(effect.borrowed()))).unwrap();
        ordinary.write([earlier].into_iter().chain(effects)).unwrap();
        assert!(dump(&large).0 == dump(&ordinary).0, "round {round}");
        assert!(large.unflushed_bytes().unwrap() < 4 << 10);
    }
    drop(large);
    assert!(dump(&open(0)).0 == dump(&ordinary).0);
    assert_eq!(std::fs::read_dir(&directories[0]).unwrap().count(), 1);
}

#[test]
fn tombstones_that_slow_a_scan_are_cleared_wherever_they_are() {
    for is_flushed in [false, true] {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path(), 64 << 20).unwrap();
        store.write((0..30_000).map(|number| Effect::put(&key(number), "header"))).unwrap();
        if is_flushed {
            store.flush().unwrap();
        }
        dump(&store);
        let gone = (0..30_000).filter(|number| number % 100 != 0);
        store.write(gone.map(|number| Effect::delete(&key(number)))).unwrap();
        assert!(!store.has_costly_tombstones());

        let (records, tombstones) = dump(&store);
        assert!(tombstones >= 29_000 && store.has_costly_tombstones());
        store.clear_tombstones().unwrap();
        assert_eq!(dump(&store), (records, 0));
    }
}

#[test]
fn a_read_that_may_not_wait_stops_instead_of_using_the_disk() {
    for value in [vec![1; 10], vec![1; 10_000]] {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path(), 64 << 20).unwrap();
        let (state, allowance) = (store.state(), Allowance::without_waiting());
        let get = || state.view_within(&allowance).unwrap().get(&key(1));
        store.write([Effect::put(&key(1), value.clone())]).unwrap();
        assert_eq!(get().unwrap().unwrap(), value);

        store.flush().unwrap();
        assert!(matches!(get(), Err(Error::WouldWait)));
        state.view().get(&key(1)).unwrap();
        assert_eq!(get().unwrap().unwrap(), value);
    }
}
