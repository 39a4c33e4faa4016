//! Whether all is well, and if not, why.

use commands::queues::{Census, Order, Queue};
use commands::throughput::QueueId;
use maud::html;

use super::layout::{Page, Section};
use super::queues::table;
use crate::findings::{self, Severity};
use crate::view::format::{count, counted};
use crate::view::parts::{age, empty, tile};
use crate::view::plot::plots;
use crate::visit::{Result, Visit, words};

/// So many of the oldest queues are examined, as many of those that matter most, and as many with dead
/// letters or late timers.
const EXAMINED: usize = 100;
const MAX_FINDINGS: usize = 12;
const LISTED_QUEUES: usize = 8;

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let census = visit.census(|_| true).await?;
    let report = async {
        let may_see = visit.may(&words!["INFO"]);
        if may_see { visit.node.admin().cluster().report().await.ok() } else { None }
    };
    let (queues, report) = tokio::join!(visit.measure(worth_examining(&census)), report);
    let mut queues = queues?;
    queues.sort_by_key(|queue| std::cmp::Reverse(queue.oldest_ms()));
    let mut found = report.as_ref().map(findings::of_cluster).unwrap_or_default();
    found.extend(queues.iter().flat_map(findings::of_queue));
    found.sort_by_key(|finding| finding.severity);

    let has_leader = visit.node.status().leader.is_some();
    let (class, verdict) = match found.first().map(|worst| worst.severity) {
        None if has_leader => ("good", "All is well".to_owned()),
        None => (Severity::Critical.class(), "This node has no leader".to_owned()),
        Some(worst) if found.len() == 1 => (worst.class(), "1 thing needs attention".to_owned()),
        Some(worst) => {
            (worst.class(), format!("{} things need attention", count(found.len() as u64)))
        }
    };
    let oldest = queues.first().and_then(Queue::oldest_ms);
    let dead: u64 =
        queues.iter().flat_map(|queue| &queue.groups).filter_map(|group| group.dead_now).sum();
    let backlog: u64 =
        census.queues.iter().filter(|it| it.kind != "zset").map(|it| it.backlog).sum();
    queues.sort_by_key(|queue| (queue.kind == "zset", std::cmp::Reverse(queue.backlog())));
    // A stream without groups has no backlog, and is listed only while there is nothing else.
    if queues.iter().any(has_backlog) {
        queues.retain(has_backlog);
    }
    queues.truncate(LISTED_QUEUES);
    let body = html! {
        .title { h1.verdict.(class) { (verdict) } }
        (findings::list(&found[..found.len().min(MAX_FINDINGS)]))
        @if found.len() > MAX_FINDINGS {
            p #more { a href="/queues?sort=age" { "And " (count((found.len() - MAX_FINDINGS) as u64)) " more: see the queues by age" } }
        }
        dl.tiles #tiles {
            (tile("Queues", html! { a href="/queues" { (count(census.queues.len() as u64)) } }))
            (tile("Backlog", count(backlog)))
            (tile("Oldest message", age(oldest)))
            (tile("Dead letters", html! { a href="/dead-letters" { (count(dead)) } }))
            @if let Some(report) = &report {
                @let up = report.nodes.iter().filter(|node| node.term.is_some()).count();
                (tile("Nodes up", html! { a href="/cluster" { (up) " of " (report.nodes.len()) } }))
            }
        }
        (plots(&visit.history.total(&visit.user.rights)))
        section.card #largest {
            .title { h2 { "Largest backlogs" } a href="/queues" { "All " (counted(census.queues.len() as u64, "queue")) } }
            @if queues.is_empty() {
                (empty("There are no queues that you may see", html! {
                    "A stream, a list or a sorted set appears here as soon as it has a message. Try "
                    code { "XADD orders * item book" } "."
                }))
            } @else {
                (table(visit, &queues, None))
            }
        }
    };
    Ok(Page::new(Section::Overview, &verdict, body))
}

fn has_backlog(queue: &Queue) -> bool {
    !queue.is_stream() || !queue.groups.is_empty()
}

fn worth_examining(census: &Census) -> Vec<QueueId> {
    let aged = census.queues.iter().filter(|queue| queue.oldest_ms.is_some());
    let mut oldest = Census { queues: aged.cloned().collect(), omitted: 0 };
    oldest.keep_first(Order::Age, EXAMINED);
    let troubled = census.queues.iter().filter(|queue| queue.has_dead_letters || queue.is_held_up);
    let plain = census.queues.iter().filter(|queue| queue.kind == "list").take(LISTED_QUEUES);
    let all = census
        .queues
        .iter()
        .take(EXAMINED)
        .chain(troubled.take(EXAMINED))
        .chain(plain)
        .chain(&oldest.queues);
    let ids: std::collections::BTreeSet<_> = all.map(|queue| queue.id.clone()).collect();
    ids.into_iter().collect()
}
