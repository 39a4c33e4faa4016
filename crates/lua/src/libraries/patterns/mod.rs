//! The string functions that take patterns. Lua's own can overflow the stack, and can backtrack
//! for years with no way to interrupt them.

mod matcher;

use std::ops::Range;

use mlua::{MultiValue, Value};
use resp::until_nul;

use self::matcher::{Capture, Matcher};
use crate::native::{Call, Library, Returned};

const SPECIAL: &[u8] = b"^$*+?.([%-";

pub(super) const LIBRARY: Library =
    &[("find", find), ("gsub", gsub), ("match", first_match), ("next_match", next_match)];

fn find(call: &Call) -> Returned {
    let (text, pattern) = (call.string(1)?, call.string(2)?);
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let from = start(call, text.len())?;
    if call.is_true(4)? || !until_nul(&pattern).iter().any(|byte| SPECIAL.contains(byte)) {
        call.session.spend(text.len() / 16)?;
        return match memchr::memmem::find(&text[from..], &pattern) {
            Some(at) => call.returns((from + at + 1, from + at + pattern.len())),
            None => call.returns(Value::Nil),
        };
    }
    let mut matcher = Matcher::new(call.session, &text, &pattern);
    let Some(found) = matcher.search(from)? else { return call.returns(Value::Nil) };
    call.returns((found.start + 1, found.end, values(call, &text, matcher.captures())?))
}

fn first_match(call: &Call) -> Returned {
    let (text, pattern) = (call.string(1)?, call.string(2)?);
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let mut matcher = Matcher::new(call.session, &text, &pattern);
    let Some(found) = matcher.search(start(call, text.len())?)? else {
        return call.returns(Value::Nil);
    };
    values(call, &text, &captures_or_whole(&matcher, found))
}

/// One step of `gmatch` or `gsub`: where the match is, and then what `match` would return.
fn next_match(call: &Call) -> Returned {
    let (text, pattern) = (call.string(1)?, call.string(2)?);
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let mut matcher = Matcher::new(call.session, &text, &pattern);
    let Some(found) = matcher.search(call.integer(3)? as usize - 1)? else {
        return call.returns(Value::Nil);
    };
    let captures = values(call, &text, &captures_or_whole(&matcher, found.clone()))?;
    call.returns((found.start + 1, found.end, captures))
}

/// `gsub` with a string as the replacement.
fn gsub(call: &Call) -> Returned {
    let (text, pattern) = (call.string(1)?, call.string(2)?);
    let (text, pattern) = (text.as_bytes(), pattern.as_bytes());
    let template =
        call.string(3).map_err(|_| call.bad_argument(3, "string/function/table expected"))?;
    let mut matcher = Matcher::new(call.session, &text, &pattern);
    let limit = call.integer_or(4, i64::MAX)?.min(if matcher.is_anchored() { 1 } else { i64::MAX });
    let (mut output, mut count, mut copied, mut from) = (Vec::new(), 0, 0, 0);
    while count < limit
        && let Some(found) = matcher.search(from)?
    {
        call.session.append(&mut output, &text[copied..found.start])?;
        (count, copied, from) = (count + 1, found.end, found.end.max(found.start + 1));
        let captures = captures_or_whole(&matcher, found.clone());
        expand(call, &template.as_bytes(), &text, found, &captures, &mut output)?;
    }
    call.session.append(&mut output, &text[copied..])?;
    call.returns((call.lua.create_string(output)?, count))
}

/// Appends `template`, in which `%0` stands for the match and `%1` for its first capture.
fn expand(
    call: &Call,
    mut template: &[u8],
    text: &[u8],
    found: Range<usize>,
    captures: &[Capture],
    output: &mut Vec<u8>,
) -> mlua::Result<()> {
    let mut append = |bytes: &[u8]| call.session.append(output, bytes);
    while let Some(at) = memchr::memchr(b'%', template) {
        append(&template[..at])?;
        match template.get(at + 1).copied().unwrap_or(0) {
            b'0' => append(&text[found.clone()])?,
            digit @ b'1'..=b'9' => match captures.get(usize::from(digit - b'1')) {
                Some(Capture::Text(range)) => append(&text[range.clone()])?,
                Some(Capture::Position(at)) => append((at + 1).to_string().as_bytes())?,
                Some(Capture::Open(_)) => return super::fail("unfinished capture"),
                None => return super::fail("invalid capture index"),
            },
            literal => append(&[literal])?,
        }
        template = template.get(at + 2..).unwrap_or_default();
    }
    append(template)
}

/// The offset that the third argument names. A negative one counts from the end.
fn start(call: &Call, length: usize) -> mlua::Result<usize> {
    let position = call.integer_or(3, 1)?;
    let offset = if position < 0 { position + length as i64 } else { position - 1 };
    Ok(offset.clamp(0, length as i64) as usize)
}

fn captures_or_whole(matcher: &Matcher, found: Range<usize>) -> Vec<Capture> {
    match matcher.captures() {
        [] => vec![Capture::Text(found)],
        captures => captures.to_vec(),
    }
}

fn values(call: &Call, text: &[u8], captures: &[Capture]) -> mlua::Result<MultiValue> {
    let value = |capture: &Capture| match capture {
        Capture::Text(range) => call.lua.create_string(&text[range.clone()]).map(Value::String),
        Capture::Position(at) => Ok(Value::Number(*at as f64 + 1.0)),
        Capture::Open(_) => super::fail("unfinished capture"),
    };
    captures.iter().map(value).collect()
}
