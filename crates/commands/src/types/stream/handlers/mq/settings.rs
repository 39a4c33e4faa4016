//! `MQ.POLICY`, `MQ.RETENTION` and `MQ.RULE`. Each changes the settings that it names, and leaves the
//! others.

use bytes::Bytes;
use resp::Reply;

use super::{at_least, check_format};
use crate::command::args::is_keyword;
use crate::command::{Args, Context, Events};
use crate::error::{Error, Result};
use crate::queue_rules::{Rules, Setting, Settings, Takes, check_slot_of_dead_letters};
use crate::types::stream::adjust::begin_adjusting;
use crate::types::stream::handlers::open_with_policy;
use crate::types::stream::header::Stream;

const FORMAT_3_SETTINGS: [Setting; 4] =
    [Setting::ORDER_BY, Setting::RETRY_DELAY, Setting::MAX_PENDING, Setting::TTL];

pub fn policy(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (key, name) = (args.take()?, args.take()?);
    let changes = Changes::parse(args, Setting::OF_POLICY)?;
    let (mut stream, mut group) = open_with_policy(ctx, key, name)?;
    if args.is_empty() {
        group.settings(&ctx.txn)?.write(group.state.is_paused.into(), reply);
        if group.state.is_paused {
            reply.bulk("paused");
            reply.integer(1);
        }
        return Ok(());
    }
    if let Some(Setting { keyword, .. }) =
        FORMAT_3_SETTINGS.into_iter().find(|it| changes.set.has(*it))
    {
        check_format(ctx, &format!("{keyword} needs"))?;
    }
    let own = changes.apply(group.own_settings(&ctx.txn)?);
    if stream.set_policy(ctx, &mut group, &own)? {
        ctx.touch(key);
        ctx.notify(Events::STREAM, "mq-policy", key)?;
    }
    reply.ok();
    Ok(())
}

pub fn retention(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let key = args.take()?;
    let changes = Changes::parse(args, Setting::OF_RETENTION)?;
    let mut stream = Stream::open_existing(ctx, key)?;
    stream.update_retention(ctx)?;
    if args.is_empty() {
        stream.retention_policy().settings().write(0, reply);
        return Ok(());
    }
    let own = changes.apply(stream.own_retention());
    if own != stream.own_retention() {
        stream.set_retention(ctx, &own)?;
        ctx.touch(key);
        ctx.notify(Events::STREAM, "mq-retention", key)?;
    }
    reply.ok();
    Ok(())
}

pub fn rule(ctx: &mut Context, mut args: Args, reply: &mut Reply) -> Result<()> {
    let rules = ctx.queue_rules()?;
    let Some(pattern) = args.take_optional() else { return write_rules(&rules, reply) };
    let old = rules.get(pattern)?;
    if args.is_empty() {
        old.write(0, reply);
        return Ok(());
    }
    let known = [Setting::OF_POLICY, Setting::OF_RETENTION, &[Setting::QUOTA]].concat();
    let new = Changes::parse(args, &known)?.apply(old.clone());
    if !ctx.rights.may_change_any_key(ctx.table.resolve(args.whole())?.0, args.whole()) {
        return Err(Error::new(
            "NOPERM a rule may change any queue, so it needs the right to all keys",
        ));
    }
    check_format(ctx, "MQ.RULE needs")?;
    new.check(&new)?;
    if ctx.is_sharded()? {
        check_slot_of_dead_letters(pattern, &new)?;
    }
    if new != old {
        let mut rules = Rules::clone(&rules);
        rules.set(pattern, &new)?;
        ctx.set_queue_rules(rules);
        begin_adjusting(ctx)?;
    }
    reply.ok();
    Ok(())
}

fn write_rules(rules: &Rules, reply: &mut Reply) -> Result<()> {
    reply.map(rules.all().len());
    for rule in rules.all() {
        let (pattern, settings) = rule?;
        reply.bulk(pattern);
        settings.write(0, reply);
    }
    Ok(())
}

#[derive(Default)]
struct Changes {
    cleared: Vec<Setting>,
    set: Settings,
}

impl Changes {
    fn parse(mut args: Args, known: &[Setting]) -> Result<Self> {
        let named = |word: &[u8]| {
            known.iter().copied().find(|it| is_keyword(word, it.keyword)).ok_or_else(|| {
                let known = Vec::from_iter(known.iter().map(|it| it.keyword)).join(", ");
                Error::quoting("ERR unknown setting '{}'; there are {}", &[word, known.as_bytes()])
            })
        };
        let Self { mut cleared, mut set } = Self::default();
        while let Some(word) = args.take_optional() {
            if is_keyword(word, "CLEAR") {
                match args.take_optional() {
                    Some(word) if is_keyword(word, "ALL") => cleared = known.to_vec(),
                    Some(word) => cleared.push(named(word)?),
                    None => {
                        return Err(Error::new("ERR CLEAR needs the name of a setting, or ALL"));
                    }
                }
                continue;
            }
            let setting @ Setting { keyword, takes } = named(word)?;
            if set.has(setting) {
                return Err(Error::new(format!("ERR {keyword} specified multiple times")));
            }
            let mut value = || {
                args.take_optional()
                    .ok_or_else(|| Error::new(format!("ERR {keyword} needs a value")))
            };
            set = match takes {
                Takes::Nothing => set.with_number(setting, Some(1)),
                Takes::NumberFrom(min) => {
                    set.with_number(setting, Some(at_least(min, value()?, keyword)?))
                }
                Takes::Name => set.with_name(setting, Some(Bytes::copy_from_slice(value()?))),
            };
        }
        Ok(Self { cleared, set })
    }

    /// Whatever is cleared comes first, so that `CLEAR ALL` with other options replaces every setting.
    /// `DEADLETTER` and the two settings that feed it are of no use alone, so they are cleared together.
    fn apply(&self, mut settings: Settings) -> Settings {
        const FEEDERS: [Setting; 2] = [Setting::MAX_DELIVER, Setting::TTL];
        for &setting in &self.cleared {
            match settings.remove(setting) {
                true if setting == Setting::DEAD_LETTER => {
                    FEEDERS.into_iter().for_each(|it| _ = settings.remove(it))
                }
                true if FEEDERS.contains(&setting)
                    && !FEEDERS.iter().any(|it| settings.has(*it)) =>
                {
                    settings.remove(Setting::DEAD_LETTER);
                }
                _ => {}
            }
        }
        self.set.over(settings)
    }
}
