//! What needs attention, why, and what to do about it.

use bytes::Bytes;
use cluster::NodeReport;
use commands::queues::{GroupFigures, Queue};
use commands::throughput::QueueId;
use maud::{Markup, html};

use crate::view::format::{age, count, counted, name};
use crate::view::parts::database;
use crate::view::url::Url;
use crate::visit::ShardReport;

/// A group without a live consumer is reported once a message has waited for this long.
const UNREAD_MS: u64 = 30_000;
/// These are as in `deploy/monitoring/alerts.yaml`.
pub const WAITING_MS: u64 = 300_000;
const PENDING_MS: u64 = 900_000;
const DELIVERIES: u64 = 25;
const OVERDUE_MS: u64 = 10_000;
const LAGGING_ENTRIES: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Critical,
    Warning,
}
use Severity::{Critical, Warning};

impl Severity {
    pub fn class(self) -> &'static str {
        if self == Critical { "critical" } else { "warning" }
    }
}

pub struct Finding {
    pub severity: Severity,
    /// A word or two, for a row of a table.
    pub label: &'static str,
    pub text: String,
    advice: &'static str,
    link: Url,
    queue: Option<QueueId>,
}

/// Worst first.
pub fn of_queue(queue: &Queue) -> Vec<Finding> {
    let mut found = Vec::from_iter(queue.groups.iter().flat_map(|group| of_group(queue, group)));
    let mut add = |label, text, advice, tab| {
        let link = Url::of("/queue", &queue.id()).with("tab", tab);
        let queue = (queue.db > 0).then(|| queue.id());
        found.push(Finding { severity: Warning, label, text, advice, link, queue });
    };
    let key = name(&queue.key);
    if let Some(oldest @ WAITING_MS..) = queue.oldest_waiting_ms {
        let text = format!(
            "{key} has a message that has waited for {}; {} waiting",
            age(oldest),
            count(queue.length)
        );
        add(
            "slow",
            text,
            "Check that its workers are running, and that there are enough of them.",
            "messages",
        );
    }
    if queue.overdue_ms >= OVERDUE_MS {
        let text = format!("Scheduled messages of {key} are {} late", age(queue.overdue_ms));
        add(
            "overdue",
            text,
            "The leader delivers them. Check that there is one, and how busy it is.",
            "scheduled",
        );
    }
    found.sort_by_key(|finding| finding.severity);
    found
}

/// Worst first.
pub fn of_group(queue: &Queue, group: &GroupFigures) -> Vec<Finding> {
    let (id, mut found) = (queue.id(), Vec::new());
    let mut add = |severity, label, text, advice, link| {
        found.push(Finding { severity, label, text, advice, link, queue: Some(id.clone()) });
    };
    let (who, waiting) = (name(&group.raw_name), count(group.lag));
    let tab = |tab| Url::of_group("/group", &id, &group.raw_name).with("tab", tab);
    // Where ids are not times, all that is known is how long ago the last read was.
    let oldest =
        group.oldest_waiting_ms.or(group.last_read_ms.filter(|_| group.live_consumers == 0));
    let unread_for = group.last_read_ms.into_iter().chain(oldest).min();
    match (oldest, unread_for) {
        _ if group.is_paused => {
            add(
                Warning,
                "paused",
                format!("{who} is paused; {waiting} waiting"),
                "Resume it when its workers are ready.",
                tab("waiting"),
            );
        }
        _ if group.lag == 0 => {}
        (_, Some(ms @ UNREAD_MS..)) if group.live_consumers == 0 => {
            let text = format!("{who} has had no reader for {}; {waiting} waiting", age(ms));
            add(
                Critical,
                "no reader",
                text,
                "Start its workers. If they run, they are hung or cannot connect.",
                tab("consumers"),
            );
        }
        (None, _) if group.consumers == 0 => {
            let text = format!("{who} has no reader; {waiting} waiting");
            add(
                Critical,
                "no reader",
                text,
                "Start its workers, or destroy the group if it is not used.",
                tab("consumers"),
            );
        }
        (Some(ms @ WAITING_MS..), _) if group.held == group.lag => {
            let text = format!(
                "{who} holds {} behind others of their keys, the oldest for {}",
                counted(group.held, "message"),
                age(ms)
            );
            add(
                Warning,
                "held up",
                text,
                "Look at the pending messages that they wait for.",
                tab("pending"),
            );
        }
        (Some(ms @ WAITING_MS..), _) => {
            let text = format!("{who} is {} behind; {waiting} waiting", age(ms));
            add(
                Warning,
                "behind",
                text,
                "Add workers, or see whether MAXPENDING holds them back.",
                tab("consumers"),
            );
        }
        _ => {}
    }
    if group.stuck > 0 {
        let text = format!("{who} cannot set aside {}", counted(group.stuck, "failed message"));
        add(
            Critical,
            "stuck",
            text,
            "Its DEADLETTER key is no stream or leads back here, or a disk is nearly full.",
            tab("policy"),
        );
    }
    if group.oldest_pending_ms >= PENDING_MS {
        let text =
            format!("{who} has not acknowledged a message for {}", age(group.oldest_pending_ms));
        add(
            Warning,
            "unacknowledged",
            text,
            "Its worker may have died. Another gets the message only after ACKWAIT, if that is set.",
            tab("pending"),
        );
    }
    if group.first_pending_deliveries >= DELIVERIES {
        let text = format!(
            "{who} has been given one message {} times",
            count(group.first_pending_deliveries)
        );
        add(
            Warning,
            "failing",
            text,
            "It may never succeed. With MAXDELIVER, it would be set aside.",
            tab("pending"),
        );
    }
    if let Some((dead @ 1.., key)) = group.dead_now.zip(group.dead_letter_key.as_ref()) {
        let text = format!("{who} has {}", counted(dead, "dead letter"));
        add(
            Warning,
            "dead letters",
            text,
            "Read why they failed, then replay or delete them.",
            letters_url(queue, group, key),
        );
    }
    found.sort_by_key(|finding| finding.severity);
    found
}

/// The page of a group's own letters in the stream called `key`.
pub fn letters_url(queue: &Queue, group: &GroupFigures, key: &Bytes) -> Url {
    Url::of("/letters", &QueueId { key: key.clone(), ..queue.id() })
        .with("source", &queue.key)
        .with("group", &group.raw_name)
}

pub fn of_cluster(reports: &[ShardReport], silent_shards: &[String]) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut add = |severity, label, text, advice| {
        found.push(Finding {
            severity,
            label,
            text,
            advice,
            link: Url::new("/cluster"),
            queue: None,
        });
    };
    for shard in silent_shards {
        add(
            Critical,
            "down",
            format!("{shard} does not answer, so its queues are not shown"),
            "Start its nodes, and check the network between the shards.",
        );
    }
    for ShardReport { shard, .. } in reports.iter().filter(|it| it.report.leader.is_none()) {
        add(
            Critical,
            "no leader",
            format!(
                "{} has no leader, so it serves no commands",
                shard.as_deref().unwrap_or("The cluster")
            ),
            "Start a majority of the nodes, and check the network between them.",
        );
    }
    for NodeReport { address, role, lag, disk_full, damage_found, .. } in
        reports.iter().flat_map(|it| &it.report.nodes)
    {
        if role == "unreachable" {
            add(
                Warning,
                "down",
                format!("{address} does not answer"),
                "Start it again. It catches up by itself.",
            );
        }
        if let Some(lag @ LAGGING_ENTRIES..) = lag {
            add(
                Warning,
                "lagging",
                format!("{address} is {} entries behind", count(*lag)),
                "If that does not shrink, check its disk and its network.",
            );
        }
        if *disk_full == Some(true) {
            add(
                Critical,
                "full",
                format!("The disk of {address} is nearly full, so new messages are refused"),
                "Drain or purge a backlog, or enlarge the disk.",
            );
        }
        if *damage_found == Some(true) {
            add(
                Critical,
                "damaged",
                format!("{address} has damaged data"),
                "It heals itself once the other nodes are a majority that has caught up.",
            );
        }
    }
    found
}

pub fn list(findings: &[Finding]) -> Markup {
    html! {
        ul.findings #findings {
            @for Finding { severity, label, text, advice, link, queue } in findings {
                li.(severity.class()) id=[queue.as_ref().map(|_| format!("{}{link}", label.replace(' ', "-")))] {
                    span.badge.(severity.class()) { (label) }
                    div {
                        a href=(link) { (text) }
                        small {
                            @if let Some(queue) = queue { span.name { (name(&queue.key)) } (database(queue.db)) " · " }
                            (advice)
                        }
                    }
                }
            }
        }
    }
}

/// The worst of `findings`, for a row of a table.
pub fn badge(findings: &[Finding]) -> Markup {
    html! {
        @if let Some(worst) = findings.first() {
            " " span.badge.(worst.severity.class()) title=(worst.text) { (worst.label) }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(group: GroupFigures) -> Vec<String> {
        let group = GroupFigures { raw_name: "billing".into(), consumers: 1, ..group };
        of_group(&Queue::default(), &group).into_iter().map(|finding| finding.text).collect()
    }

    #[test]
    fn a_group_is_reported_for_the_reason_that_it_does_not_move() {
        let waiting = |ms, last_read| GroupFigures {
            lag: 3400,
            oldest_waiting_ms: ms,
            last_read_ms: Some(last_read),
            ..GroupFigures::default()
        };
        let stalled = waiting(Some(900_000), 720_000);
        assert_eq!(said(stalled.clone()), ["billing has had no reader for 12 min; 3,400 waiting"]);
        assert_eq!(said(waiting(None, 720_000)), said(stalled.clone()));
        assert_eq!(
            said(GroupFigures { live_consumers: 1, ..stalled.clone() }),
            ["billing is 15 min behind; 3,400 waiting"]
        );
        assert_eq!(
            said(GroupFigures { is_paused: true, ..stalled.clone() }),
            ["billing is paused; 3,400 waiting"]
        );
        let looping = GroupFigures { first_pending_deliveries: 7200, ..GroupFigures::default() };
        assert_eq!(said(looping), ["billing has been given one message 7,200 times"]);
        // Neither an idle group nor one whose first message has just come is stalled.
        assert!(said(GroupFigures { lag: 0, ..stalled }).is_empty());
        assert!(said(waiting(Some(2000), 720_000)).is_empty());
    }
}
