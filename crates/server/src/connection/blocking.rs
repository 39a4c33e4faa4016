//! What a connection does while its command is blocked.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use cluster::Share;
use commands::{Args, Error};
use tokio::time::{sleep, timeout};

use super::local::Refusal;
use super::{Connection, End, pubsub};
use crate::clients::{Card, Unblock};

pub(super) const UNBLOCKED: &str = "UNBLOCKED client unblocked via CLIENT UNBLOCK";
/// At shutdown, how long a blocked command has to be withdrawn, or to bring what it just got.
const WITHDRAWAL: Duration = Duration::from_secs(1);

/// A blocking pop that has had no answer for this long, as in a failover, is cancelled if its client
/// hangs up. Until then, a client that has only closed its sending half gets its reply.
const HANG_UP_GRACE: Duration = Duration::from_millis(50);

/// For a command to poll once it is blocked. It resolves when the wait is to end. The
/// `room` that was set aside for its reply is not kept meanwhile.
pub(super) async fn while_blocked(card: Arc<Card>, room: Option<Share>) {
    drop(room);
    let unblocked = card.unblocked.notified();
    card.facts.lock().blocked = true;
    card.began_to_wait.notify_waiters();
    unblocked.await;
}

impl Connection {
    /// Sees a command through, unless it blocks and there is then no one left to wait for. Also
    /// says, if it blocked, how it is to be answered should it have got nothing.
    pub(super) async fn attend<T>(
        &mut self,
        command: impl Future<Output = T>,
        is_pop: bool,
    ) -> Result<(T, Option<Unblock>), End> {
        let (card, mut command) = (self.session.card.clone(), pin!(command));
        let began_to_wait = card.began_to_wait.notified();
        let hung_up = async {
            sleep(HANG_UP_GRACE).await;
            self.wire.lost().await
        };
        let outcome = tokio::select! {
            biased;
            outcome = &mut command => outcome,
            () = began_to_wait => self.wait_for(command).await?,
            lost = hung_up, if is_pop => return Err(lost.into()),
        };
        let mut facts = card.facts.lock();
        let unblock = facts.unblock.take().unwrap_or(Unblock::Timeout);
        Ok((outcome, std::mem::take(&mut facts.blocked).then_some(unblock)))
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
                lost = self.wire.lost() => return Err(lost.into()),
                () = self.draining.cancelled() => break,
                () = pubsub::delivery_for(&self.subscriber) => { self.write_deliveries(); }
            }
        }
        // Dropping it here would lose an element that is already on its way.
        self.session.card.unblocked.notify_waiters();
        timeout(WITHDRAWAL, command).await.map_err(|_| End::Draining)
    }

    /// `WAIT`, or with `aof`, `WAITAOF`. Neither waits inside a transaction.
    pub(super) async fn wait_for_replicas(
        &mut self,
        mut args: Args<'_>,
        aof: bool,
        may_block: bool,
    ) -> Result<(), Refusal> {
        let wanted = if aof {
            if !(0..=1).contains(&args.take_integer()?) {
                return Err(
                    Error::new("ERR value is out of range, value must between 0 and 1").into()
                );
            }
            let wanted = args.take_integer().ok().filter(|wanted| *wanted >= 0);
            wanted.ok_or_else(|| Error::new("ERR value is out of range, must be positive"))?
        } else {
            args.take_integer()?
        };
        let limit = commands::parse_timeout_ms(
            args.take()?,
            commands::Millis(0) + crate::info::unix_time(),
        )?;

        let (node, card) = (self.shared.node.clone(), self.session.card.clone());
        let give_up = async {
            if may_block {
                tokio::select! {
                    () = while_blocked(card, None) => {}
                    () = sleep(limit), if !limit.is_zero() => {}
                }
            }
        };
        let replicas = node.replicas(usize::try_from(wanted).unwrap_or(0), give_up);
        let (replicas, unblock) =
            if may_block { self.attend(replicas, false).await? } else { (replicas.await, None) };
        if unblock == Some(Unblock::Error) {
            return Err(Error::new(UNBLOCKED).into());
        }
        let replicas = replicas?;
        if aof {
            self.reply.array(2);
            self.reply.integer(1);
        }
        self.reply.integer(replicas);
        Ok(())
    }
}
