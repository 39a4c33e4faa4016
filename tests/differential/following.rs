//! The random commands as the live load of `raftmq import --follow`. After each case, raftmq must
//! hold what a real replica of the same server holds. The case's dump file must import too.

use testkit::{Client, Cluster, Contents, Importer, Redis, ValueExt, raftmq_command, wait_until};

use crate::case::{Case, Command, words};
use crate::families;

const BINARY: &str = env!("CARGO_BIN_EXE_raftmq");
const DEFAULT_CASES: u64 = 6;
const STEPS_PER_COMPARISON: usize = 50;
const SETTINGS: [&str; 6] =
    ["--repl-diskless-sync-delay", "0", "--repl-backlog-size", "64mb", "--hz", "500"];

/// A command whose line `is_avoided` is not sent. The `ignored` aspects are those that
/// this version does not replicate, show or bound as Redis 8.8 does.
fn follow(start: impl Fn(&[&str]) -> Redis, is_avoided: fn(&str) -> bool, ignored: &[&str]) {
    let (redis, cluster) = (start(&SETTINGS), Cluster::start(BINARY, 1));
    let second = Cluster::start(BINARY, 1);
    let port = redis.address().port().to_string();
    let replica = start(&["--replicaof", "127.0.0.1", &port]);
    let (mut admin, mut target, mut oracle) = (redis.client(), cluster.client(0), replica.client());
    wait_until("the replica is attached", || {
        oracle.info("replication")["master_link_status"] == "up"
    });
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());

    let first = testkit::number_from_env("RAFTMQ_DIFFERENTIAL_SEED");
    let cases = testkit::number_from_env("RAFTMQ_DIFFERENTIAL_CASES").or(first.and(Some(1)));
    let mut has_compared = false;
    for seed in (first.unwrap_or(0)..).take(cases.unwrap_or(DEFAULT_CASES) as usize) {
        println!("RAFTMQ_DIFFERENTIAL_SEED={seed}");
        let (case, mut source) = (Case::generate(seed, families(false)), redis.client());
        source.pipeline(&[&["FLUSHALL"][..], &["FUNCTION", "FLUSH"]]);
        for steps in case.steps.chunks(STEPS_PER_COMPARISON) {
            let commands = steps.iter().flat_map(|step| step.commands());
            let commands = commands.filter(|it| !is_avoided(&it.join(" ")));
            source.pipeline(&commands.flat_map(for_any_server).collect::<Vec<_>>());
            catch_up(&mut admin, [&mut target, &mut oracle]);
            let output = importer.process.output();
            assert!(!output.contains("Not carried"), "{output}");
            let expected = Contents::of(&mut oracle);
            expected.assert_same(&Contents::of(&mut target), ignored);
            has_compared |= !expected.is_empty();
        }
        admin.run("SAVE").text();
        let mut import = raftmq_command(BINARY);
        import.args(["import", "--overwrite", "--prune", "--yes"]).arg(redis.dump_file());
        second.client(0).run("FUNCTION FLUSH");
        let output =
            import.arg(format!("redis://{}", second.nodes[0].address())).output().expect("it runs");
        let output = String::from_utf8_lossy(&output.stdout);
        let mut problems = output.lines().filter(|line| line.starts_with("Not carried"));
        assert!(problems.all(|line| line.ends_with("idempotent messages")), "{output}");
        Contents::of(&mut admin).assert_same(&Contents::of(&mut second.client(0)), ignored);
    }
    importer.finish();
    assert!(has_compared);
}

/// The generators avoid only what hangs Redis 8.8. So a command that could wait goes in a
/// transaction, and some that write nothing are left out.
fn for_any_server(command: &Command) -> Vec<Command> {
    let name = command[0].to_uppercase();
    let is_useless = name.contains("RAND") || name.ends_with("SUBSCRIBE") || name == "ACL";
    let may_wait = ["BL", "BR", "BZ"].iter().any(|start| name.starts_with(start))
        || command.iter().any(|word| word.eq_ignore_ascii_case("BLOCK"));
    match (is_useless, may_wait) {
        (true, _) => Vec::new(),
        (_, true) => vec![words("MULTI"), command.clone(), words("EXEC")],
        _ => vec![command.clone()],
    }
}

fn catch_up(source: &mut Client, followers: [&mut Client; 2]) {
    source.run("SELECT 9");
    let mark = fastrand::u64(..).to_string();
    source.call(&["SET", "mark", &mark]).text();
    for follower in followers {
        follower.run("SELECT 9");
        wait_until("a follower has caught up", || {
            let found = follower.run("GET mark");
            !found.is_null() && found.text() == mark
        });
    }
}

fn in_c_locale<'a>(settings: &[&'a str]) -> Vec<&'a str> {
    [settings, &["--locale-collate", "C"]].concat()
}

#[test]
fn raftmq_follows_redis_8_8() {
    follow(|settings| Redis::start_with(&in_c_locale(settings)), |_| false, &[]);
}

#[test]
fn raftmq_follows_valkey() {
    // Only Valkey lets a field live past the year 4199.
    let is_too_far = |line: &str| {
        let limit = if line.starts_with("HP") || line.contains(" PX") { 1e13 } else { 1e10 };
        line.starts_with('H') && line.split(' ').any(|it| it.parse().is_ok_and(|n: f64| n > limit))
    };
    follow(
        |settings| Redis::start_valkey_with(&in_c_locale(settings)),
        is_too_far,
        &["entries-read"],
    );
}

#[test]
fn raftmq_follows_redis_7_0() {
    let crashes_it = |line: &str| line.contains("bit.tohex");
    follow(|settings| Redis::start_version_with("7.0", settings), crashes_it, &["entries-read"]);
}

#[test]
fn raftmq_follows_redis_6_2() {
    // Two crash it, and it negates the lowest integer without noticing the overflow.
    let meets_a_bug = |line: &str| {
        line.contains("bit.tohex")
            || line.starts_with("ZRANGESTORE")
            || line.starts_with("DECRBY") && line.ends_with("-9223372036854775808")
    };
    let unknown = ["deadline", "entries-added", "max-deleted-entry-id", "entries-read"];
    follow(|settings| Redis::start_version_with("6.2", settings), meets_a_bug, &unknown);
}
