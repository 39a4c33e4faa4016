//! Makes a new node from a backup. When that node first starts, it founds a new cluster.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use store::{Format, Store};

use super::file::Reader;
use crate::admin::recovery::become_only_member;
use crate::error::Error;
use crate::host::data_dir::{DataDir, Restore};
use crate::host::random_id;
use crate::host::throttle::Throttle;
use crate::log::Log;
use crate::membership::peers::Peers;
use crate::membership::survey::Survey;
use crate::proto::backup_part::Summary;
use crate::raft::snapshot::write_pieces;
use crate::transport::dialer::Dialer;

const MEMORY_BYTES: usize = 64 << 20;
/// This only determines the size of the log's first file.
const LOG_BYTES: u64 = 8 << 20;
const ASK_INTERVAL: Duration = Duration::from_millis(100);

/// Reads a backup through, to see that it is whole.
pub fn check(backup: impl Read) -> Result<Summary, Error> {
    let (mut reader, summary) = Reader::open(backup)?;
    while reader.piece()?.ballot.is_none() {}
    Ok(summary)
}

/// Restores a backup into a new or empty directory. After an error the directory is empty again.
pub fn restore(backup: impl Read, path: &Path) -> Result<Summary, Error> {
    let (reader, summary) = Reader::open(backup)?;
    let data_dir = DataDir::open(path)?;
    if data_dir.is_used() && data_dir.identity().restore != Some(Restore::Begun) {
        return Err(Error::Config(format!(
            "{path:?} is not empty: it holds a node's data, which a restore never replaces"
        )));
    }
    let format = Format::from_field(summary.format);
    data_dir.update(|it| (it.format, it.restore) = (format, Some(Restore::Begun)))?;
    if let Err(error) = unpack(reader, &data_dir) {
        // If this fails too, the identity still says that the restore did not finish.
        data_dir.undo_restore().ok();
        return Err(error);
    }
    // With a new cluster id, no node of the old cluster can mix its log with this node's.
    data_dir
        .update(|it| (it.cluster, it.restore) = (Some(random_id()), Some(Restore::Unpacked)))?;
    Ok(summary)
}

fn unpack(mut reader: Reader<impl Read>, data_dir: &DataDir) -> Result<(), Error> {
    let failed = || Error::while_trying(format!("restore into {:?}", data_dir.path()));
    data_dir.delete_unpacked().map_err(failed())?;
    let store = Store::open(&data_dir.state_path(), MEMORY_BYTES)?;
    let checkpoint = store.incoming_checkpoint()?;
    let mut unreadable = None;
    let written =
        write_pieces(&checkpoint, || reader.piece().map_err(|it| unreadable = Some(it)).ok());
    written.map_err(|error| unreadable.unwrap_or_else(|| failed()(error)))?;
    checkpoint.open()?.verify()?;
    store.install(checkpoint)?;
    Log::create(&data_dir.log_path(), data_dir.identity().node, LOG_BYTES)
}

/// Makes a restored node wait until all its peers say that they are empty, as any founder does. So
/// restoring on several nodes, or next to the old cluster, cannot create two clusters.
pub(crate) async fn wait_until_founder(
    peers: &Peers,
    data_dir: &DataDir,
    dialer: &Dialer,
) -> Result<(), Error> {
    let path = data_dir.path();
    match data_dir.identity().restore {
        None => return Ok(()),
        Some(Restore::Unpacked) => {}
        Some(Restore::Begun) => {
            return Err(Error::Config(format!(
                "a restore into {path:?} did not finish; run it again"
            )));
        }
    }
    let throttle = Throttle::after_grace();
    loop {
        let addresses = match peers.current().await {
            Ok(addresses) => addresses,
            Err(error) => {
                throttle.log_waiting(error);
                tokio::time::sleep(ASK_INTERVAL).await;
                continue;
            }
        };
        let Survey { answers, mut silent, .. } = Survey::take(dialer, &addresses).await;
        if let Some(taken) = answers.iter().find(|it| it.cluster.is_some()) {
            let address = taken.node.clone().unwrap_or_default().address;
            return Err(Error::Config(format!(
                "{path:?} was restored from a backup, so the other nodes must be empty, but \
                 {address} is in a cluster"
            )));
        }
        // One silent peer is expected: this node itself, which is not listening yet.
        if silent.len() <= 1 {
            return Ok(());
        }
        silent.retain(|peer| *peer != peers.own);
        throttle.log_waiting(format!(
            "this node was restored, so all the others must be up and empty, and not restored \
             too; no answer from {}",
            silent.join(", ")
        ));
        tokio::time::sleep(ASK_INTERVAL).await;
    }
}

/// Makes a restored node the only member of its new cluster. This happens at the node's first
/// start, because the restore does not know the node's address.
pub(crate) async fn found_if_restored(
    address: &str,
    data_dir: &Arc<DataDir>,
    log: &mut Log,
) -> Result<(), Error> {
    let (identity, data_dir) = (data_dir.identity(), data_dir.clone());
    if identity.restore.is_none() {
        return Ok(());
    }
    tracing::info!("founding cluster {:016x} from a backup", identity.cluster.unwrap_or_default());
    become_only_member(log, identity.node, address).await?;
    tokio::task::spawn_blocking(move || data_dir.update(|it| it.restore = None)).await?
}
