//! Slows down whoever guesses passwords, by delaying the refusals that one address gets.

use std::hash::BuildHasher;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// After its first few, an address gets one refusal in each interval, over all its connections.
const PROMPT_REFUSALS: u32 = 10;
const INTERVAL: Duration = Duration::from_millis(100);
/// Longer, and a client that merely has an old password would time out without learning that.
const MAX_DELAY: Duration = Duration::from_secs(2);
/// Addresses of the same hash share a budget, which bounds the memory.
const SLOTS: usize = 1024;

pub(crate) struct Refusals {
    /// When each budget will be whole again.
    recovered_at: Mutex<Vec<Instant>>,
    hasher: foldhash::quality::RandomState,
}

impl Refusals {
    pub fn new(now: Instant) -> Self {
        Self { recovered_at: Mutex::new(vec![now; SLOTS]), hasher: Default::default() }
    }

    /// Counts a refusal, and returns how long to hold it back.
    pub fn delay(&self, address: IpAddr, now: Instant) -> Duration {
        let (slot, free) =
            (self.hasher.hash_one(address) as usize % SLOTS, INTERVAL * PROMPT_REFUSALS);
        let recovered_at = &mut self.recovered_at.lock()[slot];
        let debt = (recovered_at.saturating_duration_since(now) + INTERVAL).min(free + MAX_DELAY);
        *recovered_at = now + debt;
        debt.saturating_sub(free)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_begins_after_a_few_refusals_grows_to_its_limit_and_wears_off() {
        let (now, address) = (Instant::now(), IpAddr::from([10, 0, 0, 1]));
        let refusals = Refusals::new(now);
        let delays = Vec::from_iter((0..100).map(|_| refusals.delay(address, now).as_millis()));
        assert_eq!((&delays[8..13], delays[99]), (&[0, 0, 100, 200, 300][..], 2000));
        assert_eq!(refusals.delay(address, now + Duration::from_secs(3)), Duration::ZERO);
    }
}
