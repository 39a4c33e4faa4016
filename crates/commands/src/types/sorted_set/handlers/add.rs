//! `ZADD` and `ZINCRBY`.

use resp::Reply;

use super::write_score;
use crate::command::{Args, Context};
use crate::error::{Error, Result};
use crate::types::member::SetMember;
use crate::types::sorted_set::score::Score;
use crate::types::sorted_set::set::SortedSet;

#[derive(Clone, Copy, Default)]
struct Options {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    count_changed: bool,
    increment: bool,
}

impl Options {
    fn parse(mut self, args: &mut Args) -> Self {
        loop {
            match () {
                () if args.flag("NX") => self.only_new = true,
                () if args.flag("XX") => self.only_existing = true,
                () if args.flag("GT") => self.only_greater = true,
                () if args.flag("LT") => self.only_less = true,
                () if args.flag("CH") => self.count_changed = true,
                () if args.flag("INCR") => self.increment = true,
                () => return self,
            }
        }
    }

    fn check(self, pairs: usize) -> Result<()> {
        let conditions = [self.only_new, self.only_greater, self.only_less];
        Err(Error::new(if self.only_new && self.only_existing {
            "ERR XX and NX options at the same time are not compatible"
        } else if conditions.into_iter().filter(|given| *given).count() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.increment && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        }))
    }

    /// The score that a member should have, or `None` if a condition rules the change out.
    fn decide(self, old: Option<Score>, given: Score) -> Result<Option<Score>> {
        let Some(old) = old else { return Ok((!self.only_existing).then_some(given)) };
        if self.only_new {
            return Ok(None);
        }
        let new = if self.increment { old.plus(given)? } else { given };
        let ruled_out = (self.only_greater && new <= old) || (self.only_less && new >= old);
        Ok((!ruled_out).then_some(new))
    }
}

struct Add<'a> {
    key: &'a [u8],
    options: Options,
    members: Vec<(Score, &'a [u8])>,
}

#[derive(Default)]
struct Outcome {
    added: u64,
    updated: u64,
    last_score: Option<Score>,
}

impl<'a> Add<'a> {
    fn parse(mut args: Args<'a>, options: Options) -> Result<Self> {
        let key = args.take()?;
        let options = options.parse(&mut args);
        let (pairs @ [_, ..], []) = args.rest().as_chunks() else { return Err(Error::syntax()) };
        options.check(pairs.len())?;
        let members = pairs.iter().map(|&[score, member]| Ok((Score::parse(score)?, member)));
        Ok(Self { key, options, members: members.collect::<Result<_>>()? })
    }

    fn run(&self, ctx: &mut Context) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let mut set = match SortedSet::open(ctx, self.key)? {
            Some(set) => set,
            None if self.options.only_existing => return Ok(outcome),
            None => SortedSet::create(ctx, self.key)?,
        };
        for &(given, member) in &self.members {
            let member = SetMember::new(member);
            let old = set.score(&ctx.txn, &member.handle)?;
            outcome.last_score = self.options.decide(old, given)?;
            if let Some(new) = outcome.last_score.filter(|new| old != Some(*new)) {
                set.put(&mut ctx.txn, &member, old, new)?;
                outcome.added += u64::from(old.is_none());
                outcome.updated += u64::from(old.is_some());
            }
        }
        if outcome.added + outcome.updated > 0 {
            set.save(ctx, if self.options.increment { "zincr" } else { "zadd" })?;
        }
        Ok(outcome)
    }
}

pub(super) fn zadd(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let add = Add::parse(args, Options::default())?;
    let outcome = add.run(ctx)?;
    match add.options {
        Options { increment: true, .. } => write_score(outcome.last_score, reply),
        Options { count_changed: true, .. } => reply.integer(outcome.added + outcome.updated),
        _ => reply.integer(outcome.added),
    }
    Ok(())
}

pub(super) fn zincrby(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let add = Add::parse(args, Options { increment: true, ..Options::default() })?;
    write_score(add.run(ctx)?.last_score, reply);
    Ok(())
}
