//! The consumers that one client has lately read as.

use std::time::Instant;

use commands::queues::{LIVE_FOR, ReaderId};
use foldhash::HashMap;

/// A client that reads as more consumers than this at once is not counted for the rest.
const MAX_READERS: usize = 1024;

#[derive(Default)]
pub(crate) struct Reading {
    read_at: HashMap<ReaderId, Instant>,
    /// The time of its last such read.
    latest: Option<Instant>,
}

impl Reading {
    pub fn note(&mut self, readers: impl Iterator<Item = ReaderId>, now: Instant) {
        if self.read_at.len() >= MAX_READERS {
            self.read_at.clear();
        }
        self.read_at.extend(readers.take(MAX_READERS).map(|reader| (reader, now)));
        self.latest = Some(now);
    }

    /// A read that is blocked counts for as long as it lasts.
    pub fn live(&self, is_blocked: bool, now: Instant) -> impl Iterator<Item = ReaderId> {
        let now = self.latest.filter(|_| is_blocked).unwrap_or(now);
        self.read_at.iter().filter(move |(_, at)| **at + LIVE_FOR > now).map(|(reader, _)| *reader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_consumer_is_live_while_it_is_blocked_and_for_a_while_after_a_read() {
        let (mut reading, start) = (Reading::default(), Instant::now());
        reading.note([ReaderId(1)].into_iter(), start);
        reading.note([ReaderId(2)].into_iter(), start + LIVE_FOR * 2);
        let live =
            |is_blocked, times| Vec::from_iter(reading.live(is_blocked, start + LIVE_FOR * times));
        assert_eq!((live(false, 2), live(true, 100)), (vec![ReaderId(2)], vec![ReaderId(2)]));
        assert_eq!(live(false, 3), []);
    }
}
