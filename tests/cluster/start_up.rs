//! A node that cannot start says why in one line.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use testkit::{
    Client, Port, Process, Scratch, Value, ValueExt, raftmq_command, wait_for, wait_until,
};

use crate::support::{BINARY, assert_refuses, one_node, output_of};

/// A `raftmq serve` that is set up by variables alone, so that any flag can be added.
struct Serve {
    scratch: Scratch,
    ports: [Port; 2],
}

impl Serve {
    fn new() -> Self {
        Self { scratch: Scratch::new("start-up"), ports: [Port::reserve(), Port::reserve()] }
    }

    fn with(&self, flags: &[&str]) -> Command {
        let mut command = raftmq_command(BINARY);
        command.current_dir(self.scratch.path()).arg("serve").args(flags);
        command.env("RAFTMQ_DATA_DIR", "data");
        command.env("RAFTMQ_LISTEN", self.ports[0].address().to_string());
        command.env("RAFTMQ_CLUSTER_LISTEN", self.ports[1].address().to_string());
        command
    }

    fn start(&self, command: &mut Command) -> (Process, Client) {
        let node = Process::spawn(command, &self.scratch.join("log"));
        (node, wait_for("it listens", || Client::try_connect(self.ports[0].address()).ok()))
    }
}

#[test]
fn a_wrong_flag_or_value_is_named() {
    let serve = Serve::new();
    fs::write(serve.scratch.join("empty"), "\r\n").unwrap();
    fs::write(serve.scratch.join("marked"), "\u{feff}\r\n").unwrap();
    for (flags, cause) in [
        (&["--lisen", "x"][..], "did you mean '--listen'"),
        (&["--listen", "6379"], "expected HOST:PORT"),
        (&["--listen", "a\nb\x1b[2J:1"], "--listen"),
        (&["--peers", "127.0.0.1:1,nonsense"], "nonsense"),
        (&["--peers", "127.0.0.1:1,127.0.0.1:1"], "listed twice"),
        (&["--peers", "127.0.0.1:1,127.0.0.1:2"], "this node's own address"),
        (&["redis://user:se@cret@host"], "'redis://…@host'"),
        (&["--memory", "lots"], "--memory"),
        (&["--memory", "192"], "16.0 MiB"),
        (&["--max-log-size", "0"], "--max-log-size"),
        (&["--request-timeout", "4"], "--request-timeout"),
        (&["--request-timeout", "0s"], "--request-timeout"),
        (&["--max-clients", "0"], "--max-clients"),
        (&["--password", ""], "--password is empty"),
        (&["--cluster-secret", ""], "--cluster-secret is empty"),
        (&["--password-file", "empty"], "--password-file empty is empty"),
        (&["--password-file", "marked"], "--password-file marked is empty"),
        (&["--cluster-secret-file", "missing"], "cannot read --cluster-secret-file missing"),
        (&["--password", "a", "--password-file", "b"], "cannot be used with"),
    ] {
        let line = assert_refuses(&mut serve.with(flags), cause);
        assert!(!line.contains('\x1b'), "{line:?}");
    }
    assert_refuses(serve.with(&[]).env_remove("RAFTMQ_DATA_DIR"), "--data-dir");
    assert_refuses(serve.with(&[]).env("RAFTMQ_LOG", "raftmq=loud"), "RAFTMQ_LOG");
    assert_refuses(raftmq_command(BINARY).arg("serv"), "did you mean 'serve'");
    assert!(!serve.scratch.join("data").exists());
}

#[test]
fn a_listener_off_loopback_needs_its_secret() {
    let serve = Serve::new();
    let anywhere = format!("0.0.0.0:{}", serve.ports[0].number());
    assert_refuses(
        &mut serve.with(&["--listen", &anywhere, "--cluster-secret", "a"]),
        "--password",
    );
    let flags = ["--cluster-listen", &anywhere, "--password", "a"];
    assert_refuses(&mut serve.with(&flags), "--cluster-secret");
}

#[test]
fn a_port_in_use_is_named() {
    let serve = Serve::new();
    for port in &serve.ports {
        let squatter = TcpListener::bind(port.address()).unwrap();
        let line = assert_refuses(&mut serve.with(&[]), &port.address().to_string());
        assert!(line.contains("in use"), "{line}");
        drop(squatter);
        wait_for("the port is free again", || TcpListener::bind(port.address()).ok());
    }
}

#[test]
fn a_directory_in_use_is_refused() {
    let (cluster, serve) = (one_node(), Serve::new());
    let directory = cluster.nodes[0].data_dir().to_str().unwrap();
    assert_refuses(&mut serve.with(&["--data-dir", directory]), directory);
    cluster.client(0).run("XADD s * f v").text();
}

#[test]
fn a_directory_that_is_not_ours_is_refused_and_left_alone() {
    let serve = Serve::new();
    let photos = serve.scratch.join("photos");
    fs::create_dir(&photos).unwrap();
    fs::write(photos.join("cat.jpg"), "meow").unwrap();
    assert_refuses(&mut serve.with(&["--data-dir", "photos"]), "photos");
    assert_refuses(&mut serve.with(&["--data-dir", "photos/cat.jpg"]), "cat.jpg");
    assert_eq!(fs::read_dir(&photos).unwrap().count(), 1);
}

#[test]
fn a_password_file_may_begin_with_a_byte_order_mark_and_end_in_a_line_break() {
    let text = "\u{feff} open sesame \r\n";
    for content in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()]
    {
        let serve = Serve::new();
        fs::write(serve.scratch.join("password"), content).unwrap();
        let (_node, mut client) = serve.start(&mut serve.with(&["--password-file", "password"]));
        assert!(client.run("PING").error().starts_with("NOAUTH"));
        assert_eq!(client.call(&["AUTH", " open sesame "]).text(), "OK");
    }
}

#[test]
fn an_empty_variable_is_unset_but_an_empty_secret_alone_is_refused() {
    let serve = Serve::new();
    let help = output_of(raftmq_command(BINARY).args(["serve", "--help"]));
    let words = help.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    let mut command = serve.with(&["--password-file=secret"]);
    let given = ["RAFTMQ_DATA_DIR", "RAFTMQ_LISTEN", "RAFTMQ_CLUSTER_LISTEN"];
    let others = words.filter(|word| word.starts_with("RAFTMQ_") && !given.contains(word));
    command.envs(others.map(|name| (name, "")));
    fs::write(serve.scratch.join("secret"), "sesame").unwrap();

    assert_refuses(&mut command, "--cluster-secret is empty");
    assert_refuses(serve.with(&[]).env("RAFTMQ_PASSWORD", ""), "--password is empty");
    let (_node, mut client) = serve.start(command.env("RAFTMQ_CLUSTER_SECRET_FILE", "secret"));
    assert_eq!(client.run("AUTH sesame").text(), "OK");
}

#[test]
fn a_switch_takes_a_digit_or_a_word_in_any_case() {
    let mut cluster = one_node();
    let node = &mut cluster.nodes[0];
    for (value, is_on) in [("1", true), ("0", false), ("TRUE", true), ("False", false)] {
        assert_eq!(node.client().run("ACL SETUSER default -get").text(), "OK");
        node.environment.insert("RAFTMQ_RESET_DEFAULT_USER".into(), value.into());
        node.restart();
        // A write waits for the node to lead, and so comes after the reset.
        assert_eq!(node.client().run("SET k v").text(), "OK");
        let is_allowed = || !matches!(node.client().run("GET k"), Value::Error(_));
        wait_until(value, || is_allowed() == is_on);
    }
    assert_refuses(node.command().env("RAFTMQ_RESET_DEFAULT_USER", "2"), "--reset-default-user");
}

#[test]
fn help_does_not_show_the_secrets_in_the_environment() {
    let mut command = raftmq_command(BINARY);
    command
        .args(["serve", "--help"])
        .envs([("RAFTMQ_PASSWORD", "sesame"), ("RAFTMQ_CLUSTER_SECRET", "sesame")]);
    let help = output_of(&mut command);
    assert!(help.contains("RAFTMQ_PASSWORD") && !help.contains("sesame"), "{help}");
}

#[test]
fn variables_from_a_file_with_windows_line_ends_mean_the_same() {
    let mut cluster = testkit::Cluster::new(BINARY, 1);
    for (name, value) in
        [("RAFTMQ_PASSWORD", "open\r"), ("RAFTMQ_MEMORY", "32MiB\r\n"), ("RAFTMQ_LOG", "warn \r")]
    {
        cluster.nodes[0].environment.insert(name.into(), value.into());
    }
    cluster.nodes[0].spawn();
    let mut client = testkit::wait_for("it listens", || cluster.nodes[0].try_client());
    assert_eq!(client.run("AUTH open").text(), "OK");
    assert_eq!(cluster.nodes[0].log(), "");

    assert_refuses(cluster.nodes[0].command().env("RAFTMQ_LOG", "wran"), "neither a level");
}
