//! The nodes and their log, and the steps that a seed chooses among.

mod links;
mod node;

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use commands::Millis;
use engine::{Arrival, Committed, Event, LinkId, Now, Output, Read};
use resp::Value;
use store::{Allowance, Direction, Effect, Format, Key, Overlay, Store, Txn};

use self::links::Wire;
use self::node::Node;
use crate::clients::{Call, Clients, items, reply_of, run_of};

const NODES: usize = 3;
/// The node that may be removed from the cluster. It goes on trying, as one that has not heard.
const REMOVABLE: usize = 2;

pub struct World {
    seed: u64,
    random: fastrand::Rng,
    now: Now,
    nodes: Vec<Node>,
    log: Vec<Bytes>,
    /// How long the log was when the removal committed.
    removed_at: Option<usize>,
    wires: BTreeMap<LinkId, Wire>,
    links_opened: u64,
    clients: Clients,
    /// A node that does nothing at all, though what it had sent still arrives.
    pub frozen: Option<usize>,
}

impl World {
    pub fn new(seed: u64, stores: &[Store; NODES]) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let node = |(id, store): (u64, &Store)| {
            store
                .write(contents(store).into_iter().map(|(key, _)| Effect::Delete { key }))
                .unwrap();
            Node::boot(id, 1, store.clone(), 0, random.u64(..))
        };
        let mut world = Self {
            nodes: (0..).zip(stores).map(node).collect(),
            seed,
            random,
            now: Now { time: Millis(1_000_000), ..Now::default() },
            log: vec![engine::upgrade_to(Format::NEWEST)],
            removed_at: None,
            wires: BTreeMap::new(),
            links_opened: 0,
            clients: Clients::default(),
            frozen: None,
        };
        world.submit(0, Call::CreateGroup);
        world.settle();
        world
    }

    pub fn random_step(&mut self) {
        let node = self.random.usize(..NODES);
        match self.random.u8(..100) {
            0..22 => {
                let call = self.clients.next_call(&mut self.random);
                self.submit(node, call);
                self.send(node);
            }
            22..28 => self.send(node),
            28..32 => self.write_to_client(node),
            32..55 => self.deliver_one(),
            55..68 => self.for_one_of(|node| !node.proposals.is_empty(), Self::commit),
            68..82 => self.apply(node),
            82..87 => self.for_one_of(|node| !node.confirmations.is_empty(), Self::confirm),
            87..89 => {
                let milliseconds = self.random.choice([25, 250, 3000]).unwrap();
                self.pass_time(milliseconds);
            }
            89..92 => self.tell(node, Event::Leading(true)),
            92 => self.tell(node, Event::Leading(false)),
            93..96 => self.for_one_of(|node| !node.proposals.is_empty(), Self::mishandle_proposal),
            96 if self.random.bool() => _ = self.removed_at.get_or_insert(self.log.len()),
            96..98 => self.drop_link(node),
            98 => self.give_up(node),
            _ => self.crash(node),
        }
    }

    /// Leaves node 0 as the only leader and stops all faults. Every run must then be answered.
    pub fn settle(&mut self) {
        (0..NODES).for_each(|node| self.tell(node, Event::Leading(false)));
        self.tell(0, Event::Leading(true));
        for round in 0..100 {
            while round > 5
                && self.removed_at.is_some()
                && !self.nodes[REMOVABLE].unanswered.is_empty()
            {
                self.give_up(REMOVABLE);
            }
            self.exchange();
            let is_done =
                |node: &Node| node.unanswered.is_empty() && node.applied == self.log.len();
            if self.nodes.iter().all(is_done) {
                // The last pops may still have to go back.
                return (0..3).for_each(|_| self.exchange());
            }
            self.pass_time(25);
        }
        panic!("some runs are never answered");
    }

    /// Has every node that is not frozen do what it can, and delivers what they send.
    pub fn exchange(&mut self) {
        for node in self.running() {
            while !self.nodes[node].proposals.is_empty() {
                self.commit(node);
            }
            while self.nodes[node].applied < self.log.len() {
                self.apply(node);
            }
            while !self.nodes[node].delivering.is_empty() {
                self.write_to_client(node);
            }
            self.confirm(node);
            self.send(node);
        }
        while !self.busy_wires().is_empty() {
            self.deliver_one();
        }
    }

    /// The reply to a read of one node's state.
    pub fn read(&self, node: usize, line: &str) -> Value {
        let (store, watchdog) = (&self.nodes[node].store, idle_watchdog());
        let allowance = Allowance::new(0, &|_| true);
        match engine::read(store, &run_of(line), self.now.time, 0, &watchdog, &allowance).unwrap() {
            Read::Done(answer) => reply_of(&answer),
            other => panic!("{line} gave {other:?}"),
        }
    }

    pub fn check(&mut self) {
        let store = &self.nodes[0].store;
        let expected = contents(store);
        assert!(
            self.nodes[1..].iter().all(|node| contents(&node.store) == expected),
            "the nodes differ"
        );
        let pending = self.read(0, "XPENDING s g");
        let Value::Integer(pending) = items(&pending)[0] else { unreachable!() };
        self.clients.check(items(&self.read(0, "XRANGE s - +")), pending as usize);
        if self.removed_at.is_some() {
            self.clients.jobs.unknown_pops += self.nodes[REMOVABLE].open_pops;
        }
        self.clients.jobs.check(items(&self.read(0, "LRANGE jobs 0 -1")));
    }

    fn running(&self) -> Vec<usize> {
        (0..NODES).filter(|node| Some(*node) != self.frozen).collect()
    }

    fn for_one_of(&mut self, wanted: fn(&Node) -> bool, step: fn(&mut Self, usize)) {
        let nodes: Vec<usize> = (0..NODES).filter(|node| wanted(&self.nodes[*node])).collect();
        self.random.choice(nodes).into_iter().for_each(|node| step(self, node));
    }

    pub fn submit(&mut self, node: usize, call: Call) {
        let node = &mut self.nodes[node];
        node.open_pops += usize::from(call.pops());
        node.unanswered.push(node.outbox.submit(call.run(), call));
    }

    fn answer(&mut self, node: usize, Arrival { client: call, answer, .. }: Arrival<Call>) {
        let node = &mut self.nodes[node];
        node.unanswered.retain(|run| *run != answer.run);
        if answer.pops.is_some() {
            return node.delivering.push((call, answer));
        }
        node.open_pops -= usize::from(call.pops());
        self.clients.answered(call, &answer);
    }

    /// Now and then the client has gone.
    fn write_to_client(&mut self, node: usize) {
        let node = &mut self.nodes[node];
        let Some((call, answer)) = node.delivering.pop() else { return };
        let has_gone = self.random.u8(..4) == 0;
        node.outbox.delivered(answer.run, has_gone.then_some(0));
        if !has_gone {
            node.open_pops -= 1;
            self.clients.answered(call, &answer);
        }
    }

    fn give_up(&mut self, node: usize) {
        let node = &mut self.nodes[node];
        if let Some(run) = node.unanswered.pop() {
            self.clients.gave_up(node.outbox.abandon(run).unwrap(), node.outbox.was_sent(run));
        }
    }

    fn commit(&mut self, node: usize) {
        self.log.extend(self.nodes[node].proposals.pop_front().map(|(_, proposal)| proposal));
    }

    /// Reports a proposal as failed, though it may be lost, or may yet commit after later ones.
    fn mishandle_proposal(&mut self, node: usize) {
        let proposals = &mut self.nodes[node].proposals;
        let Some((nonce, proposal)) = proposals.pop_front() else { return };
        let lost = self.random.bool();
        if !lost {
            proposals.push_back((nonce, proposal));
        }
        // A later proposal may well commit before the proposer hears of this.
        if self.random.bool() {
            self.commit(node);
        }
        if lost || self.random.bool() {
            self.tell(node, Event::Failed { nonce });
        }
    }

    fn apply(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let end = self.log.len().min(node.applied + self.random.usize(1..4));
        let committed =
            |at: usize| Committed { index: at as u64 + 1, proposal: self.log[at].clone() };
        let entries = (std::mem::replace(&mut node.applied, end)..end).map(committed).collect();
        let applied = node.engine.apply(entries, Vec::new()).unwrap();
        let answers = node.outbox.applied(applied.own_runs, |_, replies| Some(replies));
        answers.into_iter().for_each(|answer| self.answer(index, answer));
        self.tell_members(index);
        self.send(index);
    }

    /// As a real node does when it starts, and when it applies a change of membership.
    fn tell_members(&mut self, index: usize) {
        let is_removed = self.removed_at.is_some_and(|length| self.nodes[index].applied >= length);
        let members = (0..NODES).filter(|node| !is_removed || *node != REMOVABLE);
        self.tell(index, Event::Members(members.map(|node| node as u64).collect()));
    }

    fn confirm(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        if let Some((nonce, _)) =
            node.confirmations.pop_front_if(|(_, length)| node.applied >= *length)
        {
            self.tell(index, Event::Confirmed { nonce });
        }
    }

    pub fn crash(&mut self, index: usize) {
        self.clients.jobs.unknown_pops += self.nodes[index].open_pops;
        while !self.nodes[index].unanswered.is_empty() {
            self.give_up(index);
        }
        self.drop_link(index);
        for wire in self.wires.values_mut().filter(|wire| wire.leader == index) {
            wire.to_node.push_back(None);
        }
        let old = &mut self.nodes[index];
        let mut new = Node::boot(
            index as u64,
            old.boot + 1,
            old.store.clone(),
            old.applied,
            self.random.u64(..),
        );
        new.proposals = std::mem::take(&mut old.proposals);
        *old = new;
        self.tell_members(index);
    }

    pub fn pass_time(&mut self, milliseconds: u64) {
        let step = Duration::from_millis(milliseconds);
        self.now.time = self.now.time + step;
        self.now.monotonic += step;
        self.running().into_iter().for_each(|node| self.work(node));
    }

    pub fn tell(&mut self, node: usize, event: Event) {
        self.nodes[node].engine.handle(event, self.now.monotonic);
        self.work(node);
    }

    fn work(&mut self, node: usize) {
        let node = &mut self.nodes[node];
        // A round that ends with its turn asks for another at once.
        for _ in 0..10 {
            if node.engine.work(self.now).unwrap() != Some(Duration::ZERO) {
                break;
            }
        }
        for output in node.engine.take_outputs() {
            let mut to_node =
                |link, message| self.wires.get_mut(&link).unwrap().to_node.push_back(message);
            match output {
                Output::Propose { nonce, proposal } => node.proposals.push_back((nonce, proposal)),
                Output::Confirm { nonce } => node.confirmations.push_back((nonce, self.log.len())),
                Output::Send(link, message) => to_node(link, Some(message)),
                Output::Close(link) => to_node(link, None),
                Output::LongCommand { .. } => {}
            }
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with SIMULATION_SEED={}", self.seed);
        }
    }
}

fn contents(store: &Store) -> Vec<(Bytes, Bytes)> {
    let (state, mut overlay) = (store.state(), Overlay::default());
    let everything = Key::default()..Key::default().byte(0xff);
    let view = state.view();
    Txn::new(&view, &mut overlay).scan(everything, Direction::Forward).map(Result::unwrap).collect()
}

fn idle_watchdog() -> commands::Watchdog {
    commands::Watchdog::new(Duration::default, Duration::from_secs(1))
}
