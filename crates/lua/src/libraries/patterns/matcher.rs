//! Matches Lua 5.1's patterns by backtracking, within the script's time.

use std::ops::Range;

use resp::until_nul;

use crate::libraries::fail;
use crate::session::Session;

const MAX_CAPTURES: usize = 32;
/// Each capture and each repetition in a pattern takes one level.
const MAX_LEVELS: usize = 250;

#[derive(Clone)]
pub(super) enum Capture {
    Open(usize),
    Text(Range<usize>),
    Position(usize),
}

/// What one byte may be.
#[derive(Clone, Copy)]
enum Class<'a> {
    Any,
    Byte(u8),
    /// The letter or sign after a `%`.
    Escaped(u8),
    /// What stands between the brackets.
    Set(&'a [u8]),
}

/// Where a match ends, if there is one.
type End = mlua::Result<Option<usize>>;

pub(super) struct Matcher<'a> {
    session: &'a Session,
    text: &'a [u8],
    pattern: &'a [u8],
    captures: Vec<Capture>,
}

impl<'a> Matcher<'a> {
    pub(super) fn new(session: &'a Session, text: &'a [u8], pattern: &'a [u8]) -> Self {
        Self { session, text, pattern: until_nul(pattern), captures: Vec::new() }
    }

    pub(super) fn is_anchored(&self) -> bool {
        self.pattern.starts_with(b"^")
    }

    /// Those of the last match.
    pub(super) fn captures(&self) -> &[Capture] {
        &self.captures
    }

    /// The first match that starts at `from` or later.
    pub(super) fn search(&mut self, from: usize) -> mlua::Result<Option<Range<usize>>> {
        let pattern = self.pattern.strip_prefix(b"^").unwrap_or(self.pattern);
        let tries = if self.is_anchored() { 1 } else { usize::MAX };
        for start in (from..=self.text.len()).take(tries) {
            self.captures.clear();
            if let Some(end) = self.rest(start, pattern, 0)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Matches all of `pattern` from `at`. If that fails, the captures are as they were.
    fn rest(&mut self, mut at: usize, mut pattern: &'a [u8], level: usize) -> End {
        if level > MAX_LEVELS {
            return fail("pattern too complex");
        }
        loop {
            self.session.spend(1)?;
            let (end, after) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', after @ ..] => {
                    return self.open(Capture::Position(at), at, after, level);
                }
                [b'(', after @ ..] => return self.open(Capture::Open(at), at, after, level),
                [b')', after @ ..] => return self.close(at, after, level),
                [b'%', b'b', open, close, after @ ..] => (self.balanced(at, *open, *close)?, after),
                [b'%', b'b', ..] => return fail("unbalanced pattern"),
                [b'%', b'f', set @ ..] => self.frontier(at, set)?,
                [b'%', digit @ b'0'..=b'9', after @ ..] => (self.repeated(at, *digit)?, after),
                [first, others @ ..] => match Class::parse(*first, others)? {
                    (class, [how @ (b'?' | b'*' | b'+' | b'-'), after @ ..]) => {
                        return self.repetition(at, class, *how, after, level);
                    }
                    (class, after) => (self.accepts(class, at)?.then_some(at + 1), after),
                },
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, after);
        }
    }

    fn repetition(
        &mut self,
        at: usize,
        class: Class,
        how: u8,
        after: &'a [u8],
        level: usize,
    ) -> End {
        if how == b'-' {
            return self.shortest(at, class, after, level);
        }
        let mut end = at;
        while (how != b'?' || end == at) && self.accepts(class, end)? {
            end += 1;
        }
        for end in (at + usize::from(how == b'+')..=end).rev() {
            if let found @ Some(_) = self.rest(end, after, level + 1)? {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, mut at: usize, class: Class, after: &'a [u8], level: usize) -> End {
        loop {
            let found = self.rest(at, after, level + 1)?;
            if found.is_some() || !self.accepts(class, at)? {
                return Ok(found);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, after: &'a [u8], level: usize) -> End {
        if self.captures.len() == MAX_CAPTURES {
            return fail("too many captures");
        }
        self.captures.push(capture);
        let found = self.rest(at, after, level + 1)?;
        if found.is_none() {
            self.captures.pop();
        }
        Ok(found)
    }

    fn close(&mut self, at: usize, after: &'a [u8], level: usize) -> End {
        let innermost = self.captures.iter().enumerate().rev().find_map(|(index, it)| match it {
            Capture::Open(start) => Some((index, *start)),
            _ => None,
        });
        let Some((index, start)) = innermost else { return fail("invalid pattern capture") };
        self.captures[index] = Capture::Text(start..at);
        let found = self.rest(at, after, level + 1)?;
        if found.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(found)
    }

    /// `%b()`: from an opening byte to the closing one that pairs with it.
    fn balanced(&self, at: usize, open: u8, close: u8) -> End {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut depth = 1;
        for (index, &byte) in self.text.iter().enumerate().skip(at + 1) {
            self.session.spend(1)?;
            depth += if byte == close { -1 } else { i64::from(byte == open) };
            if depth == 0 {
                return Ok(Some(index + 1));
            }
        }
        Ok(None)
    }

    /// `%f[set]`: the place where the text enters the set. Beyond both its ends are NULs.
    fn frontier(&self, at: usize, pattern: &'a [u8]) -> mlua::Result<(Option<usize>, &'a [u8])> {
        let [b'[', others @ ..] = pattern else { return fail("missing '[' after '%f' in pattern") };
        let (set, after) = Class::parse(b'[', others)?;
        self.session.spend(set.cost())?;
        let holds = |at: usize| set.contains(self.text.get(at).copied().unwrap_or(0));
        Ok(((!holds(at.wrapping_sub(1)) && holds(at)).then_some(at), after))
    }

    /// `%1`: the same text as an earlier capture.
    fn repeated(&self, at: usize, digit: u8) -> End {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(Capture::Text(range)) => {
                self.session.spend(range.len() / 16)?;
                Ok(self.text[at..].starts_with(&self.text[range.clone()]).then(|| at + range.len()))
            }
            Some(Capture::Position(_)) => Ok(None),
            Some(Capture::Open(_)) | None => fail("invalid capture index"),
        }
    }

    fn accepts(&self, class: Class, at: usize) -> mlua::Result<bool> {
        self.session.spend(class.cost())?;
        Ok(self.text.get(at).is_some_and(|byte| class.contains(*byte)))
    }
}

impl<'a> Class<'a> {
    /// The class that begins with `first`, and what follows it.
    fn parse(first: u8, others: &'a [u8]) -> mlua::Result<(Self, &'a [u8])> {
        match (first, others) {
            (b'.', _) => Ok((Self::Any, others)),
            (b'%', []) => fail("malformed pattern (ends with '%')"),
            (b'%', [escaped, after @ ..]) => Ok((Self::Escaped(*escaped), after)),
            (b'[', _) => {
                // The first member may be a closing bracket.
                let mut end = usize::from(others.starts_with(b"^"));
                while let Some(&member) = others.get(end) {
                    end += if member == b'%' { 2 } else { 1 };
                    if others.get(end) == Some(&b']') {
                        return Ok((Self::Set(&others[..end]), &others[end + 1..]));
                    }
                }
                fail("malformed pattern (missing ']')")
            }
            _ => Ok((Self::Byte(first), others)),
        }
    }

    fn cost(self) -> usize {
        if let Self::Set(members) = self { members.len() } else { 1 }
    }

    fn contains(self, byte: u8) -> bool {
        match self {
            Self::Any => true,
            Self::Byte(own) => own == byte,
            Self::Escaped(letter) => {
                match named_class_contains(letter.to_ascii_lowercase(), byte) {
                    Some(contains) => contains != letter.is_ascii_uppercase(),
                    None => letter == byte,
                }
            }
            Self::Set([b'^', members @ ..]) => !set_contains(members, byte),
            Self::Set(members) => set_contains(members, byte),
        }
    }
}

fn set_contains(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, others) = match members {
            [] => return false,
            [b'%', letter, others @ ..] => (Class::Escaped(*letter).contains(byte), others),
            [low, b'-', high, others @ ..] => ((*low..=*high).contains(&byte), others),
            [member, others @ ..] => (*member == byte, others),
        };
        if found {
            return true;
        }
        members = others;
    }
}

fn named_class_contains(letter: u8, byte: u8) -> Option<bool> {
    Some(match letter {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return None,
    })
}
