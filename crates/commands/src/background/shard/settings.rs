//! The users, functions and rules, which every shard has a copy of.

use bytes::Bytes;
use prost::Message;
use store::{Direction, KeyRange, layout};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::command::Context;
use crate::error::Result;
use crate::types::stream;
use crate::user::User;

/// The key of each record, and then its value.
#[derive(Clone, PartialEq, Message)]
pub struct Settings {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    records: Vec<Bytes>,
}

fn ranges() -> [KeyRange; 3] {
    [layout::users(), layout::functions(), layout::queue_rules()].map(store::Key::prefix_range)
}

impl Settings {
    pub fn read(ctx: &mut Context) -> Result<Self> {
        let records =
            ranges().into_iter().flat_map(|range| ctx.txn.scan(range, Direction::Forward));
        let records = records
            .map(|record| record.map(<[Bytes; 2]>::from))
            .collect::<store::Result<Vec<_>>>()?;
        Ok(Self { records: records.into_flattened() })
    }

    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// It is the same on all shards that have the same settings.
    pub fn digest(&self) -> u64 {
        let add = |digest, [key, value]: &[Bytes; 2]| {
            // Each shard draws a user's id for itself.
            let user =
                User::decode(value.clone()).ok().filter(|_| key.starts_with(&layout::users()));
            let value = user.map_or(value.to_vec(), |user| User { id: 0, ..user }.encode_to_vec());
            xxh3_64_with_seed(&value, xxh3_64_with_seed(key, digest))
        };
        self.records.as_chunks().0.iter().fold(0, add)
    }

    pub(super) fn replace(self, ctx: &mut Context) -> Result<()> {
        let own = Self::read(ctx)?;
        if own.digest() == self.digest() {
            return Ok(());
        }
        own.records.iter().step_by(2).for_each(|key| ctx.txn.delete(key));
        let is_setting = |key: &Bytes| ranges().iter().any(|range| key.starts_with(&range.start));
        for [key, value] in self.records.as_chunks().0.iter().filter(|[key, _]| is_setting(key)) {
            // A user that stays keeps its id, and so its connections.
            let earlier = own
                .records
                .as_chunks()
                .0
                .iter()
                .find(|[it, _]| it == key && key.starts_with(&layout::users()));
            let value = match earlier {
                Some([_, old]) => {
                    User { id: User::decode(old.clone())?.id, ..User::decode(value.clone())? }
                        .encode_to_vec()
                        .into()
                }
                None => value.clone(),
            };
            ctx.txn.put(key, value);
        }
        ctx.forget_settings();
        stream::begin_adjusting(ctx)
    }
}
