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
use crate::script::{self, Digest, Origin, ScriptFlags};
use crate::session::Session;
use crate::{exceptions, libraries};

/// The timeout is checked this often. It is low, since one instruction can copy or compare a very
/// long string.
const INSTRUCTIONS_BETWEEN_CHECKS: u32 = 200;

/// A library may take this many instructions to load, which is about Redis's half second. It is not
/// a time, so a library that has loaded once loads on every thread of every node.
const MAX_LOADING_INSTRUCTIONS: u32 = 200_000_000;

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

/// A script, or a function of a library.
pub struct Compiled {
    /// A script's is its digest.
    pub name: String,
    /// `None` for a script that has no shebang.
    pub flags: Option<ScriptFlags>,
    pub description: Option<Vec<u8>>,
    function: RegistryKey,
    origin: Origin,
}

/// A library's functions, in the order of their names.
pub type Functions = Rc<[Compiled]>;

pub struct Interpreter {
    compiled: HashMap<Digest, Rc<Compiled>>,
    libraries: HashMap<Digest, Functions>,
    session: Rc<Session>,
    sandbox: Sandbox,
    /// A script was stopped at an arbitrary point, so the interpreter is not used again.
    was_stopped: bool,
    lua: Lua,
}

/// What `sandbox.lua` returns. An *environment* is what code sees as its globals.
struct Sandbox {
    environment: Table,
    run_script: Function,
    library_environment: Table,
    load_library: Function,
    run_function: Function,
}

impl Interpreter {
    /// Lends this thread's interpreter. If `work` panics, the next call gets a new one.
    pub fn with<T, E: From<Error>>(work: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let mut this = IDLE.take().map_or_else(Self::new, Ok).map_err(exceptions::internal)?;
        let outcome = work(&mut this);
        let is_small = this.compiled.len() + this.libraries.len() <= MAX_COMPILED_SCRIPTS
            && this.lua.used_memory() <= MAX_IDLE_BYTES;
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
        let (environment, run_script, library_environment, load_library, run_function) =
            sandbox.call((natives, exceptions::catcher(&lua, &session)?, Value::NULL))?;
        let sandbox =
            Sandbox { environment, run_script, library_environment, load_library, run_function };

        let watched = session.clone();
        let triggers = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_BETWEEN_CHECKS);
        lua.set_global_hook(triggers, move |_, _| watched.hook().map(|()| VmState::Continue))?;
        let (compiled, libraries) = Default::default();
        Ok(Self { compiled, libraries, session, sandbox, was_stopped: false, lua })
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
        let (flags, code) = script::split(source.as_ref())?;
        let origin = Origin::new(false, &script::return_lines(code));
        let function = load(&self.lua, code, origin.chunk(), self.sandbox.environment.clone())
            .and_then(|function| self.lua.create_registry_value(function))
            .map_err(|error| exceptions::not_compiled("script (new function)", error))?;
        let name = digest.to_string();
        let compiled = Rc::new(Compiled { name, flags, description: None, function, origin });
        self.compiled.insert(digest, compiled.clone());
        Ok(compiled)
    }

    /// A library that this thread has loaded.
    pub fn library(&self, digest: Digest) -> Option<Functions> {
        self.libraries.get(&digest).cloned()
    }

    /// Runs a library's code, which registers its functions and can call no command. The outer
    /// `Err` means that it was stopped, and the inner one that the library has a fault.
    pub fn load_library(
        &mut self,
        source: &[u8],
        host: &mut impl Host,
    ) -> Result<Result<Functions>> {
        let (code, origin) = (script::split_library(source)?.1, Origin::new(true, &[]));
        let environment = self.sandbox.library_environment.clone();
        let library = match load(&self.lua, code, origin.chunk(), environment) {
            Ok(library) => library,
            Err(error) => return Ok(Err(exceptions::not_compiled("function", error))),
        };
        self.session.begin(host, origin);
        self.session.hooks_left.set(Some(MAX_LOADING_INSTRUCTIONS / INSTRUCTIONS_BETWEEN_CHECKS));
        let loaded = self.within_memory(|| self.sandbox.load_library.call(library));
        let loaded = loaded.and_then(|outcome| match outcome {
            (true, Value::Table(registered)) => self.functions(&registered, code).map(Ok),
            (_, error) => exceptions::message(&self.lua, &self.session, error).map(Err),
        });
        let loaded = self.session.end().map_or_else(|| loaded.map_err(exceptions::internal), Err);
        self.was_stopped |= loaded.is_err();
        let functions = loaded?.map_err(|cause| Error::not_registered(&cause));
        self.libraries.extend(functions.iter().map(|it| (Digest::of(source), it.clone())));
        Ok(functions)
    }

    fn functions(&self, registered: &Table, code: &[u8]) -> mlua::Result<Functions> {
        let (returns, mut functions) = (script::return_lines(code), Vec::new());
        for pair in registered.pairs::<String, Table>() {
            let (name, entry) = pair?;
            let callback: Function = entry.raw_get(1)?;
            let (info, description) = (callback.info(), entry.raw_get::<Option<mlua::String>>(3)?);
            let own = returns.partition_point(|line| Some(*line) < info.line_defined)
                ..returns.partition_point(|line| Some(*line) <= info.last_line_defined);
            functions.push(Compiled {
                name,
                flags: Some(ScriptFlags(entry.raw_get(2)?)),
                description: description.map(|text| text.as_bytes().to_vec()),
                function: self.lua.create_registry_value(callback)?,
                origin: Origin::new(true, returns.get(own).unwrap_or_default()),
            });
        }
        functions.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(functions.into())
    }

    /// A script's own error is its reply, and its effects stand. `Err` means that it was stopped.
    pub fn run<H: Host>(
        &mut self,
        script: &Compiled,
        inputs: Inputs,
        host: &mut H,
        reply: &mut Reply,
    ) -> Result<(), H::Error> {
        self.session.begin(host, script.origin);
        let mut bridge = Bridge::new(&self.session, host);
        let answered = self.launch(script, inputs, &mut bridge).and_then(|outcome| match outcome {
            Ok(value) => bridge.write_reply(&value, reply),
            Err(error) => exceptions::report(&self.lua, &self.session, error, &script.name)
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
            let Sandbox { run_script, run_function, .. } = &self.sandbox;
            let run = if script.origin.is_function { run_function } else { run_script };
            self.within_memory(|| run.call((function, keys, arguments, call)))
        })?;
        Ok(if succeeded { Ok(value) } else { Err(value) })
    }

    fn within_memory<T>(&self, run: impl FnOnce() -> mlua::Result<T>) -> mlua::Result<T> {
        self.lua.set_memory_limit(self.lua.used_memory() + self.session.memory_limit.get())?;
        let outcome = run();
        self.lua.set_memory_limit(0)?;
        outcome
    }
}

fn strings(lua: &Lua, words: &[&[u8]]) -> mlua::Result<Table> {
    let table = lua.create_table_with_capacity(words.len(), 0)?;
    for (word, index) in words.iter().zip(1..) {
        table.raw_seti(index, lua.create_string(word)?)?;
    }
    Ok(table)
}
