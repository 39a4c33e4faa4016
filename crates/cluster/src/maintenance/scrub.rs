//! Reads all of a node's data once a day, slowly, to find damage that no client has met.
//!
//! Otherwise a backlog could be corrupted on one node after another until no intact copy is left. A
//! pass reads the state a slice at a time, and then the log. The position in the state is saved in
//! a file, so that a restart resumes the pass. The log is checked at every start anyway.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use store::Store;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::error::Error;
use crate::host::disk_health::DiskHealth;
use crate::host::throttle::Throttle;
use crate::host::ticks::every;
use crate::host::{damage, page_cache};
use crate::log::Log;
use crate::membership::Members;
use crate::membership::quorum::can_be_spared;

const BYTES_PER_SECOND: u64 = 4 << 20;
/// From the end of one pass to the start of the next.
const REST: Duration = Duration::from_hours(24);
/// How often to check whether a pass is due. Deleting [`PROGRESS_FILE`] makes one due at once.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_DELAY: Duration = Duration::from_secs(60);
const SPARE_INTERVAL: Duration = Duration::from_millis(500);
/// Each slice reopens the state, which takes longer for a larger state. So slices grow with the
/// state, up to [`MAX_SLICE_BYTES`].
const SLICES_PER_PASS: u64 = 1024;
const MAX_SLICE_BYTES: u64 = 16 * BYTES_PER_SECOND;
/// Kept next to the state's generations. Every release cleans up only directories there, not files.
const PROGRESS_FILE: &str = "scrub.json";

#[derive(Clone, Default, Serialize, Deserialize)]
struct Progress {
    /// The key at which the pass that is under way goes on.
    next_key: Option<Vec<u8>>,
    finished: Option<SystemTime>,
}

impl Progress {
    /// Losing the file only starts a pass early, so it is neither synced nor checked.
    fn load(path: &Path) -> Self {
        fs::read(path).ok().and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default()
    }

    fn save(&self, path: &Path) -> Result<(), Error> {
        let (text, new) =
            (serde_json::to_vec(self).map_err(Error::failed)?, path.with_extension("new"));
        let saved = fs::write(&new, text).and_then(|()| fs::rename(&new, path));
        saved.map_err(Error::while_trying(format!("write {path:?}")))
    }

    /// A finish time in the future was recorded by a wrong clock, and so makes a pass due.
    fn is_due(&self) -> bool {
        let rested = self.finished.and_then(|finished| finished.elapsed().ok());
        self.next_key.is_some() || rested.is_none_or(|rested| rested >= REST)
    }
}

/// `state_path` is the directory of the state, where the scrub keeps its progress.
pub(crate) async fn keep_scrubbing(
    state_path: PathBuf,
    store: Store,
    log: Log,
    disk: Arc<DiskHealth>,
    members: Arc<Members>,
) -> Result<(), Error> {
    let (path, mut ticks) = (state_path.join(PROGRESS_FILE), every(CHECK_INTERVAL));
    loop {
        ticks.tick().await;
        match scrub_if_due(&path, &store, &log, &disk).await {
            Ok(()) => {}
            Err(Error::Damaged(damage)) => {
                tracing::error!("the scrub has found that {damage}");
                disk.note_damage();
                wait_until_spared(&members).await;
                return Err(Error::Damaged(damage));
            }
            Err(error) => {
                tracing::warn!(%error, "cannot check the data now");
                sleep(RETRY_DELAY).await;
            }
        }
    }
}

async fn scrub_if_due(
    path: &Path,
    store: &Store,
    log: &Log,
    disk: &DiskHealth,
) -> Result<(), Error> {
    let file = path.to_owned();
    let mut progress = spawn_blocking(move || Progress::load(&file)).await?;
    disk.set_scrubbed_at(progress.finished);
    if !progress.is_due() {
        return Ok(());
    }
    loop {
        let (store, path) = (store.clone(), path.to_owned());
        progress = spawn_blocking(move || scrub_slice(&store, progress, path)).await??;
        if progress.next_key.is_none() {
            break;
        }
    }
    disk.set_scrubbed_at(progress.finished);
    log.verify(pause_for).await?;
    tracing::info!("checked all the data, and found no damage");
    Ok(())
}

fn scrub_slice(store: &Store, mut progress: Progress, path: PathBuf) -> Result<Progress, Error> {
    if progress.next_key.is_none() {
        page_cache::evict_slowly(&store.directory());
    }
    let from = progress.next_key.unwrap_or_default();
    let bytes = (store.disk_bytes()? / SLICES_PER_PASS).clamp(BYTES_PER_SECOND, MAX_SLICE_BYTES);
    let scrubbed = store.scrub(&from, bytes, |read| std::thread::sleep(pause_for(read)));
    progress.next_key = scrubbed.map_err(|error| match error {
        // `EIO` is how a disk reports an unreadable sector.
        store::Error::Io(cause) if cause.contains("Input/output error") => {
            Error::Damaged(format!("the state {}: {cause}", damage::UNREADABLE))
        }
        other => other.into(),
    })?;
    if progress.next_key.is_none() {
        progress.finished = Some(SystemTime::now());
    }
    progress.save(&path).map(|()| progress)
}

fn pause_for(bytes: u64) -> Duration {
    Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND as f64)
}

/// Keeps serving until a majority can do without this node. That is safe, because no client has
/// read the damaged data, and a read that does still stops the node. Stopping while another node is
/// down or being replaced would break the majority that both nodes need for their repair. A cluster
/// of one also keeps serving, so that the rest of its data can be copied out.
async fn wait_until_spared(members: &Members) {
    let throttle = Throttle::after_grace();
    while !can_be_spared(members).await {
        throttle
            .log_waiting("this node has found damage, and serves on until a majority can spare it");
        sleep(SPARE_INTERVAL).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_is_due_unless_one_has_ended_within_the_last_day() {
        let now = SystemTime::now();
        let ended = |finished| Progress { next_key: None, finished: Some(finished) };
        assert!(!ended(now - REST / 2).is_due());
        assert!(ended(now - REST).is_due() && ended(now + REST).is_due());
        assert!(Progress { next_key: Some(Vec::new()), ..ended(now) }.is_due());
    }
}
