//! Turns a visit into a page, here or in the shard that has its queue.

use hyper::StatusCode;
use maud::PreEscaped;

use crate::pages::layout::{Page, Section};
use crate::remote::OtherShards;
use crate::remote::wire::{RenderedPage, Request};
use crate::visit::{Problem, Result, Visit};
use crate::{actions, pages};

pub async fn show(visit: &Visit<'_>, request: &Request) -> (StatusCode, Page) {
    let shown = async {
        if let Some(others) = &visit.others
            && let Some(shard) = other_shard(visit, others).await
        {
            return fetch(others, &shard, request).await;
        }
        let page = match request.form {
            Some(_) => pages::outcome(actions::answer(visit, &request.path).await?),
            None => pages::answer(visit, &request.path).await?,
        };
        Ok((StatusCode::OK, page))
    };
    shown.await.unwrap_or_else(|problem| (problem.status, pages::problem(&problem)))
}

/// The one that the address is about, by its queue or by its name.
async fn other_shard(visit: &Visit<'_>, others: &OtherShards<'_>) -> Option<String> {
    match visit.query.get("key") {
        Some(key) => others.owner_of(key).await,
        None => others.names().find(|name| *name == visit.query.text("shard")).map(str::to_owned),
    }
}

async fn fetch(
    others: &OtherShards<'_>,
    shard: &str,
    request: &Request,
) -> Result<(StatusCode, Page)> {
    let page = others.page(shard, request.clone()).await.map_err(|error| {
        let doubt =
            if request.form.is_some() { " It may have done this all the same." } else { "" };
        let advice = format!("The cause: {error}.{doubt} See Cluster.");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, format!("{shard} does not answer"), advice)
    })?;
    let RenderedPage { status, section, title, html } = page;
    let status = StatusCode::from_u16(status as u16).unwrap_or(StatusCode::BAD_GATEWAY);
    let section = Section::try_from(section).unwrap_or_default();
    Ok((status, Page::new(section, &title, PreEscaped(html))))
}
