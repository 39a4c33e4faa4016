//! Waits for a side that cannot be reached, and tells the user once.

use std::thread;
use std::time::Duration;

use anyhow::Result;

use crate::client::Lost;
use crate::findings::Findings;

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Outage<'a> {
    side: &'static str,
    findings: &'a Findings,
    /// `None` while all is well.
    pause: Option<Duration>,
}

impl<'a> Outage<'a> {
    pub fn new(side: &'static str, findings: &'a Findings) -> Self {
        Self { side, findings, pause: None }
    }

    /// Pauses and returns `None` if the attempt is worth making again.
    pub fn sit_out<T>(&mut self, attempt: Result<T>) -> Result<Option<T>> {
        let lost = match attempt {
            Ok(value) => {
                self.end();
                return Ok(Some(value));
            }
            Err(error) => error.downcast::<Lost>()?,
        };
        if self.pause.is_none() {
            self.findings.say(&format!("Waiting for the {}: {lost}.", self.side));
        }
        let pause = self.pause.map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(pause * 2));
        thread::sleep(*self.pause.insert(pause));
        Ok(None)
    }

    pub fn end(&mut self) {
        if self.pause.take().is_some() {
            self.findings.say(&format!("The {} is back.", self.side));
        }
    }
}
