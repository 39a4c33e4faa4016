//! `FCALL` and `FUNCTION`. The server declares `FUNCTION KILL`.

use indexmap::IndexMap;
use lua::{Functions, Interpreter, ScriptFlags};
use resp::{MAX_REQUEST_BYTES, Reply};
use store::Purpose;

use super::handlers::parse_inputs;
use super::host::{Mode, ScriptHost};
use super::libraries::{self, Function, Library};
use crate::command::args::{integer_or, is_keyword};
use crate::command::{Access, Args, Command, Compound, Context, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::glob;
use crate::types::payload::unreadable;
use crate::types::selection::Budget;

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "fcall",
        arity: -3,
        flags: Flags::ON_LEADER.union(Flags::NO_SCRIPT).union(Flags::SCRIPT),
        keys: Keys::Counted(2),
        access: Access::ReadWrite,
        syntax: "function numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a function as one command.",
        handler: Handler::Data(|ctx, args, reply| call(ctx, args, Mode::Write, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "fcall_ro",
        arity: -3,
        flags: Flags::READ.union(Flags::NO_SCRIPT).union(Flags::SCRIPT),
        keys: Keys::Counted(2),
        access: Access::Read,
        syntax: "function numkeys [key [key ...]] [arg [arg ...]]",
        summary: "Runs a function that has the no-writes flag.",
        handler: Handler::Data(|ctx, args, reply| call(ctx, args, Mode::Read, reply)),
        ..Command::DEFAULT
    },
    Command {
        name: "function",
        arity: -2,
        summary: "Manages the cluster's libraries of functions.",
        handler: Handler::Subcommands(SUBCOMMANDS),
        ..Command::DEFAULT
    },
];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "function|delete",
        arity: 3,
        flags: Flags::WRITE.union(Flags::NO_SCRIPT).union(Flags::EVERY_SHARD),
        syntax: "library-name",
        summary: "Deletes a library and its functions.",
        handler: Handler::Data(delete),
        ..Command::DEFAULT
    },
    Command {
        name: "function|dump",
        arity: 2,
        flags: Flags::NO_SCRIPT,
        summary: "Gives all libraries as a payload that raftmq or Redis can restore.",
        handler: Handler::Data(dump),
        ..Command::DEFAULT
    },
    Command {
        name: "function|flush",
        arity: -2,
        flags: Flags::WRITE.union(Flags::NO_SCRIPT).union(Flags::EVERY_SHARD),
        syntax: "[ASYNC | SYNC]",
        summary: "Deletes all libraries.",
        handler: Handler::Data(flush),
        ..Command::DEFAULT
    },
    Command { flags: Flags::NO_SCRIPT, ..Command::help("function|help") },
    Command {
        name: "function|list",
        arity: -2,
        flags: Flags::NO_SCRIPT,
        syntax: "[LIBRARYNAME pattern] [WITHCODE]",
        summary: "Describes the libraries and their functions.",
        handler: Handler::Data(list),
        ..Command::DEFAULT
    },
    Command {
        name: "function|load",
        arity: -3,
        flags: Flags::WRITE
            .union(Flags::ADDS_DATA)
            .union(Flags::NO_SCRIPT)
            .union(Flags::EVERY_SHARD),
        syntax: "[REPLACE] function-code",
        summary: "Adds a library, for the whole cluster and for good.",
        handler: Handler::Data(load),
        ..Command::DEFAULT
    },
    Command {
        name: "function|restore",
        arity: -3,
        flags: Flags::WRITE
            .union(Flags::ADDS_DATA)
            .union(Flags::NO_SCRIPT)
            .union(Flags::EVERY_SHARD),
        syntax: "serialized-value [FLUSH | APPEND | REPLACE]",
        summary: "Adds the libraries that FUNCTION DUMP gave: all of them, or none.",
        handler: Handler::Data(restore),
        ..Command::DEFAULT
    },
    Command {
        name: "function|stats",
        arity: 2,
        flags: Flags::ON_LEADER.union(Flags::NO_SCRIPT),
        summary: "Counts the libraries and the functions, once no function is writing.",
        handler: Handler::Data(stats),
        ..Command::DEFAULT
    },
];

fn call(ctx: &mut Context, mut args: Args, mode: Mode, reply: &mut Reply) -> Result<()> {
    let (name, not_found) = (args.take()?, || Error::new("ERR Function not found"));
    let place = libraries::place_of(&ctx.txn, name)?.ok_or_else(not_found)?;
    integer_or({ args }.take()?, "ERR Bad number of keys provided")?;
    let (inputs, digest) = (parse_inputs(args)?, place.digest()?);
    Interpreter::with(|interpreter| {
        let mut functions = interpreter.library(digest);
        if functions.is_none() {
            let source = libraries::source(&ctx.txn, &place.library)?;
            ScriptHost::new(Compound::begin(ctx, reply), Mode::Read).run(|host| {
                functions = Some(interpreter.load_library(&source, host)??);
                Ok(())
            })?;
        }
        // If it took more memory than a reader has, the run goes to the leader.
        let Some(functions) = functions else { return Ok(()) };
        let function =
            functions.iter().rfind(|it| is_keyword(name, &it.name)).ok_or_else(not_found)?;
        let mode = mode.with_flags(ctx, function.flags)?;
        ScriptHost::new(Compound::begin(ctx, reply), mode)
            .run(|host| interpreter.run(function, inputs, host, reply))
    })
}

fn load(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (source, options) = args.rest().split_last().ok_or_else(Error::syntax)?;
    if let Some(unknown) = options.iter().find(|option| !is_keyword(option, "REPLACE")) {
        return Err(Error::quoting("ERR Unknown option given: {}", &[unknown]));
    }
    check_format(ctx)?;
    let name = lua::split_library(source)?.0;
    if libraries::exists(&ctx.txn, name)? && options.is_empty() {
        if may_have_been_passed_on(ctx, name, source)? {
            reply.bulk(name);
            return Ok(());
        }
        return Err(Error::quoting("ERR Library '{}' already exists", &[name]));
    }
    let functions = compile(ctx, source, reply)?;
    libraries::remove(&mut ctx.txn, name)?;
    libraries::add(&mut ctx.txn, name, source, &functions)?;
    reply.bulk(name);
    Ok(())
}

/// A cluster's client sends a library to every shard, and the first has passed it on by then.
fn may_have_been_passed_on(ctx: &mut Context, name: &[u8], source: &[u8]) -> Result<bool> {
    Ok(ctx.is_sharded()?
        && libraries::exists(&ctx.txn, name)?
        && libraries::source(&ctx.txn, name)? == source)
}

fn check_format(ctx: &Context) -> Result<()> {
    if ctx.format.has_functions() { Ok(()) } else { Err(Error::needs_upgrade("functions need")) }
}

/// Runs a library's code, and returns the functions that it registers.
fn compile(ctx: &mut Context, source: &[u8], reply: &Reply) -> Result<Functions> {
    let mut functions = Ok(Default::default());
    ScriptHost::new(Compound::begin(ctx, reply), Mode::Read).run(|host| {
        functions = Interpreter::with(|interpreter| interpreter.load_library(source, host))?;
        Ok(())
    })?;
    let functions = functions?;
    if functions.is_empty() {
        Err(Error::new("ERR No functions registered"))
    } else {
        Ok(functions)
    }
}

fn dump(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let (mut sources, mut budget) = (Vec::new(), Budget::default());
    for library in libraries::all(&ctx.txn) {
        sources.push(budget.keep(&ctx.txn, &libraries::source(&ctx.txn, &library?.0)?)?);
    }
    let bytes: usize = sources.iter().map(|source| source.len()).sum();
    ctx.txn.reserve(Purpose::Reply, reply.len() + bytes)?;
    reply.bulk(rdb::write_libraries(sources));
    Ok(())
}

fn restore(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let payload = args.take()?;
    if args.rest().len() > 1 {
        return Err(Error::subcommand_syntax(args.whole()));
    }
    let (flushes, replaces, _appends) =
        (args.flag("FLUSH"), args.flag("REPLACE"), args.flag("APPEND"));
    args.finish().map_err(|_| {
        Error::new(
            "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
        )
    })?;
    let sources = rdb::read_libraries(payload, MAX_REQUEST_BYTES).map_err(|error| match error {
        rdb::Error::UnknownType(_) => Error::new("ERR given type is not a function"),
        rdb::Error::PrereleaseFunction => Error::new("ERR Pre-GA function format not supported"),
        rdb::Error::Truncated | rdb::Error::Damaged(_) | rdb::Error::TooLong { .. } => {
            Error::new("ERR Failed loading library payload")
        }
        other => unreadable(other),
    })?;

    // In one compound command, the libraries share one time limit.
    let (compound, mut compiled) = (Compound::begin(ctx, reply), IndexMap::new());
    for source in &sources {
        check_format(compound.ctx)?;
        let name = lua::split_library(source)?.0;
        if compiled.contains_key(name) {
            return Err(Error::quoting("ERR Library '{}' already exists", &[name]));
        }
        compiled.insert(name, (source, compile(compound.ctx, source, reply)?));
    }
    drop(compound);

    if flushes {
        libraries::clear(&mut ctx.txn)?;
    }
    for source in &sources {
        let name = lua::split_library(source)?.0;
        if may_have_been_passed_on(ctx, name, source)? {
            compiled.shift_remove(name);
        }
    }
    // All go before any is added, since a function may have moved to another library.
    for name in compiled.keys() {
        if libraries::remove(&mut ctx.txn, name)? && !replaces {
            return Err(Error::quoting("ERR Library {} already exists", &[name]));
        }
    }
    for (name, (source, functions)) in compiled {
        libraries::add(&mut ctx.txn, name, source, &functions)?;
    }
    reply.ok();
    Ok(())
}

fn delete(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    // As with `FUNCTION LOAD`, another shard may have passed this on already.
    if !libraries::remove(&mut ctx.txn, args.take()?)? && !ctx.is_sharded()? {
        return Err(Error::new("ERR Library not found"));
    }
    reply.ok();
    Ok(())
}

fn flush(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    if args.rest().len() > 1 {
        return Err(Error::subcommand_syntax(args.whole()));
    }
    let _either_way = args.flag("ASYNC") || args.flag("SYNC");
    args.finish().map_err(|_| Error::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option"))?;
    libraries::clear(&mut ctx.txn)?;
    reply.ok();
    Ok(())
}

fn list(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (mut with_code, mut pattern) = (false, None);
    while let Some(word) = args.take_optional() {
        if !with_code && is_keyword(word, "WITHCODE") {
            with_code = true;
        } else if pattern.is_none() && is_keyword(word, "LIBRARYNAME") {
            let missing = || Error::new("ERR library name argument was not given");
            pattern = Some(args.take_optional().ok_or_else(missing)?.to_ascii_lowercase());
        } else {
            return Err(Error::quoting("ERR Unknown argument {}", &[word]));
        }
    }
    let (array, mut len) = (reply.open_array(), 0);
    for library in libraries::all(&ctx.txn) {
        let (name, Library { functions }) = library?;
        if pattern.as_ref().is_some_and(|it| !glob::matches(it, &name.to_ascii_lowercase())) {
            continue;
        }
        reply.map(3 + usize::from(with_code));
        for word in [b"library_name", &*name, b"engine", b"LUA", b"functions"] {
            reply.bulk(word);
        }
        reply.array(functions.len());
        functions.iter().for_each(|function| describe(function, reply));
        if with_code {
            reply.bulk("library_code");
            reply.bulk(libraries::source(&ctx.txn, &name)?);
        }
        ctx.check_output(reply)?;
        len += 1;
    }
    reply.close_array(array, len);
    Ok(())
}

fn describe(Function { name, flags, description }: &Function, reply: &mut Reply) {
    reply.map(3);
    ["name", name, "description"].into_iter().for_each(|word| reply.bulk(word));
    match description {
        Some(description) => reply.bulk(description),
        None => reply.null(),
    }
    reply.bulk("flags");
    reply.set(ScriptFlags(*flags).names().count());
    ScriptFlags(*flags).names().for_each(|flag| reply.simple(flag));
}

/// The executor runs this between functions, so it never sees one running.
fn stats(ctx: &mut Context, _: Args, reply: &mut Reply) -> Result<()> {
    let sizes = libraries::all(&ctx.txn).map(|library| Ok(library?.1.functions.len()));
    let sizes = sizes.collect::<Result<Vec<_>>>()?;
    reply.map(2);
    reply.bulk("running_script");
    reply.null();
    reply.bulk("engines");
    reply.map(1);
    reply.bulk("LUA");
    reply.map(2);
    for (name, count) in [("libraries_count", sizes.len()), ("functions_count", sizes.iter().sum())]
    {
        reply.bulk(name);
        reply.integer(count);
    }
    Ok(())
}
