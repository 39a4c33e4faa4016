//! Samples of the last hour, for the plots. Each node keeps its own, in memory.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::{QueueMonitor, Throughputs};
use commands::acl::Rights;
use commands::queues::{Census, Summary};
use commands::throughput::{QueueId, Throughput};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{MissedTickBehavior, interval};

use crate::view::plot::{SAMPLE_INTERVAL, Sample};

const SAMPLES: usize = (3600 / SAMPLE_INTERVAL.as_secs()) as usize;
/// So many of the queues that matter most are followed, as many of the busiest, and any that someone
/// has opened. Past the limit, those that have been none of these for longest are dropped.
const CHOSEN: usize = 200;
const MAX_QUEUES: usize = 600;

#[derive(Clone, Default)]
pub struct History(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    has_started: bool,
    total: VecDeque<Sample>,
    by_queue: HashMap<QueueId, Series>,
}

struct Series {
    samples: VecDeque<Sample>,
    /// The last that was known of the queue. An empty list has no key.
    summary: Option<Summary>,
    wanted_at: Instant,
}

impl History {
    /// Begins to take samples, unless it has begun.
    pub fn start(&self, monitor: &Arc<QueueMonitor>) {
        if !std::mem::replace(&mut self.0.lock().has_started, true) {
            tokio::spawn(self.clone().keep_sampling(monitor.clone()));
        }
    }

    /// Oldest first. A queue that is not followed yet is from now on.
    pub fn of_queue(&self, id: &QueueId) -> Vec<Sample> {
        self.0.lock().want(id).samples.iter().copied().collect()
    }

    /// Any queue that has lately been among the busiest is followed, so one that is not counts as idle.
    pub fn latest(&self, id: &QueueId) -> Sample {
        self.0
            .lock()
            .by_queue
            .get(id)
            .and_then(|series| series.samples.back().copied())
            .unwrap_or_default()
    }

    /// The type that a queue had when it was last seen to exist.
    pub fn last_kind(&self, id: &QueueId) -> Option<&'static str> {
        Some(self.0.lock().by_queue.get(id)?.summary.as_ref()?.kind)
    }

    /// The sum over all queues, or over those that are followed if `rights` do not show all.
    pub fn total(&self, rights: &Rights) -> Vec<Sample> {
        let state = self.0.lock();
        if matches!(rights, Rights::All) {
            return state.total.iter().copied().collect();
        }
        let mut sum = vec![Sample::default(); state.total.len()];
        for (id, Series { samples, summary, .. }) in &state.by_queue {
            let kind = summary.as_ref().map_or("list", |it| it.kind);
            if !rights.show_length(kind, id.db, &id.key)
                || (kind == "stream" && !rights.show_groups(&id.key))
            {
                continue;
            }
            for (sum, sample) in sum.iter_mut().rev().zip(samples.iter().rev()) {
                (sum.added, sum.removed) = (sum.added + sample.added, sum.removed + sample.removed);
                sum.backlog += if kind == "zset" { 0.0 } else { sample.backlog };
            }
        }
        sum
    }

    async fn keep_sampling(self, monitor: Arc<QueueMonitor>) {
        let mut ticks = interval(SAMPLE_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.tick().await;
        let mut before = (monitor.throughputs(), Instant::now());
        loop {
            ticks.tick().await;
            let now = (monitor.throughputs(), Instant::now());
            let since = Since { before: before.0, now: now.0.clone(), elapsed: now.1 - before.1 };
            // This fails only if the node does.
            self.sample(&monitor, since).await.ok();
            before = now;
        }
    }

    async fn sample(
        &self,
        monitor: &Arc<QueueMonitor>,
        since: Since,
    ) -> Result<(), cluster::Error> {
        let census = monitor.census().await?;
        let ids = self.0.lock().choose(&census, &since);
        let (fresh, own) = (monitor.summarize(ids).await?, self.clone());
        Ok(spawn_blocking(move || own.0.lock().record(&census, fresh, &since)).await?)
    }
}

/// What has happened since the last sample.
struct Since {
    before: Throughputs,
    now: Throughputs,
    elapsed: Duration,
}

impl Since {
    fn sample(&self, before: Throughput, now: Throughput, backlog: u64) -> Sample {
        // A count that has fallen has started again.
        let rate = |before, now: u64| {
            now.checked_sub(before).unwrap_or(now) as f32 / self.elapsed.as_secs_f32()
        };
        Sample {
            added: rate(before.added, now.added),
            removed: rate(before.removed, now.removed),
            backlog: backlog as f32,
        }
    }
}

impl State {
    fn want(&mut self, id: &QueueId) -> &Series {
        if self.by_queue.len() >= MAX_QUEUES && !self.by_queue.contains_key(id) {
            let stalest = self.by_queue.iter().min_by_key(|(_, series)| series.wanted_at);
            stalest.map(|(id, _)| id.clone()).map(|id| self.by_queue.remove(&id));
        }
        let wanted_at = Instant::now();
        let new = || Series { samples: VecDeque::new(), summary: None, wanted_at };
        self.by_queue
            .entry(id.clone())
            .and_modify(|it| it.wanted_at = wanted_at)
            .or_insert_with(new)
    }

    /// Returns all the queues that are to be sampled.
    fn choose(&mut self, census: &Census, since: &Since) -> Vec<QueueId> {
        let active = since.now.by_queue().filter(|(id, now)| since.before.of(id) != *now);
        let mut active = Vec::from_iter(active);
        active.sort_unstable_by_key(|(_, it)| Reverse(it.added + it.removed));
        let busiest = active.into_iter().map(|(id, _)| id).take(CHOSEN);
        for id in census.queues.iter().map(|queue| &queue.id).take(CHOSEN).chain(busiest) {
            self.want(id);
        }
        self.by_queue.keys().cloned().collect()
    }

    fn record(&mut self, census: &Census, fresh: Vec<Summary>, since: &Since) {
        // Frameworks keep finished jobs in sorted sets, so those are no part of the total.
        let others =
            census.queues.iter().filter(|it| it.backlog > 0 && !self.by_queue.contains_key(&it.id));
        let backlog =
            others.chain(&fresh).filter(|it| it.kind != "zset").map(|it| it.backlog).sum();
        push(&mut self.total, since.sample(since.before.total, since.now.total, backlog));

        let mut fresh: HashMap<_, _> = fresh.into_iter().map(|it| (it.id.clone(), it)).collect();
        for (id, series) in &mut self.by_queue {
            let summary = fresh.remove(id);
            let backlog = summary.as_ref().map_or(0, |it| it.backlog);
            push(&mut series.samples, since.sample(since.before.of(id), since.now.of(id), backlog));
            series.summary = summary.or(series.summary.take());
        }
    }
}

fn push(samples: &mut VecDeque<Sample>, sample: Sample) {
    if samples.len() == SAMPLES {
        samples.pop_front();
    }
    samples.push_back(sample);
}
