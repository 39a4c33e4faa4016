//! What can be told from a script's source without running it.

use std::fmt;

use sha1::{Digest as _, Sha1};

use crate::error::{Error, Result};
use crate::limits::MAX_SCRIPT_BYTES;

/// A script's name: the SHA-1 of its source, in lower-case hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Digest([u8; 40]);

impl Digest {
    pub fn of(source: &[u8]) -> Self {
        let hash = Sha1::digest(source);
        let nibble = |index: usize| (hash[index / 2] >> (4 - index % 2 * 4)) & 0xf;
        Self(std::array::from_fn(|index| b"0123456789abcdef"[usize::from(nibble(index))]))
    }

    /// Any text of the right length will do. If it is not hex, no script has that name.
    pub fn parse(text: &[u8]) -> Option<Self> {
        <[u8; 40]>::try_from(text).ok().map(|text| Self(text.map(|it| it.to_ascii_lowercase())))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_ascii().fmt(f)
    }
}

/// What a first line such as `#!lua flags=no-writes` declares.
#[derive(Clone, Copy, Default)]
pub struct Shebang {
    pub no_writes: bool,
    pub allow_oom: bool,
}

/// Separates a script's shebang from its code, whose lines keep their numbers.
pub(crate) fn split(source: &[u8]) -> Result<(Option<Shebang>, &[u8])> {
    if source.len() > MAX_SCRIPT_BYTES {
        let limit = MAX_SCRIPT_BYTES >> 20;
        return Err(Error::new(format!("ERR a script may be at most {limit} MiB")));
    }
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let end =
        memchr::memchr(b'\n', source).ok_or_else(|| Error::new("ERR Invalid script shebang"))?;
    let (line, code) = source.split_at(end);
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    if let Some(engine) = words.next().filter(|engine| *engine != b"#!lua") {
        return Err(Error::quoting("ERR Unexpected engine in script shebang: ", engine));
    }
    let mut shebang = Shebang::default();
    for option in words {
        let flags = option
            .strip_prefix(b"flags=")
            .ok_or_else(|| Error::quoting("ERR Unknown lua shebang option: ", option))?;
        for flag in flags.split(|&byte| byte == b',').filter(|_| !flags.is_empty()) {
            match flag {
                b"no-writes" => shebang.no_writes = true,
                b"allow-oom" => shebang.allow_oom = true,
                // There are no stale replicas and no slots.
                b"allow-stale" | b"no-cluster" | b"allow-cross-slot-keys" => {}
                _ => {
                    return Err(Error::quoting("ERR Unexpected flag in script shebang: ", flag));
                }
            }
        }
    }
    Ok((Some(shebang), code))
}

/// The number of the only line that says `return`, if there is just one.
pub(crate) fn only_return_line(code: &[u8]) -> Option<usize> {
    let lines = code.split(|&byte| byte == b'\n').zip(1..);
    let mut returns = lines.filter(|(line, _)| memchr::memmem::find(line, b"return").is_some());
    returns.next().filter(|_| returns.next().is_none()).map(|(_, number)| number)
}
