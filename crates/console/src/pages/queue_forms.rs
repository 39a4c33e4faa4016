//! The forms on a queue's page.

use commands::glob;
use commands::queues::Queue;
use maud::{Markup, html};

use super::rules;
use crate::settings::{RETENTION, fields};
use crate::view::url::Url;
use crate::visit::{Result, ValueExt, Visit, words};

const FIELD_ROWS: usize = 2;

pub fn send(visit: &Visit, queue: &Queue) -> Result<Markup> {
    let commands: &[&str] = match &*queue.kind {
        "stream" => &["XADD", "MQ.SCHEDULE"],
        "zset" => &["ZADD"],
        _ => &["LPUSH", "RPUSH"],
    };
    if !commands.iter().any(|command| visit.may(&words![command, queue.key])) {
        visit.user.check(&words![commands[0], queue.key])?;
    }
    Ok(html! {
        form.stack.padded #send method="post" action=(Url::of("/send", &queue.id()).with("kind", &queue.kind)) {
            @if queue.is_stream() {
                @for _ in 0..FIELD_ROWS { (field_row()) }
                div { button type="button" data-add-row { "Add a field" } }
                label { b { "Delay" } input name="delay" placeholder="none" autocomplete="off"; small { "Such as 30s or 2h" } }
            } @else {
                label { b { "Message" } textarea name="value" rows="6" required spellcheck="false" {} }
                @if queue.kind == "zset" {
                    label { b { "Score" } input name="score" required inputmode="decimal" autocomplete="off"; }
                } @else {
                    label {
                        b { "End" }
                        select name="end" { option value="left" { "Left, as LPUSH" } option value="right" { "Right, as RPUSH" } }
                        small { "Celery, Sidekiq and BullMQ add on the left, and RQ on the right" }
                    }
                }
            }
            div { button.primary { "Send" } }
        }
    })
}

pub fn field_row() -> Markup {
    html! {
        .row {
            label { b { "Field" } input name="field" autocomplete="off" autocapitalize="off" spellcheck="false"; }
            label { b { "Value" } textarea name="value" rows="2" spellcheck="false" {} }
        }
    }
}

pub async fn settings(visit: &Visit<'_>, queue: &Queue) -> Result<Markup> {
    let id = queue.id();
    let retention = match queue.is_stream() {
        true => Some(visit.user.peek(id.db, &words!["MQ.RETENTION", id.key]).await?),
        false => None,
    };
    let may_see_rules = retention.is_none() || visit.may(&words!["MQ.RULE"]);
    let all =
        if may_see_rules { Some(visit.user.peek(0, &words!["MQ.RULE"]).await?) } else { None };
    Ok(html! {
        @if let Some(retention) = retention {
            form.stack.padded #retention method="post" action=(Url::of("/set-retention", &id)) {
                h3 { "Retention" }
                (fields(RETENTION, &retention))
                p.faint { "Each group's policy is on that group's page." }
                div { button.primary { "Change…" } }
            }
        }
        @if let Some(all) = all {
            @let matching = Vec::from_iter(all.pairs().iter().filter(|[pattern, _]| glob::matches(pattern.bytes(), &id.key)));
            .padded #rules {
                h3 { "Rules that match" }
                @if matching.is_empty() { p.faint { "None. " a href="/rules" { "Add a rule" } " to give many queues the same settings, or a quota." } }
            }
            @if !matching.is_empty() { (rules::table(&matching)) }
        }
    })
}
