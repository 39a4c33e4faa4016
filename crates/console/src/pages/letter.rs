//! One dead letter, to be mended and sent again.

use maud::{Markup, html};

use super::layout::{Page, Section};
use super::{message, queue_forms};
use crate::letters::{self, Cause, Letter};
use crate::messages::{self, Source};
use crate::view::body::{as_text, body};
use crate::view::format::name;
use crate::view::parts::action;
use crate::visit::{Problem, Result, Visit, words};

/// A form sends each byte as up to three, so this leaves it within its limit.
const MAX_EDITED_BYTES: usize = 1 << 20;
const MAX_EDITED_FIELDS: usize = 1000;
const MAX_ROWS: usize = 16;
const ROW_LETTERS: usize = 90;

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let (stream, id) = (visit.queue_id()?, visit.query.text("id"));
    let letter = messages::one(visit, &stream, Source::Stream, &id).await?.and_then(Letter::of);
    let letter = letter.ok_or_else(|| {
        Problem::not_found(
            "There is no such dead letter",
            "It may have been replayed or deleted. See Dead letters for the others.",
        )
    })?;
    let (list, Cause { source, group, .. }) = (letters::page(&stream, &visit.query), &letter.cause);
    let url = |path| list.at(path).with("id", &id).with("leave", "1");
    let body = html! {
        nav.crumbs aria-label="Path" { a href="/dead-letters" { "Dead letters" } a.name href=(list) { (name(&stream.key)) } }
        .title {
            h1 { "Dead letter " (letter.message.id) }
            @if visit.may(&words!["XDEL", stream.key]) { (action(&url("/delete-letters"), "Delete…", true)) }
        }
        section.card.padded { (failure(&letter)) }
        @if visit.may(&words!["MQ.REPLAY", stream.key, source, group]) {
            form.card.padded.stack #edit method="post" action=(url("/edit-letter")) {
                h2 { "Mend it and send it again" }
                (editors(&letter))
                details { summary { "Add a field" } (queue_forms::field_row()) }
                div { button.primary { "Replay…" } }
            }
        } @else {
            section.card.padded { (message::fields(&letter.message, message::PAGE_BYTES)) }
        }
    };
    Ok(Page::new(Section::DeadLetters, &format!("Dead letter {}", letter.message.id), body))
}

pub fn failure(Letter { cause, original_id, reason, deliveries, consumer, .. }: &Letter) -> Markup {
    html! {
        .failure {
            p {
                "Message " code { (original_id) } " of " b.name { (name(&cause.source)) } " failed in "
                b.name { (name(&cause.group)) } ", delivered " (deliveries) "×"
                @if !consumer.is_empty() { ", last to " b.name { (name(consumer)) } } "."
            }
            @if !reason.is_empty() { (body(reason, reason.len())) }
        }
    }
}

/// A field that is binary or very large is shown, and replayed as it is. So is one whose name the
/// message has twice, since a correction would change both.
fn editors(Letter { message, .. }: &Letter) -> Markup {
    let (fields, mut budget) =
        (&message.fields[..message.fields.len().min(MAX_EDITED_FIELDS)], MAX_EDITED_BYTES);
    let mut editable = |field: &Vec<u8>, value| {
        let is_unique = message.fields.iter().filter(|[other, _]| other == field).count() == 1;
        let text = as_text(value).filter(|text| is_unique && text.len() <= budget)?;
        budget -= text.len();
        Some(text)
    };
    let rows = |text: &str| {
        text.split('\n').map(|line| line.len() / ROW_LETTERS + 1).sum::<usize>().min(MAX_ROWS)
    };
    html! {
        @for (index, [field, value]) in fields.iter().enumerate() {
            @if let Some(text) = editable(field, value) {
                label {
                    b.name { (name(field)) }
                    // A browser drops one line break at the start of a text area.
                    textarea name={ "value-" (index) } rows=(rows(text)) spellcheck="false" { "\n" (text) }
                }
            } @else {
                div { b.name { (name(field)) } " " span.tag { "replayed as it is" } (body(value, message::ROW_BYTES)) }
            }
        }
    }
}
