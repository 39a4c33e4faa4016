//! A client's socket and the bytes read from it.
//!
//! Many clients write a whole pipeline before they read any reply. If we stopped reading while
//! our write is stalled, both sides would wait for ever, so we read ahead, up to a limit.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use resp::{Decoder, ProtocolError, Request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;

/// The most input that a connection holds ahead of what it has executed.
const MAX_READ_AHEAD_BYTES: usize = 256 << 20;
const MAX_UNAUTHENTICATED_READ_AHEAD_BYTES: usize = 256 << 10;
/// A client at that limit that takes no reply for this long is waiting for us to read.
const STUCK_AFTER: Duration = Duration::from_secs(10);

const SMALL_READ_BYTES: usize = 8 << 10;
const LARGE_READ_BYTES: usize = 64 << 10;
/// A buffer that has held more than this is given back once it is nearly empty.
const SHRINK_ABOVE_BYTES: usize = 256 << 10;

const MAX_LINGER: Duration = Duration::from_secs(30);

/// Plain, or under TLS.
pub(crate) type Socket = Either<TcpStream, Box<tls::Accepted>>;

/// Why a socket is of no more use.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("the client hung up")]
    HungUp,
    #[error("the client is too far ahead of the replies that it has read")]
    Stuck,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct Wire {
    stream: Socket,
    decoder: Decoder,
    input: Input,
}

impl Wire {
    pub fn new(stream: Socket) -> Self {
        Self { stream, decoder: Decoder::default(), input: Input::default() }
    }

    pub fn tcp(&self) -> &TcpStream {
        match &self.stream {
            Socket::Left(plain) => plain,
            Socket::Right(secured) => secured.get_ref().0,
        }
    }

    /// Until a client has authenticated, it may make us hold very little.
    pub fn set_authenticated(&mut self, authenticated: bool) {
        self.decoder.set_authenticated(authenticated);
        self.input.authenticated = authenticated;
    }

    pub fn buffer(&self) -> &BytesMut {
        &self.input.bytes
    }

    /// The next request, if all of it has been read.
    pub fn next_request(&mut self) -> Result<Option<Request>, ProtocolError> {
        let request = self.decoder.decode(&mut self.input.bytes)?;
        self.input.exhausted = request.is_none();
        Ok(request)
    }

    /// Whether [`next_request`](Self::next_request) has seen all that has been read.
    pub fn is_exhausted(&self) -> bool {
        self.input.exhausted
    }

    /// Waits for more input.
    pub async fn read(&mut self) -> Result<(), Lost> {
        self.input.read_from(&mut self.stream).await
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Lost> {
        match &mut self.stream {
            Socket::Left(plain) => write(plain.split(), bytes, &mut self.input).await,
            Socket::Right(secured) => {
                write(tokio::io::split(secured), bytes, &mut self.input).await
            }
        }
    }

    /// Resolves when the client goes. Whatever it sends meanwhile is kept.
    pub async fn lost(&mut self) -> Lost {
        self.input.read_ahead(&mut self.stream).await
    }

    /// Closes the connection once the client has too, or has sent nothing for `quiet`.
    ///
    /// Closing a socket with unread input resets it, and a client that is still sending would
    /// then see a broken pipe instead of our last reply.
    pub async fn close(self, quiet: Duration) {
        let Self { mut stream, input, .. } = self;
        drop(input);
        let _ = timeout(MAX_LINGER, stream.shutdown()).await;
        let mut discarded = vec![0; SMALL_READ_BYTES];
        let discard =
            async { while let Ok(Ok(1..)) = timeout(quiet, stream.read(&mut discarded)).await {} };
        let _ = timeout(MAX_LINGER, discard).await;
    }
}

/// Writes all of `bytes`, and reads ahead whenever that stalls.
async fn write(
    (mut reader, mut writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    mut bytes: &[u8],
    input: &mut Input,
) -> Result<(), Lost> {
    // A client that has only closed its sending half still wants its replies.
    let mut sending = true;
    loop {
        // TLS holds back what the socket has no room for, until it is flushed.
        let step = async {
            if bytes.is_empty() {
                writer.flush().await.map(|()| 0)
            } else {
                writer.write(bytes).await
            }
        };
        tokio::select! {
            biased;
            written = step => match written? {
                0 if bytes.is_empty() => return Ok(()),
                0 => return Err(Lost::HungUp),
                written => bytes = &bytes[written..],
            },
            lost = input.read_ahead(&mut reader), if sending => match lost {
                Lost::HungUp => sending = false,
                lost => return Err(lost),
            },
        }
    }
}

#[derive(Default)]
struct Input {
    bytes: BytesMut,
    exhausted: bool,
    authenticated: bool,
    /// The last read filled the buffer, so more is probably waiting.
    streaming: bool,
    /// `bytes` cannot tell, since its capacity leaves out what has been taken from it.
    oversized: bool,
}

impl Input {
    async fn read_from(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> Result<(), Lost> {
        if self.oversized && self.bytes.len() < SMALL_READ_BYTES {
            self.bytes = BytesMut::from(&self.bytes[..]);
            (self.oversized, self.streaming) = (false, false);
        }
        self.bytes.reserve(if self.streaming { LARGE_READ_BYTES } else { SMALL_READ_BYTES });
        match socket.read_buf(&mut self.bytes).await {
            Ok(1..) => {}
            // Few clients end TLS before they close, and no request can be cut short unnoticed.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error.into()),
            _ => return Err(Lost::HungUp),
        }
        self.exhausted = false;
        self.streaming = self.bytes.len() == self.bytes.capacity();
        self.oversized |= self.bytes.len() > SHRINK_ABOVE_BYTES;
        Ok(())
    }

    /// Reads until that fails, or until the limit has been reached for too long.
    async fn read_ahead(&mut self, socket: &mut (impl AsyncRead + Unpin)) -> Lost {
        let limit = match self.authenticated {
            true => MAX_READ_AHEAD_BYTES,
            false => MAX_UNAUTHENTICATED_READ_AHEAD_BYTES,
        };
        while let Some(room @ 1..) = limit.checked_sub(self.bytes.len()) {
            if let Err(lost) = self.read_from(&mut socket.take(room as u64)).await {
                return lost;
            }
        }
        sleep(STUCK_AFTER).await;
        Lost::Stuck
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_buffer_shrinks_after_a_large_request() {
        let mut input = Input::default();
        let mut socket = tokio::io::repeat(b'x').take(8 << 20);
        while input.read_from(&mut socket).await.is_ok() {}
        drop(input.bytes.split());

        input.read_from(&mut b"PING\r\n".as_slice()).await.unwrap();
        assert_eq!(&input.bytes[..], b"PING\r\n");
        assert!(!input.bytes.try_reclaim(SHRINK_ABOVE_BYTES));
    }
}
