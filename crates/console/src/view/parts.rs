//! Links, tiles, tabs and the like.

use commands::throughput::QueueId;
use maud::{Markup, Render, html};

use super::format;
use super::url::{Params, Url};

pub fn queue_link(id: &QueueId) -> Markup {
    html! { a.name href=(Url::of("/queue", id)) { (format::name(&id.key)) } (database(id.db)) }
}

/// Database 0 goes without saying.
pub fn database(db: u8) -> Markup {
    html! { @if db > 0 { " " span.tag { "db " (db) } } }
}

/// A count in a table. Zeros recede.
pub fn number(count: impl Into<Option<u64>>) -> Markup {
    match count.into() {
        Some(count @ 1..) => html! { (format::count(count)) },
        other => html! { span.faint { (other.map_or("–", |_| "0")) } },
    }
}

pub fn age(ms: Option<u64>) -> Markup {
    ms.map_or(html! { span.faint { "–" } }, |ms| html! { (format::age(ms)) })
}

/// Nothing, if the number is not a Unix time in milliseconds.
pub fn time(ms: u64, now: u64) -> Markup {
    html! {
        @if let Some((relative, absolute)) = format::relative(ms, now).zip(format::absolute(ms)) {
            time datetime=(absolute) title=(absolute) { (relative) }
        }
    }
}

pub fn tile(label: &str, value: impl Render) -> Markup {
    html! { .tile { dt { (label) } dd { (value) } } }
}

pub fn empty(title: &str, advice: impl Render) -> Markup {
    html! { .empty { h3 { (title) } p { (advice) } } }
}

/// A button that asks for an action.
pub fn action(url: &Url, label: &str, is_destructive: bool) -> Markup {
    html! { form.inline method="post" action=(url) { button.danger[is_destructive] { (label) } } }
}

/// Each tab is a value of `tab`, a label and perhaps a count.
pub struct Tabs(pub Vec<(&'static str, &'static str, Option<u64>)>);

impl Tabs {
    /// The one that the address names, or else the first.
    pub fn current(&self, query: &Params) -> &'static str {
        let named = self.0.iter().find(|(name, ..)| *name == query.text("tab"));
        named.or(self.0.first()).map_or("", |(name, ..)| name)
    }

    pub fn links(&self, page: &Url, query: &Params) -> Markup {
        html! {
            nav.tabs aria-label="Views" {
                @for (name, label, count) in &self.0 {
                    a id={ "tab-" (name) } href=(page.with("tab", name)) data-in-place
                        aria-current=[(*name == self.current(query)).then_some("page")] {
                        (label) @if let Some(count) = count { " " span.count { (format::count(*count)) } }
                    }
                }
            }
        }
    }
}

/// Ends a list, with links to its other pages.
pub fn pager(summary: impl Render, links: &[(&str, Option<Url>)]) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            span { (summary) }
            @for (label, url) in links {
                @if let Some(url) = url {
                    a.button id={ "page-" (label.replace(' ', "-")) } href=(url) data-in-place { (label) }
                }
            }
        }
    }
}
