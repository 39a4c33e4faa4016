//! `redis.register_function`.

use mlua::{Table, Value};

use crate::exceptions::ApiError;
use crate::native::{Call, Returned};
use crate::script::{BAD_NAME, FLAGS, is_name};

#[derive(Default)]
struct Arguments {
    name: Option<mlua::String>,
    callback: Option<mlua::Function>,
    description: Option<mlua::String>,
    flags: u32,
}

/// Adds a function to the table that is its first argument, as a list of its callback, its flags and
/// its description under its name.
pub(super) fn register(call: &Call) -> Returned {
    let Arguments { name, callback, description, flags } = match (call.count, call.value(2)?) {
        (2, Value::Table(named)) => Arguments::named(call, &named)?,
        (2, _) => Err(ApiError(
            "ERR calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        ))?,
        (3, name) => Arguments {
            name: text(
                call,
                name,
                "ERR first argument to redis.register_function must be a string",
            )?,
            callback: function(
                call.value(3)?,
                "ERR second argument to redis.register_function must be a function",
            )?,
            ..Arguments::default()
        },
        _ => Err(ApiError("ERR wrong number of arguments to redis.register_function"))?,
    };
    let name =
        name.ok_or(ApiError("ERR redis.register_function must get a function name argument"))?;
    let callback =
        callback.ok_or(ApiError("ERR redis.register_function must get a callback argument"))?;
    let registered: Table = call.lua.unpack(call.value(1)?)?;
    if !is_name(&name.as_bytes()) {
        Err(ApiError(BAD_NAME))?;
    } else if registered.contains_key(&name)? {
        Err(ApiError("ERR Function already exists in the library"))?;
    }
    let entry = call.lua.create_sequence_from([callback])?;
    entry.raw_push(flags)?;
    entry.raw_push(description)?;
    registered.raw_set(name, entry)?;
    call.returns(())
}

impl Arguments {
    fn named(call: &Call, table: &Table) -> mlua::Result<Self> {
        let mut arguments = Self::default();
        for pair in table.pairs::<Value, Value>() {
            let (key, value) = pair?;
            let key = call.lua.coerce_string(key)?.map(|key| key.as_bytes().to_ascii_lowercase());
            match key.as_deref().unwrap_or_default() {
                b"function_name" => {
                    let why = "ERR function_name argument given to redis.register_function must be a string";
                    arguments.name = text(call, value, why)?;
                }
                b"description" => {
                    let why = "ERR description argument given to redis.register_function must be a string";
                    arguments.description = text(call, value, why)?;
                }
                b"callback" => {
                    let why =
                        "ERR callback argument given to redis.register_function must be a function";
                    arguments.callback = function(value, why)?;
                }
                b"flags" => arguments.flags = flags(&value)?,
                _ => Err(ApiError("ERR unknown argument given to redis.register_function"))?,
            }
        }
        Ok(arguments)
    }
}

fn text(call: &Call, value: Value, otherwise: &'static str) -> mlua::Result<Option<mlua::String>> {
    Ok(Some(call.lua.coerce_string(value)?.ok_or(ApiError(otherwise))?))
}

fn function(value: Value, otherwise: &'static str) -> mlua::Result<Option<mlua::Function>> {
    Ok(Some(value.as_function().cloned().ok_or(ApiError(otherwise))?))
}

fn flags(value: &Value) -> mlua::Result<u32> {
    let names = value.as_table().ok_or(ApiError(
        "ERR flags argument to redis.register_function must be a table representing function flags",
    ))?;
    names.sequence_values::<Value>().try_fold(0, |flags, name| {
        let name = name?.as_string().map(|name| name.as_bytes().to_ascii_lowercase());
        let place = FLAGS.iter().position(|flag| Some(flag.as_bytes()) == name.as_deref());
        Ok(flags | 1 << place.ok_or(ApiError("ERR unknown flag given"))?)
    })
}
