//! One child process of `dev`.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, Command};
use tokio::time::timeout;

use super::layout::{Layout, NodeConfig};
use crate::messages::ERROR_PREFIX;
use crate::variables;

const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Node<'a> {
    pub config: &'a NodeConfig,
    child: Child,
    /// The pipe to the node's standard input. The node stops when the pipe closes, so the node
    /// cannot outlive this process even if this process is killed.
    stdin: Option<ChildStdin>,
}

impl<'a> Node<'a> {
    pub fn spawn(config: &'a NodeConfig, layout: &Layout) -> Result<Self> {
        let log = File::options().create(true).append(true).open(&config.log);
        let log = log.with_context(|| format!("cannot open {}", config.log.display()))?;
        let cluster_address = config.cluster_listen.to_string();
        let seeds = layout.addresses(|_| true).join(",");
        let mut child = Command::new(env::current_exe().context("cannot find this program")?)
            .args(["serve", "--supervised"])
            .args(["--listen", &config.listen.to_string()])
            .args(["--cluster-listen", &cluster_address, "--advertise", &cluster_address])
            .args(["--console-listen", &config.console_listen.to_string()])
            .args(["--peers", &layout.addresses(|other| other.shard == config.shard).join(",")])
            .args(config.shard.iter().flat_map(|name| ["--shard", name, "--shard-seeds", &seeds]))
            .env("RAFTMQ_DATA_DIR", &config.data_dir)
            // The nodes cannot share one port.
            .env_remove("RAFTMQ_HTTP_LISTEN")
            // Ctrl-C then reaches only this process, which knows that the nodes are meant to stop.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start node {}", config.number))?;
        Ok(Self { config, stdin: child.stdin.take(), child })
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
        format!("node {} ended: {cause}", self.config.number)
    }

    pub async fn stop(mut self) {
        drop(self.stdin);
        if timeout(STOP_TIMEOUT, self.child.wait()).await.is_err() {
            let _ = self.child.kill().await;
        }
    }

    fn last_error(&self) -> Option<String> {
        let log = fs::read_to_string(&self.config.log).ok()?;
        Some(log.lines().next_back()?.strip_prefix(ERROR_PREFIX)?.to_owned())
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let NodeConfig { number, listen, console_listen, .. } = self.config;
        let scheme = variables::value_of("RAFTMQ_TLS_CERT_FILE").map_or("http", |_| "https");
        self.config.shard.iter().try_for_each(|shard| write!(f, "{shard}  "))?;
        write!(f, "node {number}  {listen}  console {scheme}://{console_listen}")?;
        self.child.id().map_or(Ok(()), |id| write!(f, "  pid {id}"))
    }
}
