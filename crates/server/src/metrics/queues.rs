//! The metrics of queues and groups.

use std::cmp::Reverse;
use std::sync::Arc;

use cluster::{QueueMonitor, Throughputs};
use commands::queues::{GroupFigures, Queue, Queues};
use commands::throughput::{QueueId, Throughput};
use commands::{glob, printable};

use super::page::{Labels, Page};
use crate::config::QueueMetrics;

pub(super) async fn add(
    page: &mut Page,
    monitor: &Arc<QueueMonitor>,
    choice: &QueueMetrics,
) -> Result<(), cluster::Error> {
    let census = monitor.census().await?;
    let mut wanted = census.queues.iter().filter(|queue| choice.includes(&queue.id));
    let ids = wanted.by_ref().take(choice.limit).map(|queue| queue.id.clone()).collect();
    let (mut omitted, mut unwatched) = (census.omitted, 0);
    for queue in wanted {
        omitted += 1;
        unwatched += u64::from(queue.has_groups || queue.backlog > 0);
    }
    let found = monitor.measure(ids, choice.limit).await?;
    page.gauge("queues_omitted", "Queues past --max-queue-metrics", omitted);
    page.gauge("backlogs_omitted", "Those of them that have a group or a backlog", unwatched);
    queues(page, &found);
    throughput(page, &monitor.throughputs(), choice);
    Ok(())
}

impl QueueMetrics {
    fn includes(&self, queue: &QueueId) -> bool {
        let matches = |pattern: &String| glob::matches(pattern.as_bytes(), &queue.key);
        (self.include.is_empty() || self.include.iter().any(matches))
            && !self.exclude.iter().any(matches)
    }
}

/// A list that is kept empty has no key, so these are of the busiest queues, whether or not they exist.
fn throughput(page: &mut Page, all: &Throughputs, choice: &QueueMetrics) {
    page.counter("messages_in", "Messages added to any queue", all.total.added);
    page.counter(
        "messages_out",
        "Messages taken from any queue, or finished by a group",
        all.total.removed,
    );
    let mut busiest = Vec::from_iter(all.by_queue().filter(|(queue, _)| choice.includes(queue)));
    busiest.sort_unstable_by_key(|(queue, it)| (Reverse(it.added + it.removed), *queue));
    busiest.truncate(choice.limit);
    let mut counters = |name, help, read: fn(&Throughput) -> u64| {
        let labels = |it: &QueueId| vec![("db", it.db.to_string()), ("queue", printable(&it.key))];
        page.labelled_counters(
            name,
            help,
            busiest.iter().map(|(queue, it)| (labels(queue), read(it))),
        );
    };
    counters("queue_messages_in", "Messages added to a queue", |it| it.added);
    counters("queue_messages_out", "Messages taken from it, or finished by a group", |it| {
        it.removed
    });
}

fn queues(page: &mut Page, found: &Queues) {
    page.gauge("groups_omitted", "Groups past --max-queue-metrics", found.omitted_groups);
    let lengths = found
        .queues
        .iter()
        .map(|queue| (labels(queue, Some(("type", queue.kind.clone()))), queue.length as f64));
    page.gauges("queue_length", "Items in a stream, a list or a sorted set", lengths);
    let ages = found
        .queues
        .iter()
        .filter_map(|it| Some((labels(it, None), seconds(it.oldest_waiting_ms?))));
    page.gauges("queue_oldest_waiting_seconds", "The age of a list's oldest element", ages);

    let mut of_streams = |name, help, read: fn(&Queue) -> f64| {
        let streams = found.queues.iter().filter(|queue| queue.is_stream());
        page.gauges(name, help, streams.map(|queue| (labels(queue, None), read(queue))));
    };
    of_streams("queue_scheduled", "Messages that wait for their time", |it| it.scheduled as f64);
    of_streams("queue_overdue_seconds", "How late the first of those is", |it| {
        seconds(it.overdue_ms)
    });

    let ages =
        groups(found).filter_map(|(labels, it)| Some((labels, seconds(it.oldest_waiting_ms?))));
    page.gauges(
        "group_oldest_waiting_seconds",
        "The age of the oldest unread, held or released entry",
        ages,
    );
    let mut of_groups = |name, help, read: fn(&GroupFigures) -> f64| {
        page.gauges(name, help, groups(found).map(|(labels, group)| (labels, read(group))));
    };
    of_groups("group_consumers", "Consumers that a group knows", |it| it.consumers as f64);
    of_groups("group_live_consumers", "Those that are reading", |it| it.live_consumers as f64);
    of_groups("group_lag", "Entries that wait for a reader of a group", |it| it.lag as f64);
    of_groups("group_pending", "Entries delivered and not acknowledged", |it| it.pending as f64);
    of_groups(
        "group_oldest_pending_seconds",
        "The longest that a pending entry has waited since its last delivery",
        |it| seconds(it.oldest_pending_ms),
    );
    of_groups(
        "group_first_pending_deliveries",
        "How often the lowest pending id has been delivered",
        |it| it.first_pending_deliveries as f64,
    );
    of_groups("group_released", "Pending entries that wait for a reader", |it| it.released as f64);
    of_groups("group_delayed", "Retries that are not due yet", |it| it.delayed as f64);
    of_groups("group_held", "Entries that wait for their key's turn", |it| it.held as f64);
    of_groups("group_paused", "Whether a group is paused", |it| it.is_paused.into());
    of_groups("group_dead", "Dead letters that are there now", |it| {
        it.dead_now.unwrap_or(0) as f64
    });
    of_groups("group_stuck", "Dead letters that could not be moved", |it| it.stuck as f64);

    let mut totals = |name, help, read: fn(&GroupFigures) -> u64| {
        let all = groups(found).map(|(labels, group)| (labels, read(group)));
        page.labelled_counters(name, help, all);
    };
    totals("group_messages_out", "Entries that a group has finished", |it| it.finished);
    totals("group_timeouts", "Deliveries not acknowledged within ACKWAIT", |it| it.timeouts);
    totals("group_dead_letters", "Entries moved to the dead-letter stream", |it| it.dead_letters);
}

fn seconds(ms: u64) -> f64 {
    ms as f64 / 1000.0
}

fn groups(found: &Queues) -> impl Iterator<Item = (Labels, &GroupFigures)> {
    found.queues.iter().flat_map(|queue| {
        let groups = queue.groups.iter();
        groups.map(move |group| (labels(queue, Some(("group", group.name.clone()))), group))
    })
}

fn labels(queue: &Queue, last: Option<(&'static str, String)>) -> Labels {
    [("db", queue.db.to_string()), ("queue", queue.name.clone())].into_iter().chain(last).collect()
}
