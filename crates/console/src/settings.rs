//! The settings of `MQ.POLICY`, `MQ.RETENTION` and `MQ.RULE`, as the fields of a form.
//!
//! A form carries each value as it was shown, and only those that were changed are sent. So a rule's
//! value does not become the group's own, and someone else's change meanwhile is kept.

use std::time::Duration;

use maud::{Markup, html};
use resp::Value;

use crate::view::format;
use crate::view::url::Params;
use crate::visit::{Problem, Result, ValueExt};

pub struct Setting {
    pub keyword: &'static str,
    takes: Takes,
    help: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Takes {
    Duration,
    Count,
    Name,
    Nothing,
}

const fn setting(keyword: &'static str, takes: Takes, help: &'static str) -> Setting {
    Setting { keyword, takes, help }
}

pub const POLICY: &[Setting] = &[
    setting("ACKWAIT", Takes::Duration, "Deliver again what is not acknowledged in this time"),
    setting("RETRYDELAY", Takes::Duration, "Wait this long after a worker gives a message back"),
    setting("BACKOFF", Takes::Duration, "Double the wait each time, up to this"),
    setting("MAXDELIVER", Takes::Count, "Give up after so many deliveries"),
    setting("DEADLETTER", Takes::Name, "The stream for what is given up on"),
    setting("TTL", Takes::Duration, "Give up on a message that has waited this long"),
    setting("ORDERBY", Takes::Name, "One message at a time for each value of this field"),
    setting("MAXPENDING", Takes::Count, "At most so many are out at once"),
    setting("CONSUMERTTL", Takes::Duration, "Forget a consumer that is idle for this long"),
];
pub const RETENTION: &[Setting] = &[
    setting("MAXAGE", Takes::Duration, "Remove entries older than this, unless a group needs them"),
    setting(
        "MAXLEN",
        Takes::Count,
        "Remove the oldest past this length, unless a group needs them",
    ),
    setting("ACKED", Takes::Nothing, "Remove what every group has acknowledged"),
];
pub const QUOTA: &[Setting] =
    &[setting("QUOTA", Takes::Count, "Refuse to let a list or a stream grow past this")];

impl Setting {
    /// Its value in a reply that shows settings, as it would be typed. Empty if it is not set.
    pub fn value_in(&self, settings: &Value) -> String {
        match (settings.field(&self.keyword.to_lowercase()), self.takes) {
            (Value::Bulk(name), _) => format::name(name),
            (&Value::Integer(ms), Takes::Duration) => {
                humantime::format_duration(Duration::from_millis(ms.unsigned_abs())).to_string()
            }
            (Value::Integer(_), Takes::Nothing) => "on".into(),
            (other, _) => other.text(),
        }
    }

    fn arguments(&self, typed: &str) -> Result<Vec<String>> {
        let value = match self.takes {
            _ if typed.is_empty() => return Ok(vec!["CLEAR".into(), self.keyword.into()]),
            Takes::Nothing => None,
            Takes::Name => Some(typed.to_owned()),
            Takes::Count => Some(typed.replace([',', '_', ' '], "")),
            Takes::Duration => Some(milliseconds(self.keyword, typed)?),
        };
        Ok([self.keyword.to_owned()].into_iter().chain(value).collect())
    }
}

/// A number without a unit is milliseconds, as in the commands.
pub fn milliseconds(field: &str, typed: &str) -> Result<String> {
    // `M` alone would be months.
    let parsed = || humantime::parse_duration(&typed.to_lowercase()).map(|it| it.as_millis());
    let ms = typed.parse().or_else(|_| parsed()).map_err(|_| {
        Problem::bad_input(
            format!("{field} is not a duration"),
            "Write it as 500ms, 30s, 5m, 2h or 7d.",
        )
    })?;
    Ok(ms.to_string())
}

pub fn fields(settings: &[Setting], current: &Value) -> Markup {
    html! {
        .fields {
            @for setting @ Setting { keyword, takes, help } in settings {
                @let value = setting.value_in(current);
                label {
                    @if *takes == Takes::Nothing {
                        b { input type="checkbox" name=(keyword) value="on" checked[!value.is_empty()]; " " (keyword) }
                    } @else {
                        b { (keyword) }
                        input name=(keyword) value=(value) placeholder="not set" autocomplete="off" autocapitalize="off" spellcheck="false";
                    }
                    small { (help) }
                    input type="hidden" name={ "was-" (keyword) } value=(value);
                }
            }
        }
    }
}

/// The options that make the changes in a form, and a line for each that says what it does.
pub fn changes(settings: &[&[Setting]], form: &Params) -> Result<(Vec<String>, Vec<String>)> {
    let (mut arguments, mut lines) = (Vec::new(), Vec::new());
    for setting @ Setting { keyword, help, .. } in settings.iter().copied().flatten() {
        let (was, typed) = (form.text(&format!("was-{keyword}")), form.text(keyword));
        if typed != was {
            arguments.extend(setting.arguments(&typed)?);
            let unit = if setting.takes == Takes::Duration && typed.parse::<u64>().is_ok() {
                "ms"
            } else {
                ""
            };
            let [was, typed] = [&was, &typed].map(|it| if it.is_empty() { "not set" } else { it });
            lines.push(format!("{keyword}: {was} → {typed}{unit}. {help}."));
        }
    }
    match lines.is_empty() {
        true => Err(Problem::bad_input(
            "Nothing has changed",
            "Change a setting, or empty its field to clear it.",
        )),
        false => Ok((arguments, lines)),
    }
}
