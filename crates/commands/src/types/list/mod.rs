//! Lists.
//!
//! [`handlers`] parse commands and shape replies. The other modules are the data type, and read
//! well in this order:
//!
//! - [`layout`]: which key holds what.
//! - [`records`]: reading, writing and deleting chunks and pages.
//! - [`spine`]: what keeps both ends within reach of the header.
//! - [`elements`]: reading, pushing and trimming.
//! - [`edit`]: changes between the ends.
//! - [`whole`]: reading a list into memory, and storing one from it.
//! - [`dump`](mod@dump): `DUMP` and `RESTORE`.

mod dump;
mod edit;
mod elements;
mod encoding;
mod end;
mod handlers;
mod layout;
mod records;
mod spine;
mod whole;

pub(crate) use dump::{dump, restore};
pub(crate) use handlers::{COMMANDS, give_back};
pub(crate) use whole::{elements_of, footprint, measure, store};
