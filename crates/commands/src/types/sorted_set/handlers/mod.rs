//! The sorted-set commands, and the reply shapes that they share.

mod add;
mod combine;
mod lookup;
mod pop;
mod range;
mod remove;
mod rows;
mod sample;

use resp::{Protocol, Reply};

use super::score::Score;
use super::selection::Scored;
use crate::command::Context;
use crate::error::Result;
pub(crate) use pop::give_back;
pub(crate) use rows::COMMANDS;

/// How a reply lists members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Listing {
    Members,
    /// Members and scores in turn.
    Flat,
    /// An array of two for each member.
    Pairs,
}

impl Listing {
    fn new(with_scores: bool, reply: &Reply) -> Self {
        match (with_scores, reply.protocol()) {
            (false, _) => Self::Members,
            (true, Protocol::Resp2) => Self::Flat,
            (true, Protocol::Resp3) => Self::Pairs,
        }
    }

    fn write(
        self,
        ctx: &Context,
        members: impl Iterator<Item = Result<Scored>>,
        reply: &mut Reply,
    ) -> Result<()> {
        let (array, mut len) = (reply.open_array(), 0);
        for scored in members {
            let Scored { score, member } = scored?;
            if self == Self::Pairs {
                reply.array(2);
            }
            reply.bulk(member);
            if self != Self::Members {
                reply.double(score.value());
            }
            len += if self == Self::Flat { 2 } else { 1 };
            ctx.check_output(reply)?;
        }
        reply.close_array(array, len);
        Ok(())
    }
}

fn write_score(score: Option<Score>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score.value()),
        None => reply.null(),
    }
}
