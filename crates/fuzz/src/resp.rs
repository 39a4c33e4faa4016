//! Requests decode the same however the bytes are split, and no bytes make a decoder panic.

#![no_main]

use bytes::{Bytes, BytesMut};
use resp::{Decoder, Requests, Value};

/// The requests' frames, and whether the input then proved malformed.
fn decode(input: &[u8], piece_bytes: usize) -> (Vec<Bytes>, bool) {
    let (mut decoder, mut buffer, mut frames) = (Decoder::default(), BytesMut::new(), Vec::new());
    decoder.set_authenticated(true);
    for piece in input.chunks(piece_bytes) {
        buffer.extend_from_slice(piece);
        loop {
            match decoder.decode(&mut buffer) {
                Ok(Some(request)) => frames.push(request.frame().clone()),
                Ok(None) => break,
                Err(_) => return (frames, true),
            }
        }
    }
    (frames, false)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let whole = decode(input, usize::MAX);
    assert_eq!(whole, decode(input, 1));
    // The executor reads the frames again, with another parser.
    assert_eq!(Requests::new(&whole.0.concat()).count(), whole.0.len());

    if let Ok(Some((value, length))) = Value::decode(input) {
        assert_eq!(Value::decode(&input[..length]), Ok(Some((value, length))));
    }
    resp::parse_integer(input);
    resp::parse_double(input);
});
