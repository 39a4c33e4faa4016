//! The conditions on a string's value that `SET` and `DELEX` take.

use xxhash_rust::xxh3::xxh3_64;

use super::text::Text;
use crate::command::Context;
use crate::command::args::is_keyword;
use crate::error::{Error, Result};

const DIGEST_DIGITS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    Unequal,
    EqualDigest,
    UnequalDigest,
}

impl Comparison {
    pub fn of_option(word: &[u8]) -> Option<Self> {
        let options = [
            ("IFEQ", Self::Equal),
            ("IFNE", Self::Unequal),
            ("IFDEQ", Self::EqualDigest),
            ("IFDNE", Self::UnequalDigest),
        ];
        options.into_iter().find(|(option, _)| is_keyword(word, option)).map(|(_, it)| it)
    }

    /// A missing string is equal to nothing.
    pub fn holds(self, ctx: &Context, text: Option<&Text>, operand: &[u8]) -> Result<bool> {
        let is_equal = match (text, self) {
            (None, _) => false,
            (Some(text), Self::Equal | Self::Unequal) => {
                text.len() == operand.len() && text.value(ctx)? == operand
            }
            (Some(_), _) if operand.len() != DIGEST_DIGITS => {
                return Err(Error::new("ERR must be exactly 16 hexadecimal characters"));
            }
            (Some(text), _) => is_keyword(operand, &digest(&text.value(ctx)?)),
        };
        Ok(is_equal == matches!(self, Self::Equal | Self::EqualDigest))
    }
}

pub(super) fn digest(value: &[u8]) -> String {
    format!("{:0DIGEST_DIGITS$x}", xxh3_64(value))
}
