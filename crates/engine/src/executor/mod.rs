//! The leader's executor: turns runs into batches, for one reign.
//!
//! There is no batching timer. Runs execute into the open batch as they come, and that batch is
//! proposed whenever there is room in flight, so batches grow with the load.

mod grants;
mod held;
mod links;
mod open_batch;
mod queue;
mod receipts;
mod round;
mod runs;
mod subscribers;
mod waiters;

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use commands::{Context, Millis, Watchdog};
use foldhash::HashSet;
use store::{Effect, Format, LARGE_WRITE_BYTES, Overlay, Txn, View};

use self::grants::{Grants, Step};
use self::open_batch::OpenBatch;
use self::receipts::Receipts;
use self::round::{Batches, Round};
use self::runs::Runs;
use self::subscribers::Subscribers;
use crate::changes::{Changes, Position};
use crate::event::{Now, Output};
use crate::ids::{LinkId, NodeId, RunId};
use crate::limits::FULL_BYTES;
use crate::proto::{Batch, Hello, Progress, ToLeader, ToNode, Undelivered, Ungranted};

/// With two, one batch can be sent while the previous one is being synced. Allowing more would only
/// make the batches smaller.
const MAX_BATCHES_IN_FLIGHT: u64 = 2;
const CACHE_BYTES: usize = 12 << 20;
const MAX_LINK_LAG_MS: u64 = 1000;
/// How long lazy writes wait for another write to need a batch, before they get their own.
const MAX_LAZY_DELAY: Duration = Duration::from_secs(10);

pub(crate) struct Executor {
    reign: u64,
    nonce: u64,
    format: Format,
    /// The sequence numbers of the last batch proposed, and of the last applied.
    proposed: u64,
    applied: u64,
    /// The size of the last batch proposed, capped at that of a full batch.
    proposed_bytes: usize,
    /// The last large batch. Nothing executes until it is applied, so that the overlay need not keep
    /// it, and a node holds one such batch at a time.
    last_large: u64,
    time: Millis,
    /// The time of the last batch proposed.
    logged_time: Millis,
    /// The last batch that set the time back. The node's clock is ignored until that is applied.
    rewound_in: u64,
    /// When to next sweep for expired keys and due timers. `None` if there are no deadlines.
    sweep_at: Option<Millis>,
    random: fastrand::Rng,
    overlay: Overlay,
    lazy_since: Option<Duration>,
    runs: Runs,
    subscribers: Subscribers,
}

impl Executor {
    pub(crate) fn new(
        view: &View,
        progress: Progress,
        nonce: u64,
        random: fastrand::Rng,
    ) -> store::Result<Self> {
        let receipts = Receipts::load(view)?;
        Ok(Self {
            reign: progress.reign,
            nonce,
            format: progress.active_format(),
            proposed: 0,
            applied: 0,
            proposed_bytes: 0,
            last_large: 0,
            time: Millis(progress.time),
            logged_time: Millis(progress.time),
            rewound_in: 0,
            sweep_at: Some(Millis(0)),
            random,
            overlay: Overlay::with_cache(CACHE_BYTES),
            lazy_since: None,
            runs: Runs {
                grants: Grants::after(&receipts),
                receipts,
                batch: OpenBatch::after(progress.messages),
                ..Runs::default()
            },
            subscribers: Subscribers::default(),
        })
    }

    pub(crate) fn nonce(&self) -> u64 {
        self.nonce
    }

    pub(crate) fn open_links(&self) -> impl Iterator<Item = LinkId> {
        self.runs.links.iter().map(|(_, link)| link)
    }

    pub(crate) fn ungranted(&self) -> Vec<Ungranted> {
        grants::ungranted(&self.runs.receipts)
    }

    /// Returns whether the run's node may deliver its pops.
    pub(crate) fn grant(&mut self, run: RunId) -> bool {
        self.runs.grants.grant(run, self.reign, &mut self.runs.receipts)
    }

    pub(crate) fn open_link(&mut self, link: LinkId, hello: &Hello, outputs: &mut Vec<Output>) {
        for report in &hello.ungranted {
            self.runs.grants.expect_reported(report, &mut self.runs.receipts);
        }
        // A node reads its answers from its own log, so one that lags would get them too late.
        let is_behind = self.logged_time.since(Millis(hello.time)) > MAX_LINK_LAG_MS;
        if hello.reign != self.reign || is_behind || !self.runs.links.is_newer(hello) {
            return outputs.push(Output::Close(link));
        }
        outputs.extend(self.disconnect(hello.node).map(Output::Close));
        self.runs.links.open(link, hello);
        let unanswered: HashSet<u64> = hello.unanswered.iter().copied().collect();
        self.runs.release_where(|run| {
            run.node == hello.node
                && (run.boot != hello.boot || !unanswered.contains(&run.sequence))
        });
        outputs.push(Output::Send(link, ToNode::default()));
    }

    pub(crate) fn close_link(&mut self, link: LinkId) {
        if let Some(RunId { node, .. }) = self.runs.links.run_id(link, 0) {
            self.disconnect(node);
        }
    }

    pub(crate) fn retain_nodes(&mut self, members: &BTreeSet<NodeId>, outputs: &mut Vec<Output>) {
        let linked: Vec<NodeId> = self.runs.links.iter().map(|(node, _)| node).collect();
        for node in linked.into_iter().filter(|node| !members.contains(node)) {
            outputs.extend(self.disconnect(node).map(Output::Close));
        }
        self.runs.release_where(|run| !members.contains(&run.node));
    }

    pub(crate) fn receive(&mut self, link: LinkId, message: ToLeader, outputs: &mut Vec<Output>) {
        let runs = &mut self.runs;
        let Some(origin) = runs.links.run_id(link, 0) else { return };
        let id_of = |sequence| RunId { sequence, ..origin };
        for subscribers in message.subscribers {
            self.subscribers.set(origin.node, subscribers.topic(), subscribers.count);
        }
        for run in message.runs {
            let id = id_of(run.sequence);
            if runs.receipts.get(id).is_some() {
                // Resending a run that has pops counts as claiming the pops.
                runs.grants.grant(id, self.reign, &mut runs.receipts);
                runs.grants.steps.push_back(Step::Answer(id, link));
            } else {
                runs.queue.push(id, link, run);
            }
        }
        for id in message.unblocked.into_iter().map(id_of) {
            runs.queue.get_mut(id, link).into_iter().for_each(|run| run.unblocked = true);
            runs.waiters.expire(id);
        }

        let (granted, slow): (Vec<u64>, Vec<u64>) = message
            .claimed
            .into_iter()
            .partition(|run| runs.grants.grant(id_of(*run), self.reign, &mut runs.receipts));
        runs.grants.steps.extend(slow.into_iter().map(|run| Step::Grant(id_of(run), link)));
        if !granted.is_empty() {
            outputs.push(Output::Send(link, ToNode { granted, ..ToNode::default() }));
        }
        let undelivered = |it: &Undelivered| (id_of(it.run), Some(it.sent));
        runs.grants
            .give_back(message.undelivered.iter().map(undelivered).collect(), &runs.receipts);
        for id in message.undelivered.iter().map(|it| id_of(it.run)) {
            runs.cancel(id, link);
            runs.grants.stop_expecting(id);
            runs.grants.steps.push_back(Step::Confirm(id, link));
        }
        let released: Vec<RunId> = message.released.into_iter().map(id_of).collect();
        released.iter().for_each(|id| runs.cancel(*id, link));
        runs.grants.release(released, &mut runs.receipts);
    }

    pub(crate) fn applied(&mut self, progress: &Progress, outputs: &mut Vec<Output>) {
        (self.applied..progress.sequence).for_each(|_| self.overlay.retire());
        (self.applied, self.format) = (progress.sequence, progress.active_format());
        self.runs.receipts.free_large_replies(self.applied);
        self.runs.held.release(self.applied, outputs);
    }

    pub(crate) fn confirmed(&mut self, outputs: &mut Vec<Output>) {
        self.runs.held.confirmed();
        self.runs.held.release(self.applied, outputs);
    }

    /// Fills the open batch, and proposes it if it is due and there is room in flight. Returns how
    /// soon to call again.
    pub(crate) fn work(
        &mut self,
        view: &View,
        now: Now,
        disk_full: bool,
        watchdog: &Watchdog,
        changes: &mut Changes,
        outputs: &mut Vec<Output>,
    ) -> store::Result<Option<Duration>> {
        if self.applied < self.last_large {
            return Ok(None);
        }
        // Disconnecting a silent node removes its waiters, which would otherwise pop the elements
        // again as soon as they are given back.
        let Runs { grants, links, receipts, .. } = &mut self.runs;
        for node in grants.time_out(self.applied, now.monotonic, links, receipts) {
            outputs.extend(self.disconnect(node).map(Output::Close));
        }
        let is_clock_current = self.applied >= self.rewound_in;
        if is_clock_current {
            self.time = self.time.max(now.time);
        }
        let may_rewind = is_clock_current && self.format.lets_time_go_back();
        let rewind_to = now.rewind_to.filter(|to| may_rewind && *to < self.time);
        if rewind_to.is_some() {
            self.sweep_at = Some(Millis(0));
        }
        let now = Now { time: self.time, ..now };
        let txn = Txn::new(view, &mut self.overlay);
        let mut ctx = Context::new(commands::table::get(), txn, now.time, self.random.u64(..));
        ctx.set_disk_full(disk_full);
        ctx.set_watchdog(watchdog);
        ctx.set_format(self.format);
        ctx.set_logged_time(self.logged_time);
        let open = Position { reign: self.reign, sequence: self.proposed + 1 };
        let batches = Batches { open, applied: self.applied };
        let round =
            Round::new(ctx, &self.subscribers, &mut self.runs, changes, watchdog, now, batches);
        outputs.extend(round.fill(&mut self.sweep_at)?);
        // Expired keys must be deleted before the time goes back, or they would reappear.
        if let Some(to) = rewind_to.filter(|_| self.sweep_at.is_none_or(|at| at > now.time)) {
            self.rewind(view, to);
        }

        if self.overlay.has_lazy_writes() {
            self.lazy_since.get_or_insert(now.monotonic);
        }
        let lazy_due = |since: Duration| (since + MAX_LAZY_DELAY).saturating_sub(now.monotonic);
        let due = self.overlay.urgent_writes() > 0
            || self.overlay.open_bytes() >= FULL_BYTES
            || self.lazy_since.map(lazy_due) == Some(Duration::ZERO);
        // A batch costs about the same at any size. So while one is in flight, the next is proposed
        // only once it is at least half as large.
        let bytes = self.overlay.open_bytes() + self.runs.batch.bytes();
        let room = match self.proposed - self.applied {
            0 => true,
            in_flight => in_flight < MAX_BATCHES_IN_FLIGHT && bytes >= self.proposed_bytes / 2,
        };
        if due && room {
            self.proposed_bytes = bytes.min(FULL_BYTES);
            outputs.push(Output::Propose { nonce: self.nonce, proposal: self.seal() });
        }
        if self.runs.held.start_confirmation(self.proposed) {
            outputs.push(Output::Confirm { nonce: self.nonce });
        }

        // When the executor is full, an apply or a confirmation is pending and causes another call.
        if self.runs.is_full(&self.overlay, 0) {
            return Ok(None);
        }
        let lazy = self.lazy_since.filter(|_| room).map(lazy_due);
        let claim = self.runs.grants.next_due(now.monotonic, &self.runs.links);
        if self.runs.queue.has_interrupted()
            && self.runs.owes_replies(&self.overlay, self.proposed > self.applied)
        {
            return Ok(claim);
        }
        let queued = (!self.runs.queue.is_empty()).then_some(Duration::ZERO);
        let sweep = self.sweep_at.map(|at| Duration::from_millis(at.since(now.time)));
        let waiter = self.runs.waiters.next_due(now);
        Ok([queued, waiter, lazy, sweep, claim].into_iter().flatten().min())
    }

    fn rewind(&mut self, view: &View, to: Millis) {
        let mut ctx =
            Context::new(commands::table::get(), Txn::new(view, &mut self.overlay), self.time, 0);
        commands::begin_rewind(&mut ctx, to);
        // Wake-ups and retries that were planned by the old time must be worked out again.
        self.runs.postponed = Default::default();
        self.runs.waiters.wake_due(Millis(u64::MAX));
        (self.time, self.rewound_in, self.sweep_at) = (to, self.proposed + 1, Some(Millis(0)));
    }

    fn disconnect(&mut self, node: NodeId) -> Option<LinkId> {
        self.subscribers.remove_node(node);
        self.runs.disconnect(node)
    }

    /// Closes the open batch, and returns its proposal.
    fn seal(&mut self) -> Bytes {
        self.proposed += 1;
        (self.logged_time, self.lazy_since) = (self.time, None);
        let (receipt_slot, of_receipts) = self.runs.receipts.seal();
        let batch = Batch {
            reign: self.reign,
            sequence: self.proposed,
            time: self.time.0,
            receipt_slot,
            rewinds: self.rewound_in == self.proposed,
            ..Batch::default()
        };
        let of_receipts = of_receipts.iter().map(Effect::borrowed);
        let proposal = self.runs.batch.take_proposal(batch, self.overlay.seal().chain(of_receipts));
        if proposal.len() >= LARGE_WRITE_BYTES {
            self.last_large = self.proposed;
            self.overlay.free_sealed();
            self.runs.receipts.free_large_replies(self.proposed);
        }
        proposal
    }
}
