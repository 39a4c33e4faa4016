//! A connection's side of `MONITOR`: it polls every node for its latest commands.

use std::time::Duration;

use bytes::Bytes;
use resp::Reply;
use tokio::time::sleep;

use crate::relay::{self, Cursors};
use crate::shared::Shared;

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(crate) struct Monitor {
    cursors: Cursors,
}

impl Monitor {
    /// Once this returns, every node that answered is recording its commands.
    pub async fn start(shared: &Shared) -> Self {
        let mut monitor = Self { cursors: Cursors::new() };
        monitor.collect(shared).await;
        monitor
    }

    /// Waits for some lines, and writes them. Cancelling it loses none.
    pub async fn forward(monitor: &mut Option<Self>, shared: &Shared, reply: &mut Reply) {
        let Some(monitor) = monitor else { return std::future::pending().await };
        sleep(POLL_INTERVAL).await;
        monitor.collect(shared).await.iter().for_each(|line| reply.simple(line));
    }

    async fn collect(&mut self, shared: &Shared) -> Vec<Bytes> {
        let mut lines = Vec::new();
        for report in relay::traffic(shared, &self.cursors).await {
            self.cursors.insert(report.run_id, report.count);
            lines.extend(report.lines);
        }
        // Each line begins with its time. The sort is stable, so one node's lines keep their order.
        lines.sort_by(|a, b| {
            a.split(|byte| *byte == b' ').next().cmp(&b.split(|byte| *byte == b' ').next())
        });
        lines
    }
}
