//! The list commands. Each checks its arguments and its keys in the order in which Redis does, so
//! that a command with two mistakes gets the same error.

mod edit;
mod index;
mod pop;
mod push;
mod read;
mod rows;
mod transfer;

pub(crate) use pop::give_back;
pub(crate) use rows::COMMANDS;
