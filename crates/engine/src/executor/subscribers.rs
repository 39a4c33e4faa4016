//! The subscriptions of every linked node. They are not in the log, so each node sends its own
//! subscriptions to every new executor.

use commands::pubsub::{Audience, Topic};
use foldhash::HashMap;

use crate::ids::NodeId;

#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    by_node: HashMap<NodeId, HashMap<Topic, u64>>,
    total: Audience,
}

impl Subscribers {
    pub(crate) fn audience(&self) -> &Audience {
        &self.total
    }

    pub(crate) fn set(&mut self, node: NodeId, topic: Topic, count: u64) {
        let topics = self.by_node.entry(node).or_default();
        let before =
            if count == 0 { topics.remove(&topic) } else { topics.insert(topic.clone(), count) };
        self.total.change(&topic, |total| {
            *total = *total + count - before.unwrap_or(0);
            *total > 0
        });
    }

    pub(crate) fn remove_node(&mut self, node: NodeId) {
        let topics: Vec<Topic> =
            self.by_node.get(&node).into_iter().flat_map(HashMap::keys).cloned().collect();
        topics.into_iter().for_each(|topic| self.set(node, topic, 0));
        self.by_node.remove(&node);
    }
}
