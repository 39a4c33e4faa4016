//! How a command says that it blocks.

use std::time::Duration;

use bytes::Bytes;
use resp::Request;

use crate::error::{Error, Result};
use crate::time::Millis;

/// How a command ended.
#[must_use]
#[derive(Debug)]
pub enum Flow {
    /// It wrote its reply.
    Done,
    /// It wrote no reply, and wants to run again when there may be something for it. Its effects
    /// stand, so running it twice must do no harm.
    Wait(Box<Wait>),
}

/// What a blocked command waits for. If it times out, its reply is a null array.
#[derive(Clone, Debug)]
pub struct Wait {
    /// A change to any of these keys wakes it.
    pub keys: Vec<Bytes>,
    /// Waiters on one key with the same class want the same thing, such as the next entry for one
    /// group. They are woken in the order they came, until one finds nothing.
    pub class: Bytes,
    /// The consumer that waits, if it is one.
    pub consumer: Option<ConsumerName>,
    /// `None` waits for ever.
    pub timeout: Option<Duration>,
    /// When the passing of time alone may give it something.
    pub wake_at: Option<Millis>,
    /// The command to run on waking. It differs from the original where that one depends on when
    /// it first ran, as `$` does in `XREAD`.
    pub retry: Request,
}

/// A consumer, as `XREADGROUP` names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConsumerName {
    pub(crate) group: Bytes,
    pub(crate) consumer: Bytes,
}

impl ConsumerName {
    pub(crate) fn new(group: &[u8], consumer: &[u8]) -> Self {
        Self { group: Bytes::copy_from_slice(group), consumer: Bytes::copy_from_slice(consumer) }
    }
}

/// Reads a timeout in milliseconds, of which zero means for ever.
pub fn parse_timeout_ms(text: &[u8], now: Millis) -> Result<Duration> {
    match resp::parse_integer(text) {
        None => Err(Error::new("ERR timeout is not an integer or out of range")),
        Some(..0) => Err(Error::new("ERR timeout is negative")),
        Some(ms) if ms.checked_add_unsigned(now.0).is_none() => {
            Err(Error::new("ERR timeout is out of range"))
        }
        Some(ms) => Ok(Duration::from_millis(ms.unsigned_abs())),
    }
}
