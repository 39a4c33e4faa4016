//! Prints errors as one line each.

use std::io::{self, Write};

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

/// Makes one line of `message`, whatever is in the paths and values that it quotes.
pub fn one_line(message: &str) -> String {
    let visible =
        |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    message.chars().map(visible).collect()
}
