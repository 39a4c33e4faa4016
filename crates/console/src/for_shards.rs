//! Answers the consoles of other shards. A node does so whether or not it listens for browsers.

use bytes::Bytes;
use cluster::Error;
use commands::printable;
use commands::throughput::QueueId;
use maud::html;
use prost::Message;
use server::Running;
use tokio::runtime::Handle;
use tokio::task::spawn_blocking;

use crate::history::History;
use crate::pages::layout::Page;
use crate::remote::wire::{Answer, Call, Keys, Question, RenderedPage, Request, SentSummary};
use crate::show::show;
use crate::visit::{Problem, Result, Visit};

pub fn serve(server: &Running, history: &History) {
    let Some(shard) = server.shard() else { return };
    let (server, history) = (server.clone(), history.clone());
    shard.answer_consoles_with(move |call| {
        let (server, history) = (server.clone(), history.clone());
        // As for a browser, an action is not cut short if the caller goes.
        let answered =
            spawn_blocking(move || Handle::current().block_on(answer(&server, &history, call)));
        async { answered.await? }
    });
}

async fn answer(
    server: &Running,
    history: &History,
    call: Bytes,
) -> std::result::Result<Bytes, Error> {
    let unknown = || Error::Failed("it does not know the question".into());
    let Call { user, peer, question } = Call::decode(call).map_err(|_| unknown())?;
    let (question, peer) = question.zip(peer.parse().ok()).ok_or_else(unknown)?;
    let actor = server.credential_from_shard(&user).and_then(|it| server.act_as(&it, peer));
    let actor =
        actor.ok_or_else(|| Error::Failed(format!("it has no user {}", printable(&user))))?;
    history.start(server.node().admin().queues());
    let request =
        if let Question::Page(request) = &question { request } else { &Request::default() };
    let visit = Visit::new(server.node(), history, actor, request, peer);
    let answer =
        respond(&visit, question).await.map_err(|Problem { advice, .. }| Error::Failed(advice))?;
    Ok(answer.encode_to_vec().into())
}

/// The node that asks hides the queues that its user may not see.
async fn respond(visit: &Visit<'_>, question: Question) -> Result<Answer> {
    let mut answer = Answer::default();
    match question {
        Question::Page(request) => answer.page = render(visit, &request).await,
        Question::Census(()) => {
            answer.census =
                visit.monitor().census().await?.queues.iter().map(SentSummary::from).collect();
        }
        Question::Queues(Keys { keys }) => {
            let ids = keys.into_iter().map(|key| QueueId { db: 0, key }).collect();
            answer.queues = visit.monitor().measure(ids, usize::MAX).await?.queues;
            answer.samples = answer.queues.iter().map(|it| visit.latest_sample(&it.id())).collect();
        }
        Question::Samples(()) => answer.samples = visit.total_samples().await,
        Question::Report(()) => {
            let report = visit.node.admin().cluster().report().await?;
            answer.report = serde_json::json!(report).to_string();
        }
        Question::Clients(()) => answer.clients = visit.clients().await?,
        Question::SlowLog(()) => answer.slow_log = visit.slow_log().await?,
    }
    Ok(answer)
}

async fn render(visit: &Visit<'_>, request: &Request) -> RenderedPage {
    let (status, Page { section, title, body }) = show(visit, request).await;
    let html = html! {
        @if visit.node.status().leader.is_none() {
            p.banner role="alert" { "This queue's shard cannot reach a majority. You see what it last knew, and can change nothing." }
        }
        (body)
    };
    RenderedPage {
        status: status.as_u16().into(),
        section: section.into(),
        title,
        html: html.into_string(),
    }
}
