//! What `GET` shows. All that a page depends on is in its address.

mod cluster;
mod dead_letters;
mod group;
pub mod layout;
mod letter;
mod message;
mod overview;
mod queue;
mod queue_forms;
mod queues;
mod rules;

use hyper::StatusCode;
use maud::{Markup, html};

use self::layout::{Page, Section};
use crate::actions::{Outcome, Question};
use crate::view::url::Url;
use crate::visit::{Problem, Result, Visit};

pub async fn answer(visit: &Visit<'_>, path: &str) -> Result<Page> {
    match path {
        "/" => overview::page(visit).await,
        "/queues" => queues::page(visit).await,
        "/queue" => queue::page(visit).await,
        "/group" => group::page(visit).await,
        "/message" => message::page(visit).await,
        "/dead-letters" => dead_letters::index(visit).await,
        "/letters" => dead_letters::page(visit).await,
        "/letter" => letter::page(visit).await,
        "/rules" => rules::page(visit).await,
        "/cluster" => cluster::page(visit).await,
        _ => Err(Problem::not_found(
            "There is no such page",
            "Check the address, or start from the overview.",
        )),
    }
}

/// The script takes `#outcome` out of this page and the next, and shows it in place.
pub fn problem(problem: &Problem) -> Page {
    let body = html! { .card.narrow #outcome data-outcome="problem" { (notice(problem)) } };
    Page::new(Section::None, &problem.title, body)
}

pub fn outcome(outcome: Outcome) -> Page {
    match outcome {
        Outcome::Question {
            question: Question { title, consequences, button, is_destructive },
            url,
            fields,
        } => {
            let body = html! {
                form.card.narrow #outcome data-outcome="question" method="post" action=(url) {
                    h1 #question { (title) }
                    @for line in consequences { p { (line) } }
                    @for (name, value) in fields { input type="hidden" name=(name) value=(value); }
                    input type="hidden" name="confirmed" value="yes";
                    .actions {
                        a.button href="/" data-dismiss autofocus { "Go back" }
                        button.primary.danger[is_destructive] { (button) }
                    }
                }
            };
            Page::new(Section::None, &title, body)
        }
        Outcome::Done { text, next, leaves } => {
            let body = html! {
                .card.narrow #outcome data-outcome="done" data-leaves[leaves] { h1 { (text) } a.button href=(next) { "Go on" } }
            };
            Page::new(Section::None, "Done", body)
        }
    }
}

/// `has_default` says that the console can also be used without signing in.
pub fn sign_in(next: &str, user: &str, has_default: bool, problem: Option<Problem>) -> Page {
    let url = |path| Url::new(path).with("next", next);
    let body = html! {
        .card.narrow #sign-in {
            h1 { "Sign in" }
            @if let Some(problem) = &problem { (notice(problem)) }
            form.stack method="post" action=(url("/sign-in")) data-plain {
                label { b { "User" } input name="user" value=(user) placeholder="default" autocomplete="username" autocapitalize="off" autofocus; }
                label { b { "Password" } input name="password" type="password" autocomplete="current-password"; }
                button.primary { "Sign in" }
            }
            p.faint { "Use the same user as with AUTH. You can see and do here what that user can." }
            @if has_default {
                form method="post" action=(url("/sign-out")) data-plain { button { "Go on as the default user" } }
            }
        }
    };
    Page::new(Section::None, "Sign in", body)
}

fn notice(Problem { status, title, advice }: &Problem) -> Markup {
    let is_mild = [StatusCode::NOT_FOUND, StatusCode::FORBIDDEN].contains(status);
    html! { .notice.critical[!is_mild] role="alert" { h2 { (title) } p { (advice) } } }
}

/// A part of a page that may fail without the rest.
fn or_notice(part: Result<Markup>) -> Markup {
    part.unwrap_or_else(|problem| notice(&problem))
}
