//! Replies in RESP2, read as they arrive, so that one which is too large need not be kept.

use std::io::{self, BufRead, ErrorKind, Read};
use std::str::FromStr;

use anyhow::{Context, Result, bail};

const MAX_LINE_BYTES: u64 = 64 << 10;
/// An array gets room for no more than this on the word of its header.
const RESERVED_ITEMS: usize = 256;
const MAX_DEPTH: usize = 8;
/// What a value takes in memory beside its bytes.
const VALUE_BYTES: usize = size_of::<Reply>();
const UNEXPECTED: &str = "a reply has an unexpected form";

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reply {
    #[default]
    Nil,
    /// Any kind of string, or an integer as it was spelled.
    Text(Vec<u8>),
    Error(Vec<u8>),
    Array(Vec<Reply>),
}

/// Counts the size of a reply. What comes past the limit is read and dropped.
pub struct Allowance {
    pub limit: usize,
    pub used: usize,
}

impl Allowance {
    pub fn is_exceeded(&self) -> bool {
        self.used > self.limit
    }
}

impl Reply {
    pub fn read(input: &mut impl BufRead, allowance: &mut Allowance) -> io::Result<Self> {
        read(input, &mut Vec::with_capacity(32), allowance, 0)
    }

    pub fn read_whole(input: &mut impl BufRead) -> io::Result<Self> {
        Self::read(input, &mut Allowance { limit: usize::MAX, used: 0 })
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let Self::Text(bytes) = self else { bail!(UNEXPECTED) };
        Ok(bytes)
    }

    pub fn into_error(self) -> Option<String> {
        let Self::Error(text) = self else { return None };
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    pub fn parse<T: FromStr>(self) -> Result<T> {
        str::from_utf8(&self.bytes()?).ok().and_then(|text| text.parse().ok()).context(UNEXPECTED)
    }

    pub fn items(self) -> Result<Vec<Self>> {
        let Self::Array(items) = self else { bail!(UNEXPECTED) };
        Ok(items)
    }

    pub fn strings(self) -> Result<Vec<Vec<u8>>> {
        self.items()?.into_iter().map(Self::bytes).collect()
    }

    pub fn tuple<const N: usize>(self) -> Result<[Self; N]> {
        self.items()?.try_into().ok().context(UNEXPECTED)
    }

    /// The items of a flat list, two at a time.
    pub fn pairs(self) -> Result<Vec<(Self, Self)>> {
        let mut items = self.items()?.into_iter();
        Ok(std::iter::from_fn(|| items.next().zip(items.next())).collect())
    }

    /// A value in a flat list of names and values, unless it is missing or nil.
    pub fn optional<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        Some(self.field(name)).filter(|value| *value != Self::Nil).map(Self::parse).transpose()
    }

    pub fn field(&self, name: &str) -> Self {
        let Self::Array(items) = self else { return Self::Nil };
        let is_named =
            |pair: &&[Self; 2]| matches!(&pair[0], Self::Text(it) if it == name.as_bytes());
        items.as_chunks().0.iter().find(is_named).map(|pair| pair[1].clone()).unwrap_or_default()
    }

    /// Whether a reply to `HELLO` is that of a node of a Redis Cluster, or of raftmq's shards.
    pub fn is_of_cluster(&self) -> bool {
        self.field("mode") == Self::Text(b"cluster".into())
    }
}

fn read(
    input: &mut impl BufRead,
    line: &mut Vec<u8>,
    allowance: &mut Allowance,
    depth: usize,
) -> io::Result<Reply> {
    let malformed = || io::Error::other("it does not speak the Redis protocol");
    // One buffer serves all the lines of a reply.
    line.clear();
    if input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', line)? == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let parts = line.strip_suffix(b"\r\n").and_then(<[u8]>::split_first);
    let (kind, text) = parts.ok_or_else(malformed)?;
    let length = resp::parse_integer(text).and_then(|length| u32::try_from(length).ok());
    allowance.used += VALUE_BYTES + text.len();
    Ok(match (kind, length) {
        (b'+' | b':', _) => Reply::Text(text.to_vec()),
        (b'-', _) => Reply::Error(text.to_vec()),
        (b'$' | b'*', None) if text == b"-1" => Reply::Nil,
        (b'$', Some(length)) => {
            allowance.used += length as usize;
            let mut bytes = vec![0; if allowance.is_exceeded() { 0 } else { length as usize }];
            input.read_exact(&mut bytes)?;
            if allowance.is_exceeded() {
                io::copy(&mut input.by_ref().take(length.into()), &mut io::sink())?;
            }
            input.read_exact(&mut [0; 2])?;
            Reply::Text(bytes)
        }
        (b'*', Some(length)) if depth < MAX_DEPTH => {
            let mut items = Vec::with_capacity(RESERVED_ITEMS.min(length as usize));
            for _ in 0..length {
                let item = read(input, line, allowance, depth + 1)?;
                items.extend((!allowance.is_exceeded()).then_some(item));
            }
            Reply::Array(items)
        }
        _ => return Err(malformed()),
    })
}
