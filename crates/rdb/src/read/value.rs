//! Turns a value of any encoding into parts.

use std::io::BufRead;

use super::foreign::{skip_array, skip_module};
use super::input::{Input, take_one};
use super::packed::{Packed, Packing, parse};
use super::stream::Stream;
use super::string::Pieces;
use crate::codes;
use crate::error::{Error, Result, ensure};
use crate::value::{Field, Kind, Part};
use crate::version::Dialect;

/// What one element of a collection consists of.
#[derive(Clone, Copy)]
pub enum Shape {
    Element,
    Scored,
    ScoredAsText,
    Field,
    /// A field with a deadline, which is counted from `base` unless it is in a listpack.
    ExpiringField {
        base: u64,
    },
    ValkeyField,
}

/// The rest of a value that is being read.
pub enum Value {
    Finished,
    String(Pieces),
    Plain {
        shape: Shape,
        left: u64,
    },
    Packed {
        shape: Shape,
        packed: Packed,
    },
    /// A list that is a sequence of packed nodes.
    Nodes {
        packing: Packing,
        left: u64,
        node: Option<Packed>,
    },
    Stream(Box<Stream>),
}

impl Value {
    /// Fails unless the code is that of a type, so that nothing after an unknown one is misread.
    pub fn check_type(code: u8, dialect: Dialect) -> Result<()> {
        match (code, dialect) {
            (codes::STRING..=codes::SORTED_SET | codes::MODULE, _)
            | (codes::LIST_ZIPLIST..=codes::STREAM_WITH_ACTIVE_TIMES, _)
            | (codes::HASH_WITH_DEADLINES..=codes::ARRAY, Dialect::Redis)
            | (codes::VALKEY_HASH_WITH_DEADLINES, Dialect::Valkey) => Ok(()),
            _ => Err(Error::UnknownType(code)),
        }
    }

    /// Begins to read a value whose type has been checked.
    pub fn open(input: &mut Input<impl BufRead>, code: u8) -> Result<(Kind, Self)> {
        use Packing::{Intset, Listpack, Ziplist};
        Ok(match code {
            codes::STRING => (Kind::String, Self::String(Pieces::open(input)?)),
            codes::LIST => (Kind::List, Self::plain(input, Shape::Element)?),
            codes::LIST_ZIPLIST => (Kind::List, Self::packed(input, Ziplist, Shape::Element)?),
            codes::LIST_OF_ZIPLISTS => (Kind::List, Self::nodes(input, Ziplist)?),
            codes::LIST_OF_LISTPACKS => (Kind::List, Self::nodes(input, Listpack)?),
            codes::SET => (Kind::Set, Self::plain(input, Shape::Element)?),
            codes::SET_INTSET => (Kind::Set, Self::packed(input, Intset, Shape::Element)?),
            codes::SET_LISTPACK => (Kind::Set, Self::packed(input, Listpack, Shape::Element)?),
            codes::SORTED_SET => (Kind::SortedSet, Self::plain(input, Shape::Scored)?),
            codes::SORTED_SET_WITH_TEXT_SCORES => {
                (Kind::SortedSet, Self::plain(input, Shape::ScoredAsText)?)
            }
            codes::SORTED_SET_ZIPLIST => {
                (Kind::SortedSet, Self::packed(input, Ziplist, Shape::Scored)?)
            }
            codes::SORTED_SET_LISTPACK => {
                (Kind::SortedSet, Self::packed(input, Listpack, Shape::Scored)?)
            }
            codes::HASH => (Kind::Hash, Self::plain(input, Shape::Field)?),
            codes::HASH_ZIPLIST => (Kind::Hash, Self::packed(input, Ziplist, Shape::Field)?),
            codes::HASH_LISTPACK => (Kind::Hash, Self::packed(input, Listpack, Shape::Field)?),
            codes::HASH_WITH_DEADLINES => {
                let base = input.time()?.unwrap_or(0);
                (Kind::Hash, Self::plain(input, Shape::ExpiringField { base })?)
            }
            codes::HASH_LISTPACK_WITH_DEADLINES => {
                let base = input.time()?.unwrap_or(0);
                (Kind::Hash, Self::packed(input, Listpack, Shape::ExpiringField { base })?)
            }
            codes::VALKEY_HASH_WITH_DEADLINES => {
                (Kind::Hash, Self::plain(input, Shape::ValkeyField)?)
            }
            codes::STREAM
            | codes::STREAM_WITH_COUNTERS
            | codes::STREAM_WITH_ACTIVE_TIMES
            | codes::STREAM_WITH_IDEMPOTENCE
            | codes::STREAM_WITH_RELEASES => {
                (Kind::Stream, Self::Stream(Box::new(Stream::open(input, code)?)))
            }
            codes::MODULE => (Kind::Module(skip_module(input)?), Self::Finished),
            codes::ARRAY => skip_array(input).map(|()| (Kind::Array, Self::Finished))?,
            _ => return Err(Error::UnknownType(code)),
        })
    }

    fn plain(input: &mut Input<impl BufRead>, shape: Shape) -> Result<Self> {
        Ok(Self::Plain { shape, left: input.number()? })
    }

    fn packed(input: &mut Input<impl BufRead>, packing: Packing, shape: Shape) -> Result<Self> {
        Ok(Self::Packed { shape, packed: Packed::open(packing, input.string()?)? })
    }

    fn nodes(input: &mut Input<impl BufRead>, packing: Packing) -> Result<Self> {
        Ok(Self::Nodes { packing, left: input.number()?, node: None })
    }

    pub fn next(&mut self, input: &mut Input<impl BufRead>) -> Result<Option<Part>> {
        match self {
            Self::Finished => Ok(None),
            Self::String(pieces) => {
                let piece = pieces.next(input)?;
                if pieces.is_finished() {
                    *self = Self::Finished;
                }
                Ok(Some(Part::Bytes(piece)))
            }
            Self::Plain { shape, left } => {
                take_one(left).then(|| plain_part(input, *shape)).transpose()
            }
            Self::Packed { shape, packed } => {
                packed.has_more()?.then(|| packed_part(packed, *shape)).transpose()
            }
            Self::Nodes { packing, left, node } => loop {
                if let Some(node) = node
                    && node.has_more()?
                {
                    return Ok(Some(Part::Element(node.string()?)));
                }
                if !take_one(left) {
                    return Ok(None);
                }
                // Among listpacks, a long element is a node of its own.
                match if *packing == Packing::Listpack { input.number()? } else { 2 } {
                    1 => return Ok(Some(Part::Element(input.string()?))),
                    2 => *node = Some(Packed::open(*packing, input.string()?)?),
                    _ => return Err(Error::Damaged("a list's node has an unknown encoding")),
                }
            },
            Self::Stream(stream) => stream.next(input),
        }
    }
}

fn plain_part(input: &mut Input<impl BufRead>, shape: Shape) -> Result<Part> {
    match shape {
        Shape::Element => input.string().map(Part::Element),
        Shape::Scored => scored(input.string()?, f64::from_le_bytes(input.array()?)),
        Shape::ScoredAsText => scored(input.string()?, text_score(input)?),
        Shape::Field => Ok(field(input.string()?, input.string()?, None)),
        Shape::ValkeyField => Ok(field(input.string()?, input.string()?, input.time()?)),
        Shape::ExpiringField { base } => {
            // Zero stands for none, so the others are one too high.
            let deadline = input.number()?.checked_sub(1).map(|after| base.saturating_add(after));
            Ok(field(input.string()?, input.string()?, deadline))
        }
    }
}

fn packed_part(packed: &mut Packed, shape: Shape) -> Result<Part> {
    let first = packed.string()?;
    match shape {
        Shape::Element => Ok(Part::Element(first)),
        Shape::Scored | Shape::ScoredAsText => scored(first, packed.score()?),
        Shape::Field | Shape::ValkeyField => Ok(field(first, packed.string()?, None)),
        Shape::ExpiringField { .. } => {
            Ok(field(first, packed.string()?, Some(packed.count()?).filter(|at| *at != 0)))
        }
    }
}

fn text_score(input: &mut Input<impl BufRead>) -> Result<f64> {
    match input.byte()? {
        253 => Ok(f64::NAN),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        length => {
            let mut text = Vec::new();
            input.append(&mut text, length.into())?;
            parse(&text)
        }
    }
}

fn scored(member: Vec<u8>, score: f64) -> Result<Part> {
    ensure(!score.is_nan(), "a score is not a number").map(|()| Part::Scored { member, score })
}

fn field(name: Vec<u8>, value: Vec<u8>, expires_at: Option<u64>) -> Part {
    Part::Field(Field { name, value, expires_at })
}
