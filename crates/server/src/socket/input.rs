//! The bytes that have been read from a client, and the memory that they take.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;

use bytes::BytesMut;
use cluster::{Account, STALLED_AFTER, Share};
use resp::{Decoder, Partial, ProtocolError, Request};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::sleep;

use super::Disconnect;

/// The most input that a connection holds ahead of what it has executed.
const MAX_READ_AHEAD_BYTES: usize = 256 << 20;
const MAX_UNAUTHENTICATED_READ_AHEAD_BYTES: usize = 256 << 10;
/// A request, a transaction or what is read ahead counts against the pool beyond this size.
pub(crate) const LARGE_INPUT_BYTES: usize = 64 << 10;
/// A buffer of small requests counts beyond this size. An ordinary read leaves it smaller.
const LARGE_BUFFER_BYTES: usize = 256 << 10;
/// A request that lacks more words than this may yet grow much.
const FEW_WORDS: usize = 32;

pub(super) const SMALL_READ_BYTES: usize = 8 << 10;
const LARGE_READ_BYTES: usize = 64 << 10;
/// The memory that each word of a request takes once it is parsed.
const WORD_BYTES: usize = size_of::<&[u8]>();

pub(crate) struct Input {
    decoder: Decoder,
    /// What the decoder reads. It holds little more than the request that is arriving.
    bytes: BytesMut,
    /// Set while `bytes` is large. The requests that are split off it hold the share too, since each
    /// keeps the whole buffer in memory.
    share: Option<Arc<Share>>,
    /// What has been read while the connection could execute nothing, in pieces, so that it is never
    /// copied to grow and is freed as it is used.
    ahead: VecDeque<BytesMut>,
    ahead_bytes: usize,
    ahead_share: Share,
    account: Account,
    authenticated: bool,
    exhausted: bool,
    /// The last read filled the buffer, so more is probably waiting.
    streaming: bool,
}

impl Input {
    pub fn new(account: Account) -> Self {
        let (decoder, bytes, share, ahead, ahead_bytes) = Default::default();
        Self {
            decoder,
            bytes,
            share,
            ahead,
            ahead_bytes,
            ahead_share: account.for_queue(),
            account,
            authenticated: false,
            exhausted: false,
            streaming: false,
        }
    }

    /// Until a client has authenticated, it may make us hold very little.
    pub fn set_authenticated(&mut self, authenticated: bool) {
        self.decoder.set_authenticated(authenticated);
        self.authenticated = authenticated;
    }

    pub fn unread_bytes(&self) -> usize {
        self.bytes.len() + self.ahead_bytes
    }

    pub fn free_bytes(&self) -> usize {
        self.bytes.capacity() - self.bytes.len()
    }

    /// Whether [`Self::next_request`] has seen all that has been read.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted
    }

    /// The next request, if all of it has been read.
    pub fn next_request(&mut self) -> Result<Option<Request>, ProtocolError> {
        loop {
            if let Some(request) = self.decoder.decode(&mut self.bytes)? {
                return Ok(Some(self.guard(request)));
            }
            let Some(piece) = self.ahead.pop_front() else {
                self.exhausted = true;
                return Ok(None);
            };
            self.make_room(piece.len());
            self.bytes.extend_from_slice(&piece);
            self.count_bytes();
            self.ahead_bytes -= piece.len();
            let counted = if self.ahead_bytes > LARGE_INPUT_BYTES { self.ahead_bytes } else { 0 };
            self.ahead_share.resize(counted.min(self.ahead_share.bytes()));
        }
    }

    /// Reads more, once the input is exhausted. A large request first waits for its memory.
    pub(super) async fn read_from(
        &mut self,
        socket: &mut (impl AsyncRead + Unpin),
    ) -> Result<(), Disconnect> {
        let Partial { bytes, words, .. } = self.decoder.partial();
        let needed = bytes.max(self.bytes.len()) + words * WORD_BYTES;
        if needed > LARGE_INPUT_BYTES && self.authenticated {
            let needed = needed.next_multiple_of(LARGE_READ_BYTES);
            Box::pin(self.share().grow_to(needed)).await;
        }
        let mut wanted = if self.streaming { LARGE_READ_BYTES } else { SMALL_READ_BYTES };
        if self.share.is_some() {
            self.make_room(1);
            wanted = 0;
        }
        read(socket, &mut self.bytes, wanted, &self.account).await?;
        self.count_bytes();
        (self.exhausted, self.streaming) = (false, self.free_bytes() == 0);
        Ok(())
    }

    /// Reads until that fails, or until the limit has been reached for too long.
    pub(super) async fn read_ahead(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> Disconnect {
        let limit = if self.authenticated {
            MAX_READ_AHEAD_BYTES
        } else {
            MAX_UNAUTHENTICATED_READ_AHEAD_BYTES
        };
        while let Some(remaining @ 1..) = limit.checked_sub(self.unread_bytes()) {
            if self.ahead_bytes > LARGE_INPUT_BYTES && self.authenticated {
                let needed = (self.ahead_bytes + 1).next_multiple_of(LARGE_READ_BYTES);
                Box::pin(self.ahead_share.grow_to(needed)).await;
            }
            let has_room = |last: &BytesMut| last.len() < last.capacity() || last.is_empty();
            if !self.ahead.back().is_some_and(has_room) {
                self.ahead.push_back(BytesMut::new());
            }
            let size = self.ahead_bytes.clamp(SMALL_READ_BYTES, LARGE_READ_BYTES);
            let Some(last) = self.ahead.back_mut() else { continue };
            let wanted = if last.is_empty() { size } else { 0 };
            match read(&mut socket.take(remaining as u64), last, wanted, &self.account).await {
                Ok(bytes) => (self.ahead_bytes, self.exhausted) = (self.ahead_bytes + bytes, false),
                Err(cause) => return cause,
            }
        }
        sleep(STALLED_AFTER).await;
        Disconnect::Stuck
    }

    fn share(&mut self) -> &Share {
        let is_nearly_known = self.decoder.partial().missing <= FEW_WORDS;
        let open = if is_nearly_known { Account::for_request } else { Account::for_queue };
        self.share.get_or_insert_with(|| Arc::new(open(&self.account)))
    }

    /// Makes room for all that is known to be coming, so that a large request is not copied as it
    /// grows. Memory that has not been written to is not yet in use.
    fn make_room(&mut self, at_least: usize) {
        let missing = self.decoder.partial().bytes.saturating_sub(self.bytes.len()).max(at_least);
        if self.free_bytes() < missing {
            self.bytes.reserve(missing + LARGE_READ_BYTES);
        }
    }

    /// Counts what has been read beyond what was expected.
    fn count_bytes(&mut self) {
        let len = self.bytes.len();
        if len > LARGE_BUFFER_BYTES && self.authenticated && len > self.share().bytes() {
            self.share().resize(len);
        }
    }

    /// Makes a request keep a large buffer's share, and lets go of that buffer if little is left.
    fn guard(&mut self, request: Request) -> Request {
        let Some(share) = self.share.clone() else { return request };
        if self.bytes.len() <= LARGE_BUFFER_BYTES {
            (self.bytes, self.share) = (BytesMut::from(&self.bytes[..]), None);
        }
        request.guarded_by(share)
    }
}

/// Reads into space for at least `wanted` bytes, and returns how many came. No empty buffer is kept
/// while the client is silent.
async fn read(
    socket: &mut (impl AsyncRead + Unpin),
    bytes: &mut BytesMut,
    wanted: usize,
    account: &Account,
) -> Result<usize, Disconnect> {
    let reading = poll_fn(|context| {
        bytes.reserve(wanted);
        let read = pin!(socket.read_buf(bytes)).poll(context);
        if read.is_pending() && bytes.is_empty() {
            *bytes = BytesMut::new();
        }
        read
    });
    let read = tokio::select! {
        biased;
        read = reading => read,
        () = account.evicted() => return Err(Disconnect::HoldsMemory),
    };
    match read {
        Ok(bytes @ 1..) => {
            account.note_moved(bytes);
            Ok(bytes)
        }
        // A TLS connection that closes without `close_notify` counts as a plain hang-up. Most
        // clients do that, and a truncated request is never executed.
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error.into()),
        _ => Err(Disconnect::HungUp),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use cluster::Pool;
    use tokio::time::timeout;

    use super::*;

    fn input(pool: &Pool) -> Input {
        let mut input = Input::new(pool.account());
        input.set_authenticated(true);
        input
    }

    fn echo(bytes: usize) -> Request {
        Request::new(&[b"ECHO".to_vec(), vec![b'x'; bytes]])
    }

    async fn receive(input: &mut Input, socket: &mut &[u8]) -> Request {
        loop {
            match input.next_request().unwrap() {
                Some(request) => return request,
                None => input.read_from(socket).await.unwrap(),
            }
        }
    }

    #[tokio::test]
    async fn a_large_request_counts_until_it_is_dropped_and_leaves_no_large_buffer() {
        let (pool, sent) = (Pool::new(64 << 20), [echo(8 << 20), echo(1)]);
        let (mut input, frames) = (input(&pool), [&sent[0].frame()[..], sent[1].frame()].concat());
        let mut socket = &frames[..];
        let large = receive(&mut input, &mut socket).await;
        assert!(large == sent[0] && (8 << 20..9 << 20).contains(&pool.used_bytes()));
        drop(large);
        assert_eq!(pool.used_bytes(), 0);
        assert_eq!(receive(&mut input, &mut socket).await, sent[1]);
        assert!(!input.bytes.try_reclaim(LARGE_BUFFER_BYTES));
    }

    #[tokio::test]
    async fn what_is_read_ahead_counts_until_it_is_used() {
        let pool = Pool::new(64 << 20);
        let sent = [10, 100_000, 3 << 20, 10, 300_000, 10].map(echo);
        let frames = sent.each_ref().map(|it| &it.frame()[..]).concat();
        let mut input = input(&pool);
        assert!(matches!(input.read_ahead(&mut &frames[..]).await, Disconnect::HungUp));
        assert!(input.unread_bytes() == frames.len() && pool.used_bytes() >= frames.len());
        assert!(std::iter::from_fn(|| input.next_request().unwrap()).eq(sent));
        assert_eq!(pool.used_bytes(), 0);
    }

    #[tokio::test]
    async fn a_silent_client_has_no_buffer() {
        let mut input = input(&Pool::new(1 << 20));
        receive(&mut input, &mut &echo(100_000).frame()[..]).await;

        let (_client, mut socket) = tokio::io::duplex(1);
        assert!(timeout(Duration::ZERO, input.read_from(&mut socket)).await.is_err());
        assert!(timeout(Duration::ZERO, input.read_ahead(&mut socket)).await.is_err());
        assert_eq!(input.bytes.capacity() + input.ahead[0].capacity(), 0);
    }

    #[tokio::test]
    async fn large_requests_take_turns_and_small_ones_never_wait() {
        let (pool, large) = (Pool::new(1 << 20), echo(8 << 20));
        let request =
            async |sent: &Request| receive(&mut input(&pool), &mut &sent.frame()[..]).await;
        let first = request(&large).await;
        let mut second = Box::pin(request(&large));
        assert!(timeout(Duration::ZERO, &mut second).await.is_err() && pool.waiting() == 1);
        assert!(request(&echo(200_000)).await == echo(200_000));

        drop(first);
        assert!(second.await == large);
    }
}
