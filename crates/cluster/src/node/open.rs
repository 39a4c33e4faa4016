//! Opens a node's data, or gives it up if it is damaged and the cluster can do without it.

use std::sync::Arc;
use std::time::Duration;

use store::Store;
use tokio::task::spawn_blocking;

use super::config::Config;
use crate::admin::backup::restore::{found_if_restored, wait_until_founder};
use crate::error::Error;
use crate::host::data_dir::DataDir;
use crate::host::disk_space::DiskSpace;
use crate::host::health::Health;
use crate::host::throttle::Throttle;
use crate::log::Log;
use crate::membership::quorum::confirm_majority;
use crate::state::position;
use crate::state::thread::EngineHandle;
use crate::transport::dialer::Dialer;

const ASK_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn open_or_replace(
    config: &Config,
    data_dir: &Arc<DataDir>,
    dialer: &Dialer,
    health: &Health,
) -> Result<(Log, Store), Error> {
    let peers = config.peers();
    wait_until_founder(&peers, data_dir, dialer).await?;
    if let Some(cause) = data_dir.identity().replace_if_spared {
        match confirm_majority(dialer, &peers, data_dir.identity().cluster).await {
            Ok(()) => set_aside(data_dir).await?,
            Err(error) => tracing::warn!("{cause}, but it keeps its data, since {error}"),
        }
    }
    let damage = match open(config, data_dir, health).await {
        Err(Error::Damaged(damage)) => damage,
        opened => return opened,
    };
    if peers.current().await.is_ok_and(|peers| peers.len() < 2) {
        return Err(Error::Failed(format!("{damage}, and this node has no peers to copy from")));
    }

    tracing::warn!("{damage}; this node will join afresh once a majority is in touch");
    let throttle = Throttle::after_grace();
    while let Err(error) = confirm_majority(dialer, &peers, data_dir.identity().cluster).await {
        throttle.log_waiting(format!("this node's data is unusable, and {error}"));
        tokio::time::sleep(ASK_INTERVAL).await;
    }
    set_aside(data_dir).await?;
    open(config, data_dir, health).await
}

async fn set_aside(data_dir: &Arc<DataDir>) -> Result<(), Error> {
    let data_dir = data_dir.clone();
    let kept_in = spawn_blocking(move || data_dir.set_aside()).await??;
    tracing::warn!(?kept_in, "set the old data aside");
    Ok(())
}

async fn open(
    config: &Config,
    data_dir: &Arc<DataDir>,
    health: &Health,
) -> Result<(Log, Store), Error> {
    let (settings, directory, health) = (config.clone(), data_dir.clone(), health.clone());
    let opened = spawn_blocking(move || open_files(&settings, &directory, health));
    let (mut log, store) = opened.await??;
    let applied = position(&store.state().view())?.last_log_id;
    log.align_with(applied).await?;
    found_if_restored(&config.advertise, data_dir, &mut log).await?;
    Ok((log, store))
}

fn open_files(config: &Config, data_dir: &DataDir, health: Health) -> Result<(Log, Store), Error> {
    let identity = data_dir.identity();
    if let Some(damage) = identity.damage {
        return Err(Error::Damaged(damage));
    }
    let is_empty = identity.cluster.is_none();
    if is_empty {
        data_dir.update(|_| {})?;
        Log::create(&data_dir.log_path(), identity.node, config.max_log_bytes)?;
    }
    let log = Log::open(&data_dir.log_path(), identity.node, config.max_log_bytes, health)?;
    let disk_bytes = DiskSpace::measure(data_dir.path())?.total;
    let store = Store::open_on_disk(&data_dir.state_path(), config.memory_bytes, disk_bytes)?;

    EngineHandle::check_state(&store.state().view())?;
    let applied = position(&store.state().view())?.last_membership;
    // A restored state still lists the members of the old cluster, so those are ignored.
    let has_peers =
        identity.restore.is_none() && log.membership_after(&applied).nodes().count() > 1;
    if has_peers && identity.address != config.advertise {
        return Err(Error::Config(format!(
            "the data directory {:?} belongs to the node at {}, not {}",
            data_dir.path(),
            identity.address,
            config.advertise
        )));
    }
    data_dir.update(|identity| {
        identity.boot += 1;
        identity.replace_if_spared = None;
        identity.address.clone_from(&config.advertise);
    })?;
    Ok((log, store))
}
