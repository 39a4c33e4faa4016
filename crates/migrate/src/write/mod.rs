//! Turns parts into keys, on a server or in a dump file.

mod claim;
mod commands;
mod draft;
mod dump;
mod fence;
mod server;

pub use claim::Claim;
pub use commands::{check_size, size_of};
pub use dump::DumpWriter;
pub use fence::Fence;
pub use server::{Placing, Writer};
