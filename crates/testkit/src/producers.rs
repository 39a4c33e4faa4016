//! Steady writes from clients that expect never to notice anything.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::{Client, ValueExt, wait_until};

/// Each producer adds to a stream of its own, one entry at a time, and never retries. An error or
/// a closed connection fails the test.
#[derive(Debug)]
pub struct Producers {
    stop: Arc<AtomicBool>,
    producers: Vec<Producer>,
}

#[derive(Debug)]
struct Producer {
    key: String,
    added: Arc<AtomicUsize>,
    /// Gives the ids that it got, and its longest wait for one.
    thread: JoinHandle<(Vec<String>, Duration)>,
}

impl Producers {
    pub fn start(addresses: impl IntoIterator<Item = SocketAddr>) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let start = |address| {
            let key = format!("produced:{:x}", fastrand::u64(..));
            let (mut client, added) = (Client::connect(address), Arc::new(AtomicUsize::new(0)));
            let (stop, count, add) = (stop.clone(), added.clone(), format!("XADD {key} * n 1"));
            let thread = thread::spawn(move || {
                let (mut ids, mut longest) = (Vec::new(), Duration::ZERO);
                while !stop.load(Relaxed) {
                    let sent = Instant::now();
                    ids.push(client.run(&add).text().to_owned());
                    longest = longest.max(sent.elapsed());
                    count.fetch_add(1, Relaxed);
                }
                (ids, longest)
            });
            Producer { key, added, thread }
        };
        let producers = addresses.into_iter().map(start).collect();
        let producers = Self { stop, producers };
        producers.wait_for_progress();
        producers
    }

    /// Waits until each has added some more.
    #[track_caller]
    pub fn wait_for_progress(&self) {
        for Producer { added, thread, .. } in &self.producers {
            let target = added.load(Relaxed) + 10;
            wait_until("a producer makes progress", || {
                assert!(!thread.is_finished(), "a producer has failed");
                added.load(Relaxed) >= target
            });
        }
    }

    /// Stops them, and checks that each stream holds just what was acknowledged. Returns the
    /// longest that any of them waited for a reply.
    #[track_caller]
    pub fn finish(mut self, client: &mut Client) -> Duration {
        self.wait_for_progress();
        self.stop.store(true, Relaxed);
        let mut longest = Duration::ZERO;
        for Producer { key, thread, .. } in self.producers.drain(..) {
            let (ids, waited) = thread.join().expect("a producer has failed");
            let entries = client.run(&format!("XRANGE {key} - +"));
            let stored = entries.items().iter().map(|entry| entry.items()[0].text());
            assert!(stored.eq(&ids), "{key} does not hold what was acknowledged");
            longest = longest.max(waited);
        }
        longest
    }
}

impl Drop for Producers {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
    }
}
