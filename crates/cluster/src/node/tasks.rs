//! Runs a node's background tasks. If one fails or panics, so does the node.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;

use crate::error::Error;
use crate::host::health::Health;

pub(super) struct Tasks {
    health: Health,
    stop: CancellationToken,
}

impl Tasks {
    pub(super) fn new(health: Health) -> Self {
        Self { health, stop: CancellationToken::new() }
    }

    /// Runs a task until it ends or the node stops.
    pub(super) fn spawn(&self, task: impl Future<Output = Result<(), Error>> + Send + 'static) {
        let (health, stop) = (self.health.clone(), self.stop.clone());
        let task = AssertUnwindSafe(task).catch_unwind();
        tokio::spawn(async move {
            let outcome = stop.run_until_cancelled(task).await.filter(|_| !stop.is_cancelled());
            match outcome {
                Some(Ok(Err(error))) => drop(health.fail(error)),
                Some(Err(_)) => drop(health.fail(Error::failed("a task has panicked"))),
                Some(Ok(Ok(()))) | None => {}
            }
        });
    }

    pub(super) fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn has_failed(&self) -> bool {
        self.health.has_failed()
    }

    /// Waits until any part of the node fails, and then stops all tasks.
    pub(super) async fn failed(&self) -> Error {
        let error = self.health.failed().await;
        self.stop();
        error
    }
}
