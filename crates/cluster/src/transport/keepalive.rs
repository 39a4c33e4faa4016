//! Tells a slow connection from a dead one.
//!
//! HTTP/2's pings cannot do that: on a slow link, a ping waits behind megabytes of data. So a
//! connection counts as alive for as long as any bytes arrive on it, and each end makes sure that
//! some do. A quiet peer is pinged, and an end that only receives periodically sends a *filler*, a
//! frame with no meaning.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep, sleep};
use tonic::transport::server::Connected;

use super::WINDOW_BYTES;
use super::strangers::Stranger;

/// A connection that has been quiet this long is pinged.
pub(super) const PING_INTERVAL: Duration = Duration::from_secs(1);
/// hyper requires a timeout for pings. This one is so long that [`SILENCE_LIMIT`] decides instead.
pub(super) const PING_TIMEOUT: Duration = Duration::from_hours(1);
const SILENCE_LIMIT: Duration = Duration::from_secs(3);
/// Longer than the time between pings, so that an idle connection carries no fillers.
const FILLER_INTERVAL: Duration = Duration::from_millis(1250);
/// An empty frame of an unassigned type, which a peer must ignore (RFC 9113, section 5.5).
const FILLER: &[u8] = &[0, 0, 0, 0xf0, 0, 0, 0, 0, 0];
/// HTTP/2's flow control keeps a well-behaved peer from sending this much unread data.
const MAX_READ_AHEAD: usize = 2 * WINDOW_BYTES as usize;

/// A connection that carries HTTP/2, and fails once its peer falls silent.
pub(super) struct KeptAlive<T> {
    inner: T,
    last_read: Instant,
    last_written: Instant,
    /// The silence timer. It is reset only when it fires, which is cheaper than at every read.
    deadline: Pin<Box<Sleep>>,
    /// h2 flushes only whole frames, so a filler may follow a flush.
    between_frames: bool,
    /// The unwritten rest of a filler, which must be written before anything else.
    unsent: &'static [u8],
    read_ahead: BytesMut,
    /// Only for a connection that has been accepted.
    stranger: Option<Stranger>,
}

impl<T: AsyncRead + AsyncWrite + Unpin> KeptAlive<T> {
    pub(super) fn new(inner: T) -> Self {
        Self {
            inner,
            last_read: Instant::now(),
            last_written: Instant::now(),
            deadline: Box::pin(sleep(SILENCE_LIMIT)),
            between_frames: false,
            unsent: &[],
            read_ahead: BytesMut::new(),
            stranger: None,
        }
    }

    pub(super) fn accepted(inner: T, stranger: Stranger) -> Self {
        Self { stranger: Some(stranger), ..Self::new(inner) }
    }

    /// Resolves with an error once nothing has arrived for [`SILENCE_LIMIT`].
    fn poll_silence(&mut self, context: &mut Context<'_>) -> Poll<io::Error> {
        loop {
            ready!(self.deadline.as_mut().poll(context));
            if self.last_read.elapsed() >= SILENCE_LIMIT && !self.read_ahead(context) {
                let silence = format!("nothing has arrived for {SILENCE_LIMIT:?}");
                return Poll::Ready(io::Error::new(io::ErrorKind::TimedOut, silence));
            }
            self.deadline.as_mut().reset(self.last_read + SILENCE_LIMIT);
        }
    }

    /// Buffers whatever has arrived, and returns whether there was anything. h2 stops reading while
    /// it cannot write its answer to a ping, so the apparent silence may be this end's own fault.
    fn read_ahead(&mut self, context: &mut Context<'_>) -> bool {
        let (before, mut chunk) = (self.read_ahead.len(), [0; 16 << 10]);
        while self.read_ahead.len() < MAX_READ_AHEAD {
            let mut buffer = ReadBuf::new(&mut chunk);
            let read = Pin::new(&mut self.inner).poll_read(context, &mut buffer);
            if !matches!(read, Poll::Ready(Ok(()))) || buffer.filled().is_empty() {
                break;
            }
            self.read_ahead.extend_from_slice(buffer.filled());
            self.last_read = Instant::now();
            context.waker().wake_by_ref();
        }
        self.read_ahead.len() > before
    }

    fn poll_send_filler(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.inner).poll_write(context, self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.unsent.advance(written),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Runs an operation of the writing side, after any filler and under the deadline.
    fn poll_output<R>(
        &mut self,
        context: &mut Context<'_>,
        operation: impl FnOnce(Pin<&mut T>, &mut Context<'_>) -> Poll<io::Result<R>>,
    ) -> Poll<io::Result<R>> {
        if self.poll_send_filler(context)?.is_ready()
            && let Poll::Ready(outcome) = operation(Pin::new(&mut self.inner), context)
        {
            return Poll::Ready(outcome);
        }
        self.poll_silence(context).map(Err)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for KeptAlive<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.read_ahead.is_empty() {
            let length = self.read_ahead.len().min(buffer.remaining());
            buffer.put_slice(&self.read_ahead.split_to(length));
            return Poll::Ready(Ok(()));
        }
        if Pin::new(&mut self.inner).poll_read(context, buffer)?.is_pending() {
            return self.poll_silence(context).map(Err);
        }
        let now = Instant::now();
        let is_due = now - self.last_written >= FILLER_INTERVAL;
        self.last_read = now;
        if is_due && self.between_frames && self.unsent.is_empty() {
            (self.unsent, self.last_written) = (FILLER, now);
            // If the filler cannot be sent now, the next write or flush sends it and reports any
            // error.
            _ = self.poll_send_filler(context);
        }
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for KeptAlive<T> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        (self.between_frames, self.last_written) = (false, Instant::now());
        self.poll_output(context, |inner, context| inner.poll_write_vectored(context, data))
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.between_frames = true;
        self.poll_output(context, T::poll_flush)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.between_frames = false;
        self.poll_output(context, T::poll_shutdown)
    }
}

impl<T> Connected for KeptAlive<T> {
    type ConnectInfo = Option<Stranger>;

    fn connect_info(&self) -> Option<Stranger> {
        self.stranger.clone()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_peer_fails_a_read_and_a_write_that_cannot_go_on() {
        for writes in [false, true] {
            let ((near, _far), start) = (duplex(16), Instant::now());
            let mut near = KeptAlive::new(near);
            let outcome = if writes {
                near.write_all(&[0; 17]).await
            } else {
                near.read_u8().await.map(drop)
            };
            assert_eq!(outcome.unwrap_err().kind(), io::ErrorKind::TimedOut);
            assert_eq!(start.elapsed(), SILENCE_LIMIT);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_keeps_its_writer_alive_and_the_data_intact() {
        let (near, far) = duplex(32);
        let (mut near, mut far) = (KeptAlive::new(near), KeptAlive::new(far));
        let sent = Vec::from_iter(0..200);
        let receive = async {
            far.flush().await?;
            let mut received = Vec::new();
            while received.len() < sent.len() {
                sleep(SILENCE_LIMIT / 10).await;
                received.push(far.read_u8().await?);
            }
            Ok(received)
        };
        let ((), received) = tokio::try_join!(near.write_all(&sent), receive).unwrap();
        assert_eq!(received, sent);
        let mut fillers = [0; 2 * FILLER.len()];
        near.read_exact(&mut fillers).await.unwrap();
        assert_eq!(fillers[..], FILLER.repeat(2));
    }

    #[tokio::test(start_paused = true)]
    async fn no_filler_is_put_inside_a_frame() {
        let (near, mut far) = duplex(64);
        let mut near = KeptAlive::new(near);
        near.flush().await.unwrap();
        near.write_all(b"half").await.unwrap();
        sleep(2 * PING_INTERVAL).await;
        far.write_u8(0).await.unwrap();
        near.read_u8().await.unwrap();
        drop(near);
        let mut received = Vec::new();
        far.read_to_end(&mut received).await.unwrap();
        assert_eq!(received, b"half");
    }
}
