//! A cluster whose network, disks and clocks a test controls.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde::Deserialize;

use crate::{Authority, Cluster, Machine, Network, SecretVolume, raftmq_command, wait_for};

#[derive(Debug)]
pub struct FaultyCluster {
    cluster: Cluster,
    pub network: Network,
    /// One for each node.
    pub machines: Vec<Machine>,
    /// What an operator needs to be let in.
    pub operator_flags: Vec<String>,
    binary: PathBuf,
}

/// A row of `raftmq status`.
#[derive(Clone, Debug, Deserialize)]
pub struct MemberStatus {
    pub address: String,
    pub id: String,
    pub voter: bool,
    pub role: String,
}

#[derive(Deserialize)]
struct Status {
    leader: Option<String>,
    #[serde(default)]
    nodes: Vec<MemberStatus>,
    #[serde(default)]
    shards: BTreeMap<String, Option<Status>>,
}

impl FaultyCluster {
    /// Lays out `size` nodes that each get `flags`, and starts none.
    pub fn new(binary: impl AsRef<Path>, size: usize, flags: &[&str]) -> Self {
        let (mut cluster, mut network) = (Cluster::new(&binary, size), Network::default());
        cluster.advertise(|node| network.add_node(node.cluster_address()).to_string());
        let mut machines = Vec::new();
        for (index, node) in cluster.nodes.iter_mut().enumerate() {
            node.flags.extend(flags.iter().map(ToString::to_string));
            machines.push(Machine::attach(node, Network::source_of(index)));
        }
        Self {
            cluster,
            network,
            machines,
            operator_flags: Vec::new(),
            binary: binary.as_ref().to_owned(),
        }
    }

    #[track_caller]
    pub fn start(binary: impl AsRef<Path>, size: usize, flags: &[&str]) -> Self {
        let mut cluster = Self::new(binary, size, flags);
        cluster.start_all();
        cluster
    }

    /// Puts the cluster port under TLS, from each node's next start on.
    pub fn use_tls(&mut self, authority: &Authority) {
        let directory = self.nodes[0].data_dir().with_file_name("tls");
        let flags =
            SecretVolume::new(&directory, &authority.issue("127.0.0.1")).cluster_port_flags();
        self.nodes.iter_mut().for_each(|node| node.flags.extend_from_slice(&flags));
        self.operator_flags = flags;
    }

    /// The name of the shard that it is, if it is one.
    pub fn shard(&self) -> Option<&str> {
        self.nodes[0].flags.iter().find_map(|flag| flag.strip_prefix("--shard="))
    }

    /// An operator's subcommand, aimed at the started nodes.
    pub fn operator_command(&self, arguments: &[&str]) -> Command {
        let started = self.nodes.iter().filter(|node| node.is_started());
        let peers: Vec<_> = started.map(|node| node.advertise.as_str()).collect();
        let mut command = raftmq_command(&self.binary);
        command.args(arguments).args(["--peers", &peers.join(",")]).args(&self.operator_flags);
        command
    }

    pub fn operate(&self, arguments: &[&str]) -> Output {
        self.operator_command(arguments).output().expect("cannot run raftmq")
    }

    /// The members, if the cluster has a leader.
    pub fn members(&self) -> Option<Vec<MemberStatus>> {
        let output =
            Some(self.operate(&["status", "--json"]).stdout).filter(|it| !it.is_empty())?;
        let mut status = serde_json::from_slice::<Status>(&output).expect("malformed status");
        if let Some(shard) = self.shard() {
            status = status.shards.remove(shard).unwrap_or(Some(status))?;
        }
        status.leader.map(|_| status.nodes)
    }

    /// Waits until the started nodes, and no others, are voters with a leader. Returns their ids.
    #[track_caller]
    pub fn wait_until_whole(&self) -> Vec<String> {
        let ids = wait_for("the started nodes are the voters", || {
            let members = self.members()?;
            let started = self.nodes.iter().filter(|node| node.is_started());
            let serving = |member: &&MemberStatus| {
                member.voter && ["leader", "follower"].contains(&&*member.role)
            };
            let ids = started.map(|node| {
                let voters = node.raft_info()?["raft_voters"].parse() == Ok(members.len());
                let member =
                    members.iter().filter(serving).find(|it| it.address == node.advertise)?;
                voters.then(|| member.id.clone())
            });
            ids.collect::<Option<Vec<_>>>().filter(|ids| ids.len() == members.len())
        });
        self.leader();
        ids
    }
}

impl Deref for FaultyCluster {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.cluster
    }
}

impl DerefMut for FaultyCluster {
    fn deref_mut(&mut self) -> &mut Cluster {
        &mut self.cluster
    }
}
