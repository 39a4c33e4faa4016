//! The figures of each queue, which `/metrics` and `raftmq queues` both show.

use prost::Message;

use crate::keyspace::Kind;
use crate::{Context, DATABASES, Result, list, printable, sorted_set, stream};

#[derive(Clone, PartialEq, Message)]
pub struct Queues {
    /// Streams, then lists, then sorted sets, each by database and name.
    #[prost(message, repeated, tag = "1")]
    pub queues: Vec<Queue>,
    /// How many queues the limit left out.
    #[prost(uint64, tag = "2")]
    pub omitted_queues: u64,
    /// How many groups it left out, of the streams that are listed.
    #[prost(uint64, tag = "3")]
    pub omitted_groups: u64,
}

/// A stream, a list or a sorted set.
#[derive(Clone, PartialEq, Message)]
pub struct Queue {
    #[prost(uint32, tag = "1")]
    pub db: u32,
    /// The key, made [`printable`].
    #[prost(string, tag = "2")]
    pub name: String,
    /// As `TYPE` gives it.
    #[prost(string, tag = "3")]
    pub kind: String,
    #[prost(uint64, tag = "4")]
    pub length: u64,
    #[prost(message, repeated, tag = "5")]
    pub groups: Vec<Group>,
    /// How many of a stream's messages wait for their time, and how late the first of them is.
    #[prost(uint64, tag = "6")]
    pub scheduled: u64,
    #[prost(uint64, tag = "7")]
    pub overdue_ms: u64,
}

/// A stream's consumer group.
#[derive(Clone, PartialEq, Message)]
pub struct Group {
    /// Made [`printable`].
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(uint64, tag = "2")]
    pub consumers: u64,
    /// How many entries it has yet to read.
    #[prost(uint64, tag = "3")]
    pub lag: u64,
    #[prost(uint64, tag = "4")]
    pub pending: u64,
    /// The longest that a consumer has held an entry since it was last delivered, or zero.
    #[prost(uint64, tag = "5")]
    pub oldest_pending_ms: u64,
    /// How many of the pending entries wait for a reader, and how many for the dead-letter stream.
    #[prost(uint64, tag = "6")]
    pub released: u64,
    #[prost(uint64, tag = "7")]
    pub stuck: u64,
    /// How many deliveries have ever timed out, and how many entries became dead letters.
    #[prost(uint64, tag = "8")]
    pub timeouts: u64,
    #[prost(uint64, tag = "9")]
    pub dead_letters: u64,
}

/// How many more groups may be listed, and how many could not be.
pub(crate) struct GroupBudget {
    pub(crate) room: usize,
    pub(crate) omitted: u64,
}

impl Context<'_> {
    /// The figures of up to `limit` queues, and of up to `limit` groups among them all. A queue
    /// whose records are inconsistent is left out.
    pub fn queues(&mut self, limit: usize) -> Result<Queues> {
        let mut found = Queues::default();
        let mut readable = Vec::new();
        for db in 0..DATABASES {
            self.select(db);
            let count = self.queue_count();
            if let Some(count) = self.tolerate("queues", &[], count)? {
                found.omitted_queues += count;
                readable.push(db);
            }
        }
        let (mut room, mut groups) = (limit, GroupBudget { room: limit, omitted: 0 });
        let in_each_database = |kind| readable.iter().map(move |db| (kind, *db));
        for (kind, db) in Kind::QUEUES.into_iter().flat_map(in_each_database) {
            self.select(db);
            let mut start = Vec::new();
            while room > 0
                && let Some(name) = self.queue_from(kind, &start)?
            {
                let queue =
                    self.attempt("queues", &name, |ctx| ctx.measure(kind, &name, &mut groups))?;
                found.queues.extend(queue.flatten());
                found.omitted_queues = found.omitted_queues.saturating_sub(1);
                room -= 1;
                start = [&name[..], &[0]].concat();
            }
        }
        Ok(Queues { omitted_groups: groups.omitted, ..found })
    }

    /// `None` if the key has expired.
    fn measure(
        &mut self,
        kind: Kind,
        name: &[u8],
        groups: &mut GroupBudget,
    ) -> Result<Option<Queue>> {
        let of_length = |length| Queue { length, ..Queue::default() };
        let figures = match kind {
            Kind::Stream => stream::measure(self, name, groups)?,
            Kind::List => list::length_of(self, name)?.map(of_length),
            Kind::SortedSet => sorted_set::length_of(self, name)?.map(of_length),
            Kind::String | Kind::Hash | Kind::Set => None,
        };
        let (db, name, kind) = (self.db.into(), printable(name), kind.name().to_owned());
        Ok(figures.map(|figures| Queue { db, name, kind, ..figures }))
    }
}
