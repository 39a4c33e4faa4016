//! Sending one message.

use super::{Plan, Work};
use crate::settings::milliseconds;
use crate::view::format::name;
use crate::view::url::Url;
use crate::visit::{Problem, Result, ValueExt, Visit, words};

pub(super) async fn plan(visit: &Visit<'_>) -> Result<Plan> {
    let (id, form) = (visit.queue_id()?, &visit.form);
    let values = Vec::from_iter(form.all("value").into_iter().map(typed_text));
    let element = values
        .first()
        .filter(|it| !it.is_empty())
        .ok_or_else(|| Problem::bad_input("The message is empty", "Type its text."));
    let (score, delay, target) = (form.text("score"), form.text("delay"), name(&id.key));
    let sent = move |_: &_| Ok(format!("Sent a message to {target}."));
    let work = match &*visit.query.text("kind") {
        "list" if form.text("end") == "right" => {
            Work::command(id.db, &words!["RPUSH", id.key, element?], sent)
        }
        "list" => Work::command(id.db, &words!["LPUSH", id.key, element?], sent),
        "zset" => {
            Work::command(id.db, &words!["ZADD", id.key, "NX", score, element?], move |added| {
                match added.number() {
                    Some(1) => sent(added),
                    _ => Err(Problem::bad_input(
                        "The set has this member already",
                        "Its score is unchanged.",
                    )),
                }
            })
        }
        _ if delay.is_empty() => {
            let words = [&words!["XADD", id.key, "*"], &*fields(visit, &values)?].concat();
            Work::command(id.db, &words, |id| Ok(format!("Sent the message as {}.", id.text())))
        }
        _ => {
            let delay = milliseconds("The delay", &delay)?;
            let words =
                [&words!["MQ.SCHEDULE", id.key, "IN", delay], &*fields(visit, &values)?].concat();
            Work::command(id.db, &words, |handle| {
                Ok(format!("Scheduled the message as {}.", handle.text()))
            })
        }
    };
    Ok(Plan { question: None, work, detail: String::new(), next: Url::of("/queue", &id) })
}

/// The names and values of the rows that have been filled in.
fn fields<'a>(visit: &'a Visit, values: &'a [Vec<u8>]) -> Result<Vec<&'a [u8]>> {
    let rows = visit
        .form
        .all("field")
        .into_iter()
        .zip(values)
        .map(|(name, value)| [name.trim_ascii(), value]);
    let rows = Vec::from_iter(rows.filter(|row| row.iter().any(|it| !it.is_empty())));
    if rows.is_empty() || rows.iter().any(|[name, _]| name.is_empty()) {
        return Err(Problem::bad_input(
            "A field has no name",
            "An entry of a stream is one or more fields, each with a name and a value.",
        ));
    }
    Ok(rows.into_flattened())
}

/// A browser sends each line break of a text area as CRLF, whatever was typed.
pub(super) fn typed_text(sent: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(sent).replace("\r\n", "\n").into_bytes()
}
