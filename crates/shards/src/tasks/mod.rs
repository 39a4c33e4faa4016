//! What a node of a shard does in the background. All but asking for reports is the leader's work.

mod delivery;
mod gossip;
mod mover;

use std::time::Duration;

use tokio::time::sleep;

use crate::shard::Shard;

const ROLE_POLL_INTERVAL: Duration = Duration::from_millis(50);
const RETRY_DELAY: Duration = Duration::from_millis(200);

impl Shard {
    /// It never returns.
    pub async fn run(&self) {
        let while_leading = async {
            loop {
                self.state_when(|state| state.cluster == self.cluster()).await;
                self.until_leading(true).await;
                tokio::select! {
                    () = self.until_leading(false) => {}
                    _ = async { tokio::join!(mover::move_slots(self), mover::delete_keys(self), delivery::deliver(self)) } => {}
                }
            }
        };
        tokio::join!(gossip::gossip(self), while_leading);
    }

    async fn until_leading(&self, is_leading: bool) {
        while self.is_leader() != is_leading {
            sleep(ROLE_POLL_INTERVAL).await;
        }
    }
}
