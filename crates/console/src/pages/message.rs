//! A message: as a row that opens, and on a page of its own.

use bytesize::ByteSize;
use commands::throughput::QueueId;
use maud::{Markup, html};

use super::layout::{Page, Section};
use crate::messages::{self, Message, Source};
use crate::view::body::{body, preview};
use crate::view::format::{counted, name};
use crate::view::parts::{queue_link, time};
use crate::view::url::Url;
use crate::visit::{Problem, Result, Visit};

/// How much of a message is shown in a row, and on its own page.
pub const ROW_BYTES: usize = 8 << 10;
pub const PAGE_BYTES: usize = 1 << 20;
/// A large field leaves the later ones this much each, and a field counts as at least this much.
const MIN_FIELD_BYTES: usize = 256;
const PREVIEW_FIELDS: usize = 6;
const PREVIEW_LETTERS: usize = 140;

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let (queue, id) = (visit.queue().await?, visit.query.text("id"));
    let source =
        visit.query.get("scheduled").map_or(Source::of_kind(&queue.kind), |_| Source::Schedule);
    let message = match (visit.query.get("group"), visit.query.text("digest")) {
        (Some(group), _) => messages::for_group(visit, &queue.id(), group, &id).await?,
        (_, digest) if source.has_positions() && !digest.is_empty() => {
            messages::element(visit, &queue.id(), source, &id, &digest).await?
        }
        _ => messages::one(visit, &queue.id(), source, &id).await?,
    };
    let message = message.ok_or_else(|| {
        Problem::not_found(
            "There is no such message",
            "It may have been taken, trimmed or deleted, or have moved far along its list.",
        )
    })?;
    let size = message.fields.as_flattened().iter().map(Vec::len).sum::<usize>() as u64;
    let body = html! {
        nav.crumbs aria-label="Path" { a href="/queues" { "Queues" } (queue_link(&queue.id())) }
        .title { h1 { "Message " (message.id) } span.faint { (when(visit, &message)) " " (ByteSize::b(size)) } }
        section.card.padded data-hold { (fields(&message, PAGE_BYTES)) }
    };
    Ok(Page::new(Section::Queues, &format!("Message {}", message.id), body))
}

/// `note` goes in the row, and `actions` under the fields.
pub fn row(
    visit: &Visit,
    queue: &QueueId,
    source: Source,
    message: &Message,
    note: Markup,
    actions: Markup,
) -> Markup {
    let own_page = Url::of("/message", queue).with("id", &message.id);
    let own_page = match (source, visit.query.get("group")) {
        (Source::Schedule, _) => own_page.with("scheduled", "1"),
        (Source::Stream, Some(group)) => own_page.with("group", group),
        (Source::Stream, None) => own_page,
        (Source::List | Source::SortedSet, _) => own_page.with("digest", message.digest()),
    };
    html! {
        details.message id={ "message-" (message.id) } {
            summary {
                code.id { (message.id) }
                span.preview { (summary(message)) }
                span.note { (note) @if note.0.is_empty() { (when(visit, message)) } }
            }
            .opened {
                (fields(message, ROW_BYTES))
                .actions { @if !message.fields.is_empty() { a.button href=(own_page) { "Open alone" } } (actions) }
            }
        }
    }
}

fn when(visit: &Visit, message: &Message) -> Markup {
    html! {
        @if let Some(score) = &message.score { "score " (score) " " }
        @if let Some(ms) = message.time_ms() { (time(ms, visit.now_ms())) }
    }
}

pub fn summary(message: &Message) -> Markup {
    html! {
        @for [field, value] in message.fields.iter().take(PREVIEW_FIELDS) {
            @if !field.is_empty() { span.faint { (name(field)) " " } }
            (preview(value, PREVIEW_LETTERS)) " "
        }
        @if message.fields.is_empty() { span.faint { "no longer in the stream" } }
    }
}

/// Shows about `budget` bytes in all.
pub fn fields(message: &Message, mut budget: usize) -> Markup {
    let shown = message.fields.len().min(budget / MIN_FIELD_BYTES);
    let mut limit_for = |value: &[u8]| {
        let limit = budget.max(MIN_FIELD_BYTES);
        budget = budget.saturating_sub(value.len());
        limit
    };
    html! {
        dl.body {
            @for [field, value] in &message.fields[..shown] {
                dt.name { @if !field.is_empty() || message.fields.len() > 1 { (name(field)) } }
                dd { (body(value, limit_for(value))) }
            }
        }
        @if shown < message.fields.len() { p.cut { "And " (counted((message.fields.len() - shown) as u64, "more field")) "." } }
    }
}
