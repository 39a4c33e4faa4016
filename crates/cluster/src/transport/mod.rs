//! How nodes connect to each other and authenticate callers. Higher modules supply the services.

mod channel;
mod connector;
pub(crate) mod credentials;
pub(crate) mod dialer;
mod keepalive;
pub(crate) mod listener;
pub(crate) mod parts;
pub(crate) mod secured;
mod strangers;

use std::time::Duration;

use tonic::{Response, Status};

use crate::error::Error;

pub(crate) const MAX_MESSAGE_BYTES: usize = 256 << 20;
// The largest entry must fit in one message, together with the 1 MiB of entries that may precede
// it.
const _: () = assert!(engine::MAX_ENTRY_BYTES + (8 << 20) <= MAX_MESSAGE_BYTES);
pub(crate) const WINDOW_BYTES: u32 = 8 << 20;
pub(crate) const MAX_FRAME_BYTES: u32 = 1 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

/// Gives a short call its deadline.
pub(crate) async fn call<T>(
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let reply = tokio::time::timeout(CALL_TIMEOUT, call).await;
    Ok(reply.map_err(|_| Status::deadline_exceeded("no answer"))??.into_inner())
}

pub(crate) fn unavailable(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

/// Converts an error to a status whose code tells the caller whether a retry may succeed.
pub(crate) fn refusal(error: Error) -> Status {
    match error {
        Error::Config(message) => Status::failed_precondition(message),
        Error::Damaged(message) => Status::data_loss(message),
        Error::Failed(message) => Status::unavailable(message),
    }
}
