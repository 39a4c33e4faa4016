//! Numbers, times and names, as people read them.

use std::time::{Duration, UNIX_EPOCH};

use commands::printable;

/// The year 2000, and the end of the year 9999.
const PLAUSIBLE_TIMES_MS: std::ops::Range<u64> = 946_684_800_000..253_402_300_800_000;
const MAX_NAME_BYTES: usize = 200;

/// `3,400`
pub fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 message`, `2 messages`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// `0.4`, `12`, `3.4k`
pub fn rounded(number: f32) -> String {
    let (number, unit) = match number {
        999_500.0.. => (number / 1e6, "M"),
        999.5.. => (number / 1e3, "k"),
        _ => (number, ""),
    };
    let decimals = usize::from(number < 99.95 && (number < 9.95 || !unit.is_empty()));
    format!("{}{unit}", format!("{number:.decimals$}").trim_end_matches(".0"))
}

/// `12 min`
pub fn age(ms: u64) -> String {
    match ms / 1000 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", count(seconds / 86_400)),
    }
}

/// `3 min ago` or `in 2 h`. `None` for a number that is not a Unix time in milliseconds.
pub fn relative(ms: u64, now: u64) -> Option<String> {
    let text =
        if ms <= now { format!("{} ago", age(now - ms)) } else { format!("in {}", age(ms - now)) };
    PLAUSIBLE_TIMES_MS.contains(&ms).then_some(text)
}

pub fn absolute(ms: u64) -> Option<String> {
    let time = PLAUSIBLE_TIMES_MS.contains(&ms).then(|| UNIX_EPOCH + Duration::from_millis(ms))?;
    Some(humantime::format_rfc3339_seconds(time).to_string())
}

/// As in the metrics, except that the spaces inside a name stay spaces.
pub fn name(bytes: &[u8]) -> String {
    if bytes.len() > MAX_NAME_BYTES || bytes.split(|byte| *byte == b' ').any(<[u8]>::is_empty) {
        return printable(bytes);
    }
    bytes.split(|byte| *byte == b' ').map(printable).collect::<Vec<_>>().join(" ")
}

pub fn kind(kind: &str) -> &str {
    if kind == "zset" { "sorted set" } else { kind }
}

/// The first `limit` characters, on one line.
pub fn excerpt(bytes: &[u8], limit: usize) -> String {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(4 * limit + 4)]);
    let mut letters = start.chars().map(|it| if it.is_control() { ' ' } else { it });
    let text: String = letters.by_ref().take(limit).collect();
    if letters.next().is_some() { text + "…" } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_rounded() {
        assert_eq!([0, 999, 3400, 1_234_567].map(count), ["0", "999", "3,400", "1,234,567"]);
        let numbers = [0.0, 0.42, 9.99, 120.4, 999.7, 3400.0, 12_500.0, 250_000.0, 2e6];
        assert_eq!(
            numbers.map(rounded),
            ["0", "0.4", "10", "120", "1k", "3.4k", "12.5k", "250k", "2M"]
        );
        assert_eq!([999, 119_999, 720_000, 7_200_000].map(age), ["0 s", "119 s", "12 min", "2 h"]);
    }

    #[test]
    fn no_number_is_too_large_for_a_time() {
        assert_eq!([1, u64::MAX].map(absolute), [None, None]);
        assert_eq!(absolute(PLAUSIBLE_TIMES_MS.end - 1).unwrap(), "9999-12-31T23:59:59Z");
    }

    #[test]
    fn a_name_hides_nothing() {
        let names = [&b"my queue"[..], b" a", b"a  b", b"", "a\u{202e}".as_bytes()];
        assert_eq!(
            names.map(name),
            ["my queue", r"\x20a", r"a\x20\x20b", r"\empty", r"a\xe2\x80\xae"]
        );
    }
}
