//! Keeps track of which nodes are serving clients.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::process::unix_time;
use crate::relay;
use crate::shared::Shared;

const INTERVAL: Duration = Duration::from_millis(250);
/// Without a sentinel port, only `INFO` needs to know.
const SLOW_INTERVAL: Duration = Duration::from_secs(2);
/// A node has gone once it has missed rounds for this long.
const SILENCE: Duration = Duration::from_millis(700);
/// A node goes on serving through an election, which takes less than this.
const OUTAGE: Duration = Duration::from_secs(2);

/// It never returns.
pub(crate) async fn watch(shared: &Shared) {
    tokio::join!(watch_self(shared), watch_all(shared));
}

async fn watch_self(shared: &Shared) {
    let mut last_ready = Instant::now();
    loop {
        // This also notices that the process has been frozen.
        if last_ready.elapsed() >= OUTAGE {
            shared.serving_since.store(0, Relaxed);
        }
        if shared.node.status().ready {
            last_ready = Instant::now();
            shared
                .serving_since
                .compare_exchange(0, unix_time().as_millis() as u64, Relaxed, Relaxed)
                .ok();
        }
        sleep(INTERVAL).await;
    }
}

async fn watch_all(shared: &Shared) {
    let interval = if shared.sentinel_port.is_some() { INTERVAL } else { SLOW_INTERVAL };
    loop {
        let answers = relay::node_states(shared).await;
        shared.masters.update(answers, shared.node.status().voters, Instant::now(), SILENCE);
        sleep(interval).await;
    }
}
