//! From JSON to Lua values.

use mlua::{Table, Value};

use super::ARRAY_MARK;
use crate::json_settings::JsonSettings;
use crate::libraries::fail;
use crate::limits::MAX_DEPTH;
use crate::native::{Call, Returned, descend};

pub(super) fn decode(call: &Call) -> Returned {
    let text = call.string(1)?;
    let text = text.as_bytes();
    if text.get(..2).is_some_and(|start| start.contains(&0)) {
        return fail("JSON parser does not support UTF-16 or UTF-32");
    }
    let mut decoder =
        Decoder { call, settings: call.session.json.get(), text: &text, at: 0, start: 0 };
    let first = decoder.token()?;
    let value = decoder.value(first, 0)?;
    match decoder.token()? {
        Token::End => call.returns(value),
        other => decoder.expected("the end", &other),
    }
}

enum Token {
    Scalar(Value),
    Mark(u8),
    End,
    Invalid(&'static str),
}

impl Token {
    fn name(&self) -> &'static str {
        match self {
            Self::Scalar(Value::String(_)) => "T_STRING",
            Self::Scalar(Value::Number(_)) => "T_NUMBER",
            Self::Scalar(Value::Boolean(_)) => "T_BOOLEAN",
            Self::Scalar(_) => "T_NULL",
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::End => "T_END",
            Self::Invalid(why) => why,
        }
    }
}

struct Decoder<'a> {
    call: &'a Call<'a>,
    settings: JsonSettings,
    text: &'a [u8],
    at: usize,
    /// Where the last token began, or where it went wrong.
    start: usize,
}

impl<'a> Decoder<'a> {
    fn value(&mut self, first: Token, depth: usize) -> mlua::Result<Value> {
        match first {
            Token::Scalar(value) => Ok(value),
            Token::Mark(b'[' | b'{') if depth >= self.settings.decode_depth.min(MAX_DEPTH) => {
                let (depth, at) = (depth + 1, self.at);
                fail(format_args!(
                    "Found too many nested data structures ({depth}) at character {at}"
                ))
            }
            Token::Mark(b'[') => descend(|| self.array(depth + 1)).map(Value::Table),
            Token::Mark(b'{') => descend(|| self.object(depth + 1)).map(Value::Table),
            other => self.expected("value", &other),
        }
    }

    fn array(&mut self, depth: usize) -> mlua::Result<Table> {
        let array = self.call.lua.create_table()?;
        if self.settings.mark_arrays {
            array.set_metatable(Some(self.call.lua.create_table_from([(ARRAY_MARK, true)])?))?;
        }
        let mut length = 0;
        self.items(b']', "comma or array end", |this, first| {
            length += 1;
            array.raw_seti(length, this.value(first, depth)?)
        })?;
        Ok(array)
    }

    fn object(&mut self, depth: usize) -> mlua::Result<Table> {
        let object = self.call.lua.create_table()?;
        self.items(b'}', "comma or object end", |this, first| {
            let Token::Scalar(key @ Value::String(_)) = first else {
                return this.expected("object key string", &first);
            };
            let first = match this.token()? {
                Token::Mark(b':') => this.token()?,
                other => return this.expected("colon", &other),
            };
            object.raw_set(key, this.value(first, depth)?)
        })?;
        Ok(object)
    }

    /// Reads up to the `closing` mark, and has `item` read each item from its first token on.
    fn items(
        &mut self,
        closing: u8,
        after_item: &str,
        mut item: impl FnMut(&mut Self, Token) -> mlua::Result<()>,
    ) -> mlua::Result<()> {
        let mut first = self.token()?;
        if matches!(first, Token::Mark(mark) if mark == closing) {
            return Ok(());
        }
        loop {
            item(self, first)?;
            first = match self.token()? {
                Token::Mark(b',') => self.token()?,
                Token::Mark(mark) if mark == closing => return Ok(()),
                other => return self.expected(after_item, &other),
            };
        }
    }

    fn expected<T>(&self, wanted: &str, found: &Token) -> mlua::Result<T> {
        let (found, at) = (found.name(), self.start + 1);
        fail(format_args!("Expected {wanted} but found {found} at character {at}"))
    }

    fn token(&mut self) -> mlua::Result<Token> {
        self.at += self.rest().iter().take_while(|byte| b" \t\r\n".contains(byte)).count();
        self.call.session.spend(16 + (self.at - self.start) / 16)?;
        self.start = self.at;
        Ok(match self.rest().first() {
            None | Some(0) => Token::End,
            Some(&mark @ (b'{' | b'}' | b'[' | b']' | b':' | b',')) => {
                self.at += 1;
                Token::Mark(mark)
            }
            Some(b'"') => match self.string() {
                Ok(text) => Token::Scalar(Value::String(self.call.lua.create_string(text)?)),
                Err(why) => {
                    self.start = self.at;
                    Token::Invalid(why)
                }
            },
            _ if self.skip(b"true") => Token::Scalar(Value::Boolean(true)),
            _ if self.skip(b"false") => Token::Scalar(Value::Boolean(false)),
            _ if self.skip(b"null") => Token::Scalar(Value::NULL),
            Some(b'-' | b'+' | b'0'..=b'9') => self.number("invalid number"),
            Some(b'i' | b'I' | b'n' | b'N') => self.number("invalid token"),
            Some(_) => Token::Invalid("invalid token"),
        })
    }

    /// Reads what C's `strtod` would, which is more than JSON allows.
    fn number(&mut self, otherwise: &'static str) -> Token {
        let rest = self.rest();
        let sign = usize::from(matches!(rest, [b'-' | b'+', ..]));
        let unsigned = &rest[sign..];
        let is_json = !rest.starts_with(b"+")
            && matches!(unsigned, [b'0'..=b'9', ..])
            && !matches!(unsigned, [b'0', b'0'..=b'9' | b'x' | b'X', ..]);
        let text = &rest[..sign + number_length(unsigned)];
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        match number.or_else(|| resp::parse_double(text)) {
            Some(number) if is_json || self.settings.decode_invalid_numbers => {
                self.at += text.len();
                Token::Scalar(Value::Number(number))
            }
            _ => Token::Invalid(otherwise),
        }
    }

    fn string(&mut self) -> Result<Vec<u8>, &'static str> {
        let mut text = Vec::new();
        self.at += 1;
        loop {
            let rest = self.rest();
            let plain = memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len());
            text.extend_from_slice(&rest[..plain]);
            self.at += plain;
            match self.rest() {
                [b'"', ..] => break,
                [b'\\', b'u', ..] => {
                    let (character, length) =
                        unicode_escape(self.rest()).ok_or("invalid unicode escape code")?;
                    text.extend(character.encode_utf8(&mut [0; 4]).bytes());
                    self.at += length;
                }
                [b'\\', escaped @ ..] => {
                    let index = b"\"\\/bfnrt".iter().position(|it| Some(it) == escaped.first());
                    text.push(b"\"\\/\x08\x0c\n\r\t"[index.ok_or("invalid escape code")?]);
                    self.at += 2;
                }
                _ => return Err("unexpected end of string"),
            }
        }
        self.at += 1;
        Ok(text)
    }

    fn skip(&mut self, word: &[u8]) -> bool {
        let found = self.rest().starts_with(word);
        self.at += if found { word.len() } else { 0 };
        found
    }

    fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }
}

/// How much of `text` could be a number without a sign.
fn number_length(text: &[u8]) -> usize {
    let starts_with = |word: &&str| {
        text.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()))
    };
    let digits_from =
        |at: usize| at + text[at..].iter().take_while(|it| it.is_ascii_digit()).count();
    if let Some(word) = ["infinity", "inf", "nan"].into_iter().find(starts_with) {
        return word.len();
    }
    if starts_with(&"0x") && text.get(2).is_some_and(u8::is_ascii_hexdigit) {
        return 2 + text[2..].iter().take_while(|it| it.is_ascii_hexdigit()).count();
    }
    let whole = digits_from(0);
    let end = if text.get(whole) == Some(&b'.') { digits_from(whole + 1) } else { whole };
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits_from(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits_from(end + 2),
        _ => end,
    }
}

/// The character that one `\uXXXX` or a surrogate pair stands for, and the length of that.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, it| Some(unit << 4 | char::from(*it).to_digit(16)? as u16))
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((character, 6 * character.len_utf16()))
}
