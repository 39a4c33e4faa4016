//! Changing a policy, a retention or a rule.

use commands::glob;

use super::{Plan, Question, Work};
use crate::settings::{POLICY, QUOTA, RETENTION, Setting, changes};
use crate::view::format::{counted, name};
use crate::view::url::Url;
use crate::visit::{Problem, Result, Visit, words};

pub(super) async fn policy(visit: &Visit<'_>) -> Result<Plan> {
    let (queue, group) = visit.group().await?;
    let (id, title) = (queue.id(), format!("Change the policy of {}?", name(&group.raw_name)));
    let scope = format!(
        "It applies at once, also to the {} that the group has not finished.",
        counted(group.backlog, "message")
    );
    let next = Url::of_group("/group", &id, &group.raw_name).with("tab", "policy");
    change(
        visit,
        id.db,
        &words!["MQ.POLICY", id.key, group.raw_name],
        &[POLICY],
        [title, scope],
        next,
    )
}

pub(super) async fn retention(visit: &Visit<'_>) -> Result<Plan> {
    let queue = visit.queue().await?;
    let (id, title) = (queue.id(), format!("Change the retention of {}?", name(&queue.key)));
    let scope = format!(
        "It applies at once to the stream's {}. What it removes is gone for good.",
        counted(queue.length, "message")
    );
    let next = Url::of("/queue", &id).with("tab", "settings");
    change(visit, id.db, &words!["MQ.RETENTION", id.key], &[RETENTION], [title, scope], next)
}

pub(super) async fn rule(visit: &Visit<'_>) -> Result<Plan> {
    let pattern = pattern(visit)?;
    let title = format!("Change the rule for {}?", name(pattern));
    let scope = format!(
        "It applies at once to {}. What it removes is gone for good.",
        matching(visit, pattern).await?
    );
    change(
        visit,
        0,
        &words!["MQ.RULE", pattern],
        &[POLICY, RETENTION, QUOTA],
        [title, scope],
        Url::new("/rules"),
    )
}

pub(super) async fn delete_rule(visit: &Visit<'_>) -> Result<Plan> {
    let pattern = pattern(visit)?;
    let consequence =
        format!("Its settings no longer apply to {}.", matching(visit, pattern).await?);
    Ok(Plan {
        question: Question::new(
            format!("Delete the rule for {}?", name(pattern)),
            consequence,
            "Delete",
            true,
        ),
        work: Work::command(0, &words!["MQ.RULE", pattern, "CLEAR", "ALL"], |_| {
            Ok("Deleted the rule.".into())
        }),
        detail: name(pattern),
        next: Url::new("/rules"),
    })
}

/// That of a rule that exists is in the address, and that of a new one has been typed.
fn pattern<'v>(visit: &'v Visit) -> Result<&'v [u8]> {
    let typed = visit.form.get("pattern").map(<[u8]>::trim_ascii).filter(|it| !it.is_empty());
    visit
        .query
        .get("pattern")
        .or(typed)
        .ok_or_else(|| Problem::bad_input("The rule has no pattern", "Give one such as jobs:*."))
}

async fn matching(visit: &Visit<'_>, pattern: &[u8]) -> Result<String> {
    let found = visit.census(|it| it.kind != "zset" && glob::matches(pattern, &it.id.key)).await?;
    Ok(format!(
        "the {} that it matches now, and to later ones",
        counted(found.queues.len() as u64, "queue")
    ))
}

fn change(
    visit: &Visit,
    db: u8,
    head: &[&[u8]],
    settings: &[&[Setting]],
    [title, scope]: [String; 2],
    next: Url,
) -> Result<Plan> {
    let (options, mut consequences) = changes(settings, &visit.form)?;
    consequences.push(scope);
    let words = Vec::from_iter(head.iter().copied().chain(options.iter().map(String::as_bytes)));
    Ok(Plan {
        question: Some(Question {
            title,
            consequences,
            button: "Apply".into(),
            is_destructive: false,
        }),
        work: Work::command(db, &words, |_| Ok("The settings are changed.".into())),
        detail: words.iter().map(|word| name(word)).collect::<Vec<_>>().join(" "),
        next,
    })
}
