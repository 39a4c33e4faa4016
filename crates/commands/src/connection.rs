//! The rows of the commands that the server answers itself.

use crate::table::Command;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionCommand {}

pub(crate) const CONNECTION_COMMANDS: &[Command] = &[];
pub(crate) const SERVER_COMMANDS: &[Command] = &[];
