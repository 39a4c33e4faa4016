//! What the threads of a live import share.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::position::{Point, Position};
use super::target::Target;
use crate::client::{Endpoint, Refused, Words};
use crate::findings::Findings;

pub struct Shared {
    pub source: Endpoint,
    /// The node that the user named.
    pub node: Endpoint,
    pub hold: Duration,
    /// Whether the source replicates its groups' `entries-read`.
    pub counts_reads: bool,
    pub findings: Findings,
    /// `None` until there is something to write. It stays locked through a commit and its retries.
    pub target: Mutex<Option<Target>>,
    /// Where the target is. `None` while it lacks a whole snapshot.
    pub applied: Mutex<Option<Point>>,
    /// How many of the source's writes this process has applied.
    pub writes: AtomicU64,
}

impl Shared {
    /// As [`Target::commit`].
    pub fn commit(&self, commands: &[Words], point: Point) -> Result<Result<(), Refused>> {
        let mut target = self.target.lock();
        let target = target.as_mut().context("the import is not claimed")?;
        let position =
            Position { source: self.source.address.to_string(), point: Some(point.clone()) };
        let outcome = target.commit(commands, position, &self.findings);
        match outcome {
            Ok(Ok(())) => *self.applied.lock() = Some(point),
            Ok(Err(_)) => {}
            Err(_) => *self.applied.lock() = None,
        }
        outcome
    }
}
