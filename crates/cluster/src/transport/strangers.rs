//! Bounds the connections to the cluster port that have not shown the cluster's secret.
//!
//! A member makes a call as soon as it has connected. So when there are too many *strangers*, the
//! oldest is closed, and a flood of them neither takes the node's files nor keeps a member out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::{SockRef, Socket};
use tokio::net::TcpStream;
use tokio::time::Instant;

const MAX_STRANGERS: usize = 128;
const TIME_LIMIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Strangers {
    /// A second handle on each stranger's socket, with when it came, by the order in which they came.
    sockets: Mutex<BTreeMap<u64, (Instant, Socket)>>,
    admitted: AtomicU64,
}

/// One connection's place among the strangers. It leaves when the last clone is dropped.
#[derive(Clone)]
pub(super) struct Stranger(Arc<Place>);

struct Place(Arc<Strangers>, u64);

impl Strangers {
    pub(super) fn admit(self: &Arc<Self>, stream: &TcpStream) -> std::io::Result<Stranger> {
        let socket = SockRef::from(stream).try_clone()?;
        let (mut sockets, number) =
            (self.sockets.lock(), self.admitted.fetch_add(1, Ordering::Relaxed));
        sockets.insert(number, (Instant::now(), socket));
        if sockets.len() > MAX_STRANGERS {
            sockets.pop_first().into_iter().for_each(close);
        }
        Ok(Stranger(Arc::new(Place(self.clone(), number))))
    }

    /// It never returns.
    pub(super) async fn close_when_overdue(&self) {
        loop {
            tokio::time::sleep(TIME_LIMIT / 10).await;
            let is_overdue =
                |_: &u64, (came, _): &mut (Instant, Socket)| came.elapsed() >= TIME_LIMIT;
            self.sockets.lock().extract_if(.., is_overdue).for_each(close);
        }
    }
}

fn close((_, (_, socket)): (u64, (Instant, Socket))) {
    socket.shutdown(std::net::Shutdown::Both).ok();
}

impl Stranger {
    /// The connection has shown the secret.
    pub(super) fn trust(&self) {
        self.0.leave();
    }
}

impl Place {
    fn leave(&self) {
        self.0.sockets.lock().remove(&self.1);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.leave();
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn the_oldest_stranger_makes_room_and_a_member_stays() {
        let (listener, strangers) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::<Strangers>::default());
        let mut connections = Vec::new();
        for number in 0..MAX_STRANGERS + 2 {
            let caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let accepted = listener.accept().await.unwrap().0;
            let stranger = strangers.admit(&accepted).unwrap();
            if number == 0 {
                stranger.trust();
            }
            connections.push((caller, accepted, stranger));
        }
        for ((_, accepted, _), is_open) in connections.iter_mut().zip([true, false, true]) {
            assert_eq!(accepted.write_all(b"x").await.is_ok(), is_open);
        }
    }
}
