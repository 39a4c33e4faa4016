//! Turns keys into parts, whether a server or a dump file holds them.

mod dump;
mod pages;
mod scan;
mod server;
mod stream;

pub use dump::{Contents, DatabaseKeys, Dump};
pub use scan::Scan;
pub use server::Reader;
