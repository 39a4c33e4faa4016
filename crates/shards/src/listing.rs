//! The shards and their nodes, as clients are told of them.
//!
//! Any node would do as its shard's master. All nodes must name the same one, and seldom another, so they
//! name the follower that has been serving longest. Its clients then see the leader's crash as a pause.

use std::ops::RangeInclusive;

use commands::sharding::{NodeAddress, ShardState, Slot, ranges_of};
use sha1::{Digest, Sha1};

use crate::shard::Shard;
use crate::wire::Report;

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
            let is_listed = !member.is_removed || !slots.is_empty() || member.name == state.name;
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

    /// The master first.
    pub fn nodes_of(&self, state: &ShardState, shard: &str) -> Vec<ListedNode> {
        let heard = self.heard.lock();
        let report = |node: &NodeAddress| {
            heard.get(&node.cluster_address).filter(|it| it.shard == shard && it.serving_since > 0)
        };
        let mut nodes = Vec::from_iter(
            state.topology.member(shard).into_iter().flat_map(|member| &member.nodes),
        );
        let rank = |it: &Report| (false, it.is_leader, it.serving_since);
        nodes.sort_by_key(|node| report(node).map_or((true, true, 0), rank));
        let listed = |node: &NodeAddress| {
            let is_myself = node.cluster_address == self.config.cluster_address;
            ListedNode {
                id: id_of(&node.cluster_address),
                address: node.clone(),
                is_up: report(node).is_some(),
                is_myself,
            }
        };
        nodes.into_iter().map(listed).collect()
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
