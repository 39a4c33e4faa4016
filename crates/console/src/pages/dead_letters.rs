//! The groups that have dead letters, and the letters in one stream.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use commands::throughput::QueueId;
use maud::{Markup, html};

use super::layout::{Page, Section};
use super::{letter, message};
use crate::findings::letters_url;
use crate::letters::{self, BATCH_LETTERS, Cause, Letter};
use crate::messages::{Cursor, PAGE_BYTES, PAGE_MESSAGES, Source};
use crate::view::format::{count, counted, excerpt, name};
use crate::view::parts::{action, database, empty, number, pager, queue_link, time};
use crate::view::url::Url;
use crate::visit::{Result, Visit, words};

/// How many letters a page reads for its reasons, and again for its list.
const MAX_READ: usize = 10_000;
const MAX_STREAMS: usize = 5000;
const MAX_CAUSES: usize = 12;
const REASON_LETTERS: usize = 60;

pub async fn index(visit: &Visit<'_>) -> Result<Page> {
    let mut ids = visit.census(|queue| queue.has_dead_letters).await?.ids();
    let omitted = ids.drain(ids.len().min(MAX_STREAMS)..).len() as u64;
    let queues = visit.measure(ids).await?;
    let groups =
        queues.iter().flat_map(|queue| queue.groups.iter().map(move |group| (queue, group)));
    let mut rows = Vec::from_iter(groups.filter_map(|(queue, it)| {
        Some((queue, it, it.dead_letter_key.as_ref()?, it.dead_now.filter(|it| *it > 0)?))
    }));
    rows.sort_by_key(|(.., dead)| Reverse(*dead));
    let body = html! {
        .title { h1 { "Dead letters" } }
        section.card {
            @if rows.is_empty() {
                (empty("There are no dead letters", "A group whose policy has MAXDELIVER and DEADLETTER sets aside what keeps failing, and it shows here."))
            } @else {
                table {
                    thead { tr {
                        th scope="col" { "Group" }
                        th scope="col" { "Stream" }
                        th.wide scope="col" { "Kept in" }
                        th.number scope="col" { "Letters" }
                    } }
                    tbody {
                        @for (queue, group, key, dead) in rows {
                            @let link = letters_url(queue, group, key);
                            tr id=(link) {
                                th scope="row" { a.name href=(link) { (name(&group.raw_name)) } }
                                td.name { (name(&queue.key)) (database(queue.id().db)) }
                                td.wide.name { (name(key)) }
                                td.number { (number(dead)) }
                            }
                        }
                    }
                }
            }
            @if omitted > 0 { (pager(format!("And those of {}.", counted(omitted, "more stream")), &[])) }
        }
    };
    Ok(Page::new(Section::DeadLetters, "Dead letters", body))
}

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let (stream, query) = (visit.queue_id()?, &visit.query);
    let (here, from) = (letters::page(&stream, query), query.text("from"));
    let mut counts = BTreeMap::<Cause, u64>::new();
    let mut of_group = query.clone();
    of_group.remove("reason");
    let count_up = |letter: Letter| {
        if letter.cause.is_chosen(&of_group) {
            *counts.entry(letter.cause).or_default() += 1;
        }
        true
    };
    let is_partial = read(visit, &stream, "", count_up).await?.is_some();
    let mut shown = Vec::new();
    let keep = |letter: Letter| {
        let has_room = shown.len() < PAGE_MESSAGES;
        let is_chosen = letter.cause.is_chosen(query);
        shown.extend((has_room && is_chosen).then_some(letter));
        has_room || !is_chosen
    };
    let next = read(visit, &stream, &from, keep).await?;

    let chosen: u64 =
        counts.iter().filter(|(cause, _)| cause.is_chosen(query)).map(|(_, count)| count).sum();
    let total =
        format!("{}{}", if is_partial { "At least " } else { "" }, counted(chosen, "letter"));
    let first = shown.first().map(|letter| &letter.cause).or(counts.keys().next());
    let may_replay =
        first.is_some_and(|it| visit.may(&words!["MQ.REPLAY", stream.key, it.source, it.group]));
    let may_delete = first.is_some() && visit.may(&words!["XDEL", stream.key]);
    let (replay, delete) = (here.at("/replay-letters"), here.at("/delete-letters"));
    let title = query.get("group").map_or(name(&stream.key), name);
    let body = html! {
        nav.crumbs aria-label="Path" { a href="/dead-letters" { "Dead letters" } span { (queue_link(&stream)) } }
        .title {
            h1 { "Dead letters " (if query.get("group").is_some() { "of " } else { "in " }) span.name { (title) } }
            .actions {
                @let which = if query.get("reason").is_some() { "all of this reason…" } else { "all…" };
                @if may_replay { (action(&replay.with("all", "1"), &format!("Replay {which}"), false)) }
                @if may_delete { (action(&delete.with("all", "1"), &format!("Delete {which}"), true)) }
            }
        }
        @if !counts.is_empty() { (causes(visit, &here, counts, is_partial)) }
        section.card #letters {
            @if shown.is_empty() && next.is_none() {
                (empty("There are no dead letters here", html! { a href="/dead-letters" { "See the other groups" } "." }))
            } @else {
                form.toolbar #selection method="post" action=(replay) {
                    label { input type="checkbox" data-select-all; " Select this page" }
                    @if may_replay { button { "Replay selected…" } }
                    @if may_delete { button.danger formaction=(delete) { "Delete selected…" } }
                }
            }
            .messages #messages data-hold { @for letter in &shown { (row(visit, &here, letter, may_replay, may_delete)) } }
            @if !shown.is_empty() || next.is_some() || !from.is_empty() {
                (pager(format!("{total}, oldest first."), &[
                    ("First", Some(here.clone()).filter(|_| !from.is_empty())),
                    ("Next", next.map(|next| here.with("from", next))),
                ]))
            }
        }
    };
    Ok(Page::new(Section::DeadLetters, &format!("Dead letters of {title}"), body))
}

/// Gives `each` the letters from `from` on, until it returns false or enough has been read. Returns
/// the id of the first that it has not taken.
async fn read(
    visit: &Visit<'_>,
    stream: &QueueId,
    from: &str,
    mut each: impl FnMut(Letter) -> bool,
) -> Result<Option<String>> {
    let (mut cursor, mut entries, mut bytes) =
        (Cursor::new(visit, stream, Source::Stream, false, from), 0, 0);
    while let batch = cursor.batch(BATCH_LETTERS.min(entries + PAGE_MESSAGES + 1)).await?
        && !batch.is_empty()
    {
        for entry in batch {
            let (id, is_enough) = (entry.id.clone(), entries >= MAX_READ || bytes >= PAGE_BYTES);
            (entries, bytes) = (entries + 1, bytes + entry.bytes());
            if is_enough || Letter::of(entry).is_some_and(|letter| !each(letter)) {
                return Ok(Some(id));
            }
        }
    }
    Ok(None)
}

fn causes(visit: &Visit, here: &Url, counts: BTreeMap<Cause, u64>, is_partial: bool) -> Markup {
    let mut causes = Vec::from_iter(counts);
    causes.sort_by_key(|(_, count)| Reverse(*count));
    let (total, is_narrowed) =
        (causes.iter().map(|(_, count)| count).sum::<u64>(), visit.query.get("reason").is_some());
    html! {
        section.card #causes {
            .title {
                h2 { "Why they failed" @if is_partial { span.faint { ", among the first " (count(total)) } } }
                @if is_narrowed { a href=(here.without("reason")) data-in-place { "Show all reasons" } }
            }
            table { tbody {
                @for (cause, letters) in causes.iter().take(MAX_CAUSES) {
                    tr.chosen[is_narrowed && cause.is_chosen(&visit.query)] id=(cause.narrow(here)) {
                        th scope="row" {
                            a.name href=(cause.narrow(here)) data-in-place { @if cause.reason.is_empty() { "no reason recorded" } @else { (cause.reason) } }
                            @if visit.query.get("group").is_none() { " " span.tag { (name(&cause.group)) } }
                        }
                        td.wide.share { meter value=(letters) max=(total) aria-label="Share" {} }
                        td.number { (count(*letters)) }
                    }
                }
            } }
            @if causes.len() > MAX_CAUSES { (pager(format!("And {}.", counted((causes.len() - MAX_CAUSES) as u64, "rarer reason")), &[])) }
        }
    }
}

fn row(visit: &Visit, here: &Url, letter: &Letter, may_replay: bool, may_delete: bool) -> Markup {
    let (id, own) = (&letter.message.id, |path| here.at(path).with("id", &letter.message.id));
    html! {
        .selectable id={ "letter-" (id) } {
            input type="checkbox" form="selection" name="id" value=(id) aria-label={ "Select " (id) };
            details.message {
                summary {
                    span.reason { (excerpt(&letter.reason, REASON_LETTERS)) }
                    span.preview { (message::summary(&letter.message)) }
                    span.note { (time(letter.message.time_ms().unwrap_or(0), visit.now_ms())) }
                }
                .opened {
                    (letter::failure(letter))
                    (message::fields(&letter.message, message::ROW_BYTES))
                    .actions {
                        a.button href=(own("/letter")) { @if may_replay { "Edit" } @else { "Open alone" } }
                        @if may_replay { (action(&own("/replay-letters"), "Replay…", false)) }
                        @if may_delete { (action(&own("/delete-letters"), "Delete…", true)) }
                    }
                }
            }
        }
    }
}
