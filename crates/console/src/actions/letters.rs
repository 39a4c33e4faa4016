//! Replaying, deleting and editing dead letters.

use std::collections::{BTreeMap, BTreeSet};

use commands::throughput::QueueId;
use resp::Request;

use super::send::typed_text;
use super::{Plan, Question, Work};
use crate::letters::{self, BATCH_LETTERS, Cause, Letter};
use crate::messages::{self, Cursor, Source};
use crate::view::body::as_text;
use crate::view::format::{count, counted, name};
use crate::visit::{Problem, Result, ValueExt, Visit, words};

/// A question names at most this many of the groups that letters go back to.
const MAX_NAMED_GROUPS: usize = 10;

/// Goes through the letters that a form has chosen: all that its address shows, or a selection of those.
pub(super) struct Sweep {
    stream: QueueId,
    is_replay: bool,
    selection: Option<BTreeSet<String>>,
    /// No letter after this one is affected. So none that fails again is met twice.
    pub until: String,
}

pub(super) async fn plan(visit: &Visit<'_>, is_replay: bool) -> Result<Plan> {
    let stream = visit.queue_id()?;
    let ids = [&visit.form, &visit.query].map(|it| it.all("id")).concat();
    let ids =
        BTreeSet::from_iter(ids.into_iter().map(|id| String::from_utf8_lossy(id).into_owned()));
    let selection = visit.query.get("all").is_none().then_some(ids);
    if selection.as_ref().is_some_and(BTreeSet::is_empty) {
        return Err(Problem::bad_input("No letter is selected", "Tick the boxes of some first."));
    }
    let until = match visit.query.text("until") {
        none if none.is_empty() => letters::last_id(visit, &stream).await?.ok_or_else(gone)?,
        until => until,
    };
    let detail = match (&selection, visit.query.get("reason")) {
        (Some(ids), _) => Vec::from_iter(ids.iter().map(String::as_str)).join(" "),
        (None, Some(reason)) => format!("all up to {until} whose reason is {}", name(reason)),
        (None, None) => format!("all up to {until}"),
    };
    let next = letters::page(&stream, &visit.query);
    let sweep = Sweep { stream, is_replay, selection, until };
    let question = match visit.form.get("confirmed") {
        Some(_) => None,
        None => Some(sweep.question(visit).await?),
    };
    Ok(Plan { question, work: Work::Letters(sweep), detail, next })
}

impl Sweep {
    async fn question(&self, visit: &Visit<'_>) -> Result<Question> {
        let mut counts = BTreeMap::<_, u64>::new();
        let count_up = async |letters: Vec<Letter>| {
            for letter in letters {
                visit.user.check(&self.command(&letter).arguments())?;
                *counts.entry([letter.cause.source, letter.cause.group]).or_default() += 1;
            }
            Ok(())
        };
        self.for_each(visit, count_up).await?;
        let total = counted(
            Some(counts.values().sum()).filter(|total| *total > 0).ok_or_else(gone)?,
            "dead letter",
        );
        let line = |([source, group], letters): (&[Vec<u8>; 2], &u64)| {
            let verb = if self.is_replay { "back to" } else { "that failed in" };
            format!("{} {verb} {} of {}.", count(*letters), name(group), name(source))
        };
        let mut consequences = Vec::from_iter(counts.iter().take(MAX_NAMED_GROUPS).map(line));
        let more = counts.len().saturating_sub(MAX_NAMED_GROUPS) as u64;
        consequences.extend(
            (more > 0).then(|| format!("The rest are of {}.", counted(more, "other group"))),
        );
        let (button, last) = match self.is_replay {
            true => ("Replay", "Each is delivered again under its old id, to its own group alone."),
            false => ("Delete", "They are never processed. This cannot be undone."),
        };
        consequences.push(last.into());
        let title = format!("{button} {total} in {}?", name(&self.stream.key));
        Ok(Question { title, consequences, button: button.into(), is_destructive: !self.is_replay })
    }

    /// A letter that is refused does not stop the others.
    pub async fn perform(self, visit: &Visit<'_>) -> Result<String> {
        let (mut done, mut refused, mut refusal) = (0, 0, None);
        let act = async |letters: Vec<Letter>| {
            let commands = Vec::from_iter(letters.iter().map(|letter| self.command(letter)));
            let note = |reply: std::result::Result<resp::Value, _>| match reply {
                Ok(reply) => done += reply.number().or(reply.at(1).number()).unwrap_or(0),
                Err(error) => (refused, refusal) = (refused + 1, refusal.take().or(Some(error))),
            };
            Ok(visit.user.execute(self.stream.db, &commands, note).await?)
        };
        let ended = self.for_each(visit, act).await;
        let done = format!(
            "{} {}",
            if self.is_replay { "Replayed" } else { "Deleted" },
            counted(done, "dead letter")
        );
        match (ended, refusal) {
            (Err(problem), _) => {
                Err(Problem { title: format!("{done}, and then stopped"), ..problem })
            }
            (_, Some(error)) => Err(Problem {
                title: format!("{done}; {} refused", count(refused)),
                ..error.into()
            }),
            _ => Ok(done + "."),
        }
    }

    fn command(
        &self,
        Letter { message, cause: Cause { source, group, .. }, .. }: &Letter,
    ) -> Request {
        match self.is_replay {
            true => Request::new(&words![
                "MQ.REPLAY",
                self.stream.key,
                source,
                group,
                message.id,
                message.id
            ]),
            false => Request::new(&words!["XDEL", self.stream.key, message.id]),
        }
    }

    async fn for_each(
        &self,
        visit: &Visit<'_>,
        mut each: impl AsyncFnMut(Vec<Letter>) -> Result<()>,
    ) -> Result<()> {
        let ranges = match &self.selection {
            Some(ids) => {
                let mut ids = Vec::from_iter(ids.iter().map(String::as_str));
                ids.sort_by_key(|id| {
                    id.split('-').map(|part| part.parse().ok()).collect::<Vec<Option<u64>>>()
                });
                ids.into_iter().map(|id| [id, id]).collect()
            }
            None => vec![["", &self.until]],
        };
        for [from, until] in ranges {
            let mut cursor =
                Cursor::new(visit, &self.stream, Source::Stream, false, from).until(until);
            while let entries = cursor.batch(BATCH_LETTERS).await?
                && !entries.is_empty()
            {
                let letters = entries.into_iter().filter_map(Letter::of);
                each(letters.filter(|letter| letter.cause.is_chosen(&visit.query)).collect())
                    .await?;
            }
        }
        Ok(())
    }
}

/// The form has `value-N` for each field that can be edited, and perhaps one new field.
pub(super) async fn edit(visit: &Visit<'_>) -> Result<Plan> {
    let (stream, id, form) = (visit.queue_id()?, visit.query.text("id"), &visit.form);
    let letter = messages::one(visit, &stream, Source::Stream, &id).await?.and_then(Letter::of);
    let Letter { message, cause: Cause { source, group, .. }, .. } = letter.ok_or_else(gone)?;
    let mut corrections = Vec::new();
    for (index, [field, value]) in message.fields.iter().enumerate() {
        let Some((typed, old)) =
            form.get(&format!("value-{index}")).map(typed_text).zip(as_text(value))
        else {
            continue;
        };
        if typed != old.replace("\r\n", "\n").replace('\r', "\n").as_bytes() {
            let keeps_crlf = form.get(&format!("value-{index}")).filter(|_| old.contains("\r\n"));
            corrections.push([field.clone(), keeps_crlf.map_or(typed, Vec::from)]);
        }
    }
    match [form.text("field").into_bytes(), typed_text(form.get("value").unwrap_or_default())] {
        [field, value] if !field.is_empty() => corrections.push([field, value]),
        [_, value] if !value.is_empty() => {
            return Err(Problem::bad_input(
                "The new field has no name",
                "Name it, or empty its value.",
            ));
        }
        _ => {}
    }
    let changed = corrections.iter().map(|[field, _]| name(field)).collect::<Vec<_>>().join(", ");
    let how = if corrections.is_empty() {
        "unchanged".into()
    } else {
        format!("with your changes to {changed}")
    };
    let consequence = format!(
        "It goes back to {} of {} {how}, and leaves {}.",
        name(&group),
        name(&source),
        name(&stream.key)
    );
    let mut command =
        Vec::from(words!["MQ.REPLAY", stream.key, source, group, message.id, message.id]);
    command.extend(corrections.iter().flat_map(|[field, value]| [&b"SET"[..], field, value]));
    let work = Work::command(stream.db, &command, |reply| match reply.at(1).number() {
        Some(1) => Ok("Replayed 1 dead letter.".into()),
        _ => Err(gone()),
    });
    let question = Question::new("Replay this dead letter?".into(), consequence, "Replay", false);
    Ok(Plan {
        question,
        work,
        detail: format!("{id} {how}"),
        next: letters::page(&stream, &visit.query),
    })
}

fn gone() -> Problem {
    Problem::not_found(
        "There is no such dead letter any more",
        "Someone may have replayed or deleted it.",
    )
}
