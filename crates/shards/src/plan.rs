//! Decides which shard is to have which slots.

use std::collections::BTreeMap;

use cluster::Error;
use commands::sharding::{SLOTS, Slot, Topology};

use crate::survey::{ShardView, Survey};

/// The slots that each shard is to get.
pub(crate) type Moves = BTreeMap<String, Vec<Slot>>;

/// The shard that is to store the plan, and the plan.
pub(crate) fn first_topology(survey: &Survey) -> Result<(&ShardView, Topology), Error> {
    let (mut with_keys, mut used) = (Vec::new(), Vec::new());
    for shard @ ShardView { name, members, answering, contents, .. } in &survey.shards {
        let refusal = |cause: &str| Error::Config(format!("{name} cannot become a shard: {cause}"));
        let contents = contents.as_ref().ok_or_else(|| refusal("it has no majority"))?;
        if let Some(silent) = members
            .iter()
            .find(|it| !answering.iter().any(|(_, node)| node.cluster_address == **it))
        {
            return Err(refusal(&format!("{silent} is down, or runs without --shard {name}")));
        }
        if let Some(other) = &shard.namesake {
            return Err(refusal(&format!("{other} is of another cluster with that name")));
        } else if shard.lacks_its_seeds {
            return Err(refusal("none of its --shard-seeds answers"));
        }
        contents.obstacles.first().map_or(Ok(()), |obstacle| Err(refusal(obstacle)))?;
        with_keys.extend((contents.keys > 0).then_some(shard));
        used.extend(contents.is_used.then_some((contents, shard)));
    }
    let owners = match with_keys[..] {
        [] => match used.iter().min_by_key(|(contents, _)| !contents.has_settings) {
            Some((_, drained)) => vec![*drained],
            None => survey.shards.iter().collect(),
        },
        [only] => vec![only],
        [one, other, ..] => {
            return Err(Error::Config(format!(
                "{} and {} both have keys, and only one shard may",
                one.name, other.name
            )));
        }
    };
    let digest = owners[0].contents.as_ref().map(|contents| contents.settings_digest);
    if let Some((_, other)) =
        used.iter().find(|(it, _)| it.has_settings && Some(it.settings_digest) != digest)
    {
        let (other, first) = (&other.name, &owners[0].name);
        return Err(Error::Config(format!(
            "{other} has users, functions or rules that those of {first} would replace"
        )));
    }
    let names = Vec::from_iter(owners.iter().map(|shard| &*shard.name));
    let members = survey.shards.iter().map(ShardView::as_member).collect();
    Ok((owners[0], Topology::new(fastrand::u64(..), &names, members)))
}

/// The slots that each of `names` must get for all to have the same number, as far as those that `may_give`
/// have any over. They give the `large` slots, which must ascend, last.
pub(crate) fn even_out(
    topology: &Topology,
    names: &[&str],
    may_give: impl Fn(&str) -> bool,
    large: &[Slot],
) -> Moves {
    let mut owned = BTreeMap::from_iter(
        topology.members.iter().map(|it| (&*it.name, topology.slots_of(&it.name))),
    );
    let mut counts =
        Vec::from_iter(names.iter().map(|name| (owned.get(name).map_or(0, Vec::len), *name)));
    counts.sort_by(|a, b| b.cmp(a));
    // Those that have most keep the slots that do not divide evenly.
    let share = |index: usize| (SLOTS as usize + names.len() - 1 - index) / names.len();
    let shares = BTreeMap::from_iter(
        counts.iter().enumerate().map(|(index, (_, name))| (*name, share(index))),
    );
    let givers = owned.iter_mut().filter(|(name, _)| may_give(name));
    let mut spare = Vec::from_iter(givers.flat_map(|(name, slots)| {
        slots.sort_by_key(|slot| large.binary_search(slot).is_err());
        slots.split_off(shares.get(name).map_or(0, |it| slots.len().min(*it)))
    }));
    spare.sort_unstable();
    let take = |(count, name): (usize, &str)| {
        (
            name.to_owned(),
            Vec::from_iter(spare.drain(..shares[name].saturating_sub(count).min(spare.len()))),
        )
    };
    counts.into_iter().rev().map(take).filter(|(_, slots)| !slots.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use commands::sharding::Member;

    use super::*;

    #[test]
    fn adding_or_removing_a_shard_moves_only_its_share() {
        let members =
            ["a", "b", "c", "d"].map(|name| Member { name: name.into(), ..Member::default() });
        let mut topology = Topology::new(1, &["a", "b", "c"], members.to_vec());
        let mut apply = |names: &[&str], giver: Option<&str>| {
            let moves = even_out(
                &topology,
                names,
                |name| giver.is_none_or(|giver| giver == name),
                &[16383],
            );
            moves.iter().for_each(|(to, slots)| topology.assign(slots, to, 2));
            (
                moves.values().map(Vec::len).sum::<usize>(),
                ["a", "b", "c", "d"].map(|name| topology.slots_of(name).len()),
            )
        };
        assert_eq!(apply(&["a", "b", "c"], None), (0, [5462, 5461, 5461, 0]));
        assert_eq!(apply(&["a", "b", "c", "d"], None), (4096, [4096; 4]));
        assert_eq!(apply(&["a", "c", "d"], Some("b")), (4096, [5461, 0, 5461, 5462]));
        assert_eq!([16382, 16383].map(|slot| topology.claim(slot).0), ["d", "c"]);
    }
}
