//! What a connection does while its command is blocked.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Connection, End, deliveries};
use crate::clients::{Client, Unblock};
use crate::socket::Disconnect;

pub(crate) const UNBLOCKED: &str = "UNBLOCKED client unblocked via CLIENT UNBLOCK";
/// At shutdown, how long to wait for a blocked command to be cancelled, or for what it has just
/// popped.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(1);

/// A blocking pop that has had no answer for this long, as in a failover, is cancelled if its
/// client hangs up. Until then, a client that has only closed its sending half gets its reply.
const HANG_UP_GRACE: Duration = Duration::from_millis(50);

/// A command polls this once it is blocked. It marks the client as blocked, and resolves when
/// something ends the wait early.
pub(crate) async fn while_blocked(client: Arc<Client>) {
    let unblocked = client.unblocked.notified();
    client.state.lock().blocked = true;
    client.became_blocked.notify_waiters();
    unblocked.await;
}

/// What becomes of a command that has not blocked, if its client closes the connection.
#[derive(Clone, Copy)]
pub(crate) enum OnClose {
    /// For a blocking pop, which is of no use without its client.
    Cancel,
    CancelIfTimedOut,
    /// For a command whose client wants no reply.
    Execute,
}

impl Connection {
    /// Waits for a command's outcome. The command is cancelled if its client gives up, or if it
    /// blocks and the node stops. For a command that blocked, this also returns how to reply if it
    /// got nothing.
    pub(crate) async fn await_command<T>(
        &mut self,
        command: impl Future<Output = T>,
        on_close: OnClose,
    ) -> Result<(T, Option<Unblock>), End> {
        if !matches!(on_close, OnClose::Execute) && self.socket.gave_up_earlier().await {
            return Err(Disconnect::HungUp.into());
        }
        let (client, mut command) = (self.session.client.clone(), pin!(command));
        let became_blocked = client.became_blocked.notified();
        let hung_up = async {
            match on_close {
                OnClose::Cancel => sleep(HANG_UP_GRACE).await,
                OnClose::CancelIfTimedOut => return self.socket.gave_up().await,
                OnClose::Execute => std::future::pending().await,
            }
            self.socket.disconnected().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = &mut command => outcome,
            () = became_blocked => self.wait_for(command).await?,
            cause = hung_up => return Err(cause.into()),
        };
        let mut state = client.state.lock();
        let unblock = state.unblock.take().unwrap_or(Unblock::Timeout);
        Ok((outcome, std::mem::take(&mut state.blocked).then_some(unblock)))
    }

    async fn wait_for<T>(
        &mut self,
        mut command: impl Future<Output = T> + Unpin,
    ) -> Result<T, End> {
        let _blocked = self.shared.blocked_clients.enter();
        loop {
            self.flush().await?;
            tokio::select! {
                biased;
                outcome = &mut command => return Ok(outcome),
                cause = self.socket.disconnected() => return Err(cause.into()),
                () = self.draining.cancelled() => break,
                () = deliveries::delivery_for(&self.subscriber) => { self.write_deliveries(); }
                () = self.session.client.inbox.arrival() => self.write_invalidations(),
            }
        }
        // The command is unblocked and awaited, since dropping it could lose an element that it has
        // just popped.
        self.session.client.unblocked.notify_waiters();
        timeout(CANCEL_TIMEOUT, command).await.map_err(|_| End::Draining)
    }
}
