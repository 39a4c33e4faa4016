//! Keeps passwords out of `MONITOR` and `SLOWLOG`.

use commands::acl::Acl;
use commands::connection::ConnectionCommand;
use commands::table::{self, Handler};

/// A command's words as others may see them.
pub(crate) fn redact<'a>(words: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let shown = match table::lookup(words).map(|(command, _)| (command.handler, command.name)) {
        Ok((Handler::Connection(ConnectionCommand::Auth), _)) => 1,
        // Which of HELLO's words is a password may be unclear, if the client has muddled them.
        Ok((Handler::Connection(ConnectionCommand::Hello), _)) => 2,
        Ok((Handler::Connection(ConnectionCommand::Acl(Acl::SetUser | Acl::DryRun)), _)) => 3,
        // It refuses `requirepass`, but a client may try.
        Ok((_, "config|set")) => 3,
        _ => words.len(),
    };
    let redacted = std::iter::repeat(b"(redacted)".as_slice());
    words.iter().copied().take(shown).chain(redacted).take(words.len()).collect()
}
