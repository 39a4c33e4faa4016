//! A client's socket and the bytes read from it.
//!
//! Many clients write a whole pipeline before they read any reply. If we stopped reading while
//! our write is stalled, both sides would wait for ever, so we read ahead, up to a limit.

use std::io;
use std::time::Duration;

use bytes::BytesMut;
use cluster::{Budget, LARGE_BYTES};
use resp::{Decoder, ProtocolError, Request};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_util::either::Either;

use crate::input::{Input, InputRoom, SMALL_READ_BYTES, stalls_others};

const MAX_LINGER: Duration = Duration::from_secs(20);

/// Plain, or under TLS.
pub(crate) type Socket = Either<TcpStream, Box<tls::Accepted>>;

/// Why a socket is of no more use.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Lost {
    #[error("the client hung up")]
    HungUp,
    #[error("the client is too far ahead of the replies that it has read")]
    Stuck,
    #[error("the client has stalled with a large buffer, and others are waiting for the memory")]
    Hoarding,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct Wire {
    stream: Socket,
    decoder: Decoder,
    input: Input,
    reply_room: Budget,
}

impl Wire {
    pub fn new(stream: Socket, input_room: InputRoom, reply_room: Budget) -> Self {
        Self { stream, decoder: Decoder::default(), input: Input::new(input_room), reply_room }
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
        let (input, room) = (&mut self.input, &self.reply_room);
        match &mut self.stream {
            Socket::Left(plain) => write(plain.split(), bytes, input, room).await,
            Socket::Right(secured) => write(tokio::io::split(secured), bytes, input, room).await,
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
    room: &Budget,
) -> Result<(), Lost> {
    let is_large = bytes.len() >= LARGE_BYTES;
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
            () = stalls_others(room), if is_large => return Err(Lost::Hoarding),
        }
    }
}
