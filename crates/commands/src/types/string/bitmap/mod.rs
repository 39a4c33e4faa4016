//! Commands on the bits of a string. Bit 0 is the highest bit of the first byte.

mod combine;
mod field;
mod search;

use resp::Reply;

use self::field::{Field, parse_offset};
use super::text::Text;
use crate::command::{Access, Args, Command, Context, Flags, Handler, Keys};
use crate::error::{Error, Result};

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "getbit",
        arity: 3,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key offset",
        summary: "Gives one bit.",
        handler: Handler::Data(getbit),
        ..Command::DEFAULT
    },
    Command {
        name: "setbit",
        arity: 4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::At(1),
        access: Access::ReadWrite,
        syntax: "key offset value",
        summary: "Sets one bit, and gives the old one.",
        handler: Handler::Data(setbit),
        ..Command::DEFAULT
    },
    Command {
        name: "bitcount",
        arity: -2,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key [start end [BYTE | BIT]]",
        summary: "Counts the bits that are set.",
        handler: Handler::Data(search::bitcount),
        ..Command::DEFAULT
    },
    Command {
        name: "bitpos",
        arity: -3,
        flags: Flags::READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key bit [start [end [BYTE | BIT]]]",
        summary: "Finds the first bit that is set, or the first that is clear.",
        handler: Handler::Data(search::bitpos),
        ..Command::DEFAULT
    },
    Command {
        name: "bitop",
        arity: -4,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::DestinationAndRest(2),
        access: Access::DestinationFirst,
        syntax: "<AND | OR | XOR | NOT | DIFF | DIFF1 | ANDOR | ONE> destkey key [key ...]",
        summary: "Combines strings bit by bit, and stores the result.",
        handler: Handler::Data(combine::bitop),
        ..Command::DEFAULT
    },
    Command {
        name: "bitfield",
        arity: -2,
        flags: Flags::WRITE.union(Flags::ADDS_DATA),
        keys: Keys::At(1),
        access: Access::ReadAndWriteIf(&["SET", "INCRBY"]),
        syntax: "key [GET encoding offset] [OVERFLOW <WRAP | SAT | FAIL>] [SET encoding offset value] [INCRBY encoding offset increment]",
        summary: "Reads, sets and increments integers of any width, any number of times.",
        handler: Handler::Data(field::bitfield),
        ..Command::DEFAULT
    },
    Command {
        name: "bitfield_ro",
        arity: -2,
        flags: Flags::FAST_READ,
        keys: Keys::At(1),
        access: Access::Read,
        syntax: "key [GET encoding offset]",
        summary: "The same, with only GET.",
        handler: Handler::Data(field::bitfield_ro),
        ..Command::DEFAULT
    },
];

fn getbit(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, bit) = (args.take()?, Field::bit(parse_offset(args.take()?, None)?));
    reply.integer(Text::open(ctx, key)?.map_or(Ok(0), |text| bit.get(ctx, &text))?);
    Ok(())
}

fn setbit(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, bit) = (args.take()?, Field::bit(parse_offset(args.take()?, None)?));
    let Some(new @ (0 | 1)) = resp::parse_integer(args.take()?) else {
        return Err(Error::new("ERR bit is not an integer or out of range"));
    };
    let mut text = Text::or_create(Text::open(ctx, key)?, ctx, key)?;
    let old = bit.get(ctx, &text)?;
    reply.integer(old);
    if old == new && bit.bytes().end <= text.len() {
        return Ok(());
    }
    bit.set(ctx, &mut text, new)?;
    text.save_as(ctx, "setbit")
}
