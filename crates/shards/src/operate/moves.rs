//! The operator's commands that move slots.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use cluster::Error;
use commands::shard::Change;
use commands::sharding::{Move, SLOTS, ShardState, Slot, Topology};
use tokio::time::sleep;

use super::{PATIENCE, POLL_INTERVAL, Shards};
use crate::plan::{Moves, even_out};
use crate::survey::{ShardView, Survey};

const LARGE_SLOT_BYTES: u64 = 256 << 20;

/// Each `progress` is told how many slots have moved, and of how many.
impl Shards {
    /// Moves a shard's slots to the others. It can then be stopped.
    pub async fn remove(
        &self,
        name: &str,
        progress: impl Fn(usize, usize),
    ) -> Result<Survey, Error> {
        let mut survey = self.survey().await?;
        let topology = survey.topology()?;
        topology
            .member(name)
            .ok_or_else(|| Error::Config(format!("there is no shard called {name}")))?;
        takers_beside(topology, name)?;
        if topology.is_active(name)
            && !topology.slots_of(name).is_empty()
            && survey.shard(name)?.state.is_none()
        {
            return Err(Error::Config(format!(
                "{name} does not answer, so its keys cannot move. If they are lost, start an empty cluster with its name, \
                 and add that with --accept-loss"
            )));
        }
        let is_arriving = |shard: &ShardView| {
            let is_to_it =
                |state: &ShardState| state.leaving.as_ref().is_some_and(|step| step.peer == name);
            shard
                .state
                .as_ref()
                .is_some_and(|it| is_to_it(it) || (it.name == name && it.arriving.is_some()))
        };
        // It is marked first, so that no slots come to it meanwhile, but for a step that was under way.
        while survey.topology()?.is_active(name) || survey.shards.iter().any(is_arriving) {
            self.set_removed(&survey, name, true).await?;
            let what = format!("a move to {name} to end");
            survey = self.wait_until(&what, |it| Ok(!it.shards.iter().any(is_arriving))).await?;
            // Another operator may have removed the others meanwhile.
            let others = takers_beside(survey.topology()?, name)?;
            let moves = even_out(survey.topology()?, &others, |owner| owner == name, &[]);
            survey = self.carry_out(moves, &progress).await?;
        }
        let has_letters =
            |shard: &ShardView| shard.contents.as_ref().is_some_and(|it| it.has_letters);
        let is_drained = |survey: &Survey| Ok(!survey.shard(name).is_ok_and(has_letters));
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
        let names = takers(topology);
        if names.is_empty() {
            return Err(Error::Config(
                "every shard is being removed; run raftmq shards add".into(),
            ));
        }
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
        if !survey.topology()?.takes_slots(to) {
            return Err(Error::Config(format!(
                "{to} is not one of the shards; run raftmq shards add {to}"
            )));
        }
        self.carry_out(BTreeMap::from([(to.to_owned(), slots)]), progress).await
    }

    async fn carry_out(
        &self,
        moves: Moves,
        progress: impl Fn(usize, usize),
    ) -> Result<Survey, Error> {
        let (total, mut done) = (moves.values().map(Vec::len).sum(), 0);
        for (to, slots) in moves {
            let wanted = Move { slots, peer: to, epoch: 0 };
            self.see_through(&wanted, |arrived| progress(done + arrived, total)).await?;
            done += wanted.slots.len();
        }
        let survey = self.survey().await?;
        // An earlier move that was given up is no longer what the operator wants.
        let has_failed =
            |shard: &&ShardView| shard.current_state().is_some_and(|it| !it.failure.is_empty());
        for shard in survey.shards.iter().filter(has_failed) {
            self.change(shard, Change::Want(Move::default())).await.ok();
        }
        self.spread(&survey).await
    }

    /// Of two commands for the same slots, the later holds, and the earlier fails.
    async fn see_through(&self, wanted: &Move, progress: impl Fn(usize)) -> Result<(), Error> {
        let (mut asked, mut answered_at) = (BTreeSet::new(), Instant::now());
        let (to, overlaps) =
            (&wanted.peer, |other: &Move| other.slots.iter().any(|slot| wanted.has(*slot)));
        loop {
            let survey = self.survey().await?;
            let (target, topology) = (survey.shard(to)?, survey.topology()?);
            let mut is_contested = false;
            for shard in &survey.shards {
                let Some(state) = shard.current_state() else { continue };
                let is_wanted_elsewhere =
                    state.wanted.iter().any(|it| it.peer != *to && overlaps(it));
                is_contested |= is_wanted_elsewhere
                    || state.leaving.iter().any(|it| it.peer != *to && overlaps(it));
                if is_wanted_elsewhere && asked.contains(&shard.name) {
                    return Err(Error::Failed(
                        "another command is now moving some of these slots".into(),
                    ));
                } else if is_wanted_elsewhere && self.ask(shard, topology, wanted).await? {
                    asked.insert(shard.name.clone());
                }
            }
            let own = target.own_slots();
            let left =
                Vec::from_iter(wanted.slots.iter().filter(|it| own.binary_search(it).is_err()));
            progress(wanted.slots.len() - left.len());
            let first = match left.first() {
                Some(first) => **first,
                None if !is_contested => return Ok(()),
                None => wanted.slots[0],
            };
            let source = survey.shard(topology.claim(first).0)?;
            let name = &source.name;
            match source.current_state() {
                Some(state) if state.wanted.iter().any(|it| it.peer == *to && it.has(first)) => {
                    answered_at = Instant::now()
                }
                Some(state) if asked.contains(name) && !state.failure.is_empty() => {
                    return Err(Error::Failed(format!(
                        "{name} has given up the move: {}",
                        state.failure
                    )));
                }
                _ if answered_at.elapsed() >= PATIENCE => {
                    return Err(Error::Failed(format!(
                        "slot {first} of {name} does not move; see raftmq shards status"
                    )));
                }
                Some(_) if name != to && self.ask(source, topology, wanted).await? => {
                    _ = asked.insert(name.clone())
                }
                _ => {}
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns whether the shard has answered. It may not have heard of a new shard yet, so it is told that too.
    async fn ask(
        &self,
        shard: &ShardView,
        topology: &Topology,
        wanted: &Move,
    ) -> Result<bool, Error> {
        let learned = self.change(shard, Change::Learn(topology.clone())).await;
        match learned.and(self.change(shard, Change::Want(wanted.clone())).await) {
            Ok(()) => Ok(true),
            Err(Error::Failed(_)) => Ok(false),
            Err(refusal) => Err(refusal),
        }
    }
}

fn takers(topology: &Topology) -> Vec<&str> {
    topology
        .members
        .iter()
        .filter(|member| !member.is_removed)
        .map(|member| &*member.name)
        .collect()
}

/// The shards that can take the slots of `name`, of which there must be some.
fn takers_beside<'t>(topology: &'t Topology, name: &str) -> Result<Vec<&'t str>, Error> {
    let mut others = takers(topology);
    others.retain(|it| *it != name);
    if others.is_empty() {
        return Err(Error::Config(format!("{name} is the last shard")));
    }
    Ok(others)
}
