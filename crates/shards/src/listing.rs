//! The shards and their nodes, as clients are told of them.
//!
//! Any node would do as its shard's master. All nodes must name the same one, and seldom another, so they
//! name the follower that has been serving longest. Its clients then see the leader's crash as a pause.

use std::ops::RangeInclusive;

use commands::sharding::{NodeAddress, ShardState, Slot, ranges_of};
use sha1::{Digest, Sha1};

use crate::shard::Shard;

pub struct ListedShard {
    pub id: String,
    pub slots: Vec<RangeInclusive<Slot>>,
    /// The highest of its slots'.
    pub epoch: u64,
    /// The master first. There is at least one.
    pub nodes: Vec<ListedNode>,
}

pub struct ListedNode {
    pub id: String,
    pub address: NodeAddress,
    pub is_up: bool,
    pub is_myself: bool,
}

impl Shard {
    /// A shard that is down stays listed, since some clients refuse a cluster that lacks any slot.
    pub fn list(&self, state: &ShardState) -> Vec<ListedShard> {
        let topology = &state.topology;
        let shards = topology.members.iter().filter_map(|member| {
            let (slots, nodes) =
                (topology.slots_of(&member.name), self.nodes_of(state, &member.name));
            let is_listed = topology.is_active(&member.name) || member.name == state.name;
            let epochs =
                topology.ranges.iter().filter(|it| it.owner == member.name).map(|it| it.epoch);
            let (id, epoch) = (id_of(&member.name), epochs.max().unwrap_or(0));
            (is_listed && !nodes.is_empty()).then(|| ListedShard {
                id,
                slots: ranges_of(&slots).collect(),
                epoch,
                nodes,
            })
        });
        shards.collect()
    }

    /// The master first. The shard's leader stores the order, so that all nodes agree. But no node waits for that
    /// to pass over a master that is down.
    pub fn nodes_of(&self, state: &ShardState, shard: &str) -> Vec<ListedNode> {
        let down = self.down.lock();
        let listed = |node: &NodeAddress| ListedNode {
            id: id_of(&node.cluster_address),
            address: node.clone(),
            is_up: !down.contains(&node.cluster_address),
            is_myself: node.cluster_address == self.config.cluster_address,
        };
        let mut nodes = Vec::from_iter(
            state.topology.member(shard).into_iter().flat_map(|member| &member.nodes).map(listed),
        );
        nodes.sort_by_key(|node| !node.is_up);
        nodes
    }

    /// This node's id, and its shard's.
    pub fn ids(&self) -> [String; 2] {
        [&self.config.cluster_address, &self.config.name].map(|name| id_of(name))
    }
}

/// Forty digits, as Redis has.
fn id_of(name: &str) -> String {
    format!("{:x}", Sha1::digest(name))
}
