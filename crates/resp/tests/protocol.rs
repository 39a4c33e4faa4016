#![allow(clippy::unwrap_used)]

use bytes::BytesMut;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use resp::{Decoder, MAX_ARGUMENT_BYTES, Protocol, ProtocolError, Reply, Request, Value};

type Words = Vec<Vec<u8>>;

/// Feeds `input` to a decoder `step` bytes at a time.
fn decode(input: &[u8], step: usize) -> (Vec<Words>, Option<ProtocolError>) {
    let (mut decoder, mut buffer, mut found) = (Decoder::default(), BytesMut::new(), Vec::new());
    for piece in input.chunks(step) {
        buffer.extend_from_slice(piece);
        loop {
            match decoder.decode(&mut buffer) {
                Ok(Some(request)) => {
                    found.push(request.arguments().iter().map(|word| word.to_vec()).collect());
                }
                Ok(None) => break,
                Err(error) => return (found, Some(error)),
            }
        }
    }
    (found, None)
}

fn words(text: &[&str]) -> Words {
    text.iter().map(|word| word.as_bytes().to_vec()).collect()
}

#[test]
fn inline_commands_follow_redis_quoting() {
    for (line, expected) in [
        ("  ping \t\r\n", vec!["ping"]),
        ("\r\n\nECHO a\"b c\"\n", vec!["ECHO", "ab c"]),
        ("ECHO \"a\\x41\\n\\q\\xzz\" ''\n", vec!["ECHO", "aA\nqxzz", ""]),
        ("ECHO 'a\\'b\\n'\r\n", vec!["ECHO", "a'b\\n"]),
        ("*0\r\n*-5\r\nPING\r\n", vec!["PING"]),
    ] {
        assert_eq!(decode(line.as_bytes(), 100), (vec![words(&expected)], None), "{line:?}");
    }
}

#[test]
fn malformed_input_gets_the_error_that_redis_gives() {
    let long = "1".repeat(70_000);
    for (input, expected) in [
        ("*x\r\n", "invalid multibulk length"),
        ("*+1\r\n", "invalid multibulk length"),
        ("*3000000000\r\n", "invalid multibulk length"),
        ("*1\r\nfoo\r\n", "expected '$', got 'f'"),
        ("*1\r\n$-1\r\n", "invalid bulk length"),
        ("*1\r\n$04\r\n", "invalid bulk length"),
        ("*1\r\n$600000000\r\n", "invalid bulk length"),
        ("ECHO \"a\"b\r\n", "unbalanced quotes in request"),
        ("ECHO 'a\r\n", "unbalanced quotes in request"),
        (&long, "too big inline request"),
        (&format!("*{long}"), "too big mbulk count string"),
        (&format!("*1\r\n${long}"), "too big bulk count string"),
    ] {
        let error = decode(input.as_bytes(), 4096).1.unwrap();
        assert_eq!(error.to_string(), format!("ERR Protocol error: {expected}"));
    }
}

#[test]
fn a_large_argument_is_judged_by_its_header_alone() {
    let announce = |bytes: usize| decode(format!("*1\r\n${bytes}\r\n").as_bytes(), 100).1;
    assert_eq!(announce(MAX_ARGUMENT_BYTES), None);
    assert_eq!(announce(MAX_ARGUMENT_BYTES + 1), Some(ProtocolError::TooLarge));
}

#[test]
fn arguments_count_together_against_the_request_limit() {
    let half = vec![0; 33 << 20];
    let request = Request::new(&[&half, &half]);
    assert_eq!(decode(&request.frame()[..34 << 20], 1 << 20).1, Some(ProtocolError::TooLarge));
}

#[test]
fn an_unauthenticated_client_may_only_send_small_requests() {
    for (input, expected) in [
        ("*11\r\n", ProtocolError::UnauthenticatedArrayLength),
        ("*1\r\n$16385\r\n", ProtocolError::UnauthenticatedBulkLength),
    ] {
        let mut decoder = Decoder::default();
        decoder.set_authenticated(false);
        assert_eq!(decoder.decode(&mut BytesMut::from(input)), Err(expected));
    }
}

#[test]
fn replies_take_the_form_of_the_protocol() {
    for (protocol, expected) in [
        (Protocol::Resp2, r#"[[+a, -1], [(nil)], (nil array), "t", -ERR x  y]"#),
        (Protocol::Resp3, r#"[{+a: -1}, ~[null], null, ="txt:t", -ERR x  y]"#),
    ] {
        let mut reply = Reply::new(protocol);
        let array = reply.open_array();
        reply.map(1);
        reply.simple("a");
        reply.integer(-1);
        reply.set(1);
        reply.null();
        reply.null_array();
        reply.verbatim("t");
        reply.error("ERR x\r\ny");
        reply.close_array(array, 5);

        let (value, length) = Value::decode(reply.as_bytes()).unwrap().unwrap();
        assert_eq!((value.to_string().as_str(), length), (expected, reply.len()));
        for cut in 0..length {
            assert_eq!(Value::decode(&reply.as_bytes()[..cut]), Ok(None));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn requests_survive_any_split(
        commands in vec(vec(vec(any::<u8>(), 0..40), 1..6), 0..6),
        step in 1..50usize,
    ) {
        let input: Vec<u8> =
            commands.iter().flat_map(|words| Request::new(words).frame().to_vec()).collect();
        prop_assert_eq!(decode(&input, step), (commands, None));
    }

    #[test]
    fn noise_decodes_the_same_however_it_is_split(
        noise in "([*$][-012]{1,2}\r\n|[a\"'\\\\ \r\n]){0,30}",
        step in 1..9usize,
    ) {
        let whole = decode(noise.as_bytes(), 1000);
        prop_assert!(whole.0.iter().all(|words| !words.is_empty()));
        prop_assert_eq!(decode(noise.as_bytes(), step), whole);
    }

    #[test]
    fn an_integer_has_exactly_one_spelling(
        text in "[-+ ]?[0-9]{0,20}|-?922337203685477580[6-9]",
    ) {
        let expected = text.parse::<i64>().ok().filter(|number| number.to_string() == text);
        prop_assert_eq!(resp::parse_integer(text.as_bytes()), expected);
    }
}
