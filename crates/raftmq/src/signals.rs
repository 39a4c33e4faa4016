use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

/// Resolves on Ctrl-C or SIGTERM. From this call on, neither ends the process by itself.
pub fn stop_requested() -> Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt()).context("cannot handle SIGINT")?;
    let mut terminate = signal(SignalKind::terminate()).context("cannot handle SIGTERM")?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
