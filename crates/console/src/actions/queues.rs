//! Pausing and purging, and dropping single messages.

use commands::queues::Queue;
use commands::throughput::QueueId;

use super::{Plan, Question, Work};
use crate::view::format::{self, count, counted, name};
use crate::view::url::Url;
use crate::visit::{Problem, Result, ValueExt, Visit, words};

const FOR_GOOD: &str = "Any that arrive before you confirm go too. This cannot be undone.";

pub(super) async fn pause(visit: &Visit<'_>) -> Result<Plan> {
    let (queue, group) = visit.group().await?;
    let (id, who) = (queue.id(), name(&group.raw_name));
    let consequence = format!(
        "Its {} will get no messages of {} until it is resumed. Producers and other groups go on.",
        counted(group.consumers, "consumer"),
        name(&id.key),
    );
    let question = Question::new(format!("Pause {who}?"), consequence, "Pause", false);
    let work = Work::command(id.db, &words!["MQ.PAUSE", id.key, group.raw_name], move |_| {
        Ok(format!("Paused {who}."))
    });
    Ok(on_group(&id, &group.raw_name, question, work))
}

pub(super) async fn resume(visit: &Visit<'_>) -> Result<Plan> {
    let (id, group) =
        (visit.queue_id()?, visit.query.get("group").ok_or_else(Problem::bad_address)?);
    let done = format!("Resumed {}.", name(group));
    Ok(on_group(
        &id,
        group,
        None,
        Work::command(id.db, &words!["MQ.RESUME", id.key, group], move |_| Ok(done.clone())),
    ))
}

pub(super) async fn purge_group(visit: &Visit<'_>) -> Result<Plan> {
    let (queue, group) = visit.group().await?;
    let (id, who) = (queue.id(), name(&group.raw_name));
    let consequence = format!(
        "The {} of {} that it has not finished, {} of them pending, are dropped for this group alone. {FOR_GOOD}",
        counted(group.backlog, "message"),
        name(&id.key),
        count(group.pending),
    );
    let question = Question::new(format!("Purge {who}?"), consequence, "Purge", true);
    let work = Work::command(id.db, &words!["MQ.PURGE", id.key, group.raw_name], move |dropped| {
        Ok(format!("Purged {} from {who}.", counted(dropped.number().unwrap_or(0), "message")))
    });
    Ok(on_group(&id, &group.raw_name, question, work))
}

pub(super) async fn give_up(visit: &Visit<'_>) -> Result<Plan> {
    let (id, group) =
        (visit.queue_id()?, visit.query.get("group").ok_or_else(Problem::bad_address)?);
    let (entry, reason) =
        (visit.query.text("id"), format!("given up on by {}", name(&visit.user.name)));
    let consequence = format!(
        "It becomes a dead letter of {}, which you can edit and replay. A worker that has it is not stopped.",
        name(group)
    );
    let question = Question::new(format!("Give up on {entry}?"), consequence, "Give up", true);
    let work = Work::command(
        id.db,
        &words!["MQ.NACK", id.key, group, entry, "FATAL", "REASON", reason],
        |reply| match reply.number() {
            Some(1) => Ok("The message is a dead letter.".into()),
            _ => Err(Problem::not_found(
                "The message is no longer pending",
                "It has been acknowledged or given up on meanwhile.",
            )),
        },
    );
    Ok(Plan { detail: entry, ..on_group(&id, group, question, work) })
}

fn on_group(id: &QueueId, group: &[u8], question: Option<Question>, work: Work) -> Plan {
    Plan { question, work, detail: String::new(), next: Url::of_group("/group", id, group) }
}

/// Each of these commands refuses a key that has come to be of another type.
pub fn purge_command(queue: &Queue) -> Vec<&[u8]> {
    match &*queue.kind {
        "stream" => words!["XTRIM", queue.key, "MAXLEN", "0"].into(),
        "list" => words!["LTRIM", queue.key, "1", "0"].into(),
        _ => words!["ZREMRANGEBYRANK", queue.key, "0", "-1"].into(),
    }
}

pub(super) async fn purge(visit: &Visit<'_>) -> Result<Plan> {
    let queue = visit.queue().await?;
    let (id, what) = (queue.id(), name(&queue.key));
    let (kind, length) = (format::kind(&queue.kind), counted(queue.length, "message"));
    let consequence = format!(
        "All that this {kind} in database {} holds is deleted: {length}. {FOR_GOOD}",
        id.db
    );
    let mut question = Question::new(format!("Purge {what}?"), consequence, "Purge", true);
    if let Some(Question { consequences, .. }) = &mut question {
        for group in queue.groups.iter().filter(|group| group.backlog > 0) {
            consequences.push(format!(
                "{} has not finished {} of them.",
                name(&group.raw_name),
                count(group.backlog)
            ));
        }
        if queue.groups.iter().any(|group| group.pending > 0) {
            consequences.push("Pending ids stay, without their messages, until they are acknowledged or their group is purged.".into());
        }
        consequences.extend(
            (queue.scheduled > 0)
                .then(|| format!("It keeps {}.", counted(queue.scheduled, "scheduled message"))),
        );
    }
    let work = Work::command(id.db, &purge_command(&queue), move |_| Ok(format!("Purged {what}.")));
    Ok(Plan { question, work, detail: length, next: Url::of("/queue", &id) })
}

pub(super) async fn cancel(visit: &Visit<'_>) -> Result<Plan> {
    let (id, handle) = (visit.queue_id()?, visit.query.text("id"));
    let consequence =
        format!("It is deleted, and never enters {}. This cannot be undone.", name(&id.key));
    let question = Question::new(
        format!("Cancel the scheduled message {handle}?"),
        consequence,
        "Cancel the message",
        true,
    );
    let work =
        Work::command(id.db, &words!["MQ.CANCEL", id.key, handle], |reply| match reply.number() {
            Some(1) => Ok("Cancelled the message.".into()),
            _ => Err(Problem::not_found(
                "It is too late",
                "The message has been delivered or cancelled meanwhile.",
            )),
        });
    Ok(Plan {
        question,
        work,
        detail: handle,
        next: Url::of("/queue", &id).with("tab", "scheduled"),
    })
}
