//! What a server can hold, and how a key is cut down to that.

use anyhow::Result;

use crate::client::{Connection, Refused, words};
use crate::part::{Expiry, Part, Sink};

/// Owns the pending entries that have no owner, on a server where each needs one.
pub const STAND_IN_OWNER: &[u8] = b"raftmq-unowned";
pub const DEFAULT_IDEMPOTENCE: (u64, u64) = (100, 100);

#[derive(Clone, Copy)]
pub struct Abilities {
    /// Redis 6.2 tells only how long a key has left, and its streams have no counters.
    pub exact_deadlines: bool,
    pub field_deadlines: bool,
    pub idempotence: bool,
    /// Whether an entry can be pending without an owner.
    pub released_entries: bool,
    /// Whether it lists the entries that `ORDERBY` holds.
    pub held_entries: bool,
    /// Whether it has the `MQ.*` commands.
    pub is_raftmq: bool,
}

impl Abilities {
    pub const RAFTMQ: Self = Self {
        exact_deadlines: true,
        field_deadlines: true,
        idempotence: true,
        released_entries: true,
        held_entries: true,
        is_raftmq: true,
    };

    /// Asks for each command, since Valkey's version numbers say nothing about Redis's commands.
    pub fn probe(connection: &mut Connection) -> Result<Self> {
        Ok(Self {
            exact_deadlines: knows(connection, "PEXPIRETIME")?,
            field_deadlines: knows(connection, "HPEXPIRETIME")?,
            idempotence: knows(connection, "XCFGSET")?,
            released_entries: knows(connection, "XNACK")?,
            held_entries: knows(connection, "MQ.HELD")?,
            is_raftmq: knows(connection, "MQ.SCHEDULED")?,
        })
    }

    /// Passes on to `sink` what such a server can hold, and names the rest.
    pub fn fit(self, sink: &mut dyn Sink) -> impl Sink {
        Fitted { abilities: self, sink }
    }
}

/// `name` must need arguments. Called without any, a command that exists complains of that.
pub fn knows(connection: &mut Connection, name: &str) -> Result<bool> {
    let reply = Refused::catch(connection.call(&words![name]))?;
    Ok(reply.is_err_and(|Refused(why)| why.contains("wrong number") || why.contains("NOPERM")))
}

struct Fitted<'a> {
    abilities: Abilities,
    sink: &'a mut dyn Sink,
}

impl Sink for Fitted<'_> {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()> {
        self.sink.begin(db, key)
    }

    fn add(&mut self, mut part: Part) -> Result<()> {
        let can = self.abilities;
        match &mut part {
            Part::Field { deadline: deadline @ Some(_), .. } if !can.field_deadlines => {
                *deadline = None;
                self.sink.add(Part::LeftBehind("the expiry of its fields"))?;
            }
            Part::Entry { pending, .. } | Part::Gone { pending, .. } if !can.released_entries => {
                for pending in pending {
                    pending.owner.get_or_insert_with(|| STAND_IN_OWNER.to_vec());
                }
            }
            Part::EntriesAdded { .. } | Part::MaxDeleted { .. } | Part::EntriesRead { .. }
                if !can.exact_deadlines =>
            {
                return Ok(());
            }
            Part::Idempotence { seconds, size } if !can.idempotence => {
                if (*seconds, *size) == DEFAULT_IDEMPOTENCE {
                    return Ok(());
                }
                part = Part::LeftBehind("the settings of XCFGSET");
            }
            Part::Policy { .. } if !can.is_raftmq => {
                part = Part::LeftBehind("its groups' policies")
            }
            Part::Paused(_) if !can.is_raftmq => part = Part::LeftBehind("the pause of its groups"),
            Part::Retention(_) if !can.is_raftmq => part = Part::LeftBehind("its retention"),
            _ => {}
        }
        self.sink.add(part)
    }

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()> {
        self.sink.end(outcome)
    }
}
