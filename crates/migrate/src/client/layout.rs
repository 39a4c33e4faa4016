//! Which master of a Redis Cluster, or of raftmq's shards, has each slot.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use commands::sharding::{SLOTS, slot_of};

use super::endpoint::Endpoint;
use super::reply::Reply;

pub(super) struct Layout {
    /// In the order of their first slots.
    pub masters: Vec<Endpoint>,
    /// For each slot, its master's place among those.
    pub owners: Vec<usize>,
    /// The master for commands without a key.
    keyless: usize,
}

impl Layout {
    /// Reads the reply to `CLUSTER SLOTS` of the node `asked`.
    pub fn parse(reply: Reply, asked: &Endpoint) -> Result<Self> {
        let mut ranges = Vec::new();
        for range in reply.items()? {
            let [first, last, master] = first_items(range)?;
            let [host, port] = first_items(master)?;
            // A node that does not know a master's address means the one at which it was reached itself.
            let host = host.parse::<String>().ok().filter(|it| !it.is_empty() && it != "?");
            let master = asked.at(host.as_deref().unwrap_or(asked.address.host()), port.parse()?);
            ranges.push((first.parse::<u16>()?, last.parse::<u16>()?, master));
        }
        ranges.sort_by_key(|(first, ..)| *first);
        let (mut masters, mut owners) = (Vec::<Endpoint>::new(), Vec::new());
        for (first, last, master) in ranges {
            if usize::from(first) != owners.len() {
                break;
            }
            let known = masters.iter().position(|it| it.address == master.address);
            owners.resize(usize::from(last) + 1, known.unwrap_or(masters.len()));
            masters.extend(known.is_none().then_some(master));
        }
        ensure!(
            owners.len() == SLOTS as usize,
            "no node of the {} has slot {}",
            asked.side,
            owners.len()
        );
        Ok(Self { masters, owners, keyless: 0 })
    }

    /// The master that has the command's first key.
    pub fn route(&self, command: &[Vec<u8>]) -> usize {
        let words = Vec::from_iter(command.iter().map(Vec::as_slice));
        let row = commands::table::get().lookup(&words).ok();
        let key = row.and_then(|(row, _)| row.keys.among(&words).first().copied());
        key.map_or(self.keyless, |key| self.owners[slot_of(key) as usize])
    }

    pub fn route_keyless_with(&mut self, key: &[u8]) {
        self.keyless = self.owners[slot_of(key) as usize];
    }
}

/// A hash tag that puts a name in the slot of `key`.
pub fn tag_for(key: &[u8]) -> String {
    static BY_SLOT: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let mut numbers = vec![0; SLOTS as usize];
        (0..110_000).for_each(|it: u32| numbers[slot_of(it.to_string().as_bytes()) as usize] = it);
        numbers
    });
    format!("{{{}}}", BY_SLOT[slot_of(key) as usize])
}

fn first_items<const N: usize>(reply: Reply) -> Result<[Reply; N]> {
    Reply::Array(reply.items()?.into_iter().take(N).collect()).tuple()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_has_a_tag() {
        let mut seen = vec![false; SLOTS as usize];
        for key in (0..300_000).map(|number| format!("}}{number}{{}}").into_bytes()) {
            assert_eq!(slot_of(format!("name{}", tag_for(&key)).as_bytes()), slot_of(&key));
            seen[slot_of(&key) as usize] = true;
        }
        assert!(!seen.contains(&false));
    }
}
