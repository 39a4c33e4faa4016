//! Records that break an invariant, as a bug would leave them on every node.
//!
//! The node's helpers panic on an error that would stop a real one.

use bytes::Bytes;
use commands::acl::{Caller, Principal};
use commands::{Millis, inconsistency};
use resp::{Protocol, Reply, Value};
use store::{Effect, Key, layout};

use crate::node::{Node, items};

const ERROR: &str = "ERR a stored record is inconsistent";
const GARBAGE: &[u8] = &[0xff; 3];
/// Where a header's own part begins, in a key with no timer and no fields that expire.
const FIXED_HEADER_BYTES: usize = 17;

fn node_after(lines: &[&str]) -> Node {
    let mut node = Node::new();
    for line in lines {
        let reply = node.run(line);
        assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
    }
    node
}

/// The records of one section of the databases, as `layout` names them.
fn section(node: &mut Node, letter: u8) -> Vec<(Bytes, Bytes)> {
    let is_in = |key: &[u8]| key[0] == b'd' && key[layout::contents(0).len()] == letter;
    node.dump().into_iter().filter(|(key, _)| is_in(key)).collect()
}

fn header(node: &mut Node, name: &str) -> (Bytes, Bytes) {
    let name_at = layout::header(0, 0, None, b"").len();
    section(node, b'h').into_iter().find(|(key, _)| key[name_at..] == *name.as_bytes()).unwrap()
}

fn spoil_header(node: &mut Node, name: &str) {
    let (key, _) = header(node, name);
    node.tamper(Effect::put(&key, GARBAGE));
}

#[track_caller]
fn assert_replies(node: &mut Node, line: &str, expected: &str) {
    let reply = node.run(line).to_string();
    assert!(reply.trim_start_matches('-').starts_with(expected), "{line}: {reply}");
}

/// Sweeps at `now`, and checks that the sweep does not ask to be run again at once.
#[track_caller]
fn sweep_at(node: &mut Node, now: u64) -> Option<u64> {
    node.now = Millis(now);
    let next = node.sweep(1000).next;
    assert!(next.is_none_or(|next| next >= now), "{next:?} is still due at {now}");
    next
}

#[test]
fn a_command_is_undone_with_its_transaction_or_script_and_counted() {
    let mut node = node_after(&["RPUSH bad a", "RPUSH good a"]);
    spoil_header(&mut node, "bad");
    let (records, counted) = (node.dump(), inconsistency::count());

    for line in ["LLEN bad", "MSET new 1 bad 1", "LMOVE good bad LEFT LEFT", "BLPOP bad 0"] {
        assert_replies(&mut node, line, ERROR);
    }
    let script = b"redis.call('LPOP', 'good') redis.pcall('RPUSH', 'bad', 'a') return 1";
    let reply = node.execute(&[b"EVAL", script, b"0"]).reply.unwrap();
    assert!(reply.to_string().contains(ERROR), "{reply}");
    let aborted = node.transact(&[&[b"LPOP", b"good"], &[b"RPUSH", b"bad", b"a"]]);
    assert!(aborted.unwrap_err().starts_with(ERROR));

    assert_eq!(node.dump(), records);
    assert!(inconsistency::count() >= counted + 6);
}

#[test]
fn a_key_without_a_readable_header_can_be_listed_watched_and_deleted() {
    let mut node = node_after(&["RPUSH bad a", "PEXPIRE bad 500", "RPUSH good a"]);
    spoil_header(&mut node, "bad");
    assert_eq!(items(&node.run("KEYS *")).len(), 2);
    assert_eq!(items(&items(&node.run("SCAN 0"))[1]).len(), 2);
    assert_replies(&mut node, "SCAN 0 TYPE list", r#"["0", ["good"]]"#);
    let (listed, _) = node.queues(10);
    assert_eq!(listed.queues.iter().map(|it| &it.name).collect::<Vec<_>>(), ["good"]);
    assert!(node.with_context(|ctx| commands::key_identity(ctx, b"bad")).unwrap().is_some());

    assert_replies(&mut node, "UNLINK bad", "1");
    assert_replies(&mut node, "DBSIZE", "1");
    assert_eq!(section(&mut node, b'q').len(), 1);
    assert_replies(&mut node, "SET bad again", "+OK");
    assert_eq!(sweep_at(&mut node, 1_001_000), None);
    assert_replies(&mut node, "GET bad", r#""again""#);
}

#[test]
fn a_deadline_without_its_key_is_dropped() {
    let mut node = node_after(&["SET gone 1 PX 100", "SET later 1 PX 200"]);
    let (key, _) = header(&mut node, "gone");
    node.tamper(Effect::delete(&key));
    assert_eq!(sweep_at(&mut node, 1_001_000), None);
    assert_eq!((section(&mut node, b'h'), section(&mut node, b'x')), (vec![], vec![]));
}

#[test]
fn a_key_whose_deadline_is_not_the_one_in_the_index_still_expires() {
    let mut node = node_after(&["SET k 1 PX 5000"]);
    let (key, with_later_deadline) = header(&mut node, "k");
    node.run("PEXPIRE k 100");
    node.tamper(Effect::put(&key, with_later_deadline));
    assert_eq!(sweep_at(&mut node, 1_001_000), Some(1_005_000));
    sweep_at(&mut node, 1_006_000);
    assert_replies(&mut node, "DBSIZE", "0");
}

#[test]
fn what_fails_in_the_sweep_is_put_off_while_the_rest_goes_on() {
    for setup in [
        ["SET bad 1", "PEXPIRE bad 100"],
        ["HSET bad a 1 b 2", "HPEXPIRE bad 100 FIELDS 1 a"],
        ["XADD bad * n 1", "MQ.SCHEDULE bad AT 1000100 n 2"],
    ] {
        let mut node = node_after(&[setup[0], setup[1], "SET good 1 PX 200"]);
        let (key, sound) = header(&mut node, "bad");
        // The string loses its whole header, and the others only their own part of it.
        let kept = if setup[0].starts_with("SET") { 0 } else { sound.len() - 1 };
        node.tamper(Effect::put(&key, [&sound[..kept], GARBAGE].concat()));

        assert_eq!(sweep_at(&mut node, 1_001_000), Some(1_011_000), "{setup:?}");
        assert_replies(&mut node, "DBSIZE", "1");
        node.run("SET good 1 PX 200");
        assert_eq!(sweep_at(&mut node, 1_002_000), Some(1_011_000));
        assert_replies(&mut node, "DBSIZE", "1");
        assert_eq!(sweep_at(&mut node, 1_011_000), Some(1_021_000));

        node.tamper(Effect::put(&key, sound));
        node.now = Millis(1_021_000);
        let retried = node.sweep(1000);
        assert!(retried.wrote && retried.next.is_none(), "{setup:?}");
    }
}

#[test]
fn a_consumer_that_leaves_an_inconsistent_stream_stops_nothing() {
    let mut node = node_after(&["XGROUP CREATE bad g $ MKSTREAM"]);
    let words = "XREADGROUP GROUP g ann BLOCK 0 STREAMS bad >".split(' ').map(str::as_bytes);
    let wait = node.execute(&words.collect::<Vec<_>>()).reply.unwrap_err();
    let consumer = wait.consumer.as_ref().unwrap();
    node.blocked_consumers.block(0, &wait.keys, consumer);
    spoil_header(&mut node, "bad");

    let reply = node.retry(&wait.retry.arguments()).reply.unwrap();
    assert!(reply.to_string().contains(ERROR), "{reply}");
    node.blocked_consumers.unblock(0, &wait.keys, consumer, false);
    assert_eq!(sweep_at(&mut node, 1_001_000), None);
}

#[test]
fn the_sweep_and_del_get_past_a_page_of_the_index_of_deadlines() {
    let mut node = Node::new();
    (1..=200).for_each(|n| drop(node.run(&format!("SET k{n} 1 PX {n}"))));
    let pages = section(&mut node, b'x');
    let (first_leaf, _) =
        pages.iter().find(|(_, page)| page.windows(3).any(|it| it == b"\x02k1")).unwrap();
    node.tamper(Effect::put(first_leaf, GARBAGE));

    assert_replies(&mut node, "PERSIST k1", ERROR);
    assert_replies(&mut node, "DEL k1", "1");
    sweep_at(&mut node, 1_001_000);
    let Value::Integer(left) = node.run("DBSIZE") else { panic!("no count") };
    assert!((1..60).contains(&left), "{left}");
    assert_replies(&mut node, "FLUSHDB", "+OK");
    assert_eq!(node.records(), 0);
}

#[test]
fn flushdb_clears_what_del_must_leave() {
    let mut node = node_after(&["XADD bad * n 1"]);
    spoil_header(&mut node, "bad");
    assert_replies(&mut node, "DEL bad", "1");
    assert!(node.records() > 0);
    node.run("FLUSHDB");
    assert_eq!(node.records(), 0);
}

#[test]
fn a_database_a_setting_or_a_user_that_cannot_be_read_can_be_set_anew() {
    let mut node = node_after(&["SET k 1 PX 100", "ACL SETUSER ann on nopass +@all ~*"]);
    node.tamper(Effect::put(&layout::database(0), GARBAGE));
    assert_replies(&mut node, "GET k", ERROR);
    sweep_at(&mut node, 1_001_000);
    assert_eq!(node.queues(10).0.queues, []);
    assert_replies(&mut node, "FLUSHDB", "+OK");

    node.tamper(Effect::put(&layout::notifications(), GARBAGE));
    assert_replies(&mut node, "SET k 1", ERROR);
    assert_replies(&mut node, "CONFIG SET notify-keyspace-events Ex", "+OK");
    assert_replies(&mut node, "SET k 1", "+OK");

    node.tamper(Effect::put(&layout::users().tail(b"default"), GARBAGE));
    let mut default = Caller::default();
    default.name = "default".into();
    let get = |node: &mut Node| {
        let mut reply = Reply::new(Protocol::Resp2);
        node.with_context(|ctx| {
            ctx.set_principal(&Principal::from(&default)).unwrap();
            let _ = ctx.execute(&[b"GET", b"k"], &mut reply).unwrap();
        });
        reply.into_bytes()
    };
    assert!(get(&mut node).starts_with(b"-NOPERM"));
    assert_replies(&mut node, "ACL SETUSER default reset on nopass ~* +@all", "+OK");
    assert_eq!(get(&mut node), "$1\r\n1\r\n");
}

const USES: &str = "GET t, LRANGE l 0 -1, LINDEX l 3, LPOP l, RPOP l 5, HGETALL h, HRANDFIELD h, \
    HRANDFIELD h 9, HRANDFIELD h -9, SMEMBERS s, SRANDMEMBER s 9, SPOP s 9, ZRANGE z 0 -1, \
    ZRANDMEMBER z, ZPOPMIN z, XRANGE x - +, XINFO STREAM x FULL, XPENDING x g";

/// Spoils each record of a key of every type in turn, in several ways.
#[test]
fn no_spoiled_record_stops_the_node_or_keeps_its_key_from_being_deleted() {
    let many = |word: &str| {
        (0..140).map(|n| word.replace('#', &n.to_string())).collect::<Vec<_>>().join(" ")
    };
    let long = "v".repeat(5000);
    let mut node = node_after(&[
        &format!("SET t {long} PX 100"),
        &format!("RPUSH l {} {long}", many("item#")),
        &format!("HSET h f {long} g 1 i 2"),
        "HPEXPIRE h 100 FIELDS 2 f g",
        &format!("SADD s a {long}"),
        &format!("ZADD z 1 a 2 {long}"),
        &format!("XADD x 1-1 n {long}"),
        "XADD x 2-1 n 2",
        "XGROUP CREATE x g 0",
        "MQ.POLICY x g ACKWAIT 100 MAXDELIVER 1 DEADLETTER dead CONSUMERTTL 100",
        "XREADGROUP GROUP g ann STREAMS x >",
        "MQ.SCHEDULE x AT 1000100 n 3",
    ]);
    let records = node.dump();
    for (key, value) in records.iter().filter(|(key, _)| key[0] == b'd') {
        let zeroed = vec![0; value.len()];
        let cut = value.slice(..value.len().min(FIXED_HEADER_BYTES).min(value.len() / 2 + 8));
        let spoiled = [Effect::put(key, GARBAGE), Effect::put(key, zeroed), Effect::put(key, cut)];
        for effect in spoiled.into_iter().chain([Effect::delete(key)]) {
            let (start, end) = (Bytes::new(), Bytes::copy_from_slice(&Key::default().byte(0xff)));
            node.tamper(Effect::DeleteRange { start, end });
            records.iter().for_each(|(key, value)| node.tamper(Effect::put(key, value.clone())));
            node.tamper(effect);
            node.now = Millis(1_000_000);

            // The node checks that each gives exactly one reply.
            for line in USES.split(", ") {
                node.run(line);
            }
            node.queues(10);
            sweep_at(&mut node, 1_001_000);
            let deleted = node.run("DEL t l h s z x dead");
            assert!(matches!(deleted, Value::Integer(_)), "{key:?}: {deleted}");
            assert_replies(&mut node, "KEYS *", "[]");
        }
    }
}
