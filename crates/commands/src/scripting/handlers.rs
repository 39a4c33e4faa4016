//! `EVAL` and `SCRIPT`.

use resp::Reply;

use super::host::{Access, Host};
use super::lua::{Inputs, Interpreter};
use super::registry::{self, Tenure};
use super::script::{Digest, Shebang};
use crate::group::Group;
use crate::{Args, Context, Error, Result};

pub(super) fn eval(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_source(ctx, args, Access::Write, reply)
}

pub(super) fn eval_ro(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_source(ctx, args, Access::Read, reply)
}

pub(super) fn evalsha(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_digest(ctx, args, Access::Write, reply)
}

pub(super) fn evalsha_ro(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    by_digest(ctx, args, Access::Read, reply)
}

fn by_source(ctx: &mut Context, mut args: Args, access: Access, reply: &mut Reply) -> Result<()> {
    let (source, inputs) = (args.take()?, parse_inputs(args)?);
    let digest = Digest::of(source);
    Interpreter::with(|interpreter| {
        let script = interpreter.compile(digest, || Ok(source))?;
        let access = admit(ctx, script.shebang, access)?;
        let group = Group::begin(ctx, reply);
        registry::add(&mut group.ctx.txn, digest, source, Tenure::Cached)?;
        interpreter.run(&script, inputs, Host::new(group, access), reply)
    })
}

fn by_digest(ctx: &mut Context, mut args: Args, access: Access, reply: &mut Reply) -> Result<()> {
    let unknown = || Error::new("NOSCRIPT No matching script. Please use EVAL.");
    let (digest, inputs) = (Digest::parse(args.take()?).ok_or_else(unknown)?, parse_inputs(args)?);
    registry::tenure(&ctx.txn, digest)?.ok_or_else(unknown)?;
    Interpreter::with(|interpreter| {
        let script = interpreter.compile(digest, || registry::source(&ctx.txn, digest))?;
        let access = admit(ctx, script.shebang, access)?;
        interpreter.run(&script, inputs, Host::new(Group::begin(ctx, reply), access), reply)
    })
}

fn parse_inputs(mut args: Args<'_>) -> Result<Inputs<'_>> {
    let count = usize::try_from(args.take_integer()?)
        .map_err(|_| Error::new("ERR Number of keys can't be negative"))?;
    let keys = args
        .take_many(count)
        .ok_or_else(|| Error::new("ERR Number of keys can't be greater than number of args"))?;
    Ok(Inputs { keys, arguments: args.rest() })
}

/// What a script may do. One with a shebang is taken to write unless it says otherwise.
fn admit(ctx: &Context, shebang: Option<Shebang>, access: Access) -> Result<Access> {
    match shebang {
        Some(Shebang { no_writes: true, .. }) => Ok(Access::Read),
        Some(_) if access == Access::Read => {
            Err(Error::new("ERR Can not execute a script with write flag using *_ro command."))
        }
        Some(Shebang { allow_oom: false, .. }) if ctx.disk_full => Err(Error::disk_full()),
        _ => Ok(access),
    }
}

pub(super) fn load(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let source = args.take()?;
    let digest = Digest::of(source);
    Interpreter::with(|interpreter| interpreter.compile(digest, || Ok(source)).map(drop))?;
    // Workers need their scripts to drain a full disk, and the cache cannot fill it further.
    let tenure = if ctx.disk_full { Tenure::Cached } else { Tenure::Loaded };
    registry::add(&mut ctx.txn, digest, source, tenure)?;
    reply.bulk(digest.as_bytes());
    Ok(())
}

pub(super) fn exists(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    reply.array(args.rest().len());
    for name in args.rest() {
        let tenure = Digest::parse(name).map(|digest| registry::tenure(&ctx.txn, digest));
        reply.integer(u8::from(tenure.transpose()?.flatten().is_some()));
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
