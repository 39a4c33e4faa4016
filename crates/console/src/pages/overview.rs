//! Whether all is well, and if not, why.

use std::collections::BTreeSet;

use commands::acl::Rights;
use commands::queues::{Census, Order, Queue, Summary};
use commands::throughput::QueueId;
use maud::html;

use super::layout::{Page, Section};
use super::queues::table;
use crate::findings::{self, Severity};
use crate::view::format::{count, counted};
use crate::view::parts::{age, empty, tile};
use crate::view::plot::plots;
use crate::visit::{Result, Visit};

/// How many of the queues that may be in trouble are examined, the oldest first.
const MAX_EXAMINED: usize = 5000;
const MAX_FINDINGS: usize = 12;
const LISTED_QUEUES: usize = 8;

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let census = visit.census(|_| true).await?;
    let (ids, unexamined) = worth_examining(&census);
    let (queues, reports, samples) =
        tokio::join!(visit.measure(ids), visit.reports(), visit.total_samples());
    let (mut queues, reports) = (queues?, reports.unwrap_or_default());
    queues.sort_by_key(|queue| std::cmp::Reverse(queue.oldest_ms()));
    let mut found = findings::of_cluster(&reports, &visit.silent_shards());
    found.extend(queues.iter().flat_map(findings::of_queue));
    found.sort_by_key(|finding| finding.severity);

    let has_leader = visit.node.status().leader.is_some();
    let (class, verdict) = match found.first().map(|worst| worst.severity) {
        None if !has_leader => (Severity::Critical.class(), "This node has no leader".to_owned()),
        None if unexamined > 0 => {
            (Severity::Warning.class(), "Too many queues have a backlog to examine all".to_owned())
        }
        None if matches!(visit.user.rights, Rights::All) => ("good", "All is well".to_owned()),
        None => ("good", "All is well, as far as your user can see".to_owned()),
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
    let shown = found.len().min(visit.query.get("all").map_or(MAX_FINDINGS, |_| usize::MAX));
    let body = html! {
        .title { h1.verdict.(class) { (verdict) } }
        (findings::list(&found[..shown]))
        @if found.len() > shown { p #more { a href="/?all=1" { "Show the other " (count((found.len() - shown) as u64)) } } }
        @if unexamined > 0 {
            p #unexamined { "This page and its dead letters leave out " (counted(unexamined, "queue")) " with newer backlogs. " a href="/queues?sort=age" { "See all by age" } "." }
        }
        dl.tiles #tiles {
            (tile("Queues", html! { a href="/queues" { (count(census.queues.len() as u64)) } }))
            (tile("Backlog", count(backlog)))
            (tile("Oldest message", age(oldest)))
            (tile("Dead letters", html! { a href="/dead-letters" { (count(dead)) } }))
            @if !reports.is_empty() {
                @let nodes = Vec::from_iter(reports.iter().flat_map(|it| &it.report.nodes));
                @let up = nodes.iter().filter(|node| node.term.is_some()).count();
                (tile("Nodes up", html! { a href="/cluster" { (up) " of " (nodes.len() + visit.nodes_of_silent_shards()) } }))
            }
        }
        (plots(&samples))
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

/// Those that could have a finding and the largest, and how many more could have one.
fn worth_examining(census: &Census) -> (Vec<QueueId>, u64) {
    let is_suspect = |it: &&Summary| match it.has_groups {
        true => it.backlog > 0 || it.has_dead_letters || it.is_held_up,
        false => it.oldest_ms >= Some(findings::WAITING_MS / 2) || it.is_held_up,
    };
    let mut suspects =
        Census { queues: census.queues.iter().filter(is_suspect).cloned().collect(), omitted: 0 };
    suspects.keep_first(Order::Age, MAX_EXAMINED);
    let lists = || census.queues.iter().filter(|queue| queue.kind == "list");
    let largest = census.queues.iter().take(LISTED_QUEUES).chain(lists().take(LISTED_QUEUES));
    let all = largest.chain(lists().max_by_key(|list| list.oldest_ms)).chain(&suspects.queues);
    (BTreeSet::from_iter(all.map(|queue| queue.id.clone())).into_iter().collect(), suspects.omitted)
}
