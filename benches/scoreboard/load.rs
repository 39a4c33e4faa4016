//! Closed-loop load: each client begins its next cycle when its last has ended.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use futures::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use testkit::PATIENCE;
use tokio::time::sleep;

pub const PAYLOAD_BYTES: usize = 100;

pub fn payload() -> [u8; PAYLOAD_BYTES] {
    let mut payload = [0; PAYLOAD_BYTES];
    fastrand::fill(&mut payload);
    payload
}

#[derive(Clone, Copy)]
pub enum Until {
    Time(Duration),
    /// The cycles under way still end, so a few more go through.
    Messages(usize),
}

pub struct Tally {
    pub messages: usize,
    pub elapsed: Duration,
    pub cycle_micros: Histogram<u64>,
}

impl Tally {
    pub fn rate(&self) -> f64 {
        self.messages as f64 / self.elapsed.as_secs_f64()
    }
}

/// Has all clients repeat `cycle`, which returns how many messages it saw through.
pub async fn drive<C>(
    clients: &mut [C],
    until: Until,
    cycle: impl AsyncFn(&mut C) -> Result<usize>,
) -> Result<Tally> {
    let (start, messages) = (Instant::now(), Cell::new(0));
    let cycle_micros = RefCell::new(Histogram::new(3)?);
    let is_over = || match until {
        Until::Time(duration) => start.elapsed() >= duration,
        Until::Messages(count) => messages.get() >= count,
    };
    let work = async |client: &mut C| {
        while !is_over() {
            let began = Instant::now();
            let count = cycle(client).await?;
            messages.set(messages.get() + count);
            cycle_micros.borrow_mut().record(began.elapsed().as_micros() as u64)?;
        }
        anyhow::Ok(())
    };
    let stalled = async {
        let mut seen = None;
        while seen.replace(messages.get()) != Some(messages.get()) {
            sleep(PATIENCE).await;
        }
    };
    let all: FuturesUnordered<_> = clients.iter_mut().map(&work).collect();
    let ended = tokio::select! {
        ended = all.try_collect::<()>() => Some(ended),
        () = stalled => None,
    };
    ended.context("the server stopped replying")??;
    let (messages, elapsed) = (messages.get(), start.elapsed());
    Ok(Tally { messages, elapsed, cycle_micros: cycle_micros.into_inner() })
}

/// The same for `duration`, after a warm-up of a fifth of that. Also returns how many messages
/// went through in all.
pub async fn warmed<C>(
    clients: &mut [C],
    duration: Duration,
    cycle: impl AsyncFn(&mut C) -> Result<usize>,
) -> Result<(Tally, usize)> {
    let warm_up = drive(clients, Until::Time(duration / 5), &cycle).await?;
    let tally = drive(clients, Until::Time(duration), &cycle).await?;
    let total = warm_up.messages + tally.messages;
    Ok((tally, total))
}
