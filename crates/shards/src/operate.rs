//! What an operator asks of the shards. It only records wishes in their states and watches, so the command
//! may be interrupted, and run again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use cluster::{Error, Operator};
use commands::shard::{Change, Join};
use commands::sharding::{Move, SLOTS, Slot, Topology};
use tokio::time::sleep;

use crate::plan::{Moves, even_out, first_topology};
use crate::survey::{ShardView, Survey};
use crate::wire::Remote;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a shard that is needed may be without a majority, or take to join.
const PATIENCE: Duration = Duration::from_secs(60);

const LARGE_SLOT_BYTES: u64 = 256 << 20;

pub struct Shards(Remote);

impl Shards {
    pub fn new(operator: Operator) -> Self {
        Self(Remote(operator))
    }

    pub async fn survey(&self) -> Result<Survey, Error> {
        Survey::take(&self.0).await
    }

    /// An operator for each shard, with its name. There are none if the cluster is not a shard.
    pub async fn each(&self) -> Result<Vec<(String, Operator)>, Error> {
        if !self.0.has_shard_flag().await? {
            return Ok(Vec::new());
        }
        let Survey { shards, topology: Some(topology) } = Survey::of_nodes(&self.0).await? else {
            return Ok(Vec::new());
        };
        let shards =
            shards.into_iter().filter(|shard| topology.active().any(|it| it.name == shard.name));
        let operator = |shard: ShardView| {
            let addresses = if shard.answering.is_empty() {
                Vec::from_iter(shard.members)
            } else {
                shard.addresses()
            };
            (shard.name, self.0.0.of(addresses))
        };
        Ok(shards.map(operator).collect())
    }

    /// Makes shards of all the clusters that it finds. If they are empty, they get equal ranges in the order
    /// of their names. If one has keys, it gets all slots. The plan is stored in one shard, and the others
    /// take it from there.
    pub async fn init(&self) -> Result<Survey, Error> {
        let survey = self.survey().await?;
        if survey.topology.is_none() {
            let (first, topology) = first_topology(&survey)?;
            self.change(
                first,
                Change::Join(Join {
                    name: first.name.clone(),
                    topology,
                    settings: None,
                    cluster: first.cluster,
                }),
            )
            .await?;
        }
        self.wait_until_joined(&Vec::from_iter(survey.shards.iter().map(|shard| &*shard.name)))
            .await
    }

    /// An empty cluster joins by itself. This waits for that, takes back a removal, and gives it the users,
    /// functions and rules of the first other shard.
    pub async fn add(&self, name: &str, accepts_loss: bool) -> Result<Survey, Error> {
        let survey = self.survey().await?;
        survey.topology().and(survey.shard(name))?;
        let survey = self.wait_until_joined(&[name]).await?;
        self.set_removed(&survey, name, false).await?;
        if accepts_loss {
            self.change(survey.shard(name)?, Change::AcceptLoss(())).await?;
        }
        let is_active = |it: &&ShardView| {
            survey.topology.iter().flat_map(Topology::active).any(|member| member.name == it.name)
        };
        if let Some(other) =
            survey.shards.iter().filter(is_active).find(|it| it.name != name && it.state.is_some())
        {
            let settings = self.0.settings(&other.name, &other.addresses()).await?;
            self.change(survey.shard(name)?, Change::ReplaceSettings(settings)).await?;
        }
        self.survey().await
    }

    /// Moves a shard's slots to the others. It can then be stopped.
    pub async fn remove(
        &self,
        name: &str,
        progress: impl Fn(usize, usize),
    ) -> Result<Survey, Error> {
        let survey = self.survey().await?;
        let topology = survey.topology()?;
        topology.member(name).map_or_else(|| survey.shard(name).map(drop), |_| Ok(()))?;
        let others = Vec::from_iter(topology.active().map(|it| &*it.name).filter(|it| *it != name));
        if others.is_empty() {
            return Err(Error::Config(format!("{name} is the last shard")));
        }
        let moves = even_out(topology, &others, |owner| owner == name, &[]);
        self.carry_out(moves, progress).await?;
        self.set_removed(&survey, name, true).await?;
        let is_drained = |survey: &Survey| {
            Ok(!survey
                .shard(name)
                .is_ok_and(|it| it.contents.as_ref().is_some_and(|it| it.has_letters)))
        };
        self.wait_until(&format!("{name} to hand on what it has for the other shards"), is_drained)
            .await
    }

    /// Gives all shards the same number of slots, moving as few as it can. A slot pauses while it is copied, so
    /// very large ones stay. It returns those that would otherwise have moved.
    pub async fn balance(
        &self,
        progress: impl Fn(usize, usize),
    ) -> Result<(Survey, Vec<Slot>), Error> {
        let survey = self.survey().await?;
        let topology = survey.topology()?;
        let names = Vec::from_iter(topology.active().map(|member| &*member.name));
        let all_of = |moves: &Moves| BTreeSet::from_iter(moves.values().flatten().copied());
        let (unhindered, mut large) =
            (all_of(&even_out(topology, &names, |_| true, &[])), Vec::new());
        for name in BTreeSet::from_iter(unhindered.iter().map(|slot| topology.claim(*slot).0)) {
            let sizes = self.0.slot_sizes(name, &survey.shard(name)?.addresses()).await?;
            large.extend((0..SLOTS).filter(|slot| sizes[*slot as usize] >= LARGE_SLOT_BYTES));
        }
        large.sort_unstable();
        let moves = even_out(topology, &names, |_| true, &large);
        let spared = Vec::from_iter(unhindered.difference(&all_of(&moves)).copied());
        Ok((self.carry_out(moves, progress).await?, spared))
    }

    /// `slots` must ascend.
    pub async fn move_slots(
        &self,
        slots: Vec<Slot>,
        to: &str,
        progress: impl Fn(usize, usize),
    ) -> Result<Survey, Error> {
        let survey = self.survey().await?;
        survey.shard(to)?;
        if !survey.topology()?.active().any(|member| member.name == to) {
            return Err(Error::Config(format!(
                "{to} is not one of the shards; run raftmq shards add {to}"
            )));
        }
        self.carry_out(BTreeMap::from([(to.to_owned(), slots)]), progress).await
    }

    /// `progress` is told how many have moved, and of how many.
    async fn carry_out(
        &self,
        moves: Moves,
        progress: impl Fn(usize, usize),
    ) -> Result<Survey, Error> {
        let (total, mut done) = (moves.values().map(Vec::len).sum(), 0);
        for (to, slots) in &moves {
            let (mut asked, mut answered_at) = (None, Instant::now());
            loop {
                let survey = self.survey().await?;
                let (target, topology) = (survey.shard(to)?, survey.topology()?);
                let own = target.own_slots();
                let left = Vec::from_iter(
                    slots.iter().copied().filter(|slot| own.binary_search(slot).is_err()),
                );
                progress(done + slots.len() - left.len(), total);
                let Some(first) = left.first() else { break };
                let source = survey.shard(topology.claim(*first).0)?;
                match &source.state {
                    Some(state)
                        if state.wanted.iter().any(|it| it.peer == *to && it.has(*first)) =>
                    {
                        answered_at = Instant::now()
                    }
                    Some(state)
                        if asked.as_ref() == Some(&source.name) && !state.failure.is_empty() =>
                    {
                        return Err(Error::Failed(format!(
                            "{} has given up the move: {}",
                            source.name, state.failure
                        )));
                    }
                    _ if answered_at.elapsed() >= PATIENCE => {
                        let name = &source.name;
                        return Err(Error::Failed(format!(
                            "slot {first} of {name} does not move; see raftmq shards status"
                        )));
                    }
                    Some(_) if source.name != *to => {
                        // The source may not have heard of a new shard yet.
                        let learned = self.change(source, Change::Learn(topology.clone())).await;
                        let wanted = Change::Want(Move { slots: left, peer: to.clone(), epoch: 0 });
                        match learned.and(self.change(source, wanted).await) {
                            Ok(()) => asked = Some(source.name.clone()),
                            Err(Error::Failed(_)) => {}
                            Err(refusal) => return Err(refusal),
                        }
                    }
                    _ => {}
                }
                sleep(POLL_INTERVAL).await;
            }
            done += slots.len();
        }
        self.spread().await
    }

    async fn set_removed(
        &self,
        survey: &Survey,
        name: &str,
        is_removed: bool,
    ) -> Result<(), Error> {
        let mut topology = self.survey().await?.topology()?.clone();
        topology.update_member(name, |member| member.is_removed = is_removed);
        for shard in survey.shards.iter().filter(|shard| shard.state.is_some()) {
            self.change(shard, Change::Learn(topology.clone())).await?;
        }
        Ok(())
    }

    /// Tells all shards the latest at once, so that none redirects a client twice when the command has ended.
    async fn spread(&self) -> Result<Survey, Error> {
        let survey = self.survey().await?;
        for shard in survey.shards.iter().filter(|shard| shard.state.is_some()) {
            self.change(shard, Change::Learn(survey.topology()?.clone())).await.ok();
        }
        self.survey().await
    }

    async fn wait_until_joined(&self, names: &[&str]) -> Result<Survey, Error> {
        let have_joined = |survey: &Survey| {
            let shards =
                names.iter().map(|name| survey.shard(name)).collect::<Result<Vec<_>, _>>()?;
            if let Some(shard) = shards
                .iter()
                .find(|it| it.state.is_none() && it.contents.as_ref().is_some_and(|it| it.keys > 0))
            {
                return Err(Error::Config(format!(
                    "{} has keys of its own, so it cannot join",
                    shard.name
                )));
            }
            let is_listed = |shard: &ShardView| {
                survey
                    .topology
                    .as_ref()
                    .and_then(|it| it.member(&shard.name))
                    .is_some_and(|it| it.nodes.len() >= shard.answering.len())
            };
            Ok(shards.into_iter().all(|shard| shard.state.is_some() && is_listed(shard)))
        };
        let what = format!(
            "{} to join; check that --shard-seeds names a node of another shard",
            names.join(", ")
        );
        self.wait_until(&what, have_joined).await?;
        self.spread().await
    }

    async fn wait_until(
        &self,
        what: &str,
        holds: impl Fn(&Survey) -> Result<bool, Error>,
    ) -> Result<Survey, Error> {
        let started = Instant::now();
        loop {
            let survey = self.survey().await?;
            if holds(&survey)? {
                return Ok(survey);
            } else if started.elapsed() >= PATIENCE {
                return Err(Error::Failed(format!("gave up waiting for {what}")));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn change(&self, shard: &ShardView, change: Change) -> Result<(), Error> {
        self.0.change(&shard.name, &shard.addresses(), change).await
    }
}
