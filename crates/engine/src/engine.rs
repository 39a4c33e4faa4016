//! One node's engine: it always applies, and has an executor while it reigns.

use std::collections::BTreeSet;
use std::time::Duration;

use commands::Watchdog;
use store::{Effect, Store};

use crate::apply::{self, Applied, Committed};
use crate::changes::{Changes, Position};
use crate::event::{Event, Now, Output};
use crate::executor::Executor;
use crate::ids::{NodeId, RunId};
use crate::proto::{self, Progress, Ungranted, proposal};

/// How long to wait before proposing another opening, when Raft has refused one.
const REOPEN_DELAY: Duration = Duration::from_millis(5);

enum Role {
    Following,
    Opening { nonce: u64 },
    Reigning(Box<Executor>),
}

pub struct Engine {
    node: NodeId,
    store: Store,
    random: fastrand::Rng,
    progress: Progress,
    changes: Changes,
    role: Role,
    leading: bool,
    reopen_at: Duration,
    disk_full: bool,
    watchdog: Watchdog,
    members: BTreeSet<NodeId>,
    /// The pops that this node's last executor had not granted. The next apply hands them to the
    /// node's outbox.
    ungranted: Vec<Ungranted>,
    outputs: Vec<Output>,
}

impl Engine {
    pub fn new(
        node: NodeId,
        store: Store,
        random_seed: u64,
        watchdog: Watchdog,
    ) -> store::Result<Self> {
        let progress = apply::load_progress(&store.state().view())?;
        Ok(Self {
            node,
            progress,
            changes: Changes::since(Position::of(&progress)),
            store,
            random: fastrand::Rng::with_seed(random_seed),
            role: Role::Following,
            leading: false,
            reopen_at: Duration::ZERO,
            disk_full: false,
            watchdog,
            members: BTreeSet::new(),
            ungranted: Vec::new(),
            outputs: Vec::new(),
        })
    }

    pub fn progress(&self) -> Progress {
        self.progress
    }

    pub fn take_outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    /// Records an event. Any commands that the event brings are executed later, by [`Self::work`].
    pub fn handle(&mut self, event: Event, monotonic: Duration) {
        let outputs = &mut self.outputs;
        match (event, &mut self.role) {
            (Event::Leading(leading), _) => {
                self.leading = leading;
                if !leading {
                    self.end_reign();
                }
            }
            (Event::Failed { nonce }, role) if role.nonce() == Some(nonce) => {
                self.reopen_at = monotonic + REOPEN_DELAY;
                self.end_reign();
            }
            (Event::Confirmed { nonce }, Role::Reigning(executor)) if executor.nonce() == nonce => {
                executor.confirmed(outputs);
            }
            (Event::LinkOpened(link, hello), Role::Reigning(executor))
                if self.members.contains(&hello.node) =>
            {
                executor.open_link(link, &hello, outputs);
            }
            (Event::LinkOpened(link, _), _) => outputs.push(Output::Close(link)),
            (Event::LinkMessage(link, message), Role::Reigning(executor)) => {
                executor.receive(link, message, outputs);
            }
            (Event::LinkClosed(link), Role::Reigning(executor)) => executor.close_link(link),
            (Event::Members(members), role) => {
                if let Role::Reigning(executor) = role {
                    executor.retain_nodes(&members, outputs);
                }
                self.members = members;
            }
            (Event::DiskFull(disk_full), _) => self.disk_full = disk_full,
            // Any other event concerns a reign that has ended.
            _ => {}
        }
    }

    /// Executes what can be executed. Returns how soon to call again if nothing else happens.
    pub fn work(&mut self, now: Now) -> store::Result<Option<Duration>> {
        match &mut self.role {
            Role::Reigning(executor) => {
                let state = self.store.state();
                let next = executor.work(
                    &state.writer_view(),
                    now,
                    self.disk_full,
                    &self.watchdog,
                    &mut self.changes,
                    &mut self.outputs,
                )?;
                // A suspension stops scripts with an error that must reach no client. Their nodes
                // send them again in the next reign.
                if self.watchdog.is_suspended() {
                    self.outputs.retain(|output| matches!(output, Output::Close(_)));
                    self.end_reign();
                }
                Ok(next)
            }
            Role::Following if self.leading && now.monotonic < self.reopen_at => {
                Ok(Some(self.reopen_at - now.monotonic))
            }
            Role::Following if self.leading => {
                let nonce = self.random.u64(..);
                let opening = proto::Opening { leader: self.node, nonce };
                self.outputs.push(Output::propose(nonce, proposal::Kind::Opening(opening)));
                self.role = Role::Opening { nonce };
                Ok(None)
            }
            Role::Following | Role::Opening { .. } => Ok(None),
        }
    }

    /// Applies entries, in the same atomic write as `also`.
    pub fn apply(&mut self, entries: Vec<Committed>, also: Vec<Effect>) -> store::Result<Applied> {
        let mut applied = apply::apply(
            &self.store,
            self.node,
            &mut self.progress,
            &mut self.changes,
            entries,
            also,
        )?;
        let opened = |nonce: u64| applied.openings.iter().any(|opening| opening.nonce == nonce);
        match (&mut self.role, applied.openings.last()) {
            (Role::Opening { nonce }, Some(opening)) if *nonce == opening.nonce => {
                let state = self.store.state();
                let (nonce, random) = (opening.nonce, self.random.fork());
                let mut executor = Executor::new(&state.view(), self.progress, nonce, random)?;
                executor.retain_nodes(&self.members, &mut self.outputs);
                self.role = Role::Reigning(Box::new(executor));
            }
            (Role::Opening { nonce }, _) if opened(*nonce) => self.end_reign(),
            (Role::Reigning(executor), None) if !applied.broken_chain => {
                executor.applied(&self.progress, &mut self.outputs);
                for (proto::Receipt { node, boot, answer }, _) in &applied.own_runs.receipts {
                    if let Some(answer) = answer.as_ref().filter(|answer| answer.pops.is_some())
                        && executor.grant(RunId { node: *node, boot: *boot, sequence: answer.run })
                    {
                        applied.own_runs.granted.push(answer.run);
                    }
                }
                applied.own_runs.granted.sort_unstable();
            }
            (Role::Reigning(_), _) => self.end_reign(),
            (Role::Following | Role::Opening { .. }, _) => {}
        }
        applied.own_runs.ungranted = std::mem::take(&mut self.ungranted);
        Ok(applied)
    }

    /// Starts afresh from the store, whose state has been replaced.
    pub fn reload(&mut self) -> store::Result<()> {
        self.end_reign();
        self.progress = apply::load_progress(&self.store.state().view())?;
        self.changes = Changes::since(Position::of(&self.progress));
        Ok(())
    }

    fn end_reign(&mut self) {
        if let Role::Reigning(executor) = std::mem::replace(&mut self.role, Role::Following) {
            self.outputs.extend(executor.open_links().map(Output::Close));
            self.ungranted.extend(executor.ungranted());
        }
    }
}

impl Role {
    fn nonce(&self) -> Option<u64> {
        match self {
            Role::Following => None,
            Role::Opening { nonce } => Some(*nonce),
            Role::Reigning(executor) => Some(executor.nonce()),
        }
    }
}
