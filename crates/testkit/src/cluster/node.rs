//! One node's process, its ports and its data.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs};

use crate::{Client, Port, Process, Signal, ValueExt, wait_until};

/// A command for the raftmq binary that ignores the settings of whoever runs the tests, except
/// for the log filter.
pub fn raftmq_command(binary: impl AsRef<Path>) -> Command {
    let mut command = Command::new(binary.as_ref());
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"RAFTMQ_") && name != "RAFTMQ_LOG" {
            command.env_remove(name);
        }
    }
    command
}

/// One `raftmq serve`. Its ports and its data stay the same across restarts.
#[derive(Debug)]
pub struct Node {
    /// More arguments for its next start.
    pub flags: Vec<String>,
    /// Environment variables for its next start.
    pub environment: BTreeMap<String, String>,
    /// The password that it asks of clients, and that [`Node::client`] gives.
    pub password: Option<String>,
    pub advertise: String,
    pub peers: Vec<String>,
    /// The program for its next start.
    pub binary: PathBuf,
    pub(super) process: Option<Process>,
    data_dir: PathBuf,
    client_port: Port,
    cluster_port: Port,
    moved_to: Option<SocketAddr>,
}

impl Node {
    pub(super) fn new(binary: &Path, data_dir: &Path) -> Self {
        Self {
            flags: Vec::new(),
            environment: BTreeMap::new(),
            password: None,
            advertise: String::new(),
            peers: Vec::new(),
            process: None,
            binary: binary.to_owned(),
            data_dir: data_dir.to_owned(),
            client_port: Port::reserve(),
            cluster_port: Port::reserve(),
            moved_to: None,
        }
    }

    /// Where it listens for clients.
    pub fn address(&self) -> SocketAddr {
        self.client_port.address()
    }

    /// Where it listens for other nodes.
    pub fn cluster_address(&self) -> SocketAddr {
        self.moved_to.unwrap_or(self.cluster_port.address())
    }

    /// Makes it listen for other nodes at `address` from its next start on.
    pub fn move_to(&mut self, address: SocketAddr) {
        self.moved_to = Some(address);
    }

    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The file in which its scrub notes how far it has come.
    pub fn scrub_progress(&self) -> PathBuf {
        self.data_dir.join("raftmq-state/scrub.json")
    }

    /// Makes it check all its data soon, as an operator would, unless it is doing so already.
    pub fn begin_scrub(&self) {
        fs::remove_file(self.scrub_progress()).ok();
    }

    /// What it has printed, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    /// The command that [`start`](Self::start) runs.
    pub fn command(&self) -> Command {
        let mut command = raftmq_command(&self.binary);
        command.arg("serve").arg("--data-dir").arg(&self.data_dir);
        command.args(["--listen", &self.address().to_string()]);
        command.args(["--cluster-listen", &self.cluster_address().to_string()]);
        command.args(["--advertise", &self.advertise]);
        if !self.peers.is_empty() {
            command.args(["--peers", &self.peers.join(",")]);
        }
        command.args(self.password.iter().flat_map(|password| ["--password", password]));
        command.args(&self.flags).envs(&self.environment);
        command
    }

    /// Starts it, and waits until it answers clients. It may have no leader yet.
    #[track_caller]
    pub fn start(&mut self) {
        self.spawn();
        wait_until("the node answers", || {
            self.process().assert_running();
            self.raft_info().is_some()
        });
    }

    /// Starts it without waiting for anything.
    #[track_caller]
    pub fn spawn(&mut self) {
        assert!(!self.is_started(), "the node is already started");
        self.process = Some(Process::spawn(&mut self.command(), &self.log_path()));
    }

    /// If it has ended by itself, says how, and counts it as stopped from then on.
    pub fn reap(&mut self) -> Option<ExitStatus> {
        let status = self.process.as_mut()?.exit_status()?;
        self.process = None;
        Some(status)
    }

    /// Deletes its data, as if its disk had been replaced.
    #[track_caller]
    pub fn wipe(&mut self) {
        assert!(!self.is_started(), "the node is still running");
        fs::remove_dir_all(&self.data_dir).expect("cannot delete the data directory");
    }

    /// Whether the test has started it, and not stopped it since.
    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    #[track_caller]
    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().expect("the node is not started")
    }

    /// Ends it with SIGKILL.
    #[track_caller]
    pub fn kill(&mut self) {
        self.stop_with(Signal::KILL);
    }

    /// Ends it with SIGTERM.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.stop_with(Signal::TERM)
    }

    /// Kills it and starts it again.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        self.start();
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        self.try_client().expect("cannot connect to the node")
    }

    /// The fields of `INFO raft`, if it answers.
    pub fn raft_info(&self) -> Option<BTreeMap<String, String>> {
        self.try_client()?.try_info("raft").ok()
    }

    pub fn try_client(&self) -> Option<Client> {
        let mut client = Client::try_connect(self.address()).ok()?;
        if let Some(password) = &self.password {
            assert_eq!(client.try_call(&["AUTH", password]).ok()?.text(), "OK");
        }
        Some(client)
    }

    #[track_caller]
    fn stop_with(&mut self, signal: Signal) -> ExitStatus {
        self.process().signal(signal);
        let status = self.process().wait();
        self.process = None;
        status
    }

    pub(super) fn log_path(&self) -> PathBuf {
        self.data_dir.with_extension("log")
    }
}
