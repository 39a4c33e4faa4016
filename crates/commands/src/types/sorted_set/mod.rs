//! Sorted sets: members in the order of their scores, and of their bytes where scores are equal.
//!
//! | Module | Its job |
//! |---|---|
//! | [`handlers`] | Parses each command and shapes its reply |
//! | [`range`] | Turns a range of ranks, scores or members into ranks |
//! | [`dump`](mod@dump) | `DUMP` and `RESTORE` |
//! | [`combine`], [`input`] | Unions, intersections and differences, of sorted sets and plain ones |
//! | [`set`] | The data type, which keeps its records and its index in step |
//! | [`index`] | The members in order, as a B+ tree that counts them |
//! | [`layout`] | What is stored where |

mod combine;
mod dump;
mod handlers;
mod index;
mod input;
mod layout;
mod range;
mod score;
mod selection;
mod set;

pub(crate) use dump::{dump, restore};
pub(crate) use handlers::{COMMANDS, give_back};
pub(crate) use selection::{length_of, members_of};
pub(crate) use set::footprint;
