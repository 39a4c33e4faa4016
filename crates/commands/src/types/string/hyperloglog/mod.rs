//! HyperLogLog: strings that estimate how many distinct elements they have been given.

mod encoding;
mod registers;

use resp::Reply;

use self::encoding::{CACHE_START, Sketch};
use self::registers::Registers;
use super::text::Text;
use crate::command::{Access, Args, Command, Context, Flags, Handler, Keys};
use crate::error::Result;

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "pfadd",
        arity: -2,
        flags: Flags::FAST_ADD,
        keys: Keys::At(1),
        access: Access::Write,
        syntax: "key [element [element ...]]",
        summary: "Adds elements to an estimate, and says whether that may have changed it.",
        handler: Handler::Data(pfadd),
        ..Command::DEFAULT
    },
    Command {
        name: "pfcount",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::From(1),
        access: Access::Read,
        syntax: "key [key ...]",
        summary: "Estimates how many distinct elements the keys have been given, together.",
        handler: Handler::Data(pfcount),
        ..Command::DEFAULT
    },
    Command {
        name: "pfmerge",
        arity: -2,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndRest(1),
        access: Access::Merge,
        syntax: "destkey [sourcekey [sourcekey ...]]",
        summary: "Adds the sources' elements to the destination.",
        handler: Handler::Data(pfmerge),
        ..Command::DEFAULT
    },
];

fn open<'k>(ctx: &mut Context, key: &'k [u8]) -> Result<Option<(Text<'k>, Sketch)>> {
    let Some(text) = Text::open(ctx, key)? else { return Ok(None) };
    let sketch = Sketch::decode(&text.read(ctx, 0..text.len().min(encoding::MAX_BYTES + 1))?)?;
    Ok(Some((text, sketch)))
}

fn save(ctx: &mut Context, mut text: Text, mut sketch: Sketch) -> Result<()> {
    sketch.forget_count();
    text.replace(ctx, &sketch.encode())?;
    text.save_as(ctx, "pfadd")
}

fn pfadd(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let (text, sketch) = open(ctx, key)?.unzip();
    let (mut has_changed, mut sketch) = (text.is_none(), sketch.unwrap_or_default());
    for element in args.rest() {
        has_changed |= sketch.registers.add(element);
    }
    reply.integer(u8::from(has_changed));
    if has_changed {
        let text = Text::or_create(text, ctx, key)?;
        save(ctx, text, sketch)?;
    }
    Ok(())
}

/// As in Redis, one key's count is kept in its string. So a stale one makes this a write, which a
/// node passes to the leader.
fn pfcount(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let count = match args.rest() {
        [key] => match open(ctx, key)? {
            None => 0,
            Some((mut text, sketch)) => match sketch.cached_count() {
                Some(count) => count,
                None => {
                    let count = sketch.registers.estimate();
                    text.write_at(ctx, CACHE_START, &count.to_le_bytes())?;
                    text.save(ctx);
                    count
                }
            },
        },
        keys => union(ctx, keys)?.0.estimate(),
    };
    reply.integer(count);
    Ok(())
}

fn pfmerge(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (key, (registers, is_dense)) = ({ args }.take()?, union(ctx, args.rest())?);
    let (text, sketch) = open(ctx, key)?.unzip();
    let text = Text::or_create(text, ctx, key)?;
    save(ctx, text, Sketch { registers, is_dense, ..sketch.unwrap_or_default() })?;
    reply.ok();
    Ok(())
}

/// Also says whether any of the keys is dense.
fn union(ctx: &mut Context, keys: &[&[u8]]) -> Result<(Registers, bool)> {
    let (mut registers, mut is_dense) = (Registers::default(), false);
    for key in keys {
        if let Some((_, sketch)) = open(ctx, key)? {
            registers.merge(&sketch.registers);
            is_dense |= sketch.is_dense;
        }
    }
    Ok((registers, is_dense))
}
