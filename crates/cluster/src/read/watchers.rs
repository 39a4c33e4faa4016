//! Reads that are blocked on this node, by the keys that would wake them.

use bytes::Bytes;
use commands::Touched;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

type Key = (u8, Bytes);

#[derive(Default)]
pub(crate) struct Watchers(Mutex<HashMap<Key, watch::Sender<()>>>);

/// One read's interest in some keys, which lasts until it is dropped.
pub(super) struct Registration<'a> {
    watchers: &'a Watchers,
    keys: Vec<(Key, watch::Receiver<()>)>,
}

impl Watchers {
    pub(super) fn watch(&self, db: u8, keys: &[Bytes]) -> Registration<'_> {
        let mut senders = self.0.lock();
        let subscribe = |key: &Bytes| {
            ((db, key.clone()), senders.entry((db, key.clone())).or_default().subscribe())
        };
        Registration { watchers: self, keys: keys.iter().map(subscribe).collect() }
    }

    pub(crate) fn wake(&self, touched: &[Touched]) {
        let senders = self.0.lock();
        for Touched { db, key, .. } in touched {
            match key {
                Some(key) => senders.get(&(*db, key.clone())).into_iter().for_each(wake),
                None => senders.iter().filter(|(key, _)| key.0 == *db).for_each(|(_, it)| wake(it)),
            }
        }
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().values().for_each(wake);
    }
}

fn wake(sender: &watch::Sender<()>) {
    sender.send_replace(());
}

impl Registration<'_> {
    /// Resolves once any key has been touched since the last call, or since the registration.
    pub(super) async fn touched(&mut self) {
        let changes = self.keys.iter_mut().map(|(_, receiver)| receiver.changed());
        let mut changes: futures::stream::FuturesUnordered<_> = changes.collect();
        futures::StreamExt::next(&mut changes).await;
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut senders = self.watchers.0.lock();
        for (key, receiver) in self.keys.drain(..) {
            drop(receiver);
            if senders.get(&key).is_some_and(watch::Sender::is_closed) {
                senders.remove(&key);
            }
        }
    }
}
