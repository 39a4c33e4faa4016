//! ACL categories, such as `@stream` and `@dangerous`.

use super::args::is_keyword;

bitflags::bitflags! {
    /// Redis's categories, in its order. Those of the types that are missing here have no commands,
    /// but rules may name them, so that a user can be copied from Redis.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Categories: u32 {
        const KEYSPACE = 1 << 0;
        const READ = 1 << 1;
        const WRITE = 1 << 2;
        const SET = 1 << 3;
        const SORTEDSET = 1 << 4;
        const LIST = 1 << 5;
        const HASH = 1 << 6;
        const STRING = 1 << 7;
        const ARRAY = 1 << 8;
        const BITMAP = 1 << 9;
        const HYPERLOGLOG = 1 << 10;
        const GEO = 1 << 11;
        const STREAM = 1 << 12;
        const PUBSUB = 1 << 13;
        const ADMIN = 1 << 14;
        const FAST = 1 << 15;
        const SLOW = 1 << 16;
        const BLOCKING = 1 << 17;
        const DANGEROUS = 1 << 18;
        const CONNECTION = 1 << 19;
        const TRANSACTION = 1 << 20;
        const SCRIPTING = 1 << 21;
    }
}

impl Categories {
    /// The category called `name`, in any letter case.
    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::all().iter_names().find_map(|(it, category)| is_keyword(name, it).then_some(category))
    }

    /// Whether one of these is called `name`, in any letter case.
    pub(crate) fn has_named(self, name: &[u8]) -> bool {
        self.iter_names().any(|(it, _)| is_keyword(name, it))
    }

    pub(crate) fn names(self) -> Vec<String> {
        self.iter_names().map(|(name, _)| name.to_ascii_lowercase()).collect()
    }
}
