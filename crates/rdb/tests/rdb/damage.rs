//! Damaged and unknown input gets an error.

use fastrand::Rng;
use rdb::{Error, Part, Payload, Version};

use crate::samples::{read_file, read_payload, samples, write_file, write_payload};

/// A payload of version 14 with a checksum of zero, which matches anything.
fn unchecked(body: &[u8]) -> Vec<u8> {
    [body, &[14, 0], &[0; 8]].concat()
}

fn small_file() -> Vec<u8> {
    let mut samples = samples(3, 60, Version::Redis8_8);
    samples.retain(|sample| write_payload(sample, Version::Redis8_8).len() < 400);
    write_file(&samples[..12], Version::Redis8_8)
}

#[test]
fn a_file_that_is_cut_anywhere_is_refused() {
    let file = small_file();
    for length in 0..file.len() {
        let error = read_file(&file[..length]).unwrap_err();
        assert!(matches!(error, Error::Truncated | Error::NotADump), "{length}: {error}");
    }
}

#[test]
fn a_file_with_any_byte_changed_is_refused() {
    let (file, mut rng) = (small_file(), Rng::with_seed(4));
    for index in 0..file.len() {
        let mut damaged = file.clone();
        damaged[index] ^= rng.u8(1..);
        assert!(read_file(&damaged[..]).is_err(), "byte {index}");
    }
}

/// Damages a payload behind its checksum's back. Returns how many of the tries were noticed.
pub fn mangle(payload: &[u8], tries: usize) -> usize {
    let mut rng = Rng::with_seed(payload.len() as u64);
    let is_noticed = |_: &usize| {
        let (mut damaged, body) = (payload.to_vec(), payload.len() - 10);
        damaged[body + 2..].fill(0);
        for _ in 0..rng.u8(1..4) {
            let bytes = [0, 0x80, 0x81, 0xc3, 0xff, rng.u8(..)];
            damaged[rng.usize(..body)] = rng.choice(bytes).unwrap();
        }
        read_payload(&damaged).is_err()
    };
    (0..tries).filter(is_noticed).count()
}

#[test]
fn damage_that_the_checksum_misses_causes_no_panic() {
    let samples = samples(5, 120, Version::Redis8_8);
    let payloads = samples.iter().map(|sample| write_payload(sample, Version::Redis8_8));
    let noticed: usize = payloads.filter(|it| it.len() < 1000).map(|it| mangle(&it, 200)).sum();
    assert!(noticed > 1000, "{noticed}");
}

#[test]
fn a_huge_count_or_length_is_not_believed() {
    let huge = [0x81, 0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff];
    for code in [1, 2, 4, 5, 14, 15, 18, 27, 28] {
        let error = read_payload(&unchecked(&[&[code][..], &huge].concat())).unwrap_err();
        assert!(matches!(error, Error::Truncated), "type {code}: {error}");
    }
    for start in [&[0][..], &[1, 1], &[1, 1, 0xc3, 1], &[16]] {
        let error = read_payload(&unchecked(&[start, &huge].concat())).unwrap_err();
        assert!(matches!(error, Error::TooLong { .. }), "{error}");
    }
}

#[test]
fn the_limit_of_a_payload_is_for_all_its_strings_together() {
    // One letter, and then a copy that makes 264 more.
    let compressed = [0xc3, 5, 0x41, 0x09, 0, b'x', 0xe0, 0xff, 0];
    let payload = unchecked(&[&[1, 3][..], &compressed.repeat(3)].concat());
    let mut payload = Payload::open(&payload, 600).unwrap();
    for _ in 0..2 {
        assert_eq!(payload.next_part().unwrap(), Some(Part::Element(vec![b'x'; 265])));
    }
    assert!(matches!(payload.next_part(), Err(Error::TooLong { length: 265, limit: 70 })));
}

#[test]
fn what_is_unknown_is_named() {
    let complaint = |file: &[u8]| read_file(file).unwrap_err().to_string();
    assert_eq!(
        complaint(b"*2\r\n$6\r\nSELECT"),
        "it is not a dump of Redis or Valkey, or it is compressed"
    );
    assert!(complaint(b"REDIS0015").contains("RDB version 15"));
    assert!(complaint(b"VALKEY081").contains("RDB version 81"));
    assert!(complaint(b"REDIS0014\x1d").contains("unknown type 29"));
    assert!(complaint(b"VALKEY080\x18").contains("unknown type 24"));
}
