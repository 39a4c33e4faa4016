//! All queues: searched, sorted and paged.

use bytes::Bytes;
use commands::queues::{Order, Queue, Summary};
use commands::throughput::QueueId;
use commands::{DATABASES, glob};
use maud::{Markup, html};

use super::layout::{Page, Section};
use crate::findings;
use crate::view::format::{self, count, rounded};
use crate::view::parts::{age, empty, number, pager, queue_link};
use crate::view::url::Url;
use crate::visit::{Result, Visit};

const PAGE_QUEUES: usize = 50;
const MAX_SEARCH_BYTES: usize = 512;

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let query = &visit.query;
    let (search, kind, db) = (query.text("q"), query.text("type"), query.number("db"));
    let order = Order::parse(query.text("sort").as_bytes()).unwrap_or_default();
    let text = &search.as_bytes()[..search.len().min(MAX_SEARCH_BYTES)];
    let is_wanted = |it: &Summary| {
        (kind.is_empty() || it.kind == kind)
            && db.is_none_or(|db| db == u64::from(it.id.db))
            && matches(text, &it.id.key)
    };
    let mut census = visit.census(is_wanted).await?;
    // A queue may be newer than the census, and is still found by its whole name.
    if !search.is_empty() {
        let named = (0..DATABASES).map(|db| QueueId { db, key: Bytes::from(search.clone()) });
        let named = visit.measure(named.collect()).await?;
        census.queues.retain(|queue| queue.id.key != search);
        census.queues.extend(named.iter().map(Summary::of).filter(is_wanted));
    }
    let total = census.queues.len();
    let pages = total.div_ceil(PAGE_QUEUES).max(1);
    let current = (query.number("page").unwrap_or(1) as usize).clamp(1, pages);
    let first = (current - 1) * PAGE_QUEUES;
    census.keep_first(order, first + PAGE_QUEUES);
    let mut queues =
        visit.measure(census.queues.iter().skip(first).map(|it| it.id.clone()).collect()).await?;
    queues.sort_by(|a, b| order.compare(&Summary::of(a), &Summary::of(b)));

    let here = Url::with_query("/queues", query);
    let to = |page: usize| {
        (page != current && (1..=pages).contains(&page))
            .then(|| here.with("page", page.to_string()))
    };
    let range = format!(
        "{}–{} of {}",
        count(first as u64 + 1),
        count(total.min(first + PAGE_QUEUES) as u64),
        count(total as u64)
    );
    let body = html! {
        .title { h1 { "Queues" } }
        form.filters #filters role="search" action="/queues" {
            input #search type="search" name="q" value=(search) aria-label="Search" autocomplete="off" autocapitalize="off"
                placeholder="Part of a name, or a pattern such as bull:*:wait";
            select name="type" aria-label="Type" {
                option value="" { "All types" }
                @for it in ["stream", "list", "zset"] { option value=(it) selected[it == kind] { (format::kind(it)) "s" } }
            }
            select name="db" aria-label="Database" {
                option value="" { "All databases" }
                @for it in 0..DATABASES { option value=(it) selected[db == Some(it.into())] { "db " (it) } }
            }
            select name="sort" aria-label="Order" {
                @for it in Order::NAMES { option value=(it) selected[it == order.name()] { "By " (it) } }
            }
            noscript { button { "Show" } }
        }
        section.card #queues {
            @if total > 0 {
                (table(visit, &queues, Some((&here.without("page"), order))))
                (pager(range, &[("First", to(1)), ("Previous", to(current - 1)), ("Next", to(current + 1)), ("Last", to(pages))]))
            } @else if search.is_empty() && kind.is_empty() && db.is_none() {
                (empty("There are no queues that you may see", "A stream, a list or a sorted set appears here as soon as it has a message."))
            } @else {
                (empty("No queue matches", html! { "An empty list or sorted set does not exist. " a href="/queues" { "Show all queues" } "." }))
            }
        }
    };
    Ok(Page::new(Section::Queues, "Queues", body))
}

fn matches(search: &[u8], key: &[u8]) -> bool {
    search.is_empty()
        // As the name is shown.
        || (search.contains(&b'\\') && format::name(key).contains(&*String::from_utf8_lossy(search)))
        || key.windows(search.len()).any(|part| part.eq_ignore_ascii_case(search))
        || (search.iter().any(|byte| b"*?[".contains(byte)) && glob::matches(search, key))
}

/// With `sorting`, which is a page and its order, the headings sort it.
pub(super) fn table(visit: &Visit, queues: &[Queue], sorting: Option<(&Url, Order)>) -> Markup {
    let heading = |class, label, order: Order| {
        let direction = if order == Order::Name { "ascending" } else { "descending" };
        html! {
            th class=(class) scope="col" aria-sort=[sorting.filter(|(_, it)| *it == order).map(|_| direction)] {
                @if let Some((page, _)) = sorting {
                    a href=(page.with("sort", order.name())) data-in-place { (label) }
                } @else { (label) }
            }
        }
    };
    html! {
        table {
            thead { tr {
                (heading("", "Queue", Order::Name))
                th.wide scope="col" { "Type" }
                (heading("number", "Backlog", Order::Backlog))
                (heading("number", "Oldest", Order::Age))
                (heading("number wide", "Length", Order::Length))
                th.number.wide scope="col" { "In/s" }
                th.number.wide scope="col" { "Out/s" }
                th.number.wide scope="col" { "Live consumers" }
            } }
            tbody {
                @for queue in queues {
                    @let (id, has_groups) = (queue.id(), !queue.groups.is_empty());
                    @let latest = visit.latest_sample(&id);
                    tr id=(Url::of("/queue", &id)) {
                        th scope="row" { (queue_link(&id)) (findings::badge(&findings::of_queue(queue))) }
                        td.wide.faint { (format::kind(&queue.kind)) }
                        td.number { (number((has_groups || !queue.is_stream()).then(|| queue.backlog()))) }
                        td.number { (age(queue.oldest_ms())) }
                        td.number.wide { (number(queue.length)) }
                        @for rate in [latest.added, latest.removed] {
                            td.number.wide.faint[rate == 0.0] { (rounded(rate)) }
                        }
                        td.number.wide { (number(has_groups.then(|| queue.groups.iter().map(|it| it.live_consumers).sum()))) }
                    }
                }
            }
        }
    }
}
