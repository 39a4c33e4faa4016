//! `ACL`, with real Redis as the judge.

use std::collections::BTreeSet;

use testkit::{Client, Redis, Value, ValueExt};

use crate::oracle::{compare, compare_in_both_protocols};
use crate::support::one_node;

#[test]
fn rules_are_read_and_shown_as_redis_does() {
    compare_in_both_protocols(
        r#"
        ACL WHOAMI
        ACL LIST
        ACL GETUSER default
        ACL GETUSER nobody
        ACL SETUSER a
        ACL GETUSER a
        ACL SETUSER a ON >p >q <p ~x* %R~y %W~y %W~z %rw~q &c* &c* +get +@list -lpop +config|get
        ACL SETUSER a +select|0 (+set ~s) "( %R~t" "+get)" () skip-sanitize-payload
        ACL GETUSER a
        ACL LIST
        ACL SETUSER a -config +get -@list +SELECT|A +@LIST clearselectors nopass
        ACL LIST
        ACL SETUSER a reset %RW~* ~x ~ & ""
        ACL LIST
        ACL SETUSER a resetkeys resetchannels allkeys ~x
        ACL SETUSER a allchannels &x
        ACL SETUSER a on %~x
        ACL SETUSER a %RR~x
        ACL SETUSER a "~a b"
        ACL SETUSER a "&a b"
        ACL SETUSER "a b"
        ACL SETUSER a <nope
        ACL SETUSER a #abc
        ACL SETUSER a +nope
        ACL SETUSER a +@nope
        ACL SETUSER a +config|nope
        ACL SETUSER a +config|get|x
        ACL SETUSER a +config|
        ACL SETUSER a +get|a|b
        ACL SETUSER a -get|x
        ACL SETUSER a (+get ~x
        ACL SETUSER a (on)
        ACL SETUSER a ((+get))
        ACL SETUSER b bogus
        ACL LIST
        ACL USERS
        ACL DRYRUN a nope
        ACL DRYRUN a get
        ACL DRYRUN a config nope
        ACL DRYRUN b get k
        ACL CAT
        ACL CAT nope
        ACL CAT a b
        ACL GENPASS 0
        ACL GENPASS x
        ACL GENPASS 1 2
        CLIENT KILL USER nobody
        CLIENT KILL USER a
        ACL DELUSER a default
        ACL DELUSER a a b
        "#,
    );
}

#[test]
fn commands_are_refused_as_redis_refuses_them() {
    compare_in_both_protocols(
        r#"
        ACL SETUSER u reset on >pw +@all -del -ping -info ~k* %R~r* %W~w* &c*
        AUTH u wrong
        AUTH pw
        AUTH u pw
        ACL WHOAMI
        DEL k
        PING
        GET other
        SET w v
        SET w v GET
        GET w
        STRLEN w
        SET r v
        BLPOP k other 0
        XREAD BLOCK 0 STREAMS other $
        XREADGROUP COUNT 1 GROUP streams k STREAMS other >
        WATCH other
        PUBLISH c1 m
        SPUBLISH c1 m
        PUBLISH other m
        SUBSCRIBE c1 other
        PSUBSCRIBE c1*
        SORT k BY nosort
        SORT k BY other*
        SORT_RO k GET other*
        SORT k STORE r
        EVAL "return 1" 1 r
        EVAL_RO "return 1" 1 r
        EVAL "return redis.call('del', 'k')" 0
        EVAL "return redis.pcall('get', 'other')" 0
        EVAL_RO "return redis.pcall('get', 'other')" 0
        EVAL "return redis.pcall('publish', 'other', 'm')" 0
        EVAL "return redis.pcall('ping')" 0
        EVAL "return redis.pcall('sort', 'k', 'get', 'other*')" 0
        EVAL "return redis.pcall('acl', 'setuser', 'u', 'allkeys')" 0
        EVAL "return {redis.acl_check_cmd('get', 'k'), redis.acl_check_cmd('get', 'w')}" 0
        EVAL "return redis.acl_check_cmd('get')" 0
        MULTI
        SET k v
        GET other
        EXEC
        EXISTS k
        ACL SETUSER u off -exec
        MULTI
        EXEC
        AUTH u pw
        RESET
        ACL WHOAMI
        "#,
    );
}

/// Every command that both have, by its name, with enough words to be well formed.
fn samples(ours: &mut Client, theirs: &mut Client) -> Vec<String> {
    let names = ours.run("COMMAND LIST");
    let sample = |name: &Value| {
        let info = theirs.call(&["COMMAND", "INFO", name.text()]);
        let Value::Array(info) = &info.items()[0] else { return None };
        let mut words: Vec<&str> = name.text().split('|').collect();
        let arity = info[1].integer().unsigned_abs() as usize;
        // It is a key, and also the count of the keys after it.
        words.resize(arity.max(words.len()), "1");
        let is_container = !info[9].items().is_empty();
        (!is_container && !name.text().starts_with("xread")).then(|| words.join(" "))
    };
    names.items().iter().filter_map(sample).collect()
}

#[test]
fn each_command_needs_what_it_needs_in_redis() {
    let (cluster, redis) = (one_node(), Redis::start());
    let (mut ours, mut theirs) = (cluster.client(0), redis.client());
    let mut samples = samples(&mut ours, &mut theirs);
    for name in ["rename", "renamenx", "copy", "rpoplpush", "sunionstore", "sdiffstore", "lcs"] {
        samples.push(format!("{name} 1 2"));
    }
    samples.extend(
        ["xread streams 1 0", "xreadgroup group g c streams 1 0", "zunionstore 1 1 2"]
            .into_iter()
            .chain(["zrangestore 1 2 0 0", "lmove 1 2 left left", "smove 1 2 m", "sort 1 store 2"])
            .map(str::to_owned),
    );
    assert!(samples.len() > 200);

    let mut differences = BTreeSet::new();
    let keys = ["", "%R~*", "%W~*", "%R~1 %W~2 &1", "%W~1 %R~2", "~1 %W~2", "~1 %R~2"];
    for rules in keys.map(|keys| format!("+@all {keys}")) {
        compare(&mut ours, &mut theirs, &format!("ACL SETUSER u reset {rules}"));
        let lines = samples.iter().map(|sample| format!("ACL DRYRUN u {sample}"));
        let commands: Vec<Vec<_>> =
            lines.map(|line| line.split(' ').map(str::to_owned).collect()).collect();
        let replies = ours.pipeline(&commands).into_iter().zip(theirs.pipeline(&commands));
        for (sample, (our, their)) in samples.iter().zip(replies).filter(|(_, (a, b))| a != b) {
            differences.insert(format!("{sample} with {rules}: {our}, not {their}"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
