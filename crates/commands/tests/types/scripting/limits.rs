//! Scripts that would hang a node, exhaust it or crash it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use commands::Watchdog;
use commands::limits::{MAX_CACHED_SCRIPT_BYTES, MAX_CACHED_SCRIPTS, MAX_SCRIPT_BYTES};
use resp::Value;

use super::eval;
use crate::node::Node;

/// Runs `body` after a write, and checks that it is stopped for `cause` and leaves no trace.
#[track_caller]
fn assert_stopped(node: &mut Node, body: &str, cause: &str) {
    let script = format!("redis.call('RPUSH', 'list', 'x') {body}");
    let outcome = node.execute(&[b"EVAL", script.as_bytes(), b"0"]);
    let reply = outcome.reply.unwrap().to_string();
    assert!(reply.starts_with("-ERR") && reply.contains(cause), "{body}: {reply:.200}");
    assert!(!outcome.wrote && !outcome.woke_waiters, "{body}");
    assert_eq!(eval(node, "return redis.call('LLEN', 'list')", &[]), Value::Integer(0));
}

#[test]
fn nothing_outlasts_the_time_limit() {
    let (mut node, looks) = (Node::new(), AtomicU64::new(0));
    let clock = move || Duration::from_millis(20 * looks.fetch_add(1, Ordering::Relaxed));
    node.watchdog = Some(Watchdog::new(clock, Duration::from_secs(2)));
    for body in [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "xpcall(function() while true do end end, function() while true do end end) return 1",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "local function f(n) if n > 0 then for _ = 1, 2 do coroutine.wrap(f)(n - 1) end end end f(50)",
        "while true do redis.pcall('RPUSH', 'list', 'x') end",
        "return pcall(string.find, ('a'):rep(100), ('a*'):rep(50) .. 'b')",
        "return ('a'):rep(100):gsub(('.-'):rep(50) .. 'b', {})",
        "local t = {} t[1], t[2] = t, t return t",
        "local t = {} for i = 1, 9 do t[i] = t end return cmsgpack.pack(t)",
        "local t = {} for _ = 1, 99 do t = {t, t} end return cjson.encode(t)",
        "load(function() return ' ' end)",
    ] {
        assert_stopped(&mut node, body, "ran for more than 2s");
    }
}

#[test]
fn the_scripts_of_a_transaction_share_one_time_limit() {
    let (mut node, looks) = (Node::new(), AtomicU64::new(0));
    let clock = move || Duration::from_millis(100 * looks.fetch_add(1, Ordering::Relaxed));
    node.watchdog = Some(Watchdog::new(clock, Duration::from_secs(2)));
    let script: &[&[u8]] = &[b"EVAL", b"return redis.call('INCR', 'n')", b"0"];
    assert!(node.transact(&[script; 100]).unwrap_err().contains("ran for more than 2s"));
    for count in 1..100 {
        assert_eq!(node.execute(script).reply.unwrap(), Value::Integer(count));
    }
}

#[test]
fn nothing_catches_the_memory_limit() {
    let mut node = Node::new();
    for body in [
        "local s = ('x'):rep(2^20) while true do s = s .. s end",
        "pcall(function() local s = ('x'):rep(2^20) while true do s = s .. s end end) return 1",
        "coroutine.resume(coroutine.create(string.rep), ('x'):rep(2^20), 2^10) return 1",
        "pcall(string.gsub, ('x'):rep(300), '.', ('y'):rep(2^20)) return 1",
    ] {
        assert_stopped(&mut node, body, "of memory");
    }
}

/// Keys whose hashes collide take a table's free places one after another, so they come out in runs.
#[test]
fn long_strings_that_differ_in_few_bytes_do_not_collide() {
    let script = "local jobs, in_runs, last = {}, 0, 0
                  for id = 100, 999 do jobs[('x'):rep(ARGV[1]) .. id .. ('y'):rep(ARGV[2])] = id end
                  for _, id in pairs(jobs) do
                      if math.abs(id - last) == 1 then in_runs = in_runs + 1 end
                      last = id
                  end
                  return in_runs < 300";
    let mut node = Node::new();
    for before in [0, 1, 250, 254, 258, 502, 505] {
        let lengths = [before, 507 - before].map(|it| it.to_string());
        let reply = eval(&mut node, script, &lengths.each_ref().map(String::as_bytes));
        assert_eq!(reply, Value::Integer(1), "{before}");
    }
}

#[test]
fn a_reply_that_is_too_large_drops_the_effects() {
    let body = "local s, t = ('x'):rep(2^20), {} for i = 1, 200 do t[i] = s end return t";
    assert_stopped(&mut Node::new(), body, "would exceed 144 MiB");
}

#[test]
fn depth_and_size_give_errors() {
    let mut node = Node::new();
    for (script, error) in [
        ("local function f() return 1 + f() end f()", "stack overflow"),
        ("local function f() ('a'):gsub('a', f) end f()", "stack overflow"),
        ("local function f() coroutine.wrap(f)() end f()", "stack overflow"),
        ("return unpack({}, -2^31, 2^31 - 1)", "too many results"),
        ("return unpack({}, 0, 2^31 - 1)", "too many results"),
        ("table.insert({}, -2^31, 1)", "out of bounds"),
        ("return ('a'):rep(1e5):find(('a?'):rep(1e5))", "too complex"),
        ("cjson.decode_max_depth(1e9) cjson.decode(('{\"a\":'):rep(1e5))", "too many nested"),
        ("cjson.encode_max_depth(1e9) local t = {} t.t = t cjson.encode(t)", "excessive nesting"),
        ("cmsgpack.unpack(('\\129\\161a'):rep(1e5))", "Too many nested"),
        ("cmsgpack.unpack(('\\161a'):rep(1e4))", "too many values"),
        ("struct.unpack(('c'):rep(1e4), ('a'):rep(1e4))", "too many results"),
    ] {
        let reply = eval(&mut node, script, &[]).to_string();
        assert!(reply.starts_with("-ERR") && reply.contains(error), "{script}: {reply:.200}");
    }
}

#[test]
fn a_command_takes_as_many_words_as_unpack_gives() {
    let script = "local words = {} for i = 1, 7999 do words[i] = 'w' .. i end
                  return redis.call('RPUSH', 'list', unpack(words))";
    assert_eq!(eval(&mut Node::new(), script, &[]), Value::Integer(7999));
}

#[test]
fn eval_keeps_the_newest_scripts_and_those_that_were_loaded() {
    let by_size = MAX_CACHED_SCRIPT_BYTES / MAX_SCRIPT_BYTES as u64;
    for (padding, kept) in [(0, MAX_CACHED_SCRIPTS), (MAX_SCRIPT_BYTES - 100, by_size)] {
        let mut node = Node::new();
        let script = |n| format!("return redis.sha1hex(ARGV[1]) --{n}{}", " ".repeat(padding));
        let mut digests = Vec::new();
        for script in (0..kept + 2).map(script) {
            let Value::Bulk(digest) = eval(&mut node, &script, &[script.as_bytes()]) else {
                panic!("no digest");
            };
            if digests.is_empty() {
                node.execute(&[b"SCRIPT", b"LOAD", script.as_bytes()]);
            }
            digests.push(String::from_utf8(digest).unwrap());
        }
        let known = node.run(&format!("SCRIPT EXISTS {}", digests[..3].join(" ")));
        assert_eq!(known.to_string(), "[1, 0, 1]");
    }
}
