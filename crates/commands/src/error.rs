//! Why a command fails.

use resp::until_nul;

use crate::limits::{MAX_LOGGED_BYTES, MAX_OUTPUT_BYTES};

/// Why a command failed. Its effects are dropped either way.
#[derive(Debug)]
pub enum Error {
    /// The client gets this message, which starts with its code.
    Reply(Vec<u8>),
    /// The node must stop, unless a record is only [inconsistent](crate::inconsistency).
    Store(store::Error),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// `message` starts with its code, such as `ERR`.
    pub fn new(message: impl Into<Vec<u8>>) -> Self {
        Self::Reply(message.into())
    }

    /// Fills each `{}` in `template` with text from the client. As in Redis, that text need not
    /// be UTF-8, and ends at its first NUL.
    pub fn quoting(template: &str, texts: &[&[u8]]) -> Self {
        let mut texts = texts.iter();
        let mut message = Vec::new();
        for piece in template.split("{}") {
            message.extend_from_slice(piece.as_bytes());
            message.extend_from_slice(texts.next().map_or(&[], |text| until_nul(text)));
        }
        Self::Reply(message)
    }

    pub fn syntax() -> Self {
        Self::new("ERR syntax error")
    }

    pub fn not_an_integer() -> Self {
        Self::new("ERR value is not an integer or out of range")
    }

    pub fn not_a_float() -> Self {
        Self::new("ERR value is not a valid float")
    }

    pub fn integer_overflow() -> Self {
        Self::new("ERR increment or decrement would overflow")
    }

    pub fn no_such_key() -> Self {
        Self::new("ERR no such key")
    }

    pub fn wrong_type() -> Self {
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value")
    }

    /// `command` is in lower case, as in `xgroup|create`.
    pub fn arity(command: &str) -> Self {
        Self::new(format!("ERR wrong number of arguments for '{command}' command"))
    }

    pub fn disk_full() -> Self {
        Self::no_room("The disk is nearly full; trim or delete data")
    }

    /// It begins with Redis's own sentence, which some clients match to know that they should wait.
    pub(crate) fn no_room(cause: &str) -> Self {
        Self::new(format!("OOM command not allowed when used memory > 'maxmemory'. {cause}"))
    }

    pub fn not_sharded() -> Self {
        Self::new("ERR This instance has cluster support disabled")
    }

    pub fn outside() -> Self {
        Self::new("ERR this shard has been removed or replaced; connect to another")
    }

    pub fn not_in_cluster_mode(command: &str) -> Self {
        Self::new(format!("ERR {command} is not allowed in cluster mode"))
    }

    /// `subject` comes with its verb, as in `functions need`.
    pub fn needs_upgrade(subject: &str) -> Self {
        Self::new(format!("ERR {subject} format 3, which begins once all nodes are upgraded"))
    }

    /// For a subcommand whose arguments are wrong in a way that its arity does not show.
    pub fn subcommand_syntax(words: &[&[u8]]) -> Self {
        let command = words.first().map(|name| name.to_ascii_uppercase()).unwrap_or_default();
        Self::quoting(
            "ERR unknown subcommand or wrong number of arguments for '{}'. Try {} HELP.",
            &[words.get(1).copied().unwrap_or_default(), &command],
        )
    }

    /// As a client would see it.
    pub fn message(&self) -> Vec<u8> {
        match self {
            Self::Reply(message) => message.clone(),
            Self::Store(error) => format!("ERR {error}").into(),
        }
    }

    /// Whether an encoded reply is [`Self::output_too_large`] or [`Self::entry_too_large`].
    pub(crate) fn is_too_large(reply: &[u8]) -> bool {
        reply.strip_prefix(b"-").is_some_and(|message| {
            let errors = [Self::output_too_large(), Self::entry_too_large()];
            errors.iter().any(|error| message.starts_with(&error.message()))
        })
    }

    pub(crate) fn entry_too_large() -> Self {
        Self::new(format!(
            "ERR the command's changes, key names, messages and notifications would exceed {} MiB; \
             do less at a time",
            MAX_LOGGED_BYTES >> 20
        ))
    }

    pub fn output_too_large() -> Self {
        Self::new(format!(
            "ERR the command's reply and changes would exceed {} MiB; ask for less at a time",
            MAX_OUTPUT_BYTES >> 20
        ))
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        Self::Store(error)
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Store(store::Error::inconsistent(error))
    }
}

impl From<lua::Error> for Error {
    fn from(lua::Error(message): lua::Error) -> Self {
        Self::Reply(message)
    }
}
