//! What a shard stores about the slots, and about the other shards.
//!
//! Only a slot's owner gives it a higher *epoch*: when it hands the slot over, or gives up on doing so.
//! So of two claims to a slot, the one with the higher epoch is the later, and shards can pass on what
//! they know in any order.

mod exchange;
mod slots;
mod state;
mod topology;

pub use self::exchange::{Envelope, Kind, Returned, outgoing};
pub(crate) use self::exchange::{Origin, Published, counter_key, origin_key, received_key};
pub(crate) use self::slots::{OwnSlots, has_tag, slot_of_pattern};
pub use self::slots::{SLOTS, Slot, common_slot, ranges_of, slot_of};
pub use self::state::{Arrival, Move, Route, ShardState};
pub use self::topology::{Member, NodeAddress, SlotRange, Topology};
