//! Gives errors the forms that they have in Redis.
//!
//! An error raised in Rust travels through Lua as an opaque value. Everything that can catch one
//! passes it through [`catcher`], so a script sees only strings and tables.

use std::fmt;
use std::rc::Rc;

use mlua::{Function, Lua, Value};

use crate::error::Error;
use crate::session::Session;

pub(crate) const SANDBOX_CHUNK: &str = "@sandbox";

/// What Lua raises when its allocator refuses.
const NO_MEMORY: &str = "not enough memory";

/// How far up the stack to look for the script.
const MAX_FRAMES: usize = 32;

/// An error from the `redis` table. It starts with its code, and names no line.
#[derive(Debug)]
pub(crate) struct ApiError(pub &'static str);

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for ApiError {}

impl From<ApiError> for mlua::Error {
    fn from(error: ApiError) -> Self {
        Self::external(error)
    }
}

/// A Lua function from an error to what the script should see, and whether it must stop instead.
pub(crate) fn catcher(lua: &Lua, session: &Rc<Session>) -> mlua::Result<Function> {
    let session = session.clone();
    lua.create_function(move |lua, error: Value| {
        session.error_line.set(script_line(lua, &session));
        Ok((translate(lua, &session, error)?, session.is_stopped()))
    })
}

fn translate(lua: &Lua, session: &Session, error: Value) -> mlua::Result<Value> {
    let message = match &error {
        Value::String(message) => message.as_bytes().to_vec(),
        Value::Error(error) => match root_cause(error) {
            mlua::Error::RuntimeError(message) => message.clone().into(),
            mlua::Error::MemoryError(_) => NO_MEMORY.into(),
            other => return lua.create_table_from([("err", other.to_string())]).map(Value::Table),
        },
        _ => return Ok(error),
    };
    if message == NO_MEMORY.as_bytes() {
        session.stop(Error::out_of_memory());
        return Ok(Value::Nil);
    }
    // The sandbox's lines mean nothing to the script's author.
    let message = match message.strip_prefix(b"sandbox:") {
        Some(rest) => {
            let text = rest.splitn(2, |&byte| byte == b' ').last().unwrap_or_default();
            [position(session, session.error_line.get()).as_bytes(), text].concat()
        }
        None => message,
    };
    lua.create_string(message).map(Value::String)
}

/// The reply for an error that the script called `name` did not catch.
pub(crate) fn report(
    lua: &Lua,
    session: &Session,
    error: Value,
    name: &str,
) -> mlua::Result<Vec<u8>> {
    let mut message = message(lua, session, error)?;
    let line = session.error_line.get().map_or("?".to_owned(), |line| line.to_string());
    message.extend(format!(" script: {name}, on {}:{line}.", session.origin.get().chunk()).bytes());
    Ok(message)
}

/// An error's text, which starts with its code.
pub(crate) fn message(lua: &Lua, session: &Session, error: Value) -> mlua::Result<Vec<u8>> {
    let text =
        |value| Ok::<_, mlua::Error>(lua.coerce_string(value)?.map(|it| it.as_bytes().to_vec()));
    Ok(match translate(lua, session, error)? {
        Value::Table(table) => text(table.raw_get("err")?)?.unwrap_or("ERR unknown error".into()),
        Value::Boolean(boolean) => format!("ERR {boolean}").into(),
        other => {
            let kind = other.type_name();
            [b"ERR ".to_vec(), text(other)?.unwrap_or(kind.into())].concat()
        }
    })
}

/// Starts a library's error with the line that called it, as Lua's own library does.
pub(crate) fn with_position(lua: &Lua, session: &Session, error: mlua::Error) -> mlua::Error {
    // Level 1 packs the arguments. If level 2 is `pcall` itself, there is no calling line.
    let from_pcall = lua.inspect_stack(2, |frame| frame.source().what == "C") == Some(true);
    match error {
        mlua::Error::RuntimeError(message) if !from_pcall => {
            mlua::Error::RuntimeError(position(session, script_line(lua, session)) + &message)
        }
        other => other,
    }
}

pub(crate) fn not_compiled(what: &str, error: mlua::Error) -> Error {
    let message = match error {
        mlua::Error::SyntaxError { message, .. } => message,
        other => other.to_string(),
    };
    Error::new(format!("ERR Error compiling {what}: {message}"))
}

/// For a failure of the interpreter, rather than of the script.
pub(crate) fn internal(error: mlua::Error) -> Error {
    match root_cause(&error) {
        mlua::Error::MemoryError(_) => Error::out_of_memory(),
        other => Error::new(format!("ERR the script could not run, and changed nothing: {other}")),
    }
}

/// The line that the script is on. A tail call, as in `return redis.call(…)`, erases its frame.
fn script_line(lua: &Lua, session: &Session) -> Option<usize> {
    let origin = session.origin.get();
    let line = |level| {
        lua.inspect_stack(level, |frame| {
            frame
                .current_line()
                .filter(|_| frame.source().source.as_deref() == Some(origin.chunk()))
        })
    };
    (1..MAX_FRAMES).map_while(line).flatten().next().or(origin.only_return_line)
}

fn position(session: &Session, line: Option<usize>) -> String {
    let chunk = session.origin.get().chunk().trim_start_matches('@');
    line.map(|line| format!("{chunk}:{line}: ")).unwrap_or_default()
}

fn root_cause(mut error: &mlua::Error) -> &mlua::Error {
    while let mlua::Error::CallbackError { cause, .. } = error {
        error = cause;
    }
    error
}
