//! No pattern makes matching panic or take long, and any text matches itself once it is escaped.

#![no_main]

use commands::glob::matches;

libfuzzer_sys::fuzz_target!(|input: (&[u8], &[u8])| {
    let (pattern, text) = input;
    matches(pattern, text);
    let escaped: Vec<u8> = text.iter().flat_map(|byte| [b'\\', *byte]).collect();
    assert!(matches(&escaped, text));
});
