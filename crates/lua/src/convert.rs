//! Redis's conversions between Lua values and the protocol's.

use mlua::{Lua, MultiValue, Table, Value};
use resp::{DoubleText, Protocol, Reply, Token};
use smallvec::SmallVec;

use crate::error::Error;
use crate::host::Host;
use crate::limits::MAX_DEPTH;
use crate::native::{descend, number};
use crate::session::Session;

/// Up to this size, a whole number is passed to a command with all its digits.
const MAX_PLAIN_INTEGER: f64 = (1u64 << 62) as f64;

/// A command's words: either in a table before their count, or one by one after it.
type Words = (Option<Table>, usize, MultiValue);

/// Connects a running script to its host.
pub(crate) struct Bridge<'a, H: Host> {
    session: &'a Session,
    host: &'a mut H,
    /// The host's error, if that is what stopped the script.
    pub host_error: Option<H::Error>,
}

impl<'a, H: Host> Bridge<'a, H> {
    pub fn new(session: &'a Session, host: &'a mut H) -> Self {
        Self { session, host, host_error: None }
    }

    /// Runs a command. Returns its reply, and whether that is an error.
    pub fn call(
        &mut self,
        lua: &Lua,
        (packed, count, unpacked): Words,
    ) -> mlua::Result<(Value, bool)> {
        let session = self.session;
        session.check()?;
        let mut reply = Reply::new(session.protocol.get());
        let (mut text, mut ends) =
            (Vec::with_capacity(256), SmallVec::<[usize; 16]>::from_elem(0, 1));
        let packed = packed.iter().flat_map(|words| (1..=count).map(|at| words.raw_get(at)));
        for word in packed.chain(unpacked.into_iter().map(Ok)) {
            if append_word(session, &mut text, &word?)? {
                ends.push(text.len());
            }
        }
        let words: SmallVec<[&[u8]; 16]> = ends.windows(2).map(|it| &text[it[0]..it[1]]).collect();
        if count == 0 {
            reply.error("ERR Please specify at least one argument for this redis lib call");
        } else if words.len() < count {
            reply.error("ERR Lua redis lib command arguments must be strings or integers");
        } else {
            self.host.call(&words, &mut reply).map_err(|error| self.stop(error))?;
        }
        let mut encoded = reply.as_bytes();
        let failed = encoded.starts_with(b"-");
        Ok((to_lua(lua, &mut encoded)?, failed))
    }

    /// Writes what a script returned.
    pub fn write_reply(&mut self, value: &Value, reply: &mut Reply) -> mlua::Result<()> {
        Writer { bridge: self, reply }.value(value, 0)
    }

    /// Stops the script with the host's error, unless something else has stopped it already.
    fn stop(&mut self, error: H::Error) -> mlua::Error {
        if !self.session.is_stopped() {
            self.host_error = Some(error);
        }
        self.session.stop(Error::new("ERR the host stopped the script"))
    }
}

/// False if `value` cannot be a word of a command.
fn append_word(session: &Session, text: &mut Vec<u8>, value: &Value) -> mlua::Result<bool> {
    match (value, number(value)) {
        (Value::String(string), _) => session.append(text, &string.as_bytes())?,
        (_, Some(whole)) if whole.fract() == 0.0 && whole.abs() <= MAX_PLAIN_INTEGER => {
            text.extend(itoa::Buffer::new().format(whole as i64).bytes());
        }
        (_, Some(number)) => text.extend(DoubleText::new(number).as_ref()),
        (_, None) => return Ok(false),
    }
    Ok(true)
}

/// Takes one reply off `encoded`.
fn to_lua(lua: &Lua, encoded: &mut &[u8]) -> mlua::Result<Value> {
    let string = |bytes: &[u8]| lua.create_string(bytes).map(Value::String);
    let tagged = |tag: &str, value: Value| lua.create_table_from([(tag, value)]).map(Value::Table);
    match Token::take(encoded).map_err(mlua::Error::external)? {
        Token::Bulk(bytes) => string(bytes),
        Token::Integer(integer) => Ok(Value::Number(integer as f64)),
        Token::Boolean(boolean) => Ok(Value::Boolean(boolean)),
        Token::NullBulk | Token::NullArray => Ok(Value::Boolean(false)),
        Token::Null => Ok(Value::Nil),
        Token::Simple(text) => tagged("ok", string(text)?),
        Token::Error(text) => tagged("err", string(text)?),
        Token::Double(text) => {
            tagged("double", Value::Number(resp::parse_double(text).unwrap_or(f64::NAN)))
        }
        Token::Verbatim(text) => {
            let [format, text] = [text.get(..3), text.get(4..)].map(Option::unwrap_or_default);
            let parts = [("format", string(format)?), ("string", string(text)?)];
            tagged("verbatim_string", Value::Table(lua.create_table_from(parts)?))
        }
        Token::Map(len) => {
            let map = lua.create_table()?;
            for _ in 0..len {
                map.raw_set(to_lua(lua, encoded)?, to_lua(lua, encoded)?)?;
            }
            tagged("map", Value::Table(map))
        }
        Token::Set(len) => {
            let set = lua.create_table()?;
            for _ in 0..len {
                set.raw_set(to_lua(lua, encoded)?, true)?;
            }
            tagged("set", Value::Table(set))
        }
        Token::Array(len) | Token::Push(len) => {
            let array = lua.create_table_with_capacity(len, 0)?;
            for index in 1..=len {
                array.raw_seti(index, to_lua(lua, encoded)?)?;
            }
            Ok(Value::Table(array))
        }
    }
}

/// Writes a Lua value as a reply. It never calls a metamethod, so no more of the script runs.
struct Writer<'w, 'a, H: Host> {
    bridge: &'w mut Bridge<'a, H>,
    reply: &'w mut Reply,
}

impl<H: Host> Writer<'_, '_, H> {
    fn value(&mut self, value: &Value, depth: usize) -> mlua::Result<()> {
        self.bridge.session.spend(16)?;
        self.bridge.host.check_output(self.reply).map_err(|error| self.bridge.stop(error))?;
        match (value, number(value)) {
            (_, Some(number)) => self.reply.integer(truncate(number)),
            (Value::String(string), _) => self.reply.bulk(string.as_bytes()),
            (Value::Boolean(boolean), _)
                if self.bridge.session.protocol.get() == Protocol::Resp3 =>
            {
                self.reply.boolean(*boolean);
            }
            (Value::Boolean(true), _) => self.reply.integer(1),
            (Value::Table(_), _) if depth == MAX_DEPTH => {
                self.reply.error("ERR reached lua stack limit");
            }
            (Value::Table(table), _) => descend(|| self.table(table, depth + 1))?,
            _ => self.reply.null(),
        }
        Ok(())
    }

    fn table(&mut self, table: &Table, depth: usize) -> mlua::Result<()> {
        if let Value::String(message) = table.raw_get("err")? {
            self.reply.error(message.as_bytes());
        } else if let Value::String(status) = table.raw_get("ok")? {
            self.reply.simple(status.as_bytes());
        } else if let Some(double) = number(&table.raw_get("double")?) {
            self.reply.double(double);
        } else if let Value::String(digits) = table.raw_get("big_number")? {
            self.reply.big_number(digits.as_bytes());
        } else if let Value::Table(verbatim) = table.raw_get("verbatim_string")?
            && let Value::String(format) = verbatim.raw_get("format")?
            && let Value::String(text) = verbatim.raw_get("string")?
        {
            let format = std::array::from_fn(|at| format.as_bytes().get(at).map_or(b' ', |it| *it));
            self.reply.verbatim_as(format, text.as_bytes());
        } else if let Value::Table(map) = table.raw_get("map")? {
            self.reply.map(map.pairs::<Value, Value>().count());
            for pair in map.pairs() {
                let (key, value) = pair?;
                self.value(&key, depth)?;
                self.value(&value, depth)?;
            }
        } else if let Value::Table(set) = table.raw_get("set")? {
            self.reply.set(set.pairs::<Value, Value>().count());
            for pair in set.pairs::<Value, Value>() {
                self.value(&pair?.0, depth)?;
            }
        } else {
            self.reply.array(table.sequence_values::<Value>().count());
            for item in table.sequence_values() {
                self.value(&item?, depth)?;
            }
        }
        Ok(())
    }
}

/// As Redis does on x86, where whatever does not fit becomes the lowest integer.
fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}
