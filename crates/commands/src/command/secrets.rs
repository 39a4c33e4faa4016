//! Keeps passwords out of `MONITOR` and `SLOWLOG`.

const REDACTED: &[u8] = b"(redacted)";

/// Which of a command's words may hold a password. The command's name is word 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    None,
    /// This word and all that follow.
    From(usize),
    /// Any word that looks like a password rule. If a client leaves out a user's name, its first
    /// rule stands in the place of the name.
    PasswordRules,
    /// All that follow the user's name in word 2, and that word too if it looks like a password
    /// rule.
    AfterUserName,
}

impl Secrets {
    /// A command's words as others may see them.
    pub fn redact<'a>(self, words: &[&'a [u8]]) -> Vec<&'a [u8]> {
        let is_secret = |index: usize, word: &[u8]| match self {
            Self::None => false,
            Self::From(first) => index >= first,
            Self::PasswordRules => is_password_rule(word),
            Self::AfterUserName => index > 2 || is_password_rule(word),
        };
        let words = words.iter().enumerate();
        words.map(|(index, &word)| if is_secret(index, word) { REDACTED } else { word }).collect()
    }
}

fn is_password_rule(word: &[u8]) -> bool {
    matches!(word.first(), Some(b'>' | b'<' | b'#' | b'!'))
}
