//! From Lua values to JSON.

use mlua::{Table, Value};

use super::ARRAY_MARK;
use crate::json_settings::JsonSettings;
use crate::libraries::fail;
use crate::limits::MAX_DEPTH;
use crate::native::{Call, Returned, descend, number};
use crate::session::Session;

pub(super) fn encode(call: &Call) -> Returned {
    let session = call.session;
    let mut encoder = Encoder { session, settings: session.json.get(), output: Vec::new() };
    encoder.value(&call.value(1)?, 0)?;
    call.returns_bytes(encoder.output)
}

struct Encoder<'a> {
    session: &'a Session,
    settings: JsonSettings,
    output: Vec<u8>,
}

impl Encoder<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        match (value, number(value)) {
            (_, Some(number)) => self.number(number),
            (Value::String(string), _) => self.string(&string.as_bytes()),
            (Value::Table(table), _) => descend(|| self.table(table, depth + 1)),
            (Value::Boolean(boolean), _) => self.put(if *boolean { "true" } else { "false" }),
            _ if value.is_nil() || value.is_null() => self.put("null"),
            _ => fail(format_args!("Cannot serialise {}: type not supported", value.type_name())),
        }
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        if depth > self.settings.encode_depth.min(MAX_DEPTH) {
            return fail(format_args!("Cannot serialise, excessive nesting ({depth})"));
        }
        let Some(length) = self.array_length(table)? else { return self.object(table, depth) };
        self.put("[")?;
        for index in 1..=length {
            self.put(if index > 1 { "," } else { "" })?;
            self.value(&table.raw_get(index)?, depth)?;
        }
        self.put("]")
    }

    /// `None` if the table is an object, which an empty one is.
    fn array_length(&self, table: &Table) -> mlua::Result<Option<usize>> {
        if table.metatable().map(|it| it.raw_get(ARRAY_MARK)).transpose()? == Some(true) {
            return Ok(Some(table.raw_len()));
        }
        let (mut length, mut items) = (0, 0usize);
        for pair in table.pairs::<Value, Value>() {
            self.session.spend(16)?;
            match number(&pair?.0) {
                Some(key) if key >= 1.0 && key.fract() == 0.0 => length = length.max(key as usize),
                _ => return Ok(None),
            }
            items += 1;
        }
        let JsonSettings { sparse_as_object, sparse_ratio, sparse_safe, .. } = self.settings;
        let too_sparse = sparse_ratio > 0 && length > sparse_safe.max(items * sparse_ratio);
        if too_sparse && !sparse_as_object {
            return fail("Cannot serialise table: excessively sparse array");
        }
        Ok((length > 0 && !too_sparse).then_some(length))
    }

    fn object(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        self.put("{")?;
        for (index, pair) in table.pairs::<Value, Value>().enumerate() {
            let (key, value) = pair?;
            self.put(if index > 0 { "," } else { "" })?;
            if let Value::String(key) = &key {
                self.string(&key.as_bytes())?;
            } else if let Some(key) = number(&key) {
                self.put("\"")?;
                self.number(key)?;
                self.put("\"")?;
            } else {
                let kind = key.type_name();
                return fail(format_args!(
                    "Cannot serialise {kind}: table key must be a number or string"
                ));
            }
            self.put(":")?;
            self.value(&value, depth)?;
        }
        self.put("}")
    }

    fn number(&mut self, number: f64) -> mlua::Result<()> {
        match self.settings {
            JsonSettings { precision, .. } if number.is_finite() => {
                self.put(general(number, precision))
            }
            JsonSettings { invalid_numbers_as_null: true, .. } => self.put("null"),
            JsonSettings { encode_invalid_numbers: true, .. } => {
                self.put(number.to_string().to_lowercase())
            }
            _ => fail("Cannot serialise number: must not be NaN or Inf"),
        }
    }

    fn string(&mut self, text: &[u8]) -> mlua::Result<()> {
        let is_special = |byte: &u8| byte.is_ascii_control() || b"\"\\/".contains(byte);
        self.put("\"")?;
        for piece in text.split_inclusive(is_special) {
            let Some((last, plain)) = piece.split_last().filter(|(last, _)| is_special(last))
            else {
                self.put(piece)?;
                continue;
            };
            self.put(plain)?;
            match b"\"\\/\x08\x0c\n\r\t".iter().position(|byte| byte == last) {
                Some(index) => self.put([b'\\', b"\"\\/bfnrt"[index]])?,
                None => self.put(format!("\\u{last:04x}"))?,
            }
        }
        self.put("\"")
    }

    fn put(&mut self, text: impl AsRef<[u8]>) -> mlua::Result<()> {
        self.session.append(&mut self.output, text.as_ref())
    }
}

/// As C's `%.*g` prints it.
fn general(number: f64, precision: usize) -> String {
    fn trimmed(digits: &str) -> &str {
        if digits.contains('.') {
            digits.trim_end_matches('0').trim_end_matches('.')
        } else {
            digits
        }
    }
    let scientific = format!("{number:.*e}", precision - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: isize = exponent.parse().unwrap_or_default();
    match (precision - 1).checked_add_signed(-exponent) {
        Some(decimals) if exponent >= -4 => trimmed(&format!("{number:.decimals$}")).to_owned(),
        _ => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}
