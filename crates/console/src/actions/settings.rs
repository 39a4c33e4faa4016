//! Changing a policy, a retention or a rule.

use commands::glob;

use super::{Plan, Question, Work};
use crate::settings::{POLICY, QUOTA, RETENTION, Setting, changes};
use crate::view::format::{counted, name};
use crate::view::url::Url;
use crate::visit::{Problem, Result, ValueExt, Visit, words};

pub(super) async fn policy(visit: &Visit<'_>) -> Result<Plan> {
    let (queue, group) = visit.group().await?;
    let (id, title) = (queue.id(), format!("Change the policy of {}?", name(&group.raw_name)));
    let mut scope = format!(
        "It applies at once, also to the {} that the group has not finished.",
        counted(group.backlog, "message")
    );
    if let Some((dead @ 1.., key)) = group.dead_now.zip(group.dead_letter_key.as_ref())
        && visit.form.text("DEADLETTER") != name(key)
    {
        scope += &format!(
            " {} keeps {}, which you will then find on that stream's page.",
            name(key),
            counted(dead, "dead letter")
        );
    }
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
    let is_new = visit.query.get("pattern").is_none();
    if is_new && !visit.user.peek(0, &words!["MQ.RULE", pattern]).await?.items().is_empty() {
        return Err(Problem::bad_input(
            "There is a rule for this pattern already",
            "Choose it in the list to change it.",
        ));
    }
    let title =
        format!("{} the rule for {}?", if is_new { "Add" } else { "Change" }, name(pattern));
    let is_set = |setting: &Setting| !visit.form.text(setting.keyword).is_empty();
    let warning =
        if RETENTION.iter().any(is_set) { " What it removes is gone for good." } else { "" };
    let scope = format!(
        "It applies at once to {}.{warning}",
        matching(visit, pattern, QUOTA.iter().any(is_set)).await?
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
    let has_quota =
        visit.user.peek(0, &words!["MQ.RULE", pattern]).await?.field("quota").number().is_some();
    let consequence =
        format!("Its settings no longer apply to {}.", matching(visit, pattern, has_quota).await?);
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

/// Only a quota applies to lists.
async fn matching(visit: &Visit<'_>, pattern: &[u8], has_quota: bool) -> Result<String> {
    let is_affected = |kind| kind == "stream" || (has_quota && kind == "list");
    let found =
        visit.census(|it| is_affected(it.kind) && glob::matches(pattern, &it.id.key)).await?;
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
