//! A value of a message: JSON laid out, text as it is, and anything else as hex.

use std::fmt::Write;

use bytesize::ByteSize;
use maud::{Markup, html};
use serde::de::IgnoredAny;

use super::format;

/// A larger value is not checked for being JSON.
const MAX_JSON_BYTES: usize = 4 << 20;
const MAX_INDENT: usize = 16;
const HEX_ROW_BYTES: usize = 16;

/// `None` if it is binary.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes)
        .ok()
        .filter(|text| !text.contains(|it: char| it.is_control() && !"\t\r\n".contains(it)))
}

pub fn preview(bytes: &[u8], limit: usize) -> String {
    match as_text(bytes) {
        Some(_) => format::excerpt(bytes, limit),
        None => format!("binary, {}", ByteSize::b(bytes.len() as u64)),
    }
}

/// Shows about the first `limit` bytes.
pub fn body(bytes: &[u8], limit: usize) -> Markup {
    let text = as_text(bytes);
    let is_json = bytes.len() <= MAX_JSON_BYTES
        && matches!(bytes.trim_ascii_start().first(), Some(b'{' | b'['))
        && serde_json::from_slice::<IgnoredAny>(bytes).is_ok();
    // Hex takes more than four times the room.
    let shown = text.map_or(bytes.len().min(limit / 4), |text| text.floor_char_boundary(limit));
    html! {
        @match text {
            Some(text) if is_json => pre.json { (json(&text[..shown])) },
            // A browser drops one line break at the start of a `pre`.
            Some(text) => pre { "\n" (text[..shown]) },
            None => pre.hex { (hex(&bytes[..shown])) },
        }
        @if shown < bytes.len() {
            p.cut { "Cut after " (ByteSize::b(shown as u64)) " of " (ByteSize::b(bytes.len() as u64)) "." }
        }
    }
}

/// Only the spaces between tokens change, so long numbers and the order of keys stay as they are.
fn json(text: &str) -> Markup {
    let (tokens, mut depth) = (tokens(text), 0_usize);
    let line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(MAX_INDENT)));
    let mut parts = Vec::new();
    for (index, &token) in tokens.iter().enumerate() {
        let (before, after) =
            (index.checked_sub(1).map(|it| tokens[it]), tokens.get(index + 1).copied());
        parts.push(match token {
            "{" | "[" if !matches!(after, Some("}" | "]")) => {
                depth += 1;
                html! { (token) (line(depth)) }
            }
            "}" | "]" if !matches!(before, Some("{" | "[")) => {
                depth = depth.saturating_sub(1);
                html! { (line(depth)) (token) }
            }
            "," => html! { "," (line(depth)) },
            ":" => html! { ": " },
            _ if after == Some(":") => html! { b { (token) } },
            _ => html! { (token) },
        });
    }
    html! { @for part in parts { (part) } }
}

/// The last token may have been cut.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_ascii_start();
        let mut is_escaped = false;
        let closes = |byte: u8| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = byte == b'\\';
                byte == b'"'
            }
        };
        let length = match text.bytes().next() {
            None => return tokens,
            Some(b'"') => text.bytes().skip(1).position(closes).map(|it| it + 2),
            Some(b'{' | b'}' | b'[' | b']' | b',' | b':') => Some(1),
            Some(_) => text.find([',', '}', ']', ' ', '\t', '\r', '\n']),
        };
        let token;
        (token, text) = text.split_at(length.unwrap_or(text.len()));
        tokens.push(token);
    }
}

fn hex(bytes: &[u8]) -> String {
    let mut text = String::new();
    for (row, bytes) in bytes.chunks(HEX_ROW_BYTES).enumerate() {
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x} ")).collect();
        let letters: String =
            bytes.iter().map(|it| if it.is_ascii_graphic() { *it as char } else { '.' }).collect();
        let _ = writeln!(text, "{:06x}  {digits:48} {letters}", row * HEX_ROW_BYTES);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(bytes: &[u8], limit: usize) -> String {
        body(bytes, limit).into_string().replace("&quot;", "'")
    }

    #[test]
    fn json_keeps_its_order_its_long_numbers_and_its_strings() {
        let text = br#" {"z":12345678901234567890123, "a":[{},"<b>\\\",:"]}"#;
        let expected = "{\n  <b>'z'</b>: 12345678901234567890123,\n  <b>'a'</b>: [\n    {},\n    \
                        '&lt;b&gt;\\\\\\',:'\n  ]\n}";
        assert_eq!(shown(text, 100), format!("<pre class=\"json\">{expected}</pre>"));
    }

    #[test]
    fn a_value_may_be_cut_anywhere() {
        for text in
            [r#"{"größe":[1.5e3,"注文\"",null]}"#.as_bytes(), "注文".as_bytes(), b"\x00\xff binary"]
        {
            (0..text.len()).for_each(|limit| assert!(shown(text, limit).contains("Cut after")));
            assert!(!shown(text, 4 * text.len()).contains("Cut after"));
        }
        assert!(shown(b"\x00\xffa", 100).contains("000000  00 ff 61 "));
    }
}
