//! Which shards there are, and which owns each slot.

use prost::Message;

use super::slots::{SLOTS, Slot};

#[derive(Clone, PartialEq, Message)]
pub struct Topology {
    /// Drawn when the first shards were set up. Shards with another id are another cluster's.
    #[prost(fixed64, tag = "1")]
    pub id: u64,
    /// In order, and with every slot in one of them.
    #[prost(message, repeated, tag = "2")]
    pub ranges: Vec<SlotRange>,
    /// By name.
    #[prost(message, repeated, tag = "3")]
    pub members: Vec<Member>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SlotRange {
    #[prost(uint32, tag = "1")]
    pub first: Slot,
    #[prost(uint32, tag = "2")]
    pub last: Slot,
    #[prost(string, tag = "3")]
    pub owner: String,
    #[prost(uint64, tag = "4")]
    pub epoch: u64,
}

/// One shard. Of two entries for it, the greater holds.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct Member {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, tag = "2")]
    pub version: u64,
    /// It gets no slots. Once it has none, it gets no messages or settings either.
    #[prost(bool, tag = "3")]
    pub is_removed: bool,
    /// They are stored, so that a shard that is down stays listed.
    #[prost(message, repeated, tag = "4")]
    pub nodes: Vec<NodeAddress>,
    /// The id of the cluster that is this shard. Any other of its name serves nothing.
    #[prost(fixed64, tag = "5")]
    pub cluster: u64,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message)]
pub struct NodeAddress {
    /// Where other nodes reach it.
    #[prost(string, tag = "1")]
    pub cluster_address: String,
    /// Where clients do.
    #[prost(string, tag = "2")]
    pub host: String,
    #[prost(uint32, tag = "3")]
    pub port: u32,
}

impl Topology {
    /// Gives `owners` equal ranges, in that order.
    pub fn new(id: u64, owners: &[&str], mut members: Vec<Member>) -> Self {
        let bound = |index: usize| (index * SLOTS as usize).div_ceil(owners.len()) as Slot;
        let range = |(index, owner): (usize, &&str)| SlotRange {
            first: bound(index),
            last: bound(index + 1) - 1,
            owner: (*owner).to_owned(),
            epoch: 1,
        };
        members.sort();
        Self { id, ranges: owners.iter().enumerate().map(range).collect(), members }
    }

    /// A slot's owner and epoch.
    pub fn claim(&self, slot: Slot) -> (&str, u64) {
        let range = self.ranges.get(self.ranges.partition_point(|range| range.last < slot));
        range.map_or(("", 0), |range| (&range.owner, range.epoch))
    }

    pub fn slots_of(&self, name: &str) -> Vec<Slot> {
        self.ranges
            .iter()
            .filter(|range| range.owner == name)
            .flat_map(|it| it.first..=it.last)
            .collect()
    }

    pub fn epoch(&self) -> u64 {
        self.ranges.iter().map(|range| range.epoch).max().unwrap_or(0)
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|member| member.name == name)
    }

    /// The shards that have not been removed, or still have slots.
    pub fn active(&self) -> impl Iterator<Item = &Member> {
        let has_slots = |name: &str| self.ranges.iter().any(|range| range.owner == name);
        self.members.iter().filter(move |member| !member.is_removed || has_slots(&member.name))
    }

    pub fn is_active(&self, name: &str) -> bool {
        self.active().any(|member| member.name == name)
    }

    pub fn takes_slots(&self, name: &str) -> bool {
        self.member(name).is_some_and(|member| !member.is_removed)
    }

    /// Makes `change` to a shard's entry, which is new if need be, so that it holds over the old one.
    pub fn update_member(&mut self, name: &str, change: impl FnOnce(&mut Member)) {
        let old = self.member(name).cloned();
        let mut member =
            old.clone().unwrap_or(Member { name: name.to_owned(), ..Member::default() });
        change(&mut member);
        if old.as_ref() != Some(&member) {
            member.version += 1;
            self.merge_members(&[member]);
        }
    }

    /// `slots` must ascend.
    pub fn assign(&mut self, slots: &[Slot], owner: &str, epoch: u64) {
        let claim = |slot| {
            if slots.binary_search(&slot).is_ok() { (owner, epoch) } else { self.claim(slot) }
        };
        self.ranges = ranges_from(claim);
    }

    /// Takes whatever is later in `other`, unless that is of another cluster.
    pub fn merge(&mut self, other: &Self) {
        if other.id != self.id {
            return;
        }
        if other.ranges != self.ranges {
            let later = |slot| {
                std::cmp::max_by_key(other.claim(slot), self.claim(slot), |(_, epoch)| *epoch)
            };
            self.ranges = ranges_from(later);
        }
        self.merge_members(&other.members);
    }

    fn merge_members(&mut self, others: &[Member]) {
        self.members.extend_from_slice(others);
        self.members.sort_by(|a, b| a.name.cmp(&b.name).then_with(|| b.cmp(a)));
        self.members.dedup_by(|lesser, greater| lesser.name == greater.name);
    }
}

fn ranges_from<'a>(claim: impl Fn(Slot) -> (&'a str, u64)) -> Vec<SlotRange> {
    let mut ranges: Vec<SlotRange> = Vec::new();
    for slot in 0..SLOTS {
        match (claim(slot), ranges.last_mut()) {
            (claim, Some(last)) if claim == (&last.owner, last.epoch) => last.last = slot,
            ((owner, epoch), _) => {
                ranges.push(SlotRange { first: slot, last: slot, owner: owner.to_owned(), epoch })
            }
        }
    }
    ranges
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_that_pass_on_what_they_know_in_any_order_end_up_with_the_latest() {
        let (names, mut random) = (["a", "b", "c"], fastrand::Rng::with_seed(1));
        let mut truth = Topology::new(7, &names, Vec::new());
        assert_eq!(names.map(|name| truth.slots_of(name).len()), [5462, 5461, 5461]);
        let mut views = [(); 3].map(|()| truth.clone());
        for _ in 0..40 {
            let (own, other) = (random.usize(..3), random.usize(..3));
            let heard = views[other].clone();
            views[own].merge(&heard);
            let owned = views[own].slots_of(names[own]);
            let (given, epoch) =
                (&owned[..random.usize(..=owned.len() / 2)], views[own].epoch() + 1);
            assert!(
                given.iter().all(|slot| truth.claim(*slot).0 == names[own]),
                "a slot has two owners"
            );
            truth.assign(given, names[other], epoch);
            views[own].assign(given, names[other], epoch);
        }
        let [mut first, second, third] = views;
        [third, Topology::new(8, &["x"], Vec::new()), second]
            .iter()
            .for_each(|view| first.merge(view));
        assert_eq!(first, truth);
    }
}
