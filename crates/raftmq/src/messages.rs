//! Prints errors as one line each.

use std::io::{self, Write};

use migrate::one_line;

use crate::logging;

/// How every fatal error begins. `dev` looks for it in its nodes' logs.
pub const ERROR_PREFIX: &str = "raftmq: ";

pub fn print_error(message: &str) {
    if logging::is_json() {
        tracing::error!("{message}");
    } else {
        let _ = writeln!(io::stderr(), "{ERROR_PREFIX}{}", one_line(message));
    }
}
