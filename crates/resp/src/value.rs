//! Reads replies, keeping every distinction that the wire makes.

use std::fmt;

use crate::token::{MalformedReply, Stop, Token};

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
    let token = Token::read(input)?;
    let mut element = || match depth {
        MAX_DEPTH => Err(Stop::Malformed),
        _ => read(input, depth + 1),
    };
    let mut elements = |len| (0..len).map(|_| element()).collect::<Result<_, _>>();
    Ok(match token {
        Token::Simple(text) => Value::Simple(text.to_vec()),
        Token::Error(text) => Value::Error(text.to_vec()),
        Token::Integer(integer) => Value::Integer(integer),
        Token::Bulk(bytes) => Value::Bulk(bytes.to_vec()),
        Token::Verbatim(text) => Value::Verbatim(text.to_vec()),
        Token::Double(text) => Value::Double(text.to_vec()),
        Token::Boolean(boolean) => Value::Boolean(boolean),
        Token::Null => Value::Null,
        Token::NullBulk => Value::NullBulk,
        Token::NullArray => Value::NullArray,
        Token::Array(len) => Value::Array(elements(len)?),
        Token::Set(len) => Value::Set(elements(len)?),
        Token::Push(len) => Value::Push(elements(len)?),
        Token::Map(len) => {
            let pairs = (0..len).map(|_| Ok((element()?, element()?)));
            Value::Map(pairs.collect::<Result<_, _>>()?)
        }
    })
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
