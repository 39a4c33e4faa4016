//! The `redis` table, less `call` and `pcall`.

use mlua::Value;
use resp::Protocol;

use crate::exceptions::ApiError;
use crate::native::{Call, Library, Returned};
use crate::script::Digest;

const MAX_LOGGED_BYTES: usize = 4096;
/// About what the time, the level and our own words add to a line of the log.
const LOG_PREFIX_BYTES: usize = 100;

pub(super) const LIBRARY: Library = &[
    ("acl_check_cmd", acl_check_cmd),
    ("error_reply", error_reply),
    ("log", log),
    ("set_repl", set_repl),
    ("setresp", setresp),
    ("sha1hex", sha1hex),
    ("status_reply", status_reply),
    // Effects are always what is replicated.
    ("replicate_commands", |call| call.returns(true)),
    // These do nothing outside Redis's debugger.
    ("breakpoint", |call| call.returns(false)),
    ("debug", |call| call.returns(())),
];

fn acl_check_cmd(call: &Call) -> Returned {
    if call.count == 0 {
        Err(ApiError("ERR Please specify at least one argument for this redis lib call"))?;
    }
    let strings = (1..=call.count).map(|position| Ok(call.string(position)?.as_bytes().to_vec()));
    let strings = strings.collect::<mlua::Result<Vec<_>>>()?;
    let words: Vec<&[u8]> = strings.iter().map(Vec::as_slice).collect();
    call.session.spend(words.iter().map(|word| word.len()).sum())?;
    let is_allowed = call.session.may_run(&words).map_err(ApiError)?;
    call.returns(is_allowed)
}

fn error_reply(call: &Call) -> Returned {
    let Some(text) = only_string(call)? else { return wrong_arguments(call) };
    let message = text.strip_prefix(b"-").unwrap_or(&text);
    let end = message.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    // The first of several words is the error's code.
    let code: &[u8] = if message.contains(&b' ') { b"" } else { b"ERR " };
    tagged(call, "err", &[code, &message[..end]].concat())
}

fn status_reply(call: &Call) -> Returned {
    only_string(call)?.map_or_else(|| wrong_arguments(call), |text| tagged(call, "ok", &text))
}

fn only_string(call: &Call) -> mlua::Result<Option<Vec<u8>>> {
    Ok(match call.value(1)? {
        Value::String(text) if call.count == 1 => Some(text.as_bytes().to_vec()),
        _ => None,
    })
}

fn wrong_arguments(call: &Call) -> Returned {
    tagged(call, "err", b"ERR wrong number or type of arguments")
}

fn tagged(call: &Call, tag: &str, text: &[u8]) -> Returned {
    call.returns(call.lua.create_table_from([(tag, call.lua.create_string(text)?)])?)
}

fn log(call: &Call) -> Returned {
    if call.count < 2 {
        Err(ApiError("ERR redis.log() requires two arguments or more."))?;
    }
    let level = call
        .integer(1)
        .map_err(|_| ApiError("ERR First argument must be a number (log level)."))?;
    let mut line = Vec::new();
    for word in (2..=call.count).filter_map(|position| call.string(position).ok()) {
        line.extend(b" ".iter().chain(&word.as_bytes()).take(MAX_LOGGED_BYTES - line.len()));
    }
    // Escaped, so that a script cannot forge a line of the log.
    let line = line.escape_ascii().to_string();
    let may_log = || call.session.may_log(LOG_PREFIX_BYTES + line.len());
    match level {
        0 | 1 if tracing::enabled!(tracing::Level::DEBUG) && may_log() => {
            tracing::debug!("a script says:{line}");
        }
        2 if may_log() => tracing::info!("a script says:{line}"),
        3 if may_log() => tracing::warn!("a script says:{line}"),
        0..=3 => {}
        _ => Err(ApiError("ERR Invalid log level."))?,
    }
    call.returns(())
}

/// Only checks its argument. Every write is replicated, since any node may become the leader.
fn set_repl(call: &Call) -> Returned {
    if call.count != 1 {
        Err(ApiError("ERR redis.set_repl() requires one argument."))?;
    }
    if !(0..=3).contains(&call.integer(1).unwrap_or(0)) {
        Err(ApiError(
            "ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        ))?;
    }
    call.returns(())
}

fn setresp(call: &Call) -> Returned {
    call.session.protocol.set(match (call.count, call.integer(1)) {
        (1, Ok(2)) => Protocol::Resp2,
        (1, Ok(3)) => Protocol::Resp3,
        (1, _) => Err(ApiError("ERR RESP version must be 2 or 3."))?,
        _ => Err(ApiError("ERR redis.setresp() requires one argument."))?,
    });
    call.returns(())
}

fn sha1hex(call: &Call) -> Returned {
    if call.count != 1 {
        Err(ApiError("ERR wrong number of arguments"))?;
    }
    let text = call.string(1).map(|text| text.as_bytes().to_vec()).unwrap_or_default();
    call.session.spend(text.len())?;
    call.returns_bytes(Digest::of(&text).as_bytes())
}
