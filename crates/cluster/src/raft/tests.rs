use std::sync::Arc;

use engine::Applied;
use engine::proto::Progress;
use openraft::testing::log::{StoreBuilder, Suite};
use store::{Format, Store};
use tempfile::TempDir;

use super::network::Network;
use super::state_machine::StateMachine;
use crate::error::Error;
use crate::host::clock::Clock;
use crate::host::health::Health;
use crate::log::Log;
use crate::log::types::Types;
use crate::state::thread::{EngineHandle, Observer};
use crate::transport::dialer::Dialer;

struct NoClients;

impl Observer for NoClients {
    fn upgrading(&self, _: Format) -> Result<(), Error> {
        Ok(())
    }

    fn applied(&self, _: Applied, _: &Progress) {}

    fn loaded(&self, _: &Progress) {}
}

pub(super) fn new_storage() -> (TempDir, Log, StateMachine) {
    let (directory, health) = (TempDir::new().unwrap(), Health::default());
    Log::create(directory.path(), 7, 0).unwrap();
    let log = Log::open(directory.path(), 7, 0, health.clone()).unwrap();
    let store = Store::open(&directory.path().join("state"), 16 << 20).unwrap();
    let clock = Arc::new(Clock::new());
    let (engine, _) = EngineHandle::start(
        7,
        store.clone(),
        clock,
        std::time::Duration::from_secs(1),
        health.clone(),
        NoClients,
    )
    .unwrap();
    (directory, log, StateMachine::new(store, engine, health).unwrap())
}

pub(super) fn network() -> Network {
    Network {
        dialer: Arc::new(Dialer::new(Default::default())),
        clock: Arc::new(Clock::new()),
        full_disks: Arc::default(),
        disk: Arc::default(),
        health: Health::default(),
    }
}

struct Builder;

impl StoreBuilder<Types, Log, StateMachine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, Log, StateMachine), openraft::StorageError<Types>> {
        Ok(new_storage())
    }
}

#[tokio::test]
async fn the_log_and_the_state_machine_pass_openrafts_suite() {
    Suite::test_all(Builder).await.unwrap();
    testkit::wait_until_engines_end();
}
