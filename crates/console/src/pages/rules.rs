//! The rules that give settings to queues by their names.

use maud::{Markup, html};
use resp::Value;

use super::layout::{Page, Section};
use crate::settings::{POLICY, QUOTA, RETENTION, fields};
use crate::view::format::name;
use crate::view::parts::{action, empty};
use crate::view::url::Url;
use crate::visit::{Result, ValueExt, Visit, words};

pub async fn page(visit: &Visit<'_>) -> Result<Page> {
    let all = visit.user.peek(0, &words!["MQ.RULE"]).await?;
    let (rules, pattern) = (Vec::from_iter(all.pairs()), visit.query.get("pattern"));
    let edited =
        rules.iter().find(|[it, _]| Some(it.bytes()) == pattern).map(|[_, settings]| settings);
    let url = |path| {
        pattern.iter().fold(Url::new(path).with("leave", "1"), |url, it| url.with("pattern", it))
    };
    let current = edited.unwrap_or(&Value::Null);
    let body = html! {
        .title { h1 { "Rules" } @if pattern.is_some() { a.button href="/rules" { "Add a rule" } } }
        section.card #rules {
            @if rules.is_empty() {
                (empty("There are no rules", "A rule gives its settings to every queue whose name matches, also to those that are made later. Add one below."))
            } @else { (table(&rules)) }
        }
        section.card id=(url("/set-rule")) {
            .title {
                h2 { @if let Some(pattern) = pattern { "The rule for " span.name { (name(pattern)) } } @else { "Add a rule" } }
                @if edited.is_some() { (action(&url("/delete-rule"), "Delete…", true)) }
            }
            form.stack.padded method="post" action=(url("/set-rule")) {
                @if pattern.is_none() {
                    label {
                        b { "Pattern" }
                        input name="pattern" required placeholder="jobs:*" autocomplete="off" autocapitalize="off";
                        small { "As in KEYS. The longest pattern wins, and a queue's own setting wins over all." }
                    }
                }
                h3 { "For each group" } (fields(POLICY, current))
                p.faint { "In DEADLETTER, {key} stands for the stream's name." }
                h3 { "For each stream" } (fields(RETENTION, current))
                h3 { "For each stream and list" } (fields(QUOTA, current))
                div { button.primary { "Save…" } }
            }
        }
    };
    Ok(Page::new(Section::Rules, "Rules", body))
}

/// Each rule is its pattern and its settings.
pub fn table(rules: &[&[Value; 2]]) -> Markup {
    html! {
        table {
            thead { tr { th scope="col" { "Pattern" } th scope="col" { "Settings" } } }
            tbody {
                @for [pattern, settings] in rules {
                    @let link = Url::new("/rules").with("pattern", pattern.bytes());
                    tr id=(link) {
                        th scope="row" { a.name href=(link) { (name(pattern.bytes())) } }
                        td {
                            @for setting in [POLICY, RETENTION, QUOTA].into_iter().flatten() {
                                @let value = setting.value_in(settings);
                                @if !value.is_empty() { span.tag { (setting.keyword) " " b { (value) } } " " }
                            }
                        }
                    }
                }
            }
        }
    }
}
