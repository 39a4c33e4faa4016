//! Counts the errors that a client gets, for `INFO` and `ACL LOG`.

use memchr::memmem;
use resp::{Requests, Token};

use super::Connection;

/// A command that gets one of these has not begun.
const REJECTIONS: [&[u8]; 3] = [b"NOPERM ", b"NOAUTH ", b"OOM "];

impl Connection {
    /// Looks for errors among the `replies` to some `frames`.
    pub(super) fn note_errors(&self, frames: &[u8], mut replies: &[u8]) {
        if !replies.starts_with(b"-") && memmem::find(replies, b"\n-").is_none() {
            return;
        }
        for words in Requests::new(frames) {
            match Token::take_reply(&mut replies) {
                Ok([b'-', message @ ..]) => self.note_error(&words, message),
                Ok(_) => {}
                Err(_) => return,
            }
        }
    }

    pub fn note_error(&self, words: &[&[u8]], message: &[u8]) {
        let (meters, client) = (&self.shared.meters, &self.session.client);
        meters.count_error(message);
        let Ok((command, _)) = self.table.lookup(words) else {
            // It is unknown, or has the wrong number of arguments.
            let row = self.table.resolve(words).ok();
            if let Some(counts) = row.and_then(|(row, _)| meters.of(row.name)) {
                counts.rejected.add(1);
            }
            return;
        };
        let is_rejection = REJECTIONS.iter().any(|code| message.starts_with(code));
        if let Some(counts) = meters.of(command.name) {
            if is_rejection { &counts.rejected } else { &counts.failed }.add(1);
        }
        // The error does not name the key, so the command is checked again here.
        if message.starts_with(b"NOPERM ")
            && let Ok(rights) = self.rights()
            && let Err(denial) = rights.check(command, words)
        {
            let ((reason, object), user) = (denial.object(), client.state.lock().user().to_vec());
            let context = if self.queue.is_some() { "multi" } else { "toplevel" };
            self.shared.acl_log.record(client, reason, context, object, &user);
        }
    }
}
