//! The Lua interpreter. Each thread has one, and uses it for script after script, so
//! `sandbox.lua` lets none of them change anything that the next could see.

mod convert;
mod errors;
mod native;
mod session;

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use mlua::{
    ChunkMode, Function, HookTriggers, Lua, LuaOptions, RegistryKey, StdLib, Table, Value, VmState,
};
use resp::Reply;

pub(super) use self::errors::ApiError;
pub(super) use self::native::{Call, Library, Returned, number};
pub(super) use self::session::Session;
use super::host::Host;
use super::libraries;
use super::script::{self, Digest, Shebang};
use crate::limits::MAX_SCRIPT_MEMORY_BYTES;
use crate::{Error, Result};

/// Few, since one instruction can copy or compare a very long string.
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 200;

/// An interpreter that has grown past either of these is dropped, with its compiled scripts.
const MAX_COMPILED_SCRIPTS: usize = 1000;
const MAX_IDLE_BYTES: usize = 32 << 20;

/// How deeply tables may nest in a reply, in JSON or in MessagePack.
pub(super) const MAX_DEPTH: usize = 1000;

/// The most Lua values that Rust holds at once: a few for each level of nesting. mlua keeps them
/// on a Lua stack, which has room for 8000.
pub(super) const MAX_HELD_VALUES: usize = 6000;

thread_local! {
    static IDLE: Cell<Option<Interpreter>> = const { Cell::new(None) };
}

pub(super) struct Inputs<'a> {
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
}

pub(super) struct Compiled {
    pub shebang: Option<Shebang>,
    digest: Digest,
    function: RegistryKey,
    only_return_line: Option<usize>,
}

pub(super) struct Interpreter {
    compiled: HashMap<Digest, Rc<Compiled>>,
    session: Rc<Session>,
    /// What scripts see as their globals.
    environment: Table,
    launcher: Function,
    /// A script was stopped, at any point in Lua or in a library.
    spoiled: bool,
    lua: Lua,
}

impl Interpreter {
    /// Lends this thread's interpreter. If `work` panics, the next call gets a new one.
    pub(super) fn with<T>(work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut this = IDLE.take().map_or_else(Self::new, Ok).map_err(errors::internal)?;
        let outcome = work(&mut this);
        let is_small =
            this.compiled.len() <= MAX_COMPILED_SCRIPTS && this.lua.used_memory() <= MAX_IDLE_BYTES;
        IDLE.set((is_small && !this.spoiled).then_some(this));
        outcome
    }

    fn new() -> mlua::Result<Self> {
        let standard = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
        let lua = Lua::new_with(standard, LuaOptions::new())?;
        // Grows mlua's stack now. If the memory limit refused that later, Lua would abort.
        drop((0..MAX_HELD_VALUES).map(|_| lua.create_string("")).collect::<Vec<_>>());

        let session = Rc::<Session>::default();
        let natives = lua.create_table()?;
        for (name, library) in libraries::ALL {
            natives.set(*name, native::expose(&lua, &session, library)?)?;
        }
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name(errors::SANDBOX_CHUNK);
        let (environment, launcher) =
            sandbox.call((natives, errors::catcher(&lua, &session)?, Value::NULL))?;

        let watched = session.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS);
        lua.set_global_hook(triggers, move |_, _| watched.check().map(|()| VmState::Continue))?;
        let compiled = HashMap::default();
        Ok(Self { compiled, session, environment, launcher, spoiled: false, lua })
    }

    /// `source` is called only if this thread has not compiled the script before.
    pub(super) fn compile<S: AsRef<[u8]>>(
        &mut self,
        digest: Digest,
        source: impl FnOnce() -> Result<S>,
    ) -> Result<Rc<Compiled>> {
        if let Some(compiled) = self.compiled.get(&digest) {
            return Ok(compiled.clone());
        }
        let source = source()?;
        let (shebang, code) = script::split(source.as_ref())?;
        let function = load(&self.lua, code, errors::SCRIPT_CHUNK, self.environment.clone())
            .and_then(|function| self.lua.create_registry_value(function))
            .map_err(errors::not_compiled)?;
        let only_return_line = script::only_return_line(code);
        let compiled = Rc::new(Compiled { shebang, digest, function, only_return_line });
        self.compiled.insert(digest, compiled.clone());
        Ok(compiled)
    }

    /// A script's own error is its reply, and its effects stand. `Err` means that it was stopped.
    pub(super) fn run(
        &mut self,
        script: &Compiled,
        inputs: Inputs,
        mut host: Host,
        reply: &mut Reply,
    ) -> Result<()> {
        self.session.begin(
            host.leash(),
            host.random(),
            host.rights().clone(),
            script.only_return_line,
        );
        let answered = self.launch(script, inputs, &mut host).and_then(|outcome| match outcome {
            Ok(value) => convert::write_reply(&value, &self.session, &host, reply),
            Err(error) => errors::report(&self.lua, &self.session, error, script.digest)
                .map(|message| reply.error(message)),
        });
        let stop = self.session.end().or_else(|| answered.err().map(errors::internal));
        let outcome = stop.map_or_else(|| host.check_output(reply), Err);
        if outcome.is_err() {
            self.spoiled = true;
            host.stop();
        }
        outcome
    }

    /// What the script returned, or what it raised.
    fn launch(
        &self,
        script: &Compiled,
        inputs: Inputs,
        host: &mut Host,
    ) -> mlua::Result<std::result::Result<Value, Value>> {
        let (lua, session) = (&self.lua, &*self.session);
        let function: Function = lua.registry_value(&script.function)?;
        let (keys, arguments) = (strings(lua, inputs.keys)?, strings(lua, inputs.arguments)?);
        let (succeeded, value): (bool, Value) = lua.scope(|scope| {
            let call = scope.create_function_mut(|lua, (words, count)| {
                convert::call(lua, session, host, &words, count)
            })?;
            lua.set_memory_limit(lua.used_memory() + MAX_SCRIPT_MEMORY_BYTES)?;
            let outcome = self.launcher.call((function, keys, arguments, call));
            lua.set_memory_limit(0)?;
            outcome
        })?;
        Ok(if succeeded { Ok(value) } else { Err(value) })
    }
}

/// Compiles source text. Bytecode is refused, since Lua trusts it not to corrupt memory.
pub(super) fn load(lua: &Lua, code: &[u8], name: &str, globals: Table) -> mlua::Result<Function> {
    lua.load(code).set_name(name).set_mode(ChunkMode::Text).set_environment(globals).into_function()
}

/// Takes one step down into nested tables, on a new stack if the thread's is nearly used up.
pub(super) fn descend<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 2 << 20, step)
}

fn strings(lua: &Lua, words: &[&[u8]]) -> mlua::Result<Table> {
    let table = lua.create_table_with_capacity(words.len(), 0)?;
    for (word, index) in words.iter().zip(1..) {
        table.raw_seti(index, lua.create_string(word)?)?;
    }
    Ok(table)
}

fn out_of_memory() -> Error {
    let limit = MAX_SCRIPT_MEMORY_BYTES >> 20;
    Error::new(format!("ERR the script used more than {limit} MiB of memory; it changed nothing"))
}
