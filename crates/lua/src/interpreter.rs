//! The Lua interpreter. Each thread has one, and uses it for script after script, so
//! `sandbox.lua` lets none of them change anything that the next could see.

use std::cell::Cell;
use std::rc::Rc;

use foldhash::HashMap;
use mlua::{Function, HookTriggers, Lua, LuaOptions, RegistryKey, StdLib, Table, Value, VmState};
use resp::Reply;

use crate::convert::Bridge;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::limits::MAX_HELD_VALUES;
use crate::native::{self, load};
use crate::script::{self, Digest, Shebang};
use crate::session::Session;
use crate::{exceptions, libraries};

/// The timeout is checked this often. It is low, since one instruction can copy or compare a very
/// long string.
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 200;

/// An interpreter that has grown past either of these is dropped, with its compiled scripts.
const MAX_COMPILED_SCRIPTS: usize = 1000;
const MAX_IDLE_BYTES: usize = 16 << 20;

thread_local! {
    static IDLE: Cell<Option<Interpreter>> = const { Cell::new(None) };
}

pub struct Inputs<'a> {
    pub keys: &'a [&'a [u8]],
    pub arguments: &'a [&'a [u8]],
}

pub struct Compiled {
    pub shebang: Option<Shebang>,
    digest: Digest,
    function: RegistryKey,
    only_return_line: Option<usize>,
}

pub struct Interpreter {
    compiled: HashMap<Digest, Rc<Compiled>>,
    session: Rc<Session>,
    /// What scripts see as their globals.
    environment: Table,
    launcher: Function,
    /// A script was stopped at an arbitrary point, so the interpreter is not used again.
    was_stopped: bool,
    lua: Lua,
}

impl Interpreter {
    /// Lends this thread's interpreter. If `work` panics, the next call gets a new one.
    pub fn with<T, E: From<Error>>(work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let mut this = IDLE.take().map_or_else(Self::new, Ok).map_err(exceptions::internal)?;
        let outcome = work(&mut this);
        let is_small =
            this.compiled.len() <= MAX_COMPILED_SCRIPTS && this.lua.used_memory() <= MAX_IDLE_BYTES;
        IDLE.set((is_small && !this.was_stopped).then_some(this));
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
        let sandbox = lua.load(include_str!("sandbox.lua")).set_name(exceptions::SANDBOX_CHUNK);
        let (environment, launcher) =
            sandbox.call((natives, exceptions::catcher(&lua, &session)?, Value::NULL))?;

        let watched = session.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS);
        lua.set_global_hook(triggers, move |_, _| watched.check().map(|()| VmState::Continue))?;
        let compiled = HashMap::default();
        Ok(Self { compiled, session, environment, launcher, was_stopped: false, lua })
    }

    /// `source` is called only if this thread has not compiled the script before.
    pub fn compile<S: AsRef<[u8]>, E: From<Error>>(
        &mut self,
        digest: Digest,
        source: impl FnOnce() -> Result<S, E>,
    ) -> Result<Rc<Compiled>, E> {
        if let Some(compiled) = self.compiled.get(&digest) {
            return Ok(compiled.clone());
        }
        let source = source()?;
        let (shebang, code) = script::split(source.as_ref())?;
        let function = load(&self.lua, code, exceptions::SCRIPT_CHUNK, self.environment.clone())
            .and_then(|function| self.lua.create_registry_value(function))
            .map_err(exceptions::not_compiled)?;
        let only_return_line = script::only_return_line(code);
        let compiled = Rc::new(Compiled { shebang, digest, function, only_return_line });
        self.compiled.insert(digest, compiled.clone());
        Ok(compiled)
    }

    /// A script's own error is its reply, and its effects stand. `Err` means that it was stopped.
    pub fn run<H: Host>(
        &mut self,
        script: &Compiled,
        inputs: Inputs,
        host: &mut H,
        reply: &mut Reply,
    ) -> Result<(), H::Error> {
        self.session.begin(host, script.only_return_line);
        let mut bridge = Bridge::new(&self.session, host);
        let answered = self.launch(script, inputs, &mut bridge).and_then(|outcome| match outcome {
            Ok(value) => bridge.write_reply(&value, reply),
            Err(error) => exceptions::report(&self.lua, &self.session, error, script.digest)
                .map(|message| reply.error(message)),
        });
        let stop = self.session.end().or_else(|| answered.err().map(exceptions::internal));
        let failure = bridge.host_error.or(stop.map(H::Error::from));
        let outcome = failure.map_or_else(|| host.check_output(reply), Err);
        self.was_stopped |= outcome.is_err();
        outcome
    }

    /// What the script returned, or what it raised.
    fn launch(
        &self,
        script: &Compiled,
        inputs: Inputs,
        bridge: &mut Bridge<impl Host>,
    ) -> mlua::Result<std::result::Result<Value, Value>> {
        let lua = &self.lua;
        let function: Function = lua.registry_value(&script.function)?;
        let (keys, arguments) = (strings(lua, inputs.keys)?, strings(lua, inputs.arguments)?);
        let (succeeded, value): (bool, Value) = lua.scope(|scope| {
            let call = scope.create_function_mut(|lua, words| bridge.call(lua, words))?;
            lua.set_memory_limit(lua.used_memory() + self.session.memory_limit.get())?;
            let outcome = self.launcher.call((function, keys, arguments, call));
            lua.set_memory_limit(0)?;
            outcome
        })?;
        Ok(if succeeded { Ok(value) } else { Err(value) })
    }
}

fn strings(lua: &Lua, words: &[&[u8]]) -> mlua::Result<Table> {
    let table = lua.create_table_with_capacity(words.len(), 0)?;
    for (word, index) in words.iter().zip(1..) {
        table.raw_seti(index, lua.create_string(word)?)?;
    }
    Ok(table)
}
