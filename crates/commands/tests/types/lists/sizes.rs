//! Huge elements, long lists, and what they put in the log.

use resp::{MAX_ARGUMENT_BYTES, Value};
use store::Effect;

use crate::node::Node;

fn push(node: &mut Node, element: &[u8], copies: usize) {
    let words = [&[&b"RPUSH"[..], b"l"][..], &vec![element; copies]].concat();
    assert!(matches!(node.execute(&words).reply, Ok(Value::Integer(_))));
}

/// The bytes of the effects of `command`, in a batch of its own.
fn logged_bytes(node: &mut Node, command: &str) -> usize {
    node.apply();
    let reply = node.run(command);
    assert!(!matches!(reply, Value::Error(_)), "{reply}");
    let size = |effect: &Effect| match effect {
        Effect::Put { key, value } => key.len() + value.len(),
        Effect::Delete { key } => key.len(),
        Effect::DeleteRange { start, end } => start.len() + end.len(),
    };
    node.seal().iter().map(size).sum()
}

#[test]
fn the_largest_element_moves_whole_and_its_neighbours_do_not_rewrite_it() {
    let (mut node, huge) = (Node::new(), vec![b'x'; MAX_ARGUMENT_BYTES]);
    node.run("RPUSH l first");
    push(&mut node, &huge, 1);
    for command in ["RPUSH l last", "LINSERT l BEFORE last a", "LREM l 0 a", "RPOP l", "LPOP l"] {
        assert!(logged_bytes(&mut node, command) < 200, "{command}");
    }
    let huge = Value::Bulk(huge);
    assert!(node.run("LMOVE l m LEFT LEFT") == huge);
    assert!(node.run("RPOP m") == huge);
}

#[test]
fn a_pop_too_large_to_return_is_refused_and_loses_nothing() {
    let (mut node, large) = (Node::new(), vec![b'x'; 50 << 20]);
    (0..3).for_each(|_| push(&mut node, &large, 1));
    for command in ["LRANGE l 0 -1", "LPOP l 3", "BLMPOP 0 1 l RIGHT COUNT 3"] {
        let Value::Error(message) = node.run(command) else { panic!("{command} succeeded") };
        assert!(message.ends_with(b"ask for less at a time"));
    }
    assert_eq!(node.run("LLEN l"), Value::Integer(3));
}

#[test]
fn a_long_queue_logs_little_more_than_a_short_one() {
    let job = "x".repeat(100);
    let [short, long] = [100, 200_000].map(|len| {
        let mut node = Node::new();
        push(&mut node, job.as_bytes(), len);
        let round = [format!("LPUSH l {job}"), "RPOP l".to_owned()];
        let commands = round.iter().cycle().take(3000);
        commands.map(|command| logged_bytes(&mut node, command)).sum::<usize>()
    });
    assert!(long < short * 5 / 4, "{long} bytes against {short}");
}

#[test]
fn jobs_that_pass_a_stuck_one_leave_nothing_behind() {
    const IN_FLIGHT: usize = 200;
    let (mut node, mut random) = (Node::new(), fastrand::Rng::with_seed(0));
    let mut in_flight = Vec::new();
    node.run("LPUSH l stuck");
    for number in 0..10_000 {
        in_flight.push(format!("{number:0100}"));
        node.run(&format!("LPUSH l {number:0100}"));
        if in_flight.len() > IN_FLIGHT {
            let done = in_flight.swap_remove(random.usize(..IN_FLIGHT));
            assert_eq!(node.run(&format!("LREM l -1 {done}")), Value::Integer(1));
        }
    }
    assert!(node.records() < IN_FLIGHT / 2, "{} records", node.records());
    for done in in_flight {
        node.run(&format!("LREM l -1 {done}"));
    }
    assert_eq!(node.records(), 2, "more than a header and a chunk");
}
