//! Streams and their consumer groups.

use crate::table::Command;

pub(crate) const COMMANDS: &[Command] = &[];
