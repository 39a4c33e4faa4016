//! Moves data between raftmq and Redis, Valkey or a dump file, as a client of both sides.
//!
//! There is one path for all of it. A reader turns each key into small parts and feeds them to a
//! sink, which is a writer, a fingerprint or a check. Imports point down this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `follow` | Attaches as a replica, loads the snapshot, and applies what comes after |
//! | `check` | Lists what raftmq would refuse |
//! | `transfer` | One copy and its comparison, with libraries, rules and users |
//! | `read`, `write` | Keys to parts, and parts to keys, for a server and for a dump file |
//! | `abilities`, `progress`, `findings` | What a server can hold, and what the user is told |
//! | `part`, `rules`, `stash`, `names`, `partial_file` | The parts, and small containers |
//! | [`client`] | A blocking client |

mod abilities;
mod check;
pub mod client;
mod findings;
mod follow;
mod names;
mod part;
mod partial_file;
mod progress;
mod read;
mod rules;
mod stash;
mod transfer;
mod write;

pub use check::check;
pub use findings::one_line;
pub use follow::follow;
pub use partial_file::PartialFile;
pub use transfer::{Confirm, Options, Place, export, import};
