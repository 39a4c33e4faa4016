//! What is written is read back.

use std::io::Cursor;

use rdb::{Counters, Error, Field, Item, Key, Kind, Part, PayloadWriter, Reader, Version, Writer};

use crate::samples::{read_file, read_payload, samples, write_file, write_payload};

fn key(name: &str, kind: Kind) -> Key {
    Key { database: 0, name: name.into(), kind, expires_at: Some(5) }
}

fn expiring_field() -> Part {
    Part::Field(Field { name: vec![1], value: vec![2], expires_at: Some(3) })
}

#[test]
fn random_values_come_back_from_files_and_payloads() {
    use Version::*;
    let versions = [Redis6_2, Redis7_0, Redis7_2, Redis7_4, Redis8_6, Redis8_8, Valkey9];
    for (seed, version) in (0..21).zip(versions.into_iter().cycle()) {
        let samples = samples(seed, 36, version);
        assert!(read_file(&write_file(&samples, version)[..]).unwrap().0 == samples, "seed {seed}");
        for sample in &samples {
            assert_eq!(read_payload(&write_payload(sample, version)).unwrap(), sample.1);
        }
    }
}

#[test]
fn counts_are_filled_in_after_their_place_has_been_flushed() {
    let elements = (0..50).map(|index| Part::Element(vec![index; 50_000])).collect();
    let mut samples = samples(1, 6, Version::OLDEST);
    samples.insert(0, (key("a", Kind::List), elements));
    assert!(read_file(&write_file(&samples, Version::OLDEST)[..]).unwrap().0 == samples);
}

#[test]
fn a_long_string_comes_in_pieces_whatever_the_limit() {
    let sample = (key("a", Kind::String), vec![Part::Bytes(vec![7; 5 << 19])]);
    let file = write_file(&[sample], Version::OLDEST);
    let mut reader = Reader::new(&file[..]).unwrap().with_limit(100);
    reader.next_item().unwrap();
    for length in [1 << 20, 1 << 20, 1 << 19] {
        assert!(reader.next_part().unwrap() == Some(Part::Bytes(vec![7; length])));
    }
    assert_eq!(reader.next_part().unwrap(), None);
}

#[test]
fn parts_that_are_not_asked_for_are_skipped_and_nothing_past_the_end_is_read() {
    let samples = samples(2, 12, Version::Redis8_8);
    let file = [&write_file(&samples, Version::Redis8_8)[..], b"more"].concat();
    let mut reader = Reader::new(&file[..]).unwrap();
    for (key, _) in samples {
        assert_eq!(reader.next_item().unwrap(), Some(Item::Key(key)));
    }
    assert_eq!([reader.next_item().unwrap(), reader.next_item().unwrap()], [None, None]);
    assert_eq!(reader.position() as usize, file.len() - 4);
    assert_eq!(reader.into_inner(), b"more");
}

#[test]
fn a_collection_without_parts_is_left_out() {
    let mut writer = Writer::new(Cursor::new(Vec::new())).unwrap();
    writer.begin_key(&key("empty", Kind::Hash), Version::Redis7_4).unwrap();
    writer.library(b"code").unwrap();
    let file = writer.finish().unwrap().into_inner();
    assert!(file.starts_with(b"REDIS0010"));
    assert_eq!(read_file(&file[..]).unwrap(), (vec![], vec![Item::Library(b"code".to_vec())]));
}

#[test]
fn parts_that_make_no_value_are_refused() {
    let miscounted = Counters { length: 1, entries_added: 1, ..Counters::default() };
    for (kind, part) in [
        (Kind::Hash, expiring_field()),
        (Kind::Set, Part::Bytes(vec![])),
        (Kind::SortedSet, Part::Scored { member: vec![], score: f64::NAN }),
        (Kind::Stream, Part::Counters(miscounted)),
    ] {
        let mut writer = PayloadWriter::new(&kind, Version::Redis7_2).unwrap();
        assert!(matches!(writer.part(&part), Err(Error::Unwritable(_))), "{part:?}");
    }
}

#[test]
fn a_file_cannot_need_both_redis_and_valkey() {
    let mut writer = Writer::new(Cursor::new(Vec::new())).unwrap();
    for (name, version) in [("a", Version::Redis7_4), ("b", Version::Valkey9)] {
        writer.begin_key(&key(name, Kind::Hash), version).unwrap();
        writer.part(&expiring_field()).unwrap();
    }
    assert!(matches!(writer.finish(), Err(Error::Unwritable(_))));
}
