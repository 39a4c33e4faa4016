//! Reads replies, keeping every distinction that the wire makes.

use std::fmt;

use crate::parse_integer;

const MAX_DEPTH: usize = 128;

/// One decoded reply. It prints on one line, with strings escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Value {
    Simple(Vec<u8>),
    Error(Vec<u8>),
    Integer(i64),
    Bulk(Vec<u8>),
    /// With its format prefix, such as `txt:`.
    Verbatim(Vec<u8>),
    /// As it was spelled.
    Double(Vec<u8>),
    Boolean(bool),
    Null,
    NullBulk,
    NullArray,
    Array(Vec<Value>),
    Set(Vec<Value>),
    Push(Vec<Value>),
    Map(Vec<(Value, Value)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("malformed reply")]
pub struct MalformedReply;

enum Stop {
    Incomplete,
    Malformed,
}

impl Value {
    /// The first reply in `input` and its length in bytes, if all of it is there.
    pub fn decode(input: &[u8]) -> Result<Option<(Value, usize)>, MalformedReply> {
        let mut rest = input;
        match read(&mut rest, 0) {
            Ok(value) => Ok(Some((value, input.len() - rest.len()))),
            Err(Stop::Incomplete) => Ok(None),
            Err(Stop::Malformed) => Err(MalformedReply),
        }
    }
}

fn read(input: &mut &[u8], depth: usize) -> Result<Value, Stop> {
    let end = memchr::memchr(b'\r', input).ok_or(Stop::Incomplete)?;
    let (&kind, line) = take(input, end)?.split_first().ok_or(Stop::Malformed)?;
    let number = || parse_integer(line).ok_or(Stop::Malformed);
    let length = || usize::try_from(number()?).map_err(|_| Stop::Malformed);
    let mut element = || match depth {
        MAX_DEPTH => Err(Stop::Malformed),
        _ => read(input, depth + 1),
    };
    let mut elements = || (0..length()?).map(|_| element()).collect::<Result<_, _>>();
    Ok(match (kind, line) {
        (b'+', _) => Value::Simple(line.to_vec()),
        (b'-', _) => Value::Error(line.to_vec()),
        (b':', _) => Value::Integer(number()?),
        (b',', _) => Value::Double(line.to_vec()),
        (b'#', b"t" | b"f") => Value::Boolean(line == b"t"),
        (b'_', b"") => Value::Null,
        (b'$', b"-1") => Value::NullBulk,
        (b'*', b"-1") => Value::NullArray,
        (b'$', _) => Value::Bulk(take(input, length()?)?.to_vec()),
        (b'=', _) => Value::Verbatim(take(input, length()?)?.to_vec()),
        (b'*', _) => Value::Array(elements()?),
        (b'~', _) => Value::Set(elements()?),
        (b'>', _) => Value::Push(elements()?),
        (b'%', _) => {
            let pairs = (0..length()?).map(|_| Ok((element()?, element()?)));
            Value::Map(pairs.collect::<Result<_, _>>()?)
        }
        _ => return Err(Stop::Malformed),
    })
}

/// Takes `length` bytes and the line ending after them.
fn take<'a>(input: &mut &'a [u8], length: usize) -> Result<&'a [u8], Stop> {
    let (taken, rest) = input.split_at_checked(length).ok_or(Stop::Incomplete)?;
    let (ending, rest) = rest.split_at_checked(2).ok_or(Stop::Incomplete)?;
    *input = rest;
    if ending == b"\r\n" { Ok(taken) } else { Err(Stop::Malformed) }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |values: &[Value]| values.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
        let line = |text: &[u8]| text.escape_ascii().to_string().replace("\\'", "'");
        match self {
            Value::Simple(text) => write!(f, "+{}", line(text)),
            Value::Error(text) => write!(f, "-{}", line(text)),
            Value::Integer(number) => write!(f, "{number}"),
            Value::Bulk(text) => write!(f, "\"{}\"", text.escape_ascii()),
            Value::Verbatim(text) => write!(f, "=\"{}\"", text.escape_ascii()),
            Value::Double(text) => write!(f, "(double) {}", line(text)),
            Value::Boolean(value) => write!(f, "{value}"),
            Value::Null => write!(f, "null"),
            Value::NullBulk => write!(f, "(nil)"),
            Value::NullArray => write!(f, "(nil array)"),
            Value::Array(values) => write!(f, "[{}]", list(values)),
            Value::Set(values) => write!(f, "~[{}]", list(values)),
            Value::Push(values) => write!(f, ">[{}]", list(values)),
            Value::Map(pairs) => {
                let pairs: Vec<_> = pairs.iter().map(|(k, v)| format!("{k}: {v}")).collect();
                write!(f, "{{{}}}", pairs.join(", "))
            }
        }
    }
}
