//! What is around every page.

use cluster::Status;
use maud::{DOCTYPE, Markup, html};

use crate::view::format::{count, name};

/// A node that has this many committed entries still to apply says so.
const FAR_BEHIND: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Section {
    None = 0,
    Overview = 1,
    Queues = 2,
    DeadLetters = 3,
    Rules = 4,
    Cluster = 5,
}

const SECTIONS: [(Section, &str, &str); 5] = [
    (Section::Overview, "/", "Overview"),
    (Section::Queues, "/queues", "Queues"),
    (Section::DeadLetters, "/dead-letters", "Dead letters"),
    (Section::Rules, "/rules", "Rules"),
    (Section::Cluster, "/cluster", "Cluster"),
];

pub struct Page {
    pub section: Section,
    pub title: String,
    pub body: Markup,
}

impl Page {
    pub fn new(section: Section, title: &str, body: Markup) -> Self {
        Self { section, title: title.to_owned(), body }
    }
}

/// What only someone who has been let in sees.
pub struct Frame<'a> {
    pub user: &'a [u8],
    pub has_session: bool,
    pub status: Status,
    pub silent_shards: Vec<String>,
}

/// The script fetches a page again and again if it `is_live`.
pub fn page(frame: Option<Frame>, Page { section, title, body }: Page, is_live: bool) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · raftmq" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/console.css";
                script type="module" src="/console.js" {}
            }
            body data-live[is_live] {
                a.skip href="#main" { "Skip to the content" }
                header #header {
                    a.brand href="/" { img src="/icon.svg" alt="" width="22" height="22"; "raftmq" }
                    @if let Some(frame) = &frame { (navigation(frame, section)) }
                }
                p #offline .banner role="alert" hidden {
                    "This node does not answer, so what you see is out of date. The page keeps trying. "
                    "Any other node's console shows the same cluster."
                }
                main #main tabindex="-1" {
                    #stale { @if let Some(frame) = &frame { (staleness(frame)) } }
                    #content { (body) }
                }
                dialog #dialog aria-labelledby="question" {}
                #toast role="status" {}
            }
        }
    }
}

fn navigation(Frame { user, has_session, .. }: &Frame, current: Section) -> Markup {
    html! {
        nav aria-label="Sections" {
            @for (section, path, label) in SECTIONS {
                a href=(path) aria-current=[(section == current).then_some("page")] { (label) }
            }
        }
        .account {
            span.name { (name(user)) }
            @if *has_session {
                form method="post" action="/sign-out" data-plain { button.link { "Sign out" } }
            } @else {
                a href="/sign-in" { "Sign in" }
            }
        }
    }
}

fn staleness(Frame { status, silent_shards, .. }: &Frame) -> Markup {
    let behind = status.commit_index.saturating_sub(status.applied_index);
    html! {
        @if status.leader.is_none() {
            p.banner role="alert" {
                "This node cannot reach a majority. You see what it last knew, and can change nothing. "
                a href="/cluster" { "See which nodes answer" } "."
            }
        } @else if behind >= FAR_BEHIND {
            p.banner { "This node is catching up, with " (count(behind)) " entries to go. Another node's console is more recent." }
        }
        @if !silent_shards.is_empty() {
            p.banner role="alert" { "This page leaves out the shards that do not answer: " (silent_shards.join(", ")) "." }
        }
    }
}
