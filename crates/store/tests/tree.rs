#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use store::{Direction, Key, Overlay, Store, Tree, Txn};

fn with_tree(test: impl FnOnce(&mut Txn, Tree, Key)) {
    let directory = tempfile::tempdir().unwrap();
    let state = Store::open(directory.path(), 16 << 20).unwrap().state();
    let (view, mut overlay, prefix) = (state.view(), Overlay::default(), Key::default().byte(b't'));
    test(&mut Txn::new(&view, &mut overlay), Tree::at(prefix.clone()), prefix);
}

/// Long keys make a deep tree of few items, and some are larger than a page.
fn key(number: u16) -> Bytes {
    let padding = if number.is_multiple_of(50) { 3000 } else { 150 };
    [&number.to_be_bytes()[..], &vec![0; padding]].concat().into()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: RngSeed::Fixed(1),
        ..Default::default()
    })]

    #[test]
    fn a_tree_behaves_as_an_ordered_map(steps in vec((0..400u16, 0..4u8, 0..400u16), 0..1500)) {
        with_tree(|txn, tree, prefix| {
            let mut model = BTreeMap::new();
            for (number, value, probe) in steps {
                if value == 0 {
                    tree.delete(txn, &key(number)).unwrap();
                    model.remove(&key(number));
                } else {
                    tree.put(txn, &key(number), &[value]).unwrap();
                    model.insert(key(number), Bytes::from(vec![value]));
                }
                let owned = |(key, value): (&Bytes, &Bytes)| (key.clone(), value.clone());
                let later = tree.items_from(txn, &key(probe)).take(12).map(Result::unwrap);
                assert!(later.eq(model.range(key(probe)..).take(12).map(owned)));
                let earlier = model.range(..=key(probe)).next_back().map(owned);
                assert_eq!(tree.last_through(txn, &key(probe)).unwrap(), earlier);
            }
            model.keys().for_each(|key| tree.delete(txn, key).unwrap());
            let left = txn.scan(prefix.prefix_range(), Direction::Forward).count();
            assert!(left <= 1, "only the page counter may remain");
        });
    }
}

#[test]
fn a_long_run_of_changes_is_rolled_back_whole() {
    with_tree(|txn, tree, _| {
        let contents =
            |txn: &Txn| tree.items_from(txn, b"").map(Result::unwrap).collect::<Vec<_>>();
        (0..50).for_each(|number| tree.put(txn, &key(number), b"kept").unwrap());
        let before = contents(txn);
        for _ in 0..2 {
            txn.overlay().savepoint();
            (0..300).rev().for_each(|number| tree.put(txn, &key(number), b"undone").unwrap());
            (0..200).for_each(|number| tree.delete(txn, &key(number)).unwrap());
            txn.overlay().rollback();
            assert_eq!(contents(txn), before);
        }
    });
}
