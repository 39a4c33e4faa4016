//! The bytes that have been read from a client, and how many of them there may be.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use cluster::{Budget, Share};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::sleep;

use super::Disconnect;

/// The most input that a connection holds ahead of what it has executed.
const MAX_READ_AHEAD_BYTES: usize = 256 << 20;
const MAX_UNAUTHENTICATED_READ_AHEAD_BYTES: usize = 256 << 10;
/// A client that makes no progress for this long counts as stuck.
const STUCK_AFTER: Duration = Duration::from_secs(10);

pub(crate) const SMALL_READ_BYTES: usize = 8 << 10;
const LARGE_READ_BYTES: usize = 64 << 10;
/// A buffer that has held more than this counts against the node's budget, and is given back once
/// it is nearly empty. Only a client that has authenticated can get there.
const OVERSIZED_BYTES: usize = MAX_UNAUTHENTICATED_READ_AHEAD_BYTES;

/// The node's memory budget for large requests.
#[derive(Clone)]
pub(crate) struct InputBudget {
    bytes: Budget,
    /// The one client that holds this lock may read on when the budget is used up. Otherwise
    /// half-read requests could fill the budget, and none would ever be finished.
    overdraft: Arc<Mutex<()>>,
}

pub(crate) struct Input {
    pub bytes: BytesMut,
    pub exhausted: bool,
    pub authenticated: bool,
    /// The last read filled the buffer, so more is probably waiting.
    streaming: bool,
    budget: InputBudget,
    /// The buffer's share of the budget, while it is oversized. `bytes.capacity()` cannot show
    /// that, since it leaves out the requests that have been split off.
    share: Option<Share>,
    overdraft: Option<OwnedMutexGuard<()>>,
}

impl InputBudget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes: Budget::new(bytes), overdraft: Arc::default() }
    }
}

impl Input {
    pub fn new(budget: InputBudget) -> Self {
        let (bytes, exhausted, authenticated, streaming, share, overdraft) = Default::default();
        Self { bytes, exhausted, authenticated, streaming, budget, share, overdraft }
    }

    pub async fn read_from(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
    ) -> Result<(), Disconnect> {
        if self.share.is_some() {
            Box::pin(self.shrink_or_wait()).await;
        }
        let wanted = if self.streaming { LARGE_READ_BYTES } else { SMALL_READ_BYTES };
        let read = tokio::select! {
            biased;
            read = read(socket, &mut self.bytes, wanted) => read,
            () = stalls_others(&self.budget.bytes), if self.overdraft.is_some() => {
                return Err(Disconnect::HoldsMemory);
            }
        };
        match read {
            Ok(1..) => {}
            // A TLS connection that closes without `close_notify` counts as a plain hang-up. Most
            // clients do that, and a truncated request is never executed.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error.into()),
            _ => return Err(Disconnect::HungUp),
        }
        self.exhausted = false;
        self.streaming = self.bytes.len() == self.bytes.capacity();
        if self.bytes.len() > OVERSIZED_BYTES && self.authenticated {
            self.share
                .get_or_insert_with(|| self.budget.bytes.empty_share())
                .resize(self.bytes.len());
        }
        Ok(())
    }

    /// Reads until that fails, or until the limit has been reached for too long.
    pub async fn read_ahead(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> Disconnect {
        let limit = match self.authenticated {
            true => MAX_READ_AHEAD_BYTES,
            false => MAX_UNAUTHENTICATED_READ_AHEAD_BYTES,
        };
        while let Some(remaining @ 1..) = limit.checked_sub(self.bytes.len()) {
            if let Err(cause) = self.read_from(&mut socket.take(remaining as u64)).await {
                return cause;
            }
        }
        sleep(STUCK_AFTER).await;
        Disconnect::Stuck
    }

    /// Gives back what an oversized buffer no longer needs, or waits until it may grow.
    async fn shrink_or_wait(&mut self) {
        if self.bytes.len() <= OVERSIZED_BYTES {
            self.bytes = BytesMut::from(&self.bytes[..]);
            (self.share, self.overdraft, self.streaming) = (None, None, false);
        } else if self.overdraft.is_none() {
            tokio::select! {
                biased;
                _ = self.budget.bytes.take(0) => {}
                turn = self.budget.overdraft.clone().lock_owned() => self.overdraft = Some(turn),
            }
        }
    }
}

/// Reads into space for at least `wanted` bytes. No empty buffer is kept while the client is
/// silent.
async fn read(
    socket: &mut (impl AsyncRead + Unpin),
    bytes: &mut BytesMut,
    wanted: usize,
) -> io::Result<usize> {
    poll_fn(|context| {
        bytes.reserve(wanted);
        let read = pin!(socket.read_buf(bytes)).poll(context);
        if read.is_pending() && bytes.is_empty() {
            *bytes = BytesMut::new();
        }
        read
    })
    .await
}

/// Resolves once a client that holds part of `budget` has been stuck for too long, and another is
/// waiting for that memory. Race it against the client's next read or write.
pub(crate) async fn stalls_others(budget: &Budget) {
    sleep(STUCK_AFTER).await;
    while !budget.is_wanted() {
        sleep(STUCK_AFTER / 10).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;

    async fn filled(budget: &InputBudget, bytes: u64) -> Input {
        let mut input = Input { authenticated: true, ..Input::new(budget.clone()) };
        let mut socket = tokio::io::repeat(b'x').take(bytes);
        while input.read_from(&mut socket).await.is_ok() {}
        input
    }

    #[tokio::test]
    async fn the_buffer_shrinks_after_a_large_request() {
        let mut input = filled(&InputBudget::new(64 << 20), 8 << 20).await;
        drop(input.bytes.split());

        input.read_from(&mut b"PING\r\n".as_slice()).await.unwrap();
        assert_eq!(&input.bytes[..], b"PING\r\n");
        assert!(!input.bytes.try_reclaim(OVERSIZED_BYTES));
    }

    #[tokio::test]
    async fn a_silent_client_has_no_buffer() {
        let mut input = filled(&InputBudget::new(1 << 20), 100_000).await;
        input.bytes.clear();

        let (_client, mut socket) = tokio::io::duplex(1);
        assert!(timeout(Duration::ZERO, input.read_from(&mut socket)).await.is_err());
        assert_eq!(input.bytes.capacity(), 0);
    }

    #[tokio::test]
    async fn one_client_at_a_time_reads_past_the_budget_and_small_input_never_waits() {
        let budget = InputBudget::new(1 << 20);
        let first = filled(&budget, 8 << 20).await;
        let mut second = Box::pin(filled(&budget, 8 << 20));
        assert!(timeout(Duration::ZERO, &mut second).await.is_err() && budget.bytes.is_wanted());
        assert_eq!(filled(&budget, 1000).await.bytes.len(), 1000);

        drop(first);
        assert_eq!(second.await.bytes.len(), 8 << 20);
    }
}
