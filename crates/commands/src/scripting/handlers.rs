//! `EVAL` and `SCRIPT`.

use lua::{Digest, Inputs, Interpreter};
use resp::Reply;

use super::host::{Mode, ScriptHost};
use super::registry::{self, Persistence};
use crate::command::{Args, Compound, Context};
use crate::error::{Error, Result};

pub(super) fn eval(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_source(ctx, args, Mode::Write, reply)
}

pub(super) fn eval_ro(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_source(ctx, args, Mode::Read, reply)
}

pub(super) fn evalsha(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_digest(ctx, args, Mode::Write, reply)
}

pub(super) fn evalsha_ro(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_digest(ctx, args, Mode::Read, reply)
}

fn by_source(ctx: &mut Context, mut args: Args, mode: Mode, reply: &mut Reply) -> Result<()> {
    let (source, inputs) = (args.take()?, parse_inputs(args)?);
    let digest = Digest::of(source);
    Interpreter::with(|interpreter| {
        let script = interpreter.compile(digest, || Result::<_>::Ok(source))?;
        let mode = mode.with_flags(ctx, script.flags)?;
        let compound = Compound::begin(ctx, reply);
        registry::add(&mut compound.ctx.txn, digest, source, Persistence::Cached)?;
        ScriptHost::new(compound, mode).run(|host| interpreter.run(&script, inputs, host, reply))
    })
}

fn by_digest(ctx: &mut Context, mut args: Args, mode: Mode, reply: &mut Reply) -> Result<()> {
    let unknown = || Error::new("NOSCRIPT No matching script. Please use EVAL.");
    let (digest, inputs) = (Digest::parse(args.take()?).ok_or_else(unknown)?, parse_inputs(args)?);
    registry::persistence(&ctx.txn, digest)?.ok_or_else(unknown)?;
    Interpreter::with(|interpreter| {
        let script = interpreter.compile(digest, || registry::source(&ctx.txn, digest))?;
        let mode = mode.with_flags(ctx, script.flags)?;
        ScriptHost::new(Compound::begin(ctx, reply), mode)
            .run(|host| interpreter.run(&script, inputs, host, reply))
    })
}

pub(super) fn parse_inputs(mut args: Args<'_>) -> Result<Inputs<'_>> {
    let count = usize::try_from(args.take_integer()?)
        .map_err(|_| Error::new("ERR Number of keys can't be negative"))?;
    let keys = args
        .take_many(count)
        .ok_or_else(|| Error::new("ERR Number of keys can't be greater than number of args"))?;
    Ok(Inputs { keys, arguments: args.rest() })
}

pub(super) fn load(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let source = args.take()?;
    let digest = Digest::of(source);
    Interpreter::with(|interpreter| {
        interpreter.compile(digest, || Result::<_>::Ok(source)).map(drop)
    })?;
    // Workers need their scripts to drain a full disk. So the script is accepted, but only into the
    // cache, whose size is bounded.
    let persistence = if ctx.disk_full { Persistence::Cached } else { Persistence::Loaded };
    registry::add(&mut ctx.txn, digest, source, persistence)?;
    reply.bulk(digest.as_bytes());
    Ok(())
}

pub(super) fn exists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.array(args.rest().len());
    for name in args.rest() {
        let persistence = Digest::parse(name).map(|digest| registry::persistence(&ctx.txn, digest));
        reply.integer(u8::from(persistence.transpose()?.flatten().is_some()));
    }
    Ok(())
}

pub(super) fn flush(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let _either_way = args.flag("ASYNC") || args.flag("SYNC");
    args.finish().map_err(|_| Error::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"))?;
    registry::clear(&mut ctx.txn)?;
    reply.ok();
    Ok(())
}
