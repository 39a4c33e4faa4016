//! Two shards give the replies of a Redis Cluster of two masters.

use testkit::{Client, Protocol, RedisCluster, Shards, ValueExt};

use crate::BINARY;

/// The slots of `b`, `c` and `f` are the first shard's, and those of `a` and `d` the second's. A semicolon
/// separates commands, and an underscore stands for a space within a word.
const SCRIPT: &str = "
    SET b 1; GET b; SET a 1; GET a; MSET b 1 c 2; MSET b 1 a 2; MSET a 1 d 2; MSET {b}1 1 {b}2 2; MGET b {b}1
    GET; GET a b; SET a 1 BAD; NOSUCH a; DEL b c; EXISTS b {b}1 {b}2; RENAME b c; RENAME b {b}3; COPY {b}1 {b}4
    COPY {b}1 {b}5 DB 0; COPY {b}1 {b}6 DB 1; MOVE {b}1 1; MOVE {b}1 0; SWAPDB 0 1; SELECT 0; SELECT 1; SELECT x
    SELECT 99; DBSIZE; BLPOP b c 1; BLPOP a 1; LMOVE b c LEFT LEFT; XREAD STREAMS b c 0 0; XREAD STREAMS a 0
    XADD c 1-1 f v; XGROUP CREATE c g 0; XGROUP CREATE a g 0; XINFO GROUPS a; XREADGROUP GROUP g w STREAMS c >
    ZUNIONSTORE f 1 b; ZUNIONSTORE {f}1 1 f; LMPOP 2 b c LEFT; TYPE a; SINTERCARD 2 b c
    RPUSH f 2 1; MSET {f}1 x {f}2 y; SORT f BY {f}* ALPHA; SORT f BY w*; SORT f BY nosort; SORT f GET {f}*
    SORT f GET w*; SORT f GET #; SORT f STORE b; SORT f BY {b}*; SORT f BY *{f}; SORT f GET plain
    MULTI; SET {b}1 2; SET {b}2 3; EXEC; MULTI; SET b 1; SET c 1; EXEC; MULTI; SET b 1; SET a 1; EXEC
    MULTI; MSET b 1 c 1; EXEC; MULTI; PING; EXEC; MULTI; SELECT 1; EXEC; MULTI; SET a 1; DISCARD
    WATCH a; WATCH b c; WATCH b; MULTI; GET b; EXEC
    EVAL return_1 1 a; EVAL return_1 2 b c; EVAL return_1 0; EVAL return_redis.call('GET','{b}1') 1 b
    EVAL return_redis.call('GET','{b}1') 0; EVAL return_redis.pcall('GET','a') 1 b
    EVAL return_redis.pcall('GET','a') 0; EVAL return_redis.pcall('MGET','b','c') 0
    EVAL return_redis.pcall('SELECT',1) 0
    SPUBLISH b x; SPUBLISH a x; SSUBSCRIBE a; SSUBSCRIBE b c; PUBLISH a x; PUBSUB SHARDNUMSUB b a
    READONLY; GET a; READWRITE; ASKING; GET a; CONFIG GET cluster-enabled; INFO cluster
    CLUSTER KEYSLOT 123456789; CLUSTER KEYSLOT {}a; CLUSTER KEYSLOT a{}{b}; CLUSTER KEYSLOT {{a}}; CLUSTER KEYSLOT }{a
    CLUSTER COUNTKEYSINSLOT 3300; CLUSTER COUNTKEYSINSLOT 16000; CLUSTER COUNTKEYSINSLOT 16384
    CLUSTER COUNTKEYSINSLOT x; CLUSTER GETKEYSINSLOT 7365 9; CLUSTER GETKEYSINSLOT 7365 0
    CLUSTER GETKEYSINSLOT 7365 -1; CLUSTER GETKEYSINSLOT -1 1; CLUSTER REPLICAS nobody; CLUSTER; CLUSTER NOSUCH
    FLUSHALL; DBSIZE";

#[test]
fn commands_get_the_same_replies() {
    let (redis, shards) = (&RedisCluster::start(8192, &[]).masters, Shards::start(BINARY, 2, 1));
    let others =
        [redis[1].address(), shards.clusters[1].nodes[0].address()].map(|it| it.to_string());
    let mut differences = Vec::new();
    for protocol in [Protocol::Resp2, Protocol::Resp3] {
        let mut clients =
            [redis[0].client(), shards.client(0)].map(|client| client.speaking(protocol));
        for line in SCRIPT.split(['\n', ';']).map(str::trim).filter(|line| !line.is_empty()) {
            let words = Vec::from_iter(line.split(' ').map(|word| word.replace('_', " ")));
            let [theirs, ours] = [0, 1]
                .map(|side| clients[side].call(&words).to_string().replace(&others[side], "other"));
            differences.extend(
                (theirs != ours).then(|| format!("{line}\n  Redis  {theirs}\n  raftmq {ours}")),
            );
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));

    // Ids and ports differ, so the listings are compared without digits.
    let shape = |client: &mut Client, line: &str| {
        let text = client.run(line).to_string();
        let words = text.split_inclusive(|it: char| !it.is_ascii_alphanumeric());
        Vec::from_iter(words.map(|word| if word.contains(char::is_numeric) { "#" } else { word }))
            .concat()
    };
    for line in ["CLUSTER SLOTS", "CLUSTER SHARDS", "CLUSTER MYID", "CLUSTER MYSHARDID"] {
        let [mut theirs, mut ours] =
            [redis[0].client(), shards.client(0)].map(|it| it.speaking(Protocol::Resp3));
        assert_eq!(shape(&mut ours, line), shape(&mut theirs, line), "{line}");
    }
    assert_eq!(shards.client(0).run("HELLO").field("mode").text(), "cluster");
}
