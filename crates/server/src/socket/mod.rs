//! A client's socket and the bytes read from it.
//!
//! Many clients write a whole pipeline before they read any reply. If we stopped reading while
//! our write is stalled, both sides would wait for ever, so we read ahead, up to a limit.

mod input;

use std::io;
use std::time::Duration;

use cluster::Account;
use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_util::either::Either;

pub(crate) use self::input::LARGE_INPUT_BYTES;
use self::input::{Input, SMALL_READ_BYTES};

const MAX_LINGER: Duration = Duration::from_secs(20);
/// How long to wait for the TCP reset with which a closed socket answers a byte: a generous round
/// trip.
const RESET_WAIT: Duration = Duration::from_millis(50);

/// Clients time out after a second or more. One that has stopped sending before this never meant to
/// wait for a reply, or has closed only its sending half.
const SHORTEST_CLIENT_TIMEOUT: Duration = Duration::from_millis(900);
const CLOSE_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Plain, or under TLS.
pub(crate) type Stream = Either<TcpStream, Box<tls::Accepted>>;

/// Why a socket is closed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Disconnect {
    #[error("the client hung up")]
    HungUp,
    #[error("the client is too far ahead of the replies that it has read")]
    Stuck,
    #[error("the client has stalled with a large buffer, and others are waiting for the memory")]
    HoldsMemory,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub(crate) struct ClientSocket {
    stream: Stream,
    pub input: Input,
    pub account: Account,
    /// The client has stopped sending, and has been found to be still listening.
    is_half_closed: bool,
}

impl ClientSocket {
    pub fn new(stream: Stream, account: Account) -> Self {
        Self { stream, input: Input::new(account.clone()), account, is_half_closed: false }
    }

    pub fn tcp(&self) -> &TcpStream {
        match &self.stream {
            Stream::Left(plain) => plain,
            Stream::Right(secured) => secured.get_ref().0,
        }
    }

    /// Waits for more input.
    pub async fn read(&mut self) -> Result<(), Disconnect> {
        self.input.read_from(&mut self.stream).await
    }

    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Disconnect> {
        self.write_rest(bytes, &mut 0).await
    }

    /// Writes replies that must not be lost to a client that has gone. However this ends, `sent`
    /// is at least the number of bytes that can have reached the client.
    pub async fn write_counting(
        &mut self,
        bytes: &[u8],
        sent: &mut usize,
    ) -> Result<(), Disconnect> {
        // A client that has gone looks like one that has only stopped sending, until it is sent
        // something. So one byte goes first, which holds no part of any popped element.
        if !self.is_half_closed && self.has_stopped_sending() {
            self.write_rest(&bytes[..bytes.len().min(1)], sent).await?;
            if timeout(RESET_WAIT, self.tcp().ready(Interest::ERROR)).await.is_ok() {
                return Err(Disconnect::HungUp);
            }
            self.is_half_closed = true;
        }
        self.write_rest(bytes, sent).await
    }

    fn has_stopped_sending(&self) -> bool {
        let ready = self.tcp().ready(Interest::READABLE).now_or_never();
        matches!(ready, Some(Ok(ready)) if ready.is_read_closed())
    }

    /// Writes the bytes from `sent` on, and moves `sent` along.
    async fn write_rest(&mut self, bytes: &[u8], sent: &mut usize) -> Result<(), Disconnect> {
        let (input, account) = (&mut self.input, &self.account);
        match &mut self.stream {
            Stream::Left(plain) => write(plain.split(), bytes, sent, input, account).await,
            Stream::Right(secured) => {
                let written = write(tokio::io::split(secured), bytes, sent, input, account).await;
                // A TLS write that fails may have sent any number of records first.
                if let Err(Disconnect::Io(_)) = written {
                    *sent = bytes.len();
                }
                written
            }
        }
    }

    /// Resolves when the client goes. Whatever it sends meanwhile is kept.
    pub async fn disconnected(&mut self) -> Disconnect {
        self.input.read_ahead(&mut self.stream).await
    }

    /// Resolves if the client gives up on a reply that it waits for from now on. Such a client may
    /// send the command again, so the first copy should not execute. This reads no input.
    pub async fn gave_up(&self) -> Disconnect {
        sleep(SHORTEST_CLIENT_TIMEOUT).await;
        if self.has_stopped_sending() {
            return std::future::pending().await;
        }
        // A socket with unread input is always readable, so its closing has to be polled for.
        while self.tcp().ready(Interest::READABLE).await.is_ok_and(|it| !it.is_read_closed()) {
            sleep(CLOSE_POLL_INTERVAL).await;
        }
        Disconnect::HungUp
    }

    /// Whether the client gave up while its input waited for memory. Its request may have come whole
    /// all the same, from the kernel's buffers, with the end of the stream just behind it.
    pub async fn gave_up_earlier(&self) -> bool {
        let (delay, is_last) = (self.account.input_delay(), self.input.unread_bytes() == 0);
        if is_last {
            self.account.reset_input_delay();
        }
        if delay >= SHORTEST_CLIENT_TIMEOUT && is_last {
            Box::pin(sleep(RESET_WAIT)).await;
        }
        delay >= SHORTEST_CLIENT_TIMEOUT && self.has_stopped_sending()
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

/// Writes `all` from `sent` on, and reads ahead whenever that stalls.
async fn write(
    (mut reader, mut writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    all: &[u8],
    sent: &mut usize,
    input: &mut Input,
    account: &Account,
) -> Result<(), Disconnect> {
    // A client that has only closed its sending half still wants its replies.
    let mut sending = true;
    loop {
        let bytes = &all[*sent..];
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
                0 => return Err(Disconnect::HungUp),
                written => {
                    account.note_moved(written);
                    *sent += written;
                }
            },
            cause = input.read_ahead(&mut reader), if sending => match cause {
                Disconnect::HungUp => sending = false,
                cause => return Err(cause),
            },
            // While the client may still send, reading ahead watches for this.
            () = account.evicted(), if !sending => return Err(Disconnect::HoldsMemory),
        }
    }
}
