//! How a command is declared. The declaration says everything about the command, so no other code
//! compares command names.

use std::any::Any;

use resp::Reply;

use super::table::help;
use super::{Access, Args, Categories, Context, Flow, Keys, Secrets, Table};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct Command {
    /// In lower case. A subcommand's has both words, as in `xgroup|create`.
    pub name: &'static str,
    /// The number of words, names included. A negative number is a minimum.
    pub arity: i32,
    pub flags: Flags,
    /// Which of its words are keys.
    pub keys: Keys,
    /// The permissions that a user needs on its keys or channels.
    pub access: Access,
    /// Its ACL categories, beside those that follow from its flags and its family.
    pub extra_categories: Categories,
    /// Which of its words `MONITOR` and `SLOWLOG` hide.
    pub secrets: Secrets,
    /// The arguments, in the notation of Redis's manual: `key [COUNT count] <A | B> id [id ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub handler: Handler,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u32 {
        /// It may change data, so the leader runs it.
        const WRITE = 1 << 0;
        /// It reads data and changes none.
        const READ = 1 << 1;
        /// It is refused when the disk is nearly full.
        const ADDS_DATA = 1 << 2;
        /// It is not a write, yet needs the leader: for its lazy writes, for a script, for
        /// Pub/Sub, or to change what is outside the keyspace.
        const ON_LEADER = 1 << 3;
        /// Redis counts it as fast.
        const FAST = 1 << 4;
        /// Redis counts it as dangerous.
        const DANGEROUS = 1 << 5;
        /// It may be used before authenticating.
        const NO_AUTH = 1 << 6;
        /// It administers the server. Scripts may not call it, and `MONITOR` does not show it.
        const ADMIN = 1 << 7;
        /// Scripts may not call it.
        const NO_SCRIPT = 1 << 8;
        /// It runs a script.
        const SCRIPT = 1 << 9;
        /// If it fails in a transaction, nothing in that takes effect.
        const GUARDS_TRANSACTION = 1 << 16;
        /// It reads as a consumer of a group, which makes that consumer live.
        const GROUP_READ = 1 << 17;
        /// What it changes holds for all shards, so the others execute it too.
        const EVERY_SHARD = 1 << 18;
        /// With one argument or none, it only shows settings.
        const SHOWS_WITHOUT_OPTIONS = 1 << 19;

        // The rest are for commands with a local handler.

        /// It may block.
        const BLOCKS = 1 << 10;
        /// A RESP2 client may send it while subscribed.
        const WHILE_SUBSCRIBED = 1 << 11;
        /// It runs at once inside `MULTI`, instead of being queued.
        const NOT_QUEUED = 1 << 12;
        /// If it is refused, the open transaction is discarded.
        const ENDS_TRANSACTION = 1 << 13;
        /// Its argument is the database for the commands after it in a transaction.
        const SELECTS_DATABASE = 1 << 14;
        /// Its reply is sent even after `CLIENT REPLY OFF` or `SKIP`.
        const ALWAYS_REPLIES = 1 << 15;
    }
}

/// The sets that many commands have.
impl Flags {
    pub const OPERATOR: Self = Self::ADMIN.union(Self::DANGEROUS);
    pub const FAST_READ: Self = Self::READ.union(Self::FAST);
    pub const FAST_WRITE: Self = Self::WRITE.union(Self::FAST);
    pub const FAST_ADD: Self = Self::FAST_WRITE.union(Self::ADDS_DATA);
}

pub type DataHandler = fn(&mut Context, Args, &mut Reply) -> Result<()>;

#[derive(Clone, Copy, Debug)]
pub enum Handler {
    Data(DataHandler),
    Blocking(fn(&mut Context, Args, &mut Reply) -> Result<Flow>),
    /// Its reply follows from its arguments and the table, so any node answers it without a run.
    Pure(fn(&Table, Args, &mut Reply) -> Result<()>),
    /// It concerns a connection or a node, so the server declares it and answers it.
    Local {
        /// The server's handler. Its type belongs to the server, which downcasts it.
        server: &'static (dyn Any + Send + Sync),
        /// What it does where there is no connection: in a script, or in a run that the server's
        /// handler sends to the leader. Without this, it is refused there.
        executor: Option<DataHandler>,
    },
    /// The second word picks one of these rows. A row with this row's own name serves the command
    /// when it has no second word.
    Subcommands(&'static [Command]),
}

impl Command {
    /// What a declaration may leave out. It still has to give a name, an arity, a summary and a
    /// handler. The default access is the one that needs the most permissions.
    pub const DEFAULT: Self = Self {
        name: "",
        arity: 0,
        flags: Flags::empty(),
        keys: Keys::None,
        access: Access::ReadWrite,
        extra_categories: Categories::empty(),
        secrets: Secrets::None,
        syntax: "",
        summary: "",
        handler: Handler::Subcommands(&[]),
    };

    /// The `HELP` subcommand with this name, such as `xgroup|help`.
    pub const fn help(name: &'static str) -> Self {
        let (summary, handler) = ("Lists the subcommands.", Handler::Pure(help));
        Self { name, arity: 2, summary, handler, ..Self::DEFAULT }
    }

    /// Whether the server puts it in a run, instead of answering it itself.
    pub fn is_data_command(&self) -> bool {
        matches!(self.handler, Handler::Data(_) | Handler::Blocking(_))
    }

    pub fn runs_on_leader(&self) -> bool {
        self.flags.intersects(Flags::WRITE | Flags::ON_LEADER)
    }

    /// Whether `words` ask for a change that holds for all shards.
    pub fn changes_all_shards(&self, words: &[&[u8]]) -> bool {
        let only_shows = self.flags.contains(Flags::SHOWS_WITHOUT_OPTIONS) && words.len() <= 2;
        self.flags.contains(Flags::EVERY_SHARD) && !only_shows
    }

    pub fn runs_script(&self) -> bool {
        self.flags.contains(Flags::SCRIPT)
    }

    pub fn may_block(&self) -> bool {
        matches!(self.handler, Handler::Blocking(_)) || self.flags.contains(Flags::BLOCKS)
    }

    pub(super) fn categories_within(&self, family: Categories) -> Categories {
        if matches!(self.handler, Handler::Subcommands(_)) && !self.accepts(1) {
            return Categories::SLOW;
        }
        let has = |flag| self.flags.contains(flag);
        let mut all = family | self.extra_categories;
        // Redis leaves `EVAL_RO` out of `@read`, and `PUBSUB HELP` out of `@pubsub`.
        all.set(Categories::READ, has(Flags::READ) && !all.contains(Categories::SCRIPTING));
        if matches!(self.handler, Handler::Pure(_)) {
            all.remove(Categories::PUBSUB);
        }
        let implied = [
            (Categories::WRITE, has(Flags::WRITE)),
            (Categories::ADMIN, has(Flags::ADMIN)),
            (Categories::FAST, has(Flags::FAST)),
            (Categories::SLOW, !has(Flags::FAST)),
            (Categories::BLOCKING, self.may_block()),
            (Categories::DANGEROUS, has(Flags::DANGEROUS)),
        ];
        all | implied.into_iter().filter_map(|(it, applies)| applies.then_some(it)).collect()
    }

    pub(crate) fn accepts(&self, words: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        if self.arity < 0 { words >= arity } else { words == arity }
    }
}
