//! One shard's own record: what it knows, and the moves that it takes part in.

use prost::Message;
use store::{View, layout};

use super::slots::{OwnSlots, Slot};
use super::topology::Topology;

/// Each list of slots ascends.
#[derive(Clone, PartialEq, Message)]
pub struct ShardState {
    #[prost(string, tag = "1")]
    pub name: String,
    /// The truth for this shard's own slots, and a hint for the others.
    #[prost(message, required, tag = "2")]
    pub topology: Topology,
    /// The moves that have been asked for. Their epochs mean nothing.
    #[prost(message, repeated, tag = "3")]
    pub wanted: Vec<Move>,
    /// Why the last of those was given up.
    #[prost(string, tag = "4")]
    pub failure: String,
    /// The step of such a move that is under way, and whether its slots are frozen yet.
    #[prost(message, optional, tag = "5")]
    pub leaving: Option<Move>,
    #[prost(bool, tag = "6")]
    pub is_frozen: bool,
    #[prost(message, optional, tag = "7")]
    pub arriving: Option<Arrival>,
    /// The slots whose keys are still to be deleted, and how far that has come.
    #[prost(uint32, repeated, tag = "8")]
    pub to_delete: Vec<Slot>,
    #[prost(bytes = "vec", tag = "9")]
    pub deleted_through: Vec<u8>,
    /// Slots that others say are this shard's, and whose keys it does not have. That takes a restore.
    #[prost(uint32, repeated, tag = "10")]
    pub missing: Vec<Slot>,
    /// How often it has missed messages that were published on other shards.
    #[prost(uint64, tag = "11")]
    pub gaps: u64,
    /// The id of the cluster that this state is true of. A restore or a recovery makes a cluster with another id,
    /// whose slots may have left since.
    #[prost(fixed64, tag = "12")]
    pub cluster: u64,
}

/// Some slots, and the shard at the other end of their move.
#[derive(Clone, PartialEq, Message)]
pub struct Move {
    #[prost(uint32, repeated, tag = "1")]
    pub slots: Vec<Slot>,
    #[prost(string, tag = "2")]
    pub peer: String,
    #[prost(uint64, tag = "3")]
    pub epoch: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Arrival {
    #[prost(message, required, tag = "1")]
    pub step: Move,
    /// Of the pieces that have been stored.
    #[prost(uint64, tag = "2")]
    pub pieces: u64,
    #[prost(fixed64, tag = "3")]
    pub checksum: u64,
    #[prost(bool, tag = "4")]
    pub is_complete: bool,
}

/// Where a command for some slot belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route<'a> {
    Here,
    /// The slot is moving, to this shard or from it, so the command has to wait.
    Undecided,
    Shard(&'a str),
    Nowhere,
}

impl Move {
    pub fn has(&self, slot: Slot) -> bool {
        self.slots.binary_search(&slot).is_ok()
    }
}

impl ShardState {
    /// `None` if the cluster is not a shard.
    pub fn load(view: &View) -> store::Result<Option<Self>> {
        view.get(&layout::shard())?.map(Self::decode).transpose().map_err(store::Error::damaged)
    }

    pub fn route(&self, slot: Slot) -> Route<'_> {
        let is_frozen = self.is_frozen && self.leaving.as_ref().is_some_and(|step| step.has(slot));
        // Until all has arrived, the source cannot have handed it over.
        let may_be_ours =
            self.arriving.as_ref().is_some_and(|it| it.is_complete && it.step.has(slot));
        match self.topology.claim(slot).0 {
            _ if is_frozen || may_be_ours => Route::Undecided,
            owner if owner == self.name && self.is_replaced() => Route::Nowhere,
            _ if self.missing.binary_search(&slot).is_ok() => Route::Nowhere,
            owner if owner == self.name => Route::Here,
            owner => Route::Shard(owner),
        }
    }

    /// Another cluster has taken this shard's name.
    pub fn is_replaced(&self) -> bool {
        self.topology.member(&self.name).is_some_and(|member| member.cluster != self.cluster)
    }

    /// It has been removed or replaced, so no other shard sends it anything.
    pub fn is_outside(&self) -> bool {
        !self.topology.is_active(&self.name) || self.is_replaced()
    }

    /// Those that it may serve.
    pub fn own_slots(&self) -> Vec<Slot> {
        if self.is_replaced() { Vec::new() } else { self.stored_slots() }
    }

    /// Those whose keys it has.
    pub(crate) fn stored_slots(&self) -> Vec<Slot> {
        let mut slots = self.topology.slots_of(&self.name);
        slots.retain(|slot| self.missing.binary_search(slot).is_err());
        slots
    }

    pub fn has_keys_in_transit(&self) -> bool {
        self.is_frozen || self.arriving.is_some() || !self.to_delete.is_empty()
    }

    pub(crate) fn for_commands(&self, version: u64) -> OwnSlots {
        let frozen =
            self.leaving.as_ref().filter(|_| self.is_frozen).map_or(&[][..], |step| &step.slots);
        OwnSlots::new(&self.own_slots(), frozen, version, self.has_keys_in_transit())
    }
}
