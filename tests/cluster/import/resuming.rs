//! `raftmq import --follow` through failures. The load is pushes, which show any repeat or gap.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use testkit::{Client, Cluster, Importer, Redis, Signal, ValueExt, wait_until};

use super::{assert_same, sorted_keys, start_server};
use crate::support::{BINARY, one_node};

/// Pushes numbers to a list in each of two databases for as long as `work` runs.
fn under_load(redis: &Redis, work: impl FnOnce()) {
    let (stop, mut source) = (Arc::new(AtomicBool::new(false)), redis.client());
    let is_stopped = stop.clone();
    let load = thread::spawn(move || {
        for number in (0..200_000).take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
            source.run(&format!("SELECT {}", number / 50 % 2));
            source.run(&format!("RPUSH jobs {number}")).integer();
        }
    });
    work();
    stop.store(true, Ordering::Relaxed);
    load.join().unwrap();
}

#[track_caller]
fn wait_for_progress(target: &mut Client) {
    let before = target.run("LLEN jobs").integer();
    wait_until("more jobs arrive", || target.run("LLEN jobs").integer() > before + 60);
}

fn roomy_source() -> Redis {
    start_server("8.8", &["--repl-backlog-size", "64mb"])
}

#[track_caller]
fn assert_snapshots(redis: &Redis, count: &str) {
    assert_eq!(redis.client().info("stats")["sync_full"], count);
}

#[test]
fn a_broken_link_to_the_source_and_a_killed_importer_resume() {
    let (redis, cluster) = (roomy_source(), one_node());
    let start = || Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    let (mut importer, mut target) = (start(), cluster.client(0));
    under_load(&redis, || {
        for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
            wait_for_progress(&mut target);
            assert!(redis.client().run("CLIENT KILL TYPE replica").integer() > 0);
            importer.wait_for("The source is back");
            importer.process.signal(signal);
            assert!(!importer.process.wait().success());
            importer = start();
        }
    });
    importer.finish();
    assert_same(&mut redis.client(), &mut target, "8.8");
    assert_snapshots(&redis, "1");
}

#[test]
fn the_import_outlives_the_node_that_it_was_given_and_the_leader() {
    let (redis, mut cluster) = (roomy_source(), Cluster::new(BINARY, 3));
    cluster.nodes.iter_mut().for_each(|node| node.flags.push("--sentinel-name=orders".into()));
    cluster.start_all();
    let leader = cluster.leader();
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[leader].address());
    let mut target = cluster.client((leader + 1) % 3);
    under_load(&redis, || {
        wait_for_progress(&mut target);
        cluster.nodes[leader].kill();
        importer.wait_for("The target is back");
        wait_for_progress(&mut target);
    });
    importer.finish();
    assert_same(&mut redis.client(), &mut target, "8.8");
    assert_snapshots(&redis, "1");
}

/// Relays connections to `server`, but closes one after every `period`th `EXEC`, before its reply.
fn lossy_relay(server: SocketAddr, period: usize) -> (SocketAddr, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, transactions) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = transactions.clone();
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let (mut far, counter) = (TcpStream::connect(server).unwrap(), counter.clone());
            [&near, &far].iter().for_each(|socket| socket.set_nodelay(true).unwrap());
            let (mut replies, mut back) = (far.try_clone().unwrap(), near.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut replies, &mut back));
            thread::spawn(move || {
                let mut buffer = vec![0; 1 << 20];
                while let Ok(count @ 1..) = near.read(&mut buffer) {
                    if buffer[..count].ends_with(b"EXEC\r\n")
                        && counter.fetch_add(1, Ordering::Relaxed) % period == period - 1
                    {
                        near.shutdown(Shutdown::Both)?;
                    }
                    far.write_all(&buffer[..count])?;
                }
                io::Result::Ok(())
            });
        }
    });
    (address, transactions)
}

#[test]
fn a_batch_whose_reply_is_lost_is_applied_once() {
    let (redis, cluster) = (roomy_source(), one_node());
    let (relay, transactions) = lossy_relay(cluster.nodes[0].address(), 5);
    let mut importer = Importer::start(BINARY, redis.address(), relay);
    under_load(&redis, || {
        wait_until("many replies are lost", || transactions.load(Ordering::Relaxed) > 100);
    });
    importer.finish();
    assert_same(&mut redis.client(), &mut cluster.client(0), "8.8");
}

#[test]
fn once_the_backlog_has_gone_it_loads_again_and_prunes() {
    let redis = start_server("8.8", &["--repl-backlog-size", "16384"]);
    let (cluster, mut source) = (one_node(), redis.client());
    source.run_all("RPUSH drained a\nRPUSH jobs a");
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    importer.process.signal(Signal::STOP);
    source.run_all("CLIENT KILL TYPE replica\nLPOP drained\nRPUSH jobs b");
    (0..20).for_each(|_| _ = source.call(&["SET", "filler", &"x".repeat(50_000)]));
    importer.process.signal(Signal::CONT);
    importer.finish();
    assert_same(&mut source, &mut cluster.client(0), "8.8");
    assert_snapshots(&redis, "2");
}

#[test]
fn a_source_that_has_lost_its_data_does_not_take_the_copy_with_it() {
    let redis = start_server("8.8", &["--enable-debug-command", "yes"]);
    let (cluster, mut source) = (one_node(), redis.client());
    let spawn = |flags| Importer::spawn(BINARY, redis.address(), cluster.nodes[0].address(), flags);
    source.run("RPUSH jobs a b");
    // This flag is only for what the target has at the start.
    let mut first = spawn(&["--prune", "--yes"]);
    first.wait_for("Following");
    first.process.signal(Signal::STOP);
    source.run_all("CLIENT KILL TYPE replica\nFLUSHALL\nRPUSH jobs c\nDEBUG CHANGE-REPL-ID");
    first.process.signal(Signal::CONT);
    let assert_stops = |mut importer: Importer| {
        assert!(!importer.process.wait().success());
        assert!(importer.process.output().contains("the source has restarted"));
        assert_eq!(cluster.client(0).run("LRANGE jobs 0 -1").to_string(), r#"["a", "b"]"#);
    };
    assert_stops(first);
    assert_stops(spawn(&[]));
}

#[test]
fn a_target_that_clients_have_begun_to_use_is_no_copy_and_is_not_emptied_unasked() {
    let (redis, cluster) = (roomy_source(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let spawn = |flags| Importer::spawn(BINARY, redis.address(), cluster.nodes[0].address(), flags);
    source.run("RPUSH jobs a b");
    let mut importer = spawn(&[]);
    importer.wait_for("Following");
    target.run("LPOP jobs");
    let (succeeded, output) = importer.interrupt();
    assert!(!succeeded && output.contains("other clients have written"), "{output}");
    let mut again = spawn(&[]);
    assert!(
        !again.process.wait().success()
            && again.process.output().contains("other clients have written")
    );
    assert_eq!(target.run("LLEN jobs").integer(), 1);

    let mut afresh = spawn(&["--prune", "--yes"]);
    afresh.wait_for("Following");
    // These change nothing.
    target.run_all("LPOP none\nLRANGE jobs 0 -1");
    afresh.finish();
    assert_same(&mut source, &mut target, "8.8");
}

#[test]
fn it_does_not_end_while_a_source_that_is_a_replica_lacks_its_master() {
    let (master, replica, cluster) = (roomy_source(), roomy_source(), one_node());
    let mut admin = master.client();
    replica.client().run(&format!("REPLICAOF 127.0.0.1 {}", master.address().port()));
    let has_link = |status| replica.client().info("replication")["master_link_status"] == status;
    wait_until("the replica follows", || has_link("up"));
    let mut importer = Importer::start(BINARY, replica.address(), cluster.nodes[0].address());
    admin.run_all("ACL SETUSER default -psync -sync\nCLIENT KILL TYPE replica\nRPUSH jobs late");
    wait_until("the link is down", || has_link("down"));
    importer.process.signal(Signal::INT);
    importer.wait_for("has lost its master");
    // A replica that has just been refused `PSYNC` tries `SYNC`, after which it has no offset.
    admin.run("ACL SETUSER default +psync");
    assert!(importer.process.wait().success(), "{}", importer.process.output());
    assert_eq!(sorted_keys(&mut cluster.client(0)), [b"jobs"]);
}

#[test]
fn an_importer_that_was_replaced_stops_and_changes_nothing() {
    let (redis, cluster) = (roomy_source(), one_node());
    let start = || Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    let mut old = start();
    old.process.signal(Signal::STOP);
    start().finish();
    redis.client().run("SET late 1");
    old.process.signal(Signal::CONT);
    assert!(!old.process.wait().success() && old.process.output().contains("taken over"));
    let mut target = cluster.client(0);
    assert!(target.run("GET late").is_null() && target.run("MQ.IMPORT STATUS").is_null());
}

/// Stops the importer while the source extends a key and a field, until the target hides both.
fn extend_unseen(source: &mut Client, target: &mut Client, importer: &mut Importer, hold_ms: &str) {
    source.run_all("MULTI\nSET lock 1 EX 3600\nHSETEX hash EX 3600 FIELDS 1 a 1\nEXEC");
    wait_until("both arrive", || target.run("EXISTS lock hash").integer() == 2);
    importer.process.signal(Signal::STOP);
    source.run_all("EXPIRE lock 7200\nHEXPIRE hash 7200 FIELDS 1 a");
    // This stands for the hour passing, so it is done in the importer's name.
    let status = target.run("MQ.IMPORT STATUS");
    let claim = target.call(&["MQ.IMPORT", "CLAIM", status.field("importer").text(), hold_ms]);
    target.run("MULTI");
    target.call(&[
        "MQ.IMPORT",
        "ADVANCE",
        &claim.field("token").to_string(),
        "1",
        claim.field("position").text(),
    ]);
    target.run_all("PEXPIRE lock 50\nHPEXPIRE hash 50 FIELDS 1 a\nEXEC");
    wait_until("both have expired", || target.run("EXISTS lock hash").integer() == 0);
}

#[test]
fn nothing_expires_that_the_source_has_extended() {
    let (redis, cluster) = (roomy_source(), one_node());
    let (mut source, mut target) = (redis.client(), cluster.client(0));
    let mut importer = Importer::start(BINARY, redis.address(), cluster.nodes[0].address());
    extend_unseen(&mut source, &mut target, &mut importer, "60000");
    importer.process.signal(Signal::CONT);
    importer.finish();
    assert_same(&mut source, &mut target, "8.8");
    assert_snapshots(&redis, "1");
}

#[test]
fn a_hold_that_lapses_shows_and_the_import_then_loads_again() {
    for is_restarted in [true, false] {
        let (redis, cluster) = (roomy_source(), one_node());
        let (mut source, mut target) = (redis.client(), cluster.client(0));
        let node = cluster.nodes[0].address();
        let mut importer = Importer::spawn(BINARY, redis.address(), node, &["--hold", "1s"]);
        importer.wait_for("Following");
        extend_unseen(&mut source, &mut target, &mut importer, "1000");
        wait_until("the keys are gone", || target.info("import")["import_stale"] == "1");
        assert_eq!(target.info("import")["import_hold"], "lapsed");
        match is_restarted {
            true => importer = Importer::start(BINARY, redis.address(), node),
            false => importer.process.signal(Signal::CONT),
        }
        assert!(importer.finish().contains("The hold has lapsed"));
        assert_same(&mut source, &mut target, "8.8");
    }
}
