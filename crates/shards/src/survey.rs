//! What all shards say of themselves, as an operator gathers it.

use std::collections::{BTreeMap, BTreeSet};

use cluster::Error;
use commands::shard::{Contents, Join, Settings};
use commands::sharding::{Member, NodeAddress, SLOTS, ShardState, Slot, Topology, ranges_of};
use futures::future::join_all;

use crate::shard::taken_name;
use crate::wire::{Remote, Report};

pub struct Survey {
    /// In the [order](name_order) of their names.
    pub shards: Vec<ShardView>,
    /// The latest that any of them knows. It is `None` until the shards have been set up.
    pub topology: Option<Topology>,
    /// The cluster addresses of the nodes that any other takes to be down.
    pub(crate) seen_as_down: BTreeSet<String>,
}

#[derive(Default)]
pub struct ShardView {
    pub name: String,
    /// The cluster addresses of all its members.
    pub members: BTreeSet<String>,
    /// Those that answer, the master first, each with the address at which it was reached.
    pub answering: Vec<(String, NodeAddress)>,
    /// These two are as of its leader's last write. Both are `None` if it has no majority.
    pub contents: Option<Contents>,
    pub state: Option<ShardState>,
    pub(crate) cluster: u64,
    /// A node of some other cluster that has the same name.
    pub(crate) namesake: Option<String>,
    /// It has `--shard-seeds`, and none of those answers.
    pub(crate) lacks_its_seeds: bool,
}

impl ShardView {
    pub(crate) fn addresses(&self) -> Vec<String> {
        self.answering.iter().map(|(address, _)| address.clone()).collect()
    }

    pub(crate) fn as_member(&self) -> Member {
        let nodes = self.answering.iter().map(|(_, node)| node.clone()).collect();
        Member { name: self.name.clone(), nodes, cluster: self.cluster, ..Member::default() }
    }

    pub(crate) fn joining(&self, topology: Topology, settings: Option<Settings>) -> Join {
        Join { name: self.name.clone(), topology, settings, cluster: self.cluster }
    }

    /// Its state, unless it was restored and has not rejoined.
    pub(crate) fn current_state(&self) -> Option<&ShardState> {
        self.state.as_ref().filter(|state| state.cluster == self.cluster)
    }

    pub fn own_slots(&self) -> Vec<Slot> {
        self.state.as_ref().map(ShardState::own_slots).unwrap_or_default()
    }
}

impl Survey {
    pub(crate) async fn take(remote: &Remote) -> Result<Self, Error> {
        let mut survey = Self::of_nodes(remote).await?;
        let ask = async |shard: &mut ShardView| {
            let report =
                remote.full_report(&shard.name, &shard.addresses()).await.unwrap_or_default();
            (shard.contents, shard.state) = (report.contents, report.state);
        };
        join_all(survey.shards.iter_mut().map(ask)).await;
        survey.shards.iter().for_each(|shard| merge(&mut survey.topology, &shard.state));
        Ok(survey)
    }

    /// Without any shard's contents or state, so that it waits for no majority.
    pub(crate) async fn of_nodes(remote: &Remote) -> Result<Self, Error> {
        let (mut shards, mut topology) = (BTreeMap::<String, ShardView>::new(), None::<Topology>);
        let mut reports = discover(remote).await?;
        reports.iter().for_each(|(_, report)| merge(&mut topology, &report.state));
        let is_known = |it: &Report| {
            topology.iter().flat_map(|all| &all.members).any(|member| member.cluster == it.cluster)
        };
        reports.sort_by_key(|(_, report)| (!is_known(report), report.cluster == 0, report.rank()));
        let seen_as_down = reports.iter().flat_map(|(_, it)| it.down.clone()).collect();
        let answering = BTreeSet::from_iter(reports.iter().map(|(address, _)| address.clone()));
        for (address, report) in reports {
            let first = || ShardView { cluster: report.cluster, ..ShardView::default() };
            let shard = shards.entry(report.shard.clone()).or_insert_with(first);
            if ![0, shard.cluster].contains(&report.cluster) {
                shard.namesake = Some(address);
                continue;
            }
            shard.lacks_its_seeds |=
                !report.seeds.is_empty() && !report.seeds.iter().any(|it| answering.contains(it));
            shard.members.extend(report.members);
            if !shard.answering.iter().any(|(_, node)| *node == report.address) {
                shard.answering.push((address, report.address));
            }
        }
        for Member { name, nodes, .. } in topology.iter().flat_map(Topology::active) {
            let members = nodes.iter().map(|node| node.cluster_address.clone()).collect();
            shards.entry(name.clone()).or_insert(ShardView { members, ..ShardView::default() });
        }
        let mut shards =
            Vec::from_iter(shards.into_iter().map(|(name, view)| ShardView { name, ..view }));
        shards.sort_by_key(|shard| name_order(&shard.name));
        Ok(Self { shards, topology, seen_as_down })
    }

    pub(crate) fn shard(&self, name: &str) -> Result<&ShardView, Error> {
        self.shards.iter().find(|shard| shard.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.shards.iter().map(|shard| &*shard.name)).join(", ");
            Error::Config(format!("no node of a shard called {name} answers; there are {names}"))
        })
    }

    pub(crate) fn topology(&self) -> Result<&Topology, Error> {
        self.topology.as_ref().ok_or_else(|| {
            Error::Config("the shards have not been set up; run raftmq shards init".into())
        })
    }

    /// What is wrong, a sentence each.
    pub fn problems(&self) -> Vec<String> {
        let topology = match self.topology() {
            Ok(topology) => topology,
            Err(error) => return vec![error.to_string()],
        };
        let (mut problems, mut digests) = (Vec::new(), BTreeMap::<u64, Vec<&str>>::new());
        let mut owners = vec![0; SLOTS as usize];
        for shard @ ShardView { name, contents, state, .. } in &self.shards {
            let member = topology.member(name);
            let is_removed = member.is_some() && !topology.is_active(name);
            problems.extend(
                shard
                    .namesake
                    .as_ref()
                    .map(|it| format!("{it} is of another cluster that is called {name} too")),
            );
            problems.extend(
                (topology.is_active(name) && !topology.takes_slots(name))
                    .then(|| format!("{name} is being removed; finish that with raftmq shards remove, or undo it with add")),
            );
            match (contents, state) {
                (None, _) if is_removed => {}
                (None, _) => problems.push(format!("{name} has no majority")),
                (Some(Contents { keys: 1.., .. }), None) => {
                    problems.push(format!("{name} has keys of its own, so it cannot join"))
                }
                (Some(_), None)
                    if member.is_some_and(|it| !is_removed && it.cluster != shard.cluster) =>
                {
                    problems.push(taken_name(name))
                }
                (Some(_), None) => problems.push(format!("{name} has not joined yet")),
                (_, Some(state)) if state.topology.id != topology.id => {
                    problems.push(format!("{name} is a shard of another cluster"))
                }
                (_, Some(state)) if state.cluster != shard.cluster => {
                    problems.push(format!(
                        "{name} was restored, and serves nothing until it has heard from all others. \
                         At new addresses it also needs raftmq shards add {name}"
                    ));
                }
                (_, Some(state)) if state.is_replaced() => problems
                    .push(format!("{name} has been replaced by a cluster that does not answer")),
                (Some(contents), Some(state)) => {
                    digests
                        .entry(contents.settings_digest)
                        .or_default()
                        .extend((!is_removed).then_some(&**name));
                    shard.own_slots().into_iter().for_each(|slot| owners[slot as usize] += 1);
                    problems.extend((!state.missing.is_empty()).then(|| {
                        format!("{name} lacks the keys of its slots {}; see raftmq shards add --accept-loss", describe(&state.missing))
                    }));
                    problems.extend(
                        (!state.failure.is_empty())
                            .then(|| format!("{name} has given up a move: {}", state.failure)),
                    );
                }
            }
        }
        digests.retain(|_, names| !names.is_empty());
        let contents = || self.shards.iter().flat_map(|shard| &shard.contents);
        if digests.len() > 1 && !contents().any(|contents| contents.has_letters) {
            let sides =
                Vec::from_iter(digests.values().map(|names| names.join(", "))).join(" and ");
            problems.push(format!("users, functions or rules differ between {sides}; choose with raftmq shards copy-settings"));
        }
        // The shards have answered at different moments, so a slot that is moving can seem to have two owners.
        let is_moving = self
            .shards
            .iter()
            .flat_map(|it| &it.state)
            .any(|it| !it.wanted.is_empty() || it.has_keys_in_transit());
        let twice =
            Vec::from_iter((0..SLOTS).filter(|slot| owners[*slot as usize] > 1 && !is_moving));
        problems.extend(
            (!twice.is_empty()).then(|| format!("slots {} have two owners", describe(&twice))),
        );
        problems
    }
}

fn merge(known: &mut Option<Topology>, state: &Option<ShardState>) {
    if let Some(ShardState { topology, .. }) = state {
        known.get_or_insert_with(|| topology.clone()).merge(topology);
    }
}

/// Sorts names, with a number at the end counting as a number.
pub fn name_order(name: &str) -> (String, Option<u64>) {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    (stem.to_owned(), name[stem.len()..].parse().ok())
}

/// `0-99,120`
pub fn describe(slots: &[Slot]) -> String {
    let one = |range: std::ops::RangeInclusive<Slot>| match range.into_inner() {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    ranges_of(slots).map(one).collect::<Vec<_>>().join(",")
}

/// Asks the given nodes, and then all that they know of. Each report comes with the address that gave it.
async fn discover(remote: &Remote) -> Result<Vec<(String, Report)>, Error> {
    let (mut asked, mut next) = (BTreeSet::new(), remote.0.addresses().clone());
    let (mut reports, mut failure) = (Vec::<(String, Report)>::new(), None);
    while !next.is_empty() {
        for (address, answer) in
            next.iter().zip(join_all(next.iter().map(|it| remote.report(it))).await)
        {
            match answer {
                Ok(report) => reports.push((address.clone(), report)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        asked.append(&mut next);
        next.extend(
            reports
                .iter()
                .flat_map(|(_, it)| it.known_addresses())
                .filter(|it| !asked.contains(*it))
                .cloned(),
        );
    }
    failure
        .filter(|_| reports.is_empty())
        .map_or(Ok(reports), |error| Err(Error::Failed(format!("no answer from {error}"))))
}
