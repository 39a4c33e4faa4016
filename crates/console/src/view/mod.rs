//! The small parts that pages are made of. `maud` escapes all that is put into them.

pub mod body;
pub mod format;
pub mod parts;
pub mod plot;
pub mod url;
