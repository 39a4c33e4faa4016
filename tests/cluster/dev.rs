//! `raftmq dev`.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use rustix::process::{Pid, kill_process};
use testkit::{
    Client, Port, Process, Scratch, Signal, ValueExt, http_get, raftmq_command, wait_until,
};

use crate::support::{BINARY, assert_refuses};

struct Dev {
    scratch: Scratch,
    /// Three each for clients, the cluster and consoles.
    ports: [Port; 9],
}

impl Dev {
    fn new() -> Self {
        let ports = Port::reserve_at_offsets([0, 1, 2, 1000, 1001, 1002, 2000, 2001, 2002]);
        Self { scratch: Scratch::new("dev"), ports }
    }

    fn command(&self) -> Command {
        let mut command = raftmq_command(BINARY);
        command.current_dir(self.scratch.path()).arg("dev");
        command.env("RAFTMQ_PORT", self.ports[0].number().to_string());
        command
    }

    fn start(&self, flags: &[&str]) -> Process {
        let log = self.scratch.join("output");
        fs::write(&log, "").unwrap();
        let mut process = Process::spawn(self.command().args(flags), &log);
        wait_for_output(&mut process, "Ctrl-C");
        process
    }

    fn client(&self, node: usize) -> Client {
        Client::connect(self.ports[node].address())
    }

    fn nothing_listens(&self) -> bool {
        self.ports.iter().all(|port| Client::try_connect(port.address()).is_err())
    }
}

#[track_caller]
fn wait_for_output(process: &mut Process, text: &str) {
    wait_until(&format!("it prints {text:?}"), || {
        process.assert_running();
        process.output().contains(text)
    });
}

#[test]
fn it_prints_its_ports_stops_when_told_and_keeps_its_data() {
    let dev = Dev::new();
    for (length, signal) in [(1, Signal::INT), (2, Signal::TERM)] {
        let mut process = dev.start(&[]);
        let output = process.output();
        assert!(dev.ports[..3].iter().all(|port| output.contains(&port.address().to_string())));
        assert!(output.contains(&format!("redis-cli -p {}", dev.ports[0].number())), "{output}");
        assert!(output.contains(&format!("console http://{}", dev.ports[6].address())), "{output}");
        assert_eq!(http_get(dev.ports[6].address(), "/").unwrap().status, 200);
        dev.client(0).run("XADD s * f v");
        assert_eq!(dev.client(2).run("XLEN s").integer(), length);

        process.signal(signal);
        assert!(process.wait().success());
        assert!(dev.nothing_listens());
    }
    assert!(dev.scratch.join("raftmq-data/node-3").is_dir());
}

#[test]
fn it_carries_on_without_one_node() {
    let dev = Dev::new();
    let mut process = dev.start(&[]);
    let pid = dev.client(1).info("server")["process_id"].parse().unwrap();
    assert!(process.output().contains(&format!("pid {pid}")));
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();

    wait_for_output(&mut process, "node 2 ended");
    dev.client(0).run("XADD s * f v").text();
    assert_eq!(dev.client(2).run("XLEN s").integer(), 1);
}

#[test]
fn its_nodes_do_not_outlive_it() {
    let dev = Dev::new();
    let mut process = dev.start(&[]);
    process.signal(Signal::KILL);
    wait_until("the nodes have stopped", || dev.nothing_listens());
}

#[test]
fn it_refuses_a_directory_that_does_not_fit() {
    let dev = Dev::new();
    let mut process = dev.start(&["--nodes", "1"]);
    assert_refuses(dev.command().args(["--nodes", "1"]), "in use by another raftmq");
    process.signal(Signal::TERM);
    process.wait();
    assert_refuses(&mut dev.command(), "--nodes 1");
    assert_refuses(dev.command().args(["--data-dir", "."]), "not made by raftmq dev");
}

#[test]
fn a_port_in_use_is_named_and_commits_the_directory_to_nothing() {
    let dev = Dev::new();
    let taken = dev.ports[2].address();
    let _squatter = TcpListener::bind(taken).unwrap();
    assert_refuses(&mut dev.command(), &taken.to_string());
    let _process = dev.start(&["--nodes", "2"]);
    assert_eq!(dev.client(1).run("DBSIZE").integer(), 0);
}

#[test]
fn it_passes_on_why_a_node_cannot_start() {
    let dev = Dev::new();
    assert_refuses(dev.command().env("RAFTMQ_MEMORY", "lots"), "--memory");
    assert!(dev.nothing_listens());
}

#[test]
fn the_port_that_kubernetes_gives_for_a_service_is_ignored() {
    // A directory that cannot be made stops it after the flags are read, and before any node runs.
    let dev = Dev::new();
    fs::write(dev.scratch.join("file"), "").unwrap();
    let with_port = |value| {
        let mut command = dev.command();
        command.args(["--data-dir", "file/data"]).env("RAFTMQ_PORT", value);
        command
    };
    assert_refuses(&mut with_port("tcp://127.0.0.1:6379"), "file/data");
    assert_refuses(&mut with_port("http"), "--port");
}
