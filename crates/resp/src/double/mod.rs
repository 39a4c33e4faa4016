//! Doubles, read and printed as Redis does.

mod digits;
mod parse;
mod print;

pub use parse::{parse_double, parse_double_leniently};
pub use print::DoubleText;
