//! Writing. Values get the plainest encoding that there is, and are not compressed: the server
//! that loads them chooses its own.

mod file;
mod listpack;
mod output;
mod payload;
mod stream;
mod value;

pub use file::Writer;
pub use payload::{PayloadWriter, write_libraries};
