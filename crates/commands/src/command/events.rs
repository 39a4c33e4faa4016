//! The classes of keyspace notifications, which commands publish about the keys that they change.
//!
//! Which classes are on is part of the state, so it holds for the whole cluster and outlasts a
//! restart.

use crate::error::Result;

bitflags::bitflags! {
    /// The numbers are stored.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) struct Events: u32 {
        /// The two forms of channel: one for each key, and one for each event.
        const BY_KEY = 1 << 0;
        const BY_EVENT = 1 << 1;
        const GENERIC = 1 << 2;
        const STRING = 1 << 3;
        const LIST = 1 << 4;
        const SET = 1 << 5;
        const HASH = 1 << 6;
        const SORTED_SET = 1 << 7;
        const EXPIRED = 1 << 8;
        const STREAM = 1 << 9;
        const NEW = 1 << 10;
        const OVERWRITTEN = 1 << 11;
        const TYPE_CHANGED = 1 << 12;
        /// These three can be turned on, but are about things that never happen here.
        const EVICTED = 1 << 13;
        const MODULE = 1 << 14;
        const ARRAY = 1 << 15;
    }
}

/// In the order in which Redis prints them.
const LETTERS: [(u8, Events); 16] = [
    (b'g', Events::GENERIC),
    (b'$', Events::STRING),
    (b'l', Events::LIST),
    (b's', Events::SET),
    (b'h', Events::HASH),
    (b'z', Events::SORTED_SET),
    (b'x', Events::EXPIRED),
    (b'e', Events::EVICTED),
    (b't', Events::STREAM),
    (b'd', Events::MODULE),
    (b'a', Events::ARRAY),
    (b'n', Events::NEW),
    (b'o', Events::OVERWRITTEN),
    (b'c', Events::TYPE_CHANGED),
    (b'K', Events::BY_KEY),
    (b'E', Events::BY_EVENT),
];

impl Events {
    const CHANNELS: Self = Self::BY_KEY.union(Self::BY_EVENT);
    /// What the letter `A` stands for.
    const USUAL: Self = Self::all()
        .difference(Self::CHANNELS)
        .difference(Self::NEW)
        .difference(Self::OVERWRITTEN)
        .difference(Self::TYPE_CHANGED);

    /// Reads the value of `notify-keyspace-events`, or says what is wrong with it.
    pub(crate) fn parse(letters: &[u8]) -> Result<Self, &'static str> {
        let events =
            letters.iter().map(|letter| match LETTERS.iter().find(|(it, _)| it == letter) {
                Some((_, events)) => Ok(*events),
                None if *letter == b'A' => Ok(Self::USUAL),
                None if b"mSTIV".contains(letter) => Err("raftmq has no key-miss or subkey events"),
                None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'."),
            });
        events.collect()
    }

    pub(crate) fn letters(self) -> Vec<u8> {
        let (mut letters, rest) = match self.contains(Self::USUAL) {
            // With `A`, Redis does not print `n`, `o` or `c`, although `A` does not include them.
            true => (vec![b'A'], self.intersection(Self::CHANNELS)),
            false => (Vec::new(), self),
        };
        letters
            .extend(LETTERS.iter().filter(|(_, it)| rest.contains(*it)).map(|(letter, _)| letter));
        letters
    }
}
