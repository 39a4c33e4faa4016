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

/// The flags that a script or a function may declare. The stored bit of each is its place here. The
/// last three change nothing, since there are no stale replicas and no slots.
pub(crate) const FLAGS: [&str; 5] =
    ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

pub(crate) const BAD_NAME: &str = "ERR Library names can only contain letters, numbers, or \
    underscores(_) and must be at least one character long";

/// What a function declares, or a script in a first line such as `#!lua flags=no-writes`.
#[derive(Clone, Copy, Default)]
pub struct ScriptFlags(pub u32);

impl ScriptFlags {
    pub fn no_writes(self) -> bool {
        self.0 & 1 != 0
    }

    pub fn allow_oom(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        FLAGS.into_iter().zip(0..).filter(move |(_, place)| self.0 >> place & 1 != 0).map(|it| it.0)
    }
}

/// Separates a script's shebang from its code, whose lines keep their numbers.
pub(crate) fn split(source: &[u8]) -> Result<(Option<ScriptFlags>, &[u8])> {
    check_size(source)?;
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
    let mut declared = 0;
    for option in words {
        let flags = option
            .strip_prefix(b"flags=")
            .ok_or_else(|| Error::quoting("ERR Unknown lua shebang option: ", option))?;
        for flag in flags.split(|&byte| byte == b',').filter(|_| !flags.is_empty()) {
            let unexpected = || Error::quoting("ERR Unexpected flag in script shebang: ", flag);
            declared |=
                1 << FLAGS.iter().position(|it| it.as_bytes() == flag).ok_or_else(unexpected)?;
        }
    }
    Ok((Some(ScriptFlags(declared)), code))
}

/// Separates a library's name, which is in a first line such as `#!lua name=jobs`, from its code.
pub fn split_library(source: &[u8]) -> Result<(&[u8], &[u8])> {
    check_size(source)?;
    let rest =
        source.strip_prefix(b"#!").ok_or_else(|| Error::new("ERR Missing library metadata"))?;
    let end =
        memchr::memchr(b'\n', rest).ok_or_else(|| Error::new("ERR Invalid library metadata"))?;
    let (line, code) = rest.split_at(end);
    let mut words = line.split(u8::is_ascii_whitespace);
    let (engine, mut name) = (words.next().unwrap_or_default(), None);
    for word in words.filter(|word| !word.is_empty()) {
        let value = word.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="));
        let (_, value) =
            value.ok_or_else(|| Error::quoting("ERR Invalid metadata value given: ", word))?;
        let unquoted = match value {
            [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
            plain => plain,
        };
        if name.replace(unquoted).is_some() {
            return Err(Error::new(
                "ERR Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = name.ok_or_else(|| Error::new("ERR Library name was not given"))?;
    if !is_name(name) {
        Err(Error::new(BAD_NAME))
    } else if !engine.eq_ignore_ascii_case(b"lua") {
        Err(Error::new([b"ERR Engine '", engine, b"' not found"].concat()))
    } else {
        Ok((name, code))
    }
}

/// Whether a library or a function may have this name.
pub(crate) fn is_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}

fn check_size(source: &[u8]) -> Result<()> {
    if source.len() > MAX_SCRIPT_BYTES {
        let limit = MAX_SCRIPT_BYTES >> 20;
        return Err(Error::new(format!("ERR a script may be at most {limit} MiB")));
    }
    Ok(())
}

/// The numbers of the lines that say `return`.
pub(crate) fn return_lines(code: &[u8]) -> Vec<usize> {
    let lines = code.split(|&byte| byte == b'\n').zip(1..);
    let returns = lines.filter(|(line, _)| memchr::memmem::find(line, b"return").is_some());
    returns.map(|(_, number)| number).collect()
}

/// What errors say of where they arose.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    pub is_function: bool,
    /// The line that says `return`, if there is just one.
    pub only_return_line: Option<usize>,
}

impl Origin {
    pub(crate) fn new(is_function: bool, return_lines: &[usize]) -> Self {
        let only_return_line = if let [only] = return_lines { Some(*only) } else { None };
        Self { is_function, only_return_line }
    }

    /// The name of its code in Lua.
    pub(crate) fn chunk(self) -> &'static str {
        if self.is_function { "@user_function" } else { "@user_script" }
    }
}
