//! Input that ends a connection, and only that one.

use testkit::{Client, Cluster, Redis, ValueExt};

use crate::support::{BINARY, one_node};

#[test]
fn a_malformed_frame_gets_the_error_that_redis_gives() {
    let (cluster, redis) = (one_node(), Redis::start());
    let mut bystander = cluster.client(0);
    let long = "1".repeat((64 << 10) + 1);
    for frame in [
        "*x\r\n",
        "*3000000000\r\n",
        "*1\r\n+PING\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$x\r\n",
        "*1\r\n$2000000000\r\n",
        "ECHO \"open\r\n",
        "ECHO 'a'b\r\n",
        &long,
        &format!("*{long}"),
    ] {
        let [ours, theirs] = [cluster.client(0), redis.client()].map(|mut client| {
            client.send_raw(format!("\r\n*0\r\nEXISTS s\r\n{frame}").as_bytes());
            client.receive_until_closed()
        });
        assert_eq!(ours, theirs, "{frame:.40}");
        assert!(ours[1].error().starts_with("ERR Protocol error"));
    }
    assert_eq!(bystander.run("PING").text(), "PONG");
}

#[test]
fn a_request_past_the_limit_is_refused_as_soon_as_it_is_announced() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    client.send_raw(format!("*2\r\n$4\r\nECHO\r\n${}\r\n", (64 << 20) + 1).as_bytes());
    assert!(client.receive_until_closed()[0].error().contains("at most 64 MiB"));
}

#[test]
fn the_refusal_reaches_a_client_that_sends_the_whole_request_first() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    let reply = client.call(&[&b"XADD"[..], b"s", b"*", b"f", &vec![0; 80 << 20]]);
    assert!(reply.error().contains("at most 64 MiB"));
    assert_eq!(client.receive_until_closed(), []);
}

#[test]
fn a_stranger_cannot_send_a_large_request() {
    let mut cluster = Cluster::new(BINARY, 1);
    cluster.nodes[0].password = Some("sesame".into());
    cluster.start_all();
    let large = "x".repeat(1 << 20);
    let mut stranger = Client::connect(cluster.nodes[0].address());
    let refusal = stranger.call(&["ECHO", &large]);
    assert_eq!(refusal.error(), "ERR Protocol error: unauthenticated bulk length");

    let mut friend = Client::connect(cluster.nodes[0].address());
    assert_eq!(friend.pipeline(&[["AUTH", "sesame"], ["ECHO", &large]])[1].text(), large);
}

#[test]
fn the_body_of_an_http_request_is_never_executed() {
    let cluster = one_node();
    for head in ["POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nhost: localhost\r\n"] {
        let mut browser = cluster.client(0);
        browser.send_raw(format!("{head}\r\nXADD s * f v\r\n").as_bytes());
        assert_eq!(browser.receive_until_closed(), []);
    }
    assert_eq!(cluster.client(0).run("EXISTS s").integer(), 0);
}

#[test]
fn half_a_command_is_not_executed() {
    let cluster = one_node();
    let mut client = cluster.client(0);
    client.send_raw(b"*5\r\n$4\r\nXADD\r\n$1\r\ns\r\n$1\r\n*\r\n$1\r\nf\r\n$5\r\nval");
    client.stream().shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(client.receive_until_closed(), []);
    assert_eq!(cluster.client(0).run("EXISTS s").integer(), 0);
}
