//! Functions that are written in Rust and called from Lua.
//!
//! Their arguments come packed in a table, since a script can pass more of them than mlua can hold
//! at once. They fail with the words that Lua's own library would use.

use std::fmt::Display;
use std::rc::Rc;

use mlua::{ChunkMode, Function, IntoLuaMulti, Lua, MultiValue, Table, Value};

use crate::exceptions;
use crate::session::Session;

pub(crate) type Returned = mlua::Result<MultiValue>;
pub(crate) type Library = &'static [(&'static str, fn(&Call) -> Returned)];

/// One call to such a function. Arguments are counted from 1.
pub(crate) struct Call<'a> {
    pub lua: &'a Lua,
    pub session: &'a Session,
    pub count: usize,
    name: &'static str,
    arguments: Table,
}

pub(crate) fn expose(lua: &Lua, session: &Rc<Session>, library: Library) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    for &(name, function) in library {
        let session = session.clone();
        let exposed = move |lua: &Lua, (arguments, count)| {
            function(&Call { lua, session: &session, count, name, arguments })
                .map_err(|error| exceptions::with_position(lua, &session, error))
        };
        table.set(name, lua.create_function(exposed)?)?;
    }
    Ok(table)
}

impl Call<'_> {
    pub fn value(&self, position: usize) -> mlua::Result<Value> {
        self.arguments.raw_get(position)
    }

    /// A string, or a number as one.
    pub fn string(&self, position: usize) -> mlua::Result<mlua::String> {
        let string = self.lua.coerce_string(self.value(position)?)?;
        string.ok_or_else(|| self.expected("string", position))
    }

    /// A number, or a string that spells one.
    pub fn number(&self, position: usize) -> mlua::Result<f64> {
        let number = self.lua.coerce_number(self.value(position)?)?;
        number.ok_or_else(|| self.expected("number", position))
    }

    pub fn integer(&self, position: usize) -> mlua::Result<i64> {
        self.number(position).map(|number| number as i64)
    }

    pub fn integer_or(&self, position: usize, default: i64) -> mlua::Result<i64> {
        if self.value(position)?.is_nil() { Ok(default) } else { self.integer(position) }
    }

    pub fn is_true(&self, position: usize) -> mlua::Result<bool> {
        self.arguments.raw_get(position)
    }

    pub fn returns(&self, values: impl IntoLuaMulti) -> Returned {
        values.into_lua_multi(self.lua)
    }

    pub fn returns_bytes(&self, bytes: impl AsRef<[u8]>) -> Returned {
        self.returns(self.lua.create_string(bytes)?)
    }

    pub fn bad_argument(&self, position: usize, why: impl Display) -> mlua::Error {
        mlua::Error::runtime(format!("bad argument #{position} to '{}' ({why})", self.name))
    }

    fn expected(&self, wanted: &str, position: usize) -> mlua::Error {
        let found = match self.value(position) {
            Ok(Value::LightUserData(_)) => "userdata",
            Ok(value) if position <= self.count => value.type_name(),
            _ => "no value",
        };
        self.bad_argument(position, format_args!("{wanted} expected, got {found}"))
    }
}

/// Lua 5.1 has one kind of number, which mlua presents as two.
pub(crate) fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Integer(integer) => Some(integer as f64),
        Value::Number(number) => Some(number),
        _ => None,
    }
}

/// Compiles source text. Bytecode is refused, since Lua trusts it not to corrupt memory.
pub(crate) fn load(lua: &Lua, code: &[u8], name: &str, globals: Table) -> mlua::Result<Function> {
    lua.load(code).set_name(name).set_mode(ChunkMode::Text).set_environment(globals).into_function()
}

/// Takes one step down into nested tables, on a new stack if the thread's is nearly used up.
pub(crate) fn descend<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, step)
}
