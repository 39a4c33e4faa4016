//! Joins clusters into shards of one keyspace.
//!
//! Each shard is an ordinary Raft group, and there is no other. All that is decided is in the shards' own
//! logs, as [`commands::shard::Change`]s. This crate only carries those between shards, so any of its
//! tasks may die at any step, and the next leader's goes on.
//!
//! Imports point down this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `operate` | The changes that an operator asks for |
//! | `plan`, `survey` | Which slots those move, and the operator's view of all shards |
//! | `consoles` | Carries questions between the shards' consoles |
//! | `tasks` | What a node does in the background: gossip, moves and deliveries |
//! | `listing` | The shards and their nodes, as clients are told of them |
//! | `shard` | One node's view of its own shard and of the others |
//! | `wire` | The calls between shards |

mod consoles;
mod listing;
mod operate;
mod plan;
mod shard;
mod survey;
mod tasks;
mod wire;

pub use listing::{ListedNode, ListedShard};
pub use operate::Shards;
pub use shard::{Config, Shard};
pub use survey::{ShardView, Survey, describe, name_order};
