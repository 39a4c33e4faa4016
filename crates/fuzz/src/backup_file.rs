//! No file makes the reader of backups panic or allocate much, and none passes by chance.

#![no_main]

use std::io::Read;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // A sound file ends with its own SHA-256, which the fuzzer cannot guess.
    assert!(cluster::backup::check(b"raftmq backup 1\n".chain(input)).is_err());
});
