//! The ports and the directory of a `dev` cluster.

use std::fs::{self, File, TryLockError};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::cli::Dev;

const CLUSTER_PORT_OFFSET: u16 = 1000;
const CONSOLE_PORT_OFFSET: u16 = 2000;
const RECORD_FILE: &str = "dev.json";

/// The settings that the nodes' membership depends on, which cannot change for a directory.
#[derive(Serialize, Deserialize)]
struct Record {
    nodes: u16,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shards: Option<u16>,
    first_cluster_port: u16,
}

pub struct Layout {
    pub nodes: Vec<NodeConfig>,
    _lock: File,
}

/// Where one node runs.
pub struct NodeConfig {
    pub number: u16,
    pub shard: Option<String>,
    pub listen: SocketAddr,
    pub cluster_listen: SocketAddr,
    pub console_listen: SocketAddr,
    pub data_dir: PathBuf,
    pub log: PathBuf,
}

impl Layout {
    /// Locks the directory, and checks that it and the ports can hold this cluster.
    pub fn claim(options: &Dev) -> Result<Self> {
        let directory = &options.data_dir;
        let lock = lock(directory)?;
        let stored = Record::read(directory)?;
        let is_new = stored.is_none();
        let record = stored.unwrap_or(Record {
            nodes: options.nodes,
            shards: options.shards,
            first_cluster_port: options.port + CLUSTER_PORT_OFFSET,
        });
        ensure!(
            record.nodes == options.nodes,
            "{} holds a cluster made with --nodes {}: pass that, or another --data-dir",
            directory.display(),
            record.nodes,
        );
        ensure!(
            record.shards == options.shards,
            "{} holds a cluster made {}: do the same, or pass another --data-dir",
            directory.display(),
            record
                .shards
                .map_or("without --shards".to_owned(), |count| format!("with --shards {count}")),
        );

        let config = |index: u16| {
            Ok(NodeConfig {
                console_listen: console_address(options.port + index)?,
                number: index + 1,
                shard: record.shards.map(|_| format!("shard-{}", index / record.nodes + 1)),
                listen: (Ipv4Addr::LOCALHOST, options.port + index).into(),
                cluster_listen: (
                    Ipv4Addr::LOCALHOST,
                    record.first_cluster_port.saturating_add(index),
                )
                    .into(),
                data_dir: directory.join(format!("node-{}", index + 1)),
                log: directory.join(format!("node-{}.log", index + 1)),
            })
        };
        let nodes: Vec<_> =
            (0..record.nodes * record.shards.unwrap_or(1)).map(config).collect::<Result<_>>()?;
        // Checked before anything is recorded, so that trying another port starts afresh.
        for address in nodes.iter().flat_map(|config| [config.listen, config.cluster_listen]) {
            TcpListener::bind(address)
                .with_context(|| format!("cannot listen on {address} (see --port)"))?;
        }
        if is_new {
            record.write(directory)?;
        }
        Ok(Self { nodes, _lock: lock })
    }

    /// The cluster addresses of some of the nodes.
    pub fn addresses(&self, is_wanted: impl Fn(&NodeConfig) -> bool) -> Vec<String> {
        let nodes = self.nodes.iter().filter(|config| is_wanted(config));
        nodes.map(|config| config.cluster_listen.to_string()).collect()
    }
}

/// No program depends on a console's port, so any other will do if the usual one is taken.
fn console_address(client_port: u16) -> Result<SocketAddr> {
    let ports = [client_port.checked_add(CONSOLE_PORT_OFFSET).unwrap_or(0), 0];
    let listener = TcpListener::bind(&ports.map(|port| (Ipv4Addr::LOCALHOST, port).into())[..]);
    listener.and_then(|it| it.local_addr()).context("cannot find a port for the console")
}

fn lock(directory: &Path) -> Result<File> {
    let cannot = || format!("cannot use {} for data", directory.display());
    fs::create_dir_all(directory).with_context(cannot)?;
    let file = File::open(directory).with_context(cannot)?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => {
            bail!("{} is in use by another raftmq", directory.display())
        }
        Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
    }
}

impl Record {
    /// `None` for an empty directory.
    fn read(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(RECORD_FILE);
        let cannot = || format!("cannot read {}", path.display());
        if path.exists() {
            return serde_json::from_slice(&fs::read(&path).with_context(cannot)?)
                .with_context(cannot);
        }
        let mut entries = fs::read_dir(directory).with_context(cannot)?.flatten();
        ensure!(
            entries.all(|entry| entry.file_name() == "lost+found"),
            "{} is not empty, and was not made by raftmq dev",
            directory.display()
        );
        Ok(None)
    }

    fn write(&self, directory: &Path) -> Result<()> {
        let path = directory.join(RECORD_FILE);
        let write = || -> Result<()> {
            let file = File::create(&path)?;
            serde_json::to_writer_pretty(&file, self)?;
            Ok(file.sync_all()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}
