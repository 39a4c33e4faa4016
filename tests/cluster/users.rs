//! Users across a cluster: how changes spread and last, and what becomes of connections.

use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, Instant};

use testkit::{Client, Cluster, Protocol, Value, ValueExt, files_under, wait_until};

use crate::support::{BINARY, one_node_with, three_nodes};

#[track_caller]
fn signed_in(cluster: &Cluster, node: usize, credentials: &str) -> Client {
    let mut client = Client::connect(cluster.nodes[node].address());
    assert_eq!(client.run(&format!("AUTH {credentials}")).text(), "OK");
    client
}

#[track_caller]
fn assert_error(reply: Value, start: &str) {
    assert!(matches!(&reply, Value::Error(it) if it.starts_with(start.as_bytes())), "{reply}");
}

fn with_password(size: usize, flags: &[&str]) -> Cluster {
    let mut cluster = Cluster::new(BINARY, size);
    for node in &mut cluster.nodes {
        node.password = Some("sesame".into());
        node.flags.extend(flags.iter().map(ToString::to_string));
    }
    cluster.start_all();
    cluster
}

#[test]
fn a_change_holds_on_every_node_once_it_is_acknowledged() {
    let cluster = three_nodes();
    let mut admin = cluster.client(cluster.followers()[0]);
    admin.run("ACL SETUSER u on >pw");
    let mut clients = [0, 1, 2].map(|node| signed_in(&cluster, node, "u pw"));
    for round in 0..6 {
        let allowed = round % 2 == 0;
        admin.run(if allowed { "ACL SETUSER u +@all ~*" } else { "ACL SETUSER u -@all" });
        for client in &mut clients {
            for command in ["TIME", "GET k", "SET k v"] {
                let reply = client.run(command);
                assert_eq!(!matches!(reply, Value::Error(_)), allowed, "{command}: {reply}");
            }
        }
    }
}

#[test]
fn waiters_and_queued_commands_are_judged_when_they_execute() {
    let cluster = three_nodes();
    let (mut admin, node) = (cluster.client(cluster.leader()), cluster.followers()[0]);
    admin.run("ACL SETUSER u on >pw +@all ~*");
    let [mut popping, mut reading, mut queueing] =
        [(); 3].map(|()| signed_in(&cluster, node, "u pw"));
    popping.begin("BLPOP list 0");
    reading.begin("XREAD BLOCK 0 STREAMS stream $");
    cluster.wait_for_blocked_clients(node, 2);
    let mut next_in_line = cluster.block(node, "BLPOP list 0");
    for command in ["MULTI", "SET k v", "TIME", "SET mine v"] {
        queueing.run(command);
    }

    admin.run("ACL SETUSER u resetkeys ~mine -time");
    admin.run("RPUSH list job");
    admin.run("XADD stream * f v");
    assert_error(popping.receive(), "NOPERM");
    assert_error(reading.receive(), "NOPERM");
    assert_eq!(next_in_line.receive().items()[1].text(), "job");
    let replies = queueing.run("EXEC");
    assert_error(replies.items()[0].clone(), "NOPERM ACLs rules changed");
    assert_error(replies.items()[1].clone(), "NOPERM ACLs rules changed");
    assert_eq!(admin.run("EXISTS k mine").integer(), 1);
}

#[test]
fn a_deleted_user_and_a_forbidden_subscription_lose_their_connections() {
    let cluster = three_nodes();
    let (mut admin, node) = (cluster.client(cluster.leader()), cluster.followers()[0]);
    admin.run("ACL SETUSER u on >pw +@all ~* &a &b");
    let [mut idle, mut waiter, mut hears_a, hears_b, mut own] =
        [(); 5].map(|()| signed_in(&cluster, node, "u pw"));
    let mut hears_b = hears_b.speaking(Protocol::Resp3);
    hears_a.run("SUBSCRIBE a");
    hears_b.run("SUBSCRIBE b");
    waiter.begin("BLPOP list 0");
    cluster.wait_for_blocked_clients(node, 1);
    assert_eq!(admin.run("CLIENT LIST").text().matches(" user=u ").count(), 5);

    admin.run("ACL SETUSER u off resetchannels &a");
    admin.run("PUBLISH b secret");
    admin.run("PUBLISH a news");
    assert_eq!(hears_b.receive_until_closed(), []);
    assert_eq!(hears_a.receive().items()[2].text(), "news");
    assert_eq!(idle.run("PING").text(), "PONG");

    assert_eq!(own.run("ACL DELUSER u").integer(), 1);
    admin.run("ACL SETUSER u on >pw +@all ~* &*");
    admin.run("RPUSH list job");
    for client in [&mut idle, &mut waiter, &mut hears_a, &mut own] {
        assert_eq!(client.receive_until_closed(), []);
    }
    assert_eq!(admin.run("LLEN list").integer(), 1);
    assert!(!admin.run("CLIENT LIST").text().contains(" user=u "));

    let mut client = signed_in(&cluster, node, "u pw");
    assert_eq!(admin.run("CLIENT KILL USER u").integer(), 1);
    assert_eq!(client.receive_until_closed(), []);
}

#[test]
fn users_outlast_flushall_a_restart_and_a_lost_disk() {
    let mut cluster = with_password(3, &["--max-log-size=1MiB"]);
    let (mut admin, lost) = (cluster.client(cluster.leader()), cluster.followers()[0]);
    admin.run("ACL SETUSER u on >pw +get ~k (+set ~j)");
    let users = admin.run("ACL LIST");
    admin.run("FLUSHALL");

    cluster.nodes[lost].kill();
    cluster.nodes[lost].wipe();
    let filler = "x".repeat(512 << 10);
    let leader = &cluster.nodes[cluster.leader()];
    let first_file = || files_under(&leader.data_dir().join("raftmq-log")).into_iter().min();
    let before = first_file();
    wait_until("the log is shortened", || {
        admin.call(&["SET", "filler", &filler]);
        first_file() != before
    });
    cluster.start_all();
    assert!(cluster.nodes[lost].log().contains("installed a snapshot"));
    assert_error(signed_in(&cluster, lost, "u pw").run("DEL k"), "NOPERM");

    cluster.kill_all();
    cluster.start_all();
    assert_eq!(cluster.client(lost).run("ACL LIST"), users);
}

#[test]
fn a_node_that_missed_a_new_password_does_not_keep_the_old_one_alive() {
    let mut cluster = with_password(3, &[]);
    cluster.client(0).run("ACL SETUSER u on >old +@all ~*");
    cluster.client(0).run("ACL SETUSER other on >pw +@all ~*");
    cluster.nodes[0].terminate();
    cluster.client(1).run("ACL SETUSER u <old >new");
    cluster.kill_all();

    // Alone, it can only go by what it has.
    cluster.nodes[0].start();
    let (mut stale, mut good) =
        (signed_in(&cluster, 0, "u old"), signed_in(&cluster, 0, "other pw"));
    assert_eq!(stale.info("raft")["raft_ready"], "0");
    stale.begin("SET k v");
    cluster.start_all();
    assert!(stale.receive_until_closed().iter().all(|it| matches!(it, Value::Error(_))));
    assert_eq!(good.run("EXISTS k").integer(), 0);
}

#[test]
fn no_rule_takes_the_nodes_password_away_and_a_flag_undoes_a_lockout() {
    let mut cluster = with_password(1, &[]);
    let mut admin = cluster.client(0);
    for rule in ["nopass", "RESETPASS", "reset"] {
        assert_error(admin.run(&format!("ACL SETUSER default {rule}")), "ERR Error in ACL SETUSER");
    }
    assert!(!admin.run("ACL LIST").items()[0].text().contains("nopass"));
    admin.run("ACL SETUSER default >second");
    signed_in(&cluster, 0, "second");
    signed_in(&cluster, 0, "sesame");

    admin.run("ACL SETUSER default off");
    let node = &mut cluster.nodes[0];
    assert_error(Client::connect(node.address()).run("AUTH sesame"), "WRONGPASS");
    node.kill();
    node.flags.push("--reset-default-user".into());
    node.spawn();
    wait_until("the user is reset", || node.log().contains("reset the default user"));
    let mut client = Client::connect(node.address());
    assert_error(client.run("GET k"), "NOAUTH");
    assert_error(client.run("AUTH second"), "WRONGPASS");
    assert_eq!(client.run("AUTH sesame").text(), "OK");
}

#[test]
fn no_password_is_shown_logged_or_stored() {
    let mut cluster = Cluster::new(BINARY, 1);
    let node = &mut cluster.nodes[0];
    node.password = Some("hush-node".into());
    node.flags = vec!["--slowlog-threshold=0s".into(), "--cluster-secret=hush-cluster".into()];
    node.environment.insert("RAFTMQ_LOG".into(), "debug".into());
    cluster.start_all();
    let (mut monitor, mut client) = (cluster.client(0), cluster.client(0));
    monitor.run("MONITOR");
    let made_up = client.run("ACL GENPASS");
    assert_eq!(made_up.text().len(), 64);
    assert_ne!(made_up, client.run("ACL GENPASS"));

    for command in [
        "ACL SETUSER u on >hush-user +@all ~*",
        "ACL SETUSER u <hush-unknown",
        "ACL GETUSER >hush-as-name",
        "ACL DELUSER nobody >hush-as-name",
        "AUTH hush-wrong",
        "AUTH hush-name hush-wrong",
        "HELLO 2 AUTH u hush-user",
        "CONFIG SET requirepass hush-config",
    ] {
        for command in [command, "MULTI", command, "SET k v", "EXEC"] {
            client.run(command);
        }
    }
    client.run("ECHO end");
    let mut seen = ["SLOWLOG GET -1", "CONFIG GET *", "ACL LIST", "INFO", "CLIENT LIST"]
        .map(|command| client.run(command).to_string())
        .concat();
    assert!(seen.contains("(redacted)"));
    while !seen.contains("ECHO") {
        seen += &monitor.receive().to_string();
    }
    let node = &cluster.nodes[0];
    assert!(!(seen + &node.log()).contains("hush"));
    for file in files_under(node.data_dir()) {
        let bytes = std::fs::read(&file).unwrap();
        // The log's files are mostly room for later.
        assert!(!bytes[..bytes.len().min(1 << 20)].windows(5).any(|it| it == b"hush-"), "{file:?}");
    }

    // As in Redis, this makes a user whose name is the rule.
    client.run("ACL SETUSER >hush-nameless on");
    assert!(!(client.run("SLOWLOG GET -1").to_string() + &node.log()).contains("hush"));
}

#[test]
fn wrong_passwords_are_slowed_down_across_connections() {
    let cluster = with_password(1, &[]);
    let (address, started) = (cluster.nodes[0].address(), Instant::now());
    for _ in 0..20 {
        assert_error(Client::connect(address).run("AUTH guess"), "WRONGPASS");
    }
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(Client::connect(address).run("AUTH sesame").text(), "OK");
}

#[test]
fn a_client_that_does_not_authenticate_in_time_is_closed() {
    let cluster = with_password(1, &["--login-timeout=1s"]);
    let mut known = cluster.client(0);
    let [mut silent, mut busy] = [(); 2].map(|()| Client::connect(cluster.nodes[0].address()));
    wait_until("talking does not put it off", || busy.try_run("RESET").is_err());
    assert_eq!(silent.receive_until_closed(), []);
    assert_eq!(known.run("PING").text(), "PONG");
}

#[test]
fn the_mq_commands_need_every_key_that_they_name() {
    let cluster = one_node_with(&[]);
    cluster.client(0).run("ACL SETUSER u on >pw +@stream ~mine*");
    let mut client = signed_in(&cluster, 0, "u pw");
    client.run("XGROUP CREATE mine g $ MKSTREAM");
    let policy = "MQ.POLICY mine g CLEAR ALL ACKWAIT 100 MAXDELIVER 1 DEADLETTER";
    assert_eq!(client.run(&format!("{policy} mine:dead")).text(), "OK");
    for command in [
        &format!("{policy} theirs"),
        "MQ.REPLAY theirs mine g",
        "MQ.REPLAY mine:dead theirs g",
        "MQ.SCHEDULE theirs IN 1 f v",
        "MQ.SCHEDULED theirs",
    ] {
        assert_error(client.run(command), "NOPERM No permissions to access a key");
    }
}

#[test]
fn users_are_bounded_in_size() {
    let cluster = one_node_with(&[]);
    let (mut client, pattern) =
        (cluster.client(0), |name| format!("~{name}{}", "x".repeat(40 << 10)));
    assert_eq!(client.call(&["ACL", "SETUSER", "u", &pattern("a")]).text(), "OK");
    assert_error(client.call(&["ACL", "SETUSER", "u", &pattern("b")]), "ERR a user may be at most");
}

#[test]
fn the_manuals_producer_can_neither_see_nor_close_other_clients() {
    let manual = include_str!("../../docs/security.md").replace("\\\n", "").replace('\'', "");
    let example = manual.lines().find_map(|line| Some(line.split_once("ACL SETUSER shop")?.1));
    let cluster = one_node_with(&[]);
    cluster.client(0).run(&format!("ACL SETUSER shop{}", example.unwrap())).text();
    let mut shop = signed_in(&cluster, 0, "shop shop-secret");
    assert_eq!(shop.run("XADD orders 1-1 item tea").text(), "1-1");
    for command in ["XRANGE orders - +", "CLIENT LIST", "CLIENT KILL USER default"] {
        assert_error(shop.run(command), "NOPERM");
    }
}

#[test]
fn the_machines_other_users_cannot_look_into_a_new_data_directory() {
    let cluster = one_node_with(&[]);
    let mode = cluster.nodes[0].data_dir().metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o077, 0, "{mode:o}");
}
