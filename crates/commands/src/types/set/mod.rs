//! Sets.
//!
//! | Module | Its job |
//! |---|---|
//! | [`handlers`] | Parses each command and shapes its reply |
//! | [`dump`](mod@dump) | `DUMP` and `RESTORE` |
//! | [`combine`] | Unions, intersections and differences |
//! | [`members`] | The data type, in whichever of its two forms |
//! | [`small`], [`large`] | Those forms |
//! | [`layout`] | What is stored where |

mod combine;
mod dump;
mod handlers;
mod large;
mod layout;
mod members;
mod small;

pub(crate) use dump::{dump, restore};
pub(crate) use handlers::COMMANDS;
pub(crate) use members::{Set, footprint, members_of};
