//! The subscriptions of every linked node. They are not in the log, so each node sends its own
//! subscriptions to every new executor.

use commands::pubsub::{Audience, Topic, TopicKind};
use foldhash::HashMap;

use crate::ids::NodeId;

#[derive(Debug, Default)]
pub(crate) struct Subscribers {
    by_node: HashMap<NodeId, Audience>,
    total: Audience,
}

impl Subscribers {
    pub(crate) fn audience(&self) -> &Audience {
        &self.total
    }

    pub(crate) fn of_node(&self, node: NodeId) -> Option<&Audience> {
        self.by_node.get(&node)
    }

    pub(crate) fn set(&mut self, node: NodeId, topic: Topic, count: u64) {
        let mut before = 0;
        self.by_node.entry(node).or_default().change(&topic, |own| {
            before = std::mem::replace(own, count);
            count > 0
        });
        self.replace_in_total(&topic, before, count);
    }

    pub(crate) fn remove_node(&mut self, node: NodeId) {
        let own = self.by_node.remove(&node).unwrap_or_default();
        for kind in TopicKind::ALL {
            for (name, count) in own.of(kind) {
                self.replace_in_total(&Topic { kind, name: name.clone() }, *count, 0);
            }
        }
    }

    fn replace_in_total(&mut self, topic: &Topic, before: u64, now: u64) {
        self.total.change(topic, |total| {
            *total = *total + now - before;
            *total > 0
        });
    }
}
