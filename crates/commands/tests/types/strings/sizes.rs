//! Strings that are too long for a script.

use fastrand::Rng;
use resp::Value;

use crate::node::Node;

#[test]
fn random_edits_across_chunks_match_a_vector() {
    let (mut node, mut random, mut model) = (Node::new(), Rng::with_seed(0), Vec::new());
    for step in 0..400 {
        let most = random.choice([20, 3000, 40_000]).unwrap();
        let bytes: Vec<u8> = (0..random.usize(1..most)).map(|it| (it + step) as u8).collect();
        let offset = random.usize(..model.len() + most);
        match random.u8(..4) {
            0 => {
                node.execute(&[b"SET", b"s", &bytes]);
                model = bytes;
            }
            1 => {
                node.execute(&[b"APPEND", b"s", &bytes]);
                model.extend(bytes);
            }
            _ => {
                node.execute(&[b"SETRANGE", b"s", offset.to_string().as_bytes(), &bytes]);
                model.resize(model.len().max(offset + bytes.len()), 0);
                model[offset..][..bytes.len()].copy_from_slice(&bytes);
            }
        }
        if random.bool() {
            node.apply();
        }
        let first = random.usize(..model.len());
        let last = random.usize(first..model.len());
        let part = node.run(&format!("GETRANGE s {first} {last}"));
        assert!(part == Value::Bulk(model[first..=last].to_vec()), "step {step}");
        assert!(node.run("GET s") == Value::Bulk(model.clone()), "step {step}");
    }
    node.run("SET s short");
    assert_eq!(node.records(), 1);
}

#[test]
fn commands_about_a_long_string_read_only_what_they_need() {
    let mut node = Node::new();
    node.execute(&[b"SET", b"s", &vec![b'x'; 1 << 20]]);
    for line in ["TYPE s", "STRLEN s", "EXPIRE s 9", "SCAN 0", "INCR s", "SET s 1 IFEQ x"] {
        assert!(bytes_read(&mut node, line) < 200, "{line}");
    }
    for line in ["APPEND s x", "SETRANGE s 99999 x", "GETRANGE s 500000 500009"] {
        assert!(bytes_read(&mut node, line) < 17 << 10, "{line}");
    }
}

fn bytes_read(node: &mut Node, line: &str) -> usize {
    node.apply();
    let words: Vec<_> = line.split(' ').map(str::as_bytes).collect();
    node.execute(&words).reads.bytes
}
