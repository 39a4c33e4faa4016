//! One stream, list or sorted set.

use commands::queues::Queue;
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::{message, or_notice, queue_forms};
use crate::actions::purge_command;
use crate::messages::{Cursor, Source};
use crate::view::format::{self, count, name};
use crate::view::parts::{Tabs, action, age, database, empty, number, pager, tile};
use crate::view::plot::plots;
use crate::view::url::Url;
use crate::visit::{MAX_GROUPS, Result, Visit, words};
use crate::{findings, letters};

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let (id, found) = (visit.queue_id()?, visit.find_queue(MAX_GROUPS).await?);
    // A list that its workers keep empty comes and goes, and its page should not.
    let kind = visit.history.last_kind(&id).unwrap_or("list").to_owned();
    let (exists, here) = (found.is_some(), Url::of("/queue", &id));
    let queue =
        found.unwrap_or(Queue { db: id.db.into(), key: id.key.clone(), kind, ..Queue::default() });
    let mut tabs = Tabs(vec![("messages", "Messages", Some(queue.length))]);
    tabs.0.extend(queue.is_stream().then_some(("scheduled", "Scheduled", Some(queue.scheduled))));
    tabs.0.extend([("send", "Send", None), ("settings", "Settings", None)]);
    let tab = tabs.current(&visit.query);
    let content = match tab {
        "messages" if !exists => Ok(empty(
            "There is no such queue now",
            "An empty list or sorted set does not exist. Messages show here as they arrive.",
        )),
        "messages" => {
            messages(visit, &queue, Source::of_kind(&queue.kind), &here.with("tab", tab)).await
        }
        "scheduled" => messages(visit, &queue, Source::Schedule, &here.with("tab", tab)).await,
        "send" => queue_forms::send(visit, &queue),
        _ => queue_forms::settings(visit, &queue).await,
    };
    let may_see_plots = !queue.is_stream() || visit.user.rights.show_groups(&id.key);
    let body = html! {
        nav.crumbs aria-label="Path" { a href="/queues" { "Queues" } }
        .title {
            h1 { span.name { (name(&id.key)) } @if exists { " " span.tag { (format::kind(&queue.kind)) } } (database(id.db)) }
            @if queue.length > 0 && visit.may(&purge_command(&queue)) { (action(&here.at("/purge"), "Purge…", true)) }
        }
        (findings::list(&findings::of_queue(&queue)))
        dl.tiles #tiles {
            (tile("Length", count(queue.length)))
            @if !queue.groups.is_empty() { (tile("Backlog", count(queue.backlog()))) }
            @if queue.kind == "list" || !queue.groups.is_empty() { (tile("Oldest message", age(queue.oldest_ms()))) }
            @if queue.is_stream() { (tile("Scheduled", count(queue.scheduled))) }
        }
        @if may_see_plots { (plots(&visit.history.of_queue(&id))) }
        @if !queue.groups.is_empty() { (groups(&queue)) }
        section.card #views { (tabs.links(&here, &visit.query)) div id={ "view-" (tab) } { (or_notice(content)) } }
    };
    Ok(Page::new(Section::Queues, &name(&id.key), body))
}

fn groups(queue: &Queue) -> Markup {
    html! {
        section.card #groups {
            .title { h2 { "Groups" } }
            table {
                thead { tr {
                    th scope="col" { "Group" }
                    th.number scope="col" { "Waiting" }
                    th.number scope="col" { "Oldest" }
                    @for label in ["Pending", "Held", "Dead", "Live consumers"] { th.number.wide scope="col" { (label) } }
                } }
                tbody {
                    @for group in &queue.groups {
                        @let link = Url::of_group("/group", &queue.id(), &group.raw_name);
                        tr id=(link) {
                            th scope="row" { a.name href=(link) { (name(&group.raw_name)) } (findings::badge(&findings::of_group(queue, group))) }
                            td.number { (number(group.lag)) }
                            td.number { (age(group.oldest_ms())) }
                            @for figure in [Some(group.pending), Some(group.held), group.dead_now] { td.number.wide { (number(figure)) } }
                            td.number.wide { (count(group.live_consumers)) span.faint { " of " (count(group.consumers)) } }
                        }
                    }
                }
            }
        }
    }
}

async fn messages(visit: &Visit<'_>, queue: &Queue, source: Source, tab: &Url) -> Result<Markup> {
    let (id, from) = (queue.id(), visit.query.text("from"));
    let is_reversed = source != Source::Schedule && visit.query.get("reverse").is_some();
    let (messages, next) = Cursor::new(visit, &id, source, is_reversed, &from).page().await?;
    let first = if is_reversed { tab.with("reverse", "1") } else { tab.clone() };
    let (order, other_order) = match (source, is_reversed) {
        (Source::Schedule, _) => ("Soonest first", ""),
        (Source::Stream, false) => ("Oldest first", "Newest first"),
        (Source::Stream, true) => ("Newest first", "Oldest first"),
        (Source::List, false) => ("From the left", "From the right"),
        (Source::List, true) => ("From the right", "From the left"),
        (Source::SortedSet, false) => ("Lowest score first", "Highest score first"),
        (Source::SortedSet, true) => ("Highest score first", "Lowest score first"),
    };
    let other = if is_reversed { tab.clone() } else { tab.with("reverse", "1") };
    let links = [
        (other_order, Some(other).filter(|_| !other_order.is_empty())),
        ("First", Some(first.clone()).filter(|_| !from.is_empty())),
        ("Next", next.map(|next| first.with("from", next))),
    ];
    let may_cancel = source == Source::Schedule && visit.may(&words!["MQ.CANCEL", id.key, "0"]);
    Ok(html! {
        @if messages.first().is_some_and(letters::is_letter) {
            p.toolbar { a href=(Url::of("/letters", &id)) { "These are dead letters. See why they failed, and replay them." } }
        }
        .messages #messages data-hold {
            @for it in &messages {
                @let cancel = may_cancel.then(|| action(&Url::of("/cancel", &id).with("id", &it.id), "Cancel it…", true));
                (message::row(visit, &id, source, it, html! {}, html! { @if let Some(cancel) = cancel { (cancel) } }))
            }
        }
        @if messages.is_empty() {
            (empty("There are no messages here", html! { "You can " a href=(tab.with("tab", "send")) data-in-place { "send one" } "." }))
        }
        @if !messages.is_empty() || !from.is_empty() { (pager(format!("{order}. Looking takes nothing from the queue."), &links)) }
    })
}
