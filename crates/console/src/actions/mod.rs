//! What `POST` changes. Each action first makes a [`Plan`]. If that has consequences, they are shown,
//! and nothing is done until the same form comes again, confirmed.

mod letters;
mod queues;
mod send;
mod settings;

use commands::printable;
use commands::throughput::QueueId;
use resp::{Request, Value};

use self::letters::Sweep;
pub use self::queues::purge_command;
use crate::view::url::Url;
use crate::visit::{Problem, Result, Visit, words};

pub enum Outcome {
    /// `fields` are those to send to `url` again.
    Question { question: Question, url: Url, fields: Vec<(String, String)> },
    /// `next` is where to look at the result. With `leaves`, the page that asked is of no more use.
    Done { text: String, next: Url, leaves: bool },
}

pub struct Question {
    pub title: String,
    pub consequences: Vec<String>,
    pub button: String,
    pub is_destructive: bool,
}

struct Plan {
    question: Option<Question>,
    work: Work,
    /// For the log. It holds no part of any message.
    detail: String,
    next: Url,
}

type Describe = dyn Fn(&Value) -> Result<String>;

enum Work {
    /// One command, and what to say of its reply.
    Command {
        db: u8,
        request: Request,
        done: Box<Describe>,
    },
    Letters(Sweep),
    TransferLeader(String),
}

impl Work {
    fn command(db: u8, words: &[&[u8]], done: impl Fn(&Value) -> Result<String> + 'static) -> Self {
        Self::Command { db, request: Request::new(words), done: Box::new(done) }
    }
}

impl Question {
    fn new(
        title: String,
        consequence: impl Into<String>,
        button: &str,
        is_destructive: bool,
    ) -> Option<Self> {
        Some(Self {
            title,
            consequences: vec![consequence.into()],
            button: button.into(),
            is_destructive,
        })
    }
}

type Planner = for<'v> fn(&'v Visit) -> std::pin::Pin<Box<dyn Future<Output = Result<Plan>> + 'v>>;

const ACTIONS: &[(&str, Planner)] = &[
    ("/send", |visit| Box::pin(send::plan(visit))),
    ("/pause", |visit| Box::pin(queues::pause(visit))),
    ("/resume", |visit| Box::pin(queues::resume(visit))),
    ("/purge", |visit| Box::pin(queues::purge(visit))),
    ("/purge-group", |visit| Box::pin(queues::purge_group(visit))),
    ("/give-up", |visit| Box::pin(queues::give_up(visit))),
    ("/cancel", |visit| Box::pin(queues::cancel(visit))),
    ("/set-policy", |visit| Box::pin(settings::policy(visit))),
    ("/set-retention", |visit| Box::pin(settings::retention(visit))),
    ("/set-rule", |visit| Box::pin(settings::rule(visit))),
    ("/delete-rule", |visit| Box::pin(settings::delete_rule(visit))),
    ("/replay-letters", |visit| Box::pin(letters::plan(visit, true))),
    ("/delete-letters", |visit| Box::pin(letters::plan(visit, false))),
    ("/edit-letter", |visit| Box::pin(letters::edit(visit))),
    ("/transfer-leader", |visit| Box::pin(async { transfer_leader(visit) })),
];

pub async fn answer(visit: &Visit<'_>, path: &str) -> Result<Outcome> {
    let found = ACTIONS.iter().find(|(known, _)| *known == path);
    let &(path, plan) = found
        .ok_or_else(|| Problem::not_found("There is no such action", "Load the page again."))?;
    let Plan { question, work, detail, next } = plan(visit).await?;
    let mut url = Url::with_query(path, &visit.query);
    match &work {
        Work::Command { request, .. } => visit.user.check(&request.arguments())?,
        Work::Letters(sweep) => url = url.with("until", &sweep.until),
        Work::TransferLeader(node) => visit.user.check(&words!["MQ.TRANSFERLEADER", node])?,
    }
    if let Some(question) = question.filter(|_| visit.form.get("confirmed").is_none()) {
        let fields = visit
            .form
            .pairs()
            .map(|(name, value)| (name.into(), String::from_utf8_lossy(value).into()));
        return Ok(Outcome::Question { question, url, fields: fields.collect() });
    }
    let result = perform(visit, work).await;
    let queue = visit.queue_id().ok();
    tracing::info!(
        user = %printable(&visit.user.name),
        peer = %visit.peer,
        action = &path[1..],
        db = queue.as_ref().map(|QueueId { db, .. }| db),
        queue = queue.as_ref().map(|QueueId { key, .. }| printable(key)),
        group = visit.query.get("group").map(printable),
        detail = Some(&detail).filter(|it| !it.is_empty()),
        outcome = result.as_ref().map_or_else(|it| format!("{}: {}", it.title, it.advice), String::clone),
        "a user has acted through the console"
    );
    Ok(Outcome::Done { text: result?, next, leaves: visit.query.get("leave").is_some() })
}

async fn perform(visit: &Visit<'_>, work: Work) -> Result<String> {
    match work {
        Work::Command { db, request, done } => {
            let mut reply = Ok(Value::Null);
            visit.user.execute(db, &[request], |it| reply = it).await?;
            done(&reply?)
        }
        Work::Letters(sweep) => sweep.perform(visit).await,
        Work::TransferLeader(node) => {
            let leader = visit.node.admin().cluster().transfer_leader(Some(&node)).await?;
            Ok(format!("{leader} is the leader."))
        }
    }
}

fn transfer_leader(visit: &Visit) -> Result<Plan> {
    let node = Some(visit.query.text("node"))
        .filter(|it| !it.is_empty())
        .ok_or_else(Problem::bad_address)?;
    let consequence = "All clients pause for a moment while it takes over. None gets an error, and nothing is lost.";
    Ok(Plan {
        question: Question::new(
            format!("Make {node} the leader?"),
            consequence,
            "Move the leadership",
            false,
        ),
        detail: node.clone(),
        work: Work::TransferLeader(node),
        next: Url::new("/cluster"),
    })
}
