//! The links from the nodes to whichever they take for the leader.

use std::collections::VecDeque;

use engine::proto::ToNode;
use engine::{Event, LinkId};

use super::World;

/// What is on its way over a link. It still arrives after the node has moved on.
pub struct Wire {
    node: usize,
    pub leader: usize,
    to_leader: VecDeque<Event>,
    /// `None` closes the link.
    pub to_node: VecDeque<Option<ToNode>>,
}

impl World {
    /// Links to the reign that the node last saw, and sends what it can.
    pub(super) fn send(&mut self, index: usize) {
        let progress = self.nodes[index].engine.progress();
        if self.nodes[index].link.is_none_or(|(_, reign, _)| reign != progress.reign) {
            self.drop_link(index);
            self.links_opened += 1;
            let (link, node) = (LinkId(self.links_opened), &mut self.nodes[index]);
            let hello = Event::LinkOpened(link, node.outbox.open_link(&progress));
            let (to_leader, to_node) = ([hello].into(), VecDeque::new());
            self.wires.insert(
                link,
                Wire { node: index, leader: progress.leader as usize, to_leader, to_node },
            );
            node.link = Some((link, progress.reign, false));
        } else if let Some((link, _, true)) = self.nodes[index].link
            && let Some(message) = self.nodes[index].outbox.next_message(self.now.monotonic)
        {
            self.wires
                .get_mut(&link)
                .unwrap()
                .to_leader
                .push_back(Event::LinkMessage(link, message));
        }
    }

    pub(super) fn drop_link(&mut self, node: usize) {
        if let Some((link, ..)) = self.nodes[node].link.take() {
            self.wires.get_mut(&link).unwrap().to_leader.push_back(Event::LinkClosed(link));
        }
    }

    pub(super) fn busy_wires(&self) -> Vec<LinkId> {
        let is_busy = |wire: &Wire| {
            !wire.to_leader.is_empty() || !wire.to_node.is_empty() && Some(wire.node) != self.frozen
        };
        self.wires.iter().filter(|(_, wire)| is_busy(wire)).map(|(id, _)| *id).collect()
    }

    pub(super) fn deliver_one(&mut self) {
        let Some(link) = self.random.choice(self.busy_wires()) else { return };
        let wire = self.wires.get_mut(&link).unwrap();
        let (index, leader) = (wire.node, wire.leader);
        if (wire.to_node.is_empty() || Some(index) == self.frozen || self.random.bool())
            && let Some(event) = wire.to_leader.pop_front()
        {
            return self.tell(leader, event);
        }
        let (message, node) = (wire.to_node.pop_front().unwrap(), &mut self.nodes[index]);
        let Some((_, _, accepted)) = node.link.as_mut().filter(|(current, ..)| *current == link)
        else {
            return;
        };
        let Some(message) = message else { return self.drop_link(index) };
        *accepted = true;
        let answers = node.outbox.receive(message, self.now.monotonic, |_| {});
        answers.into_iter().for_each(|answer| self.answer(index, answer));
        self.send(index);
    }
}
