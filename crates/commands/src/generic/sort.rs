//! `SORT` and `SORT_RO`.

use std::cmp::Ordering;
use std::ops::Range;

use bytes::Bytes;
use resp::Reply;
use store::Direction::{self, Backward, Forward};

use crate::command::{Access, Args, Categories, Command, Context, Flags, Handler, Keys};
use crate::error::{Error, Result};
use crate::keyspace::{self, Kind};
use crate::sharding::{slot_of, slot_of_pattern};
use crate::types::selection::Budget;
use crate::types::{hash, list, set, sorted_set, string};

/// The positions of all the elements of any key.
const ALL: Range<u64> = 0..u64::MAX;

/// The ACL categories of the types that can be sorted.
const SORTABLE: Categories = Categories::SET.union(Categories::SORTEDSET).union(Categories::LIST);

pub(crate) const COMMANDS: &[Command] = &[
    Command {
        name: "sort",
        arity: -2,
        flags: Flags::WRITE.union(Flags::ADDS_DATA).union(Flags::DANGEROUS),
        keys: Keys::Sorted { stores: true },
        access: Access::SourceFirst,
        extra_categories: SORTABLE,
        syntax: "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] \
                 [ASC | DESC] [ALPHA] [STORE destination]",
        summary: "Sorts a list, a set or a sorted set, and returns or stores the result.",
        handler: Handler::Data(sort),
        ..Command::DEFAULT
    },
    Command {
        name: "sort_ro",
        arity: -2,
        flags: Flags::READ.union(Flags::DANGEROUS),
        keys: Keys::Sorted { stores: false },
        access: Access::Read,
        extra_categories: SORTABLE,
        syntax: "key [BY pattern] [LIMIT offset count] [GET pattern [GET pattern ...]] \
                 [ASC | DESC] [ALPHA]",
        summary: "The same as SORT without STORE, so any node can answer it.",
        handler: Handler::Data(sort_ro),
        ..Command::DEFAULT
    },
];

fn sort(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let sort = Sort::parse(ctx, args, true)?;
    match sort.destination {
        Some(destination) => sort.store(ctx, destination, reply),
        None => sort.list(ctx, reply),
    }
}

fn sort_ro(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    Sort::parse(ctx, args, false)?.list(ctx, reply)
}

struct Sort<'a> {
    key: &'a [u8],
    /// What elements are compared by. With `None` they keep the order that they have.
    by: Option<Pattern<'a>>,
    /// The positions in the result that `LIMIT` asks for, which need not exist.
    window: Range<u64>,
    /// What is given for each element.
    outputs: Vec<Pattern<'a>>,
    direction: Direction,
    as_text: bool,
    destination: Option<&'a [u8]>,
}

impl<'a> Sort<'a> {
    fn parse(ctx: &mut Context, mut args: Args<'a>, may_store: bool) -> Result<Self> {
        // Which keys a pattern leads to is known only from the data.
        let words = args.whole();
        let may_follow = ctx.rights.may_read_any_key(ctx.table.resolve(words)?.0, words);
        let denied = |option| {
            Error::new(format!(
                "ERR {option} option of SORT denied due to insufficient ACL permissions."
            ))
        };
        let slot = ctx.is_sharded()?.then(|| words.get(1).map(|key| slot_of(key))).flatten();
        let check_slot = |option, pattern: &[u8], leads_to_keys| match slot {
            Some(_) if leads_to_keys && slot_of_pattern(pattern) != slot => {
                Err(Error::new(format!(
                    "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern may be in \
                 different slots."
                )))
            }
            _ => Ok(()),
        };
        let mut sort = Self {
            key: args.take()?,
            by: Some(Pattern::Element),
            window: ALL,
            outputs: Vec::new(),
            direction: Forward,
            as_text: false,
            destination: None,
        };
        while !args.is_empty() {
            if args.flag("ASC") {
                sort.direction = Forward;
            } else if args.flag("DESC") {
                sort.direction = Backward;
            } else if args.flag("ALPHA") {
                sort.as_text = true;
            } else if args.rest().len() >= 3 && args.flag("LIMIT") {
                let offset = u64::try_from(args.take_integer()?).unwrap_or(0);
                let count = u64::try_from(args.take_integer()?).unwrap_or(u64::MAX);
                sort.window = offset..offset.saturating_add(count);
            } else if let Some(pattern) = args.option("BY") {
                check_slot("BY", pattern, pattern.contains(&b'*'))?;
                if pattern.contains(&b'*') && !may_follow {
                    return Err(denied("BY"));
                }
                // One without a star turns sorting off, whatever comes before or after it.
                sort.by = sort.by.and(pattern.contains(&b'*').then(|| Pattern::parse(pattern)));
            } else if let Some(pattern) = args.option("GET") {
                check_slot("GET", pattern, pattern != b"#")?;
                if !may_follow {
                    return Err(denied("GET"));
                }
                sort.outputs.push(Pattern::parse(pattern));
            } else if may_store && let Some(destination) = args.option("STORE") {
                sort.destination = Some(destination);
            } else {
                return Err(Error::syntax());
            }
        }
        if sort.outputs.is_empty() {
            sort.outputs.push(Pattern::Element);
        }
        Ok(sort)
    }

    fn list(&self, ctx: &mut Context, reply: &mut Reply) -> Result<()> {
        let elements = self.elements(ctx)?;
        reply.array(elements.len() * self.outputs.len());
        for (element, pattern) in self.cells(&elements) {
            match pattern.look_up(ctx, element)? {
                Some(value) => reply.bulk(value),
                None => reply.null(),
            }
            ctx.check_output(reply)?;
        }
        Ok(())
    }

    fn store(&self, ctx: &mut Context, destination: &[u8], reply: &mut Reply) -> Result<()> {
        let (elements, mut budget) = (self.elements(ctx)?, Budget::default());
        let values = self.cells(&elements).map(|(element, pattern)| {
            let value = pattern.look_up(ctx, element)?.unwrap_or_default();
            budget.keep(&ctx.txn, &value)
        });
        let values = values.collect::<Result<Vec<_>>>()?;
        reply.integer(values.len());
        list::store(ctx, destination, &values, "sortstore")
    }

    fn cells<'e>(&self, elements: &'e [Bytes]) -> impl Iterator<Item = (&'e Bytes, &Pattern<'a>)> {
        elements.iter().flat_map(|element| self.outputs.iter().map(move |it| (element, it)))
    }

    /// The elements in the window, in their final order.
    fn elements(&self, ctx: &mut Context) -> Result<Vec<Bytes>> {
        let read = match keyspace::kind_of(ctx, self.key)? {
            None => return Ok(Vec::new()),
            Some(Kind::List) => list::elements_of,
            Some(Kind::SortedSet) => sorted_set::members_of,
            Some(Kind::Set) => set::members_of,
            Some(_) => return Err(Error::wrong_type()),
        };
        let (by, as_text) = match self.by {
            Some(by) => (by, self.as_text),
            // A set has no order of its own to store or to give to a script, so Redis sorts it after all.
            None if (self.destination.is_some() || ctx.is_in_script)
                && keyspace::kind_of(ctx, self.key)? == Some(Kind::Set) =>
            {
                (Pattern::Element, true)
            }
            None => return read(ctx, self.key, self.direction, self.window.clone()),
        };
        let (mut weighted, mut budget) = (Vec::new(), Budget::default());
        for element in read(ctx, self.key, Forward, ALL)? {
            let weight = match by.look_up(ctx, &element)? {
                text if !as_text => Weight::number(text)?,
                Some(text) => Weight::Text(Some(budget.keep(&ctx.txn, &text)?)),
                None => Weight::Text(None),
            };
            weighted.push(Weighted { weight, element });
        }
        match self.direction {
            Forward => weighted.sort_by(Weighted::compare),
            Backward => weighted.sort_by(|a, b| b.compare(a)),
        }
        let within = (0..).zip(weighted).filter(|(position, _)| self.window.contains(position));
        Ok(within.map(|(_, weighted)| weighted.element).collect())
    }
}

/// All the weights in one sort are of the same variant.
#[derive(PartialEq, PartialOrd)]
enum Weight {
    /// Never NaN.
    Number(f64),
    /// One that is missing comes first.
    Text(Option<Bytes>),
}

impl Weight {
    /// One that is missing is zero.
    fn number(text: Option<Bytes>) -> Result<Self> {
        let number = text.map_or(Some(0.0), |text| resp::parse_double(&text)).map(Self::Number);
        number.ok_or_else(|| Error::new("ERR One or more scores can't be converted into double"))
    }
}

struct Weighted {
    weight: Weight,
    element: Bytes,
}

impl Weighted {
    /// As in Redis, the elements settle a tie between numbers, but not one between texts.
    fn compare(&self, other: &Self) -> Ordering {
        let by_weight = self.weight.partial_cmp(&other.weight).unwrap_or(Ordering::Equal);
        match self.weight {
            Weight::Number(_) => by_weight.then_with(|| self.element.cmp(&other.element)),
            Weight::Text(_) => by_weight,
        }
    }
}

/// What `BY` or `GET` makes of an element.
#[derive(Clone, Copy)]
enum Pattern<'a> {
    /// `#`
    Element,
    /// `prefix*suffix` names a string, and `prefix*suffix->field` a field of a hash.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
    /// Anything else without a star.
    Nothing,
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a [u8]) -> Self {
        let Some(star) = text.iter().position(|byte| *byte == b'*') else {
            return if text == b"#" { Self::Element } else { Self::Nothing };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        // An arrow with nothing after it is part of the key.
        match rest.windows(3).position(|bytes| bytes.starts_with(b"->")) {
            Some(at) => Self::Key { prefix, suffix: &rest[..at], field: Some(&rest[at + 2..]) },
            None => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    fn look_up(&self, ctx: &mut Context, element: &Bytes) -> Result<Option<Bytes>> {
        match *self {
            Self::Element => Ok(Some(element.clone())),
            Self::Nothing => Ok(None),
            Self::Key { prefix, suffix, field } => {
                let key = [prefix, element, suffix].concat();
                match field {
                    Some(field) => hash::field_of(ctx, &key, field),
                    None => string::value_of(ctx, &key),
                }
            }
        }
    }
}
