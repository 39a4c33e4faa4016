//! Which node the sentinel port names as the master, and the events that announce a change.
//!
//! Any node would do as the master. But clients follow the latest event from any sentinel, so all
//! must name the same one, and seldom another. They name the node that has been serving longest.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::broadcast;

/// A client that is further behind than this misses the older events.
const KEPT_EVENTS: usize = 64;

/// Where clients can reach a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NodeAddress {
    pub run_id: String,
    pub host: String,
    pub port: u16,
}

/// What a node says of itself.
#[derive(Clone, Debug)]
pub(crate) struct NodeState {
    pub address: NodeAddress,
    /// Zero if it has none.
    pub sentinel_port: u16,
    /// In milliseconds since 1970, or zero while it serves no clients.
    pub serving_since: u64,
}

pub(crate) struct Masters {
    known: Mutex<Known>,
    /// The old master and the new one.
    pub switches: broadcast::Sender<[NodeAddress; 2]>,
}

#[derive(Default)]
struct Known {
    /// The nodes that are serving, by their run ids, each with the first round that it has missed
    /// since it last answered.
    serving: BTreeMap<String, (NodeState, Option<Instant>)>,
    /// A majority did not answer in the last round, so this node may be the one that is cut off.
    is_isolated: bool,
    /// Nodes that have gone, and that no event has named yet.
    gone: Vec<NodeAddress>,
}

impl Masters {
    pub fn new() -> Self {
        Self { known: Mutex::default(), switches: broadcast::Sender::new(KEPT_EVENTS) }
    }

    pub fn master(&self) -> Option<NodeAddress> {
        let known = self.known.lock();
        known.master().filter(|_| !known.is_isolated)
    }

    /// The nodes that are serving, this one included.
    pub fn serving(&self) -> Vec<NodeState> {
        let known = self.known.lock();
        let answering =
            known.serving.values().filter(|(_, missed)| !known.is_isolated || missed.is_none());
        answering.map(|(node, _)| node.clone()).collect()
    }

    /// Takes the `answers` of one round, in a cluster of so many `voters`. A node has gone once it
    /// has missed rounds for `patience`, while a majority has answered them.
    pub fn update(&self, answers: Vec<NodeState>, voters: usize, now: Instant, patience: Duration) {
        let known = &mut *self.known.lock();
        let before = known.master();
        let was_isolated = std::mem::replace(&mut known.is_isolated, answers.len() <= voters / 2);
        for (_, missed) in known.serving.values_mut() {
            *missed = missed.filter(|_| !was_isolated).or(Some(now));
        }
        for node in answers {
            if node.serving_since > 0 || known.serving.contains_key(&node.address.run_id) {
                known.serving.insert(node.address.run_id.clone(), (node, None));
            }
        }
        if known.is_isolated {
            return;
        }
        let has_gone = |_: &String, (node, missed): &mut (NodeState, Option<Instant>)| {
            node.serving_since == 0 || missed.is_some_and(|since| now - since >= patience)
        };
        known
            .gone
            .extend(known.serving.extract_if(.., has_gone).map(|(_, (node, _))| node.address));
        let Some(master) = known.master() else { return };

        // Clients may still be using any node that has gone, since it may once have been named.
        let replaced = before.filter(|before| !known.gone.contains(before));
        for old in replaced.into_iter().chain(known.gone.drain(..)) {
            if (&old.host, old.port) != (&master.host, master.port) {
                self.switches.send([old, master.clone()]).ok();
            }
        }
    }
}

impl Known {
    fn master(&self) -> Option<NodeAddress> {
        let nodes = self.serving.values().map(|(node, _)| node);
        nodes.min_by_key(|node| node.serving_since).map(|node| node.address.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_master_changes_only_when_it_goes_and_every_departure_is_announced() {
        let (masters, start) = (Masters::new(), Instant::now());
        let mut switches = masters.switches.subscribe();
        let mut update = |second, nodes: &[(u16, u64)]| {
            let state = |&(port, serving_since): &(u16, u64)| {
                let address = NodeAddress { run_id: port.to_string(), host: "h".into(), port };
                NodeState { address, sentinel_port: 0, serving_since }
            };
            let now = start + Duration::from_secs(second);
            masters.update(nodes.iter().map(state).collect(), 3, now, Duration::from_secs(1));
            let heard =
                std::iter::from_fn(|| switches.try_recv().ok()).map(|it| it.map(|it| it.port));
            (masters.master().map(|it| it.port), heard.collect::<Vec<_>>())
        };
        assert_eq!(update(0, &[(1, 20), (2, 10), (3, 30)]), (Some(2), vec![]));
        assert_eq!(update(1, &[(1, 20), (3, 30)]), (Some(2), vec![]));
        assert_eq!(update(2, &[(1, 20), (3, 30)]), (Some(1), vec![[2, 1]]));
        assert_eq!(update(3, &[(1, 20), (2, 40), (3, 0)]), (Some(1), vec![[3, 1]]));
        assert_eq!(update(4, &[(1, 0), (2, 0)]), (None, vec![]));
        assert_eq!(update(5, &[(1, 60), (2, 50)]), (Some(2), vec![[1, 2]]));

        // A node that hears only itself announces nothing, however long that lasts.
        assert_eq!(update(6, &[(1, 60)]), (None, vec![]));
        assert_eq!(update(20, &[(1, 60)]), (None, vec![]));
        assert_eq!(update(21, &[(1, 60), (3, 70)]), (Some(2), vec![]));
        assert_eq!(update(22, &[(1, 60), (2, 50)]), (Some(2), vec![]));
    }
}
