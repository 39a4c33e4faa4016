//! For the tests that move data from one server to another.

mod contents;
mod importer;

pub use contents::Contents;
pub use importer::Importer;
