//! Keeps passwords out of `MONITOR` and `SLOWLOG`.

use commands::acl::Acl;
use commands::connection::ConnectionCommand;
use commands::table::{self, Handler};

const REDACTED: &[u8] = b"(redacted)";

/// A command's words as others may see them.
pub(crate) fn redact<'a>(words: &[&'a [u8]]) -> Vec<&'a [u8]> {
    let shown = match table::lookup(words).map(|(command, _)| (command.handler, command.name)) {
        Ok((Handler::Connection(ConnectionCommand::Auth), _)) => 1,
        // Which of HELLO's words is a password may be unclear, if the client has muddled them.
        Ok((Handler::Connection(ConnectionCommand::Hello), _)) => 2,
        Ok((Handler::Connection(ConnectionCommand::Acl(Acl::SetUser | Acl::DryRun)), _)) => {
            if words.get(2).is_some_and(|name| is_password_rule(name)) { 2 } else { 3 }
        }
        Ok((Handler::Connection(ConnectionCommand::Acl(Acl::GetUser | Acl::DelUser)), _)) => {
            return words.iter().map(|word| user_name(word)).collect();
        }
        // It refuses `requirepass`, but a client may try.
        Ok((_, "config|set")) => 3,
        _ => words.len(),
    };
    let redacted = std::iter::repeat(REDACTED);
    words.iter().copied().take(shown).chain(redacted).take(words.len()).collect()
}

/// If a client leaves out a user's name, its first rule is taken for the name.
pub(crate) fn user_name(name: &[u8]) -> &[u8] {
    if is_password_rule(name) { REDACTED } else { name }
}

fn is_password_rule(word: &[u8]) -> bool {
    matches!(word.first(), Some(b'>' | b'<' | b'#' | b'!'))
}
