//! `LMOVE`, `RPOPLPUSH`, and their blocking forms.

use resp::Reply;

use crate::command::{Args, Context, Events, Flow};
use crate::error::Result;
use crate::keyspace::Kind;
use crate::types::list::elements::List;
use crate::types::list::end::End;
use crate::types::pop::{Timeout, first_existing, wait};

pub(super) fn lmove(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    Transfer::parse(&mut args)?.run_or_null(ctx, reply)
}

pub(super) fn rpoplpush(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    Transfer::parse_keys(&mut args)?.run_or_null(ctx, reply)
}

pub(super) fn blmove(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<Flow> {
    Transfer::parse(&mut args)?.run_or_wait(ctx, args, reply)
}

pub(super) fn brpoplpush(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<Flow> {
    Transfer::parse_keys(&mut args)?.run_or_wait(ctx, args, reply)
}

struct Transfer<'a> {
    source: &'a [u8],
    destination: &'a [u8],
    from: End,
    to: End,
}

impl<'a> Transfer<'a> {
    /// `source destination`, which moves from right to left.
    fn parse_keys(args: &mut Args<'a>) -> Result<Self> {
        Ok(Self {
            source: args.take()?,
            destination: args.take()?,
            from: End::Right,
            to: End::Left,
        })
    }

    /// `source destination <LEFT | RIGHT> <LEFT | RIGHT>`
    fn parse(args: &mut Args<'a>) -> Result<Self> {
        let keys = Self::parse_keys(args)?;
        Ok(Self { from: End::parse(args.take()?)?, to: End::parse(args.take()?)?, ..keys })
    }

    fn run_or_null(&self, ctx: &mut Context, reply: &mut Reply) -> Result<()> {
        if !self.run(ctx, reply)? {
            reply.null();
        }
        Ok(())
    }

    /// The timeout is the next of `args`.
    fn run_or_wait(&self, ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<Flow> {
        let timeout = Timeout::parse(args.take()?, ctx.now)?;
        let moved = self.run(ctx, reply)?;
        Ok(if moved { Flow::Done } else { wait(Kind::List, &[self.source], timeout, args) })
    }

    /// Replies with the element that moved, or returns false if there is no source.
    fn run(&self, ctx: &mut Context, reply: &mut Reply) -> Result<bool> {
        let Some(mut list) = first_existing(ctx, &[self.source])?.map(|it| List::new(ctx, it))
        else {
            return Ok(false);
        };
        let element = list.pop(&mut ctx.txn, self.from)?;
        // A list that is rotated stays the same key, with its expiry, even if it has one element.
        if self.destination == self.source {
            list.push(&mut ctx.txn, self.to, &[&element])?;
            ctx.notify(Events::LIST, self.to.push_event(), self.source)?;
        } else {
            let mut destination = List::open_or_create(ctx, self.destination)?;
            destination.push(&mut ctx.txn, self.to, &[&element])?;
            destination.save(ctx, self.to.push_event())?;
        }
        // As in Redis, the push is announced before the pop.
        list.save(ctx, self.from.pop_event())?;
        reply.bulk(element);
        Ok(true)
    }
}
