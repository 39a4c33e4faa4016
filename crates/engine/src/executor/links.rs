//! Tracks the current link of each node.
//!
//! Only a node's newest link is accepted, and a link delivers messages in order. So once a node has
//! released a run, no delayed copy of the run can reach the executor, and the run's receipt can
//! safely be deleted.

use std::collections::BTreeMap;

use crate::ids::{LinkId, NodeId, RunId};
use crate::proto::Hello;

#[derive(Debug, Default)]
pub(crate) struct Links {
    /// An entry is kept after its link closes, so that older links are still refused.
    newest: BTreeMap<NodeId, Link>,
}

#[derive(Debug)]
struct Link {
    boot: u64,
    number: u64,
    open: Option<LinkId>,
}

impl Links {
    pub(crate) fn is_newer(&self, hello: &Hello) -> bool {
        let newest = self.newest.get(&hello.node);
        newest.is_none_or(|link| (link.boot, link.number) < (hello.boot, hello.link))
    }

    pub(crate) fn open(&mut self, id: LinkId, hello: &Hello) {
        self.newest
            .insert(hello.node, Link { boot: hello.boot, number: hello.link, open: Some(id) });
    }

    /// Closes a node's link, and returns it if it was open.
    pub(crate) fn close(&mut self, node: NodeId) -> Option<LinkId> {
        self.newest.get_mut(&node)?.open.take()
    }

    pub(crate) fn of(&self, node: NodeId) -> Option<LinkId> {
        self.newest.get(&node)?.open
    }

    /// The id of a run that came over a link, unless that link is closed.
    pub(crate) fn run_id(&self, id: LinkId, sequence: u64) -> Option<RunId> {
        let (&node, link) = self.newest.iter().find(|(_, link)| link.open == Some(id))?;
        Some(RunId { node, boot: link.boot, sequence })
    }

    /// The open links.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (NodeId, LinkId)> {
        self.newest.iter().filter_map(|(&node, link)| Some((node, link.open?)))
    }
}
