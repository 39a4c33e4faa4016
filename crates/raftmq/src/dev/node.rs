//! One child process of `dev`.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::timeout;

use super::layout::{Layout, Seat};
use crate::ERROR_PREFIX;

const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Node<'a> {
    seat: &'a Seat,
    child: Child,
    /// The pipe to the node's standard input. The node stops when the pipe closes, so the node
    /// cannot outlive this process even if this process is killed.
    lifeline: Option<ChildStdin>,
}

impl<'a> Node<'a> {
    pub fn spawn(seat: &'a Seat, layout: &Layout) -> Result<Self> {
        let log = File::options().create(true).append(true).open(&seat.log);
        let log = log.with_context(|| format!("cannot open {}", seat.log.display()))?;
        let cluster_address = seat.cluster_listen.to_string();
        let mut child = Command::new(env::current_exe().context("cannot find this program")?)
            .args(["serve", "--supervised"])
            .args(["--listen", &seat.listen.to_string()])
            .args(["--cluster-listen", &cluster_address, "--advertise", &cluster_address])
            .args(["--peers", &layout.peers()])
            .env("RAFTMQ_DATA_DIR", &seat.data_dir)
            // The nodes cannot share one port.
            .env_remove("RAFTMQ_HTTP_LISTEN")
            // Ctrl-C then reaches only this process, which knows that the nodes are meant to stop.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start node {}", seat.number))?;
        Ok(Self { seat, lifeline: child.stdin.take(), child })
    }

    /// Waits until the node is linked to a leader.
    pub async fn ready(&mut self) -> Result<()> {
        let announcements = self.child.stdout.as_mut().context("the node has no output")?;
        if announcements.read_u8().await.is_err() {
            bail!(self.ended().await);
        }
        Ok(())
    }

    /// Waits until the process ends, and says how it did.
    pub async fn ended(&mut self) -> String {
        let cause = match self.child.wait().await {
            Ok(status) => self.last_error().unwrap_or_else(|| status.to_string()),
            Err(error) => error.to_string(),
        };
        format!("node {} ended: {cause}", self.seat.number)
    }

    pub async fn stop(mut self) {
        drop(self.lifeline);
        if timeout(STOP_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }

    fn last_error(&self) -> Option<String> {
        let log = fs::read_to_string(&self.seat.log).ok()?;
        Some(log.lines().next_back()?.strip_prefix(ERROR_PREFIX)?.to_owned())
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {}  {}", self.seat.number, self.seat.listen)?;
        self.child.id().map_or(Ok(()), |id| write!(f, "  pid {id}"))
    }
}
