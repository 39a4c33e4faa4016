//! Reading. Nothing is allocated on the word of a count or a length: memory grows only as the
//! bytes arrive.

mod file;
mod foreign;
mod groups;
mod input;
mod packed;
mod payload;
mod stream;
mod string;
mod value;

pub use file::Reader;
pub use payload::{Payload, read_libraries};
