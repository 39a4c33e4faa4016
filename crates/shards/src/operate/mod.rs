//! What an operator asks of the shards. It only records wishes in their states and watches, so the command
//! may be interrupted, and run again.

mod moves;

use std::time::{Duration, Instant};

use cluster::{Error, Operator};
use commands::shard::{Change, Settings};
use commands::sharding::SlotRange;
use tokio::time::sleep;

use crate::plan::first_topology;
use crate::shard::taken_name;
use crate::survey::{ShardView, Survey};
use crate::wire::Remote;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a shard that is needed may be without a majority, or take to join.
const PATIENCE: Duration = Duration::from_secs(60);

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
        let Survey { shards, topology: Some(topology), .. } = Survey::of_nodes(&self.0).await?
        else {
            return Ok(Vec::new());
        };
        let shards = shards.into_iter().filter(|shard| topology.is_active(&shard.name));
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
    /// of their names. If one is in use, it gets all slots. The plan is stored in one shard, and the others
    /// take it from there.
    pub async fn init(&self) -> Result<Survey, Error> {
        let mut survey = self.survey().await?;
        if survey.topology.is_none() {
            let (first, topology) = first_topology(&survey)?;
            self.change(first, Change::Join(first.joining(topology, None))).await?;
            survey = self.survey().await?;
        }
        // One without seeds would never hear of the plan.
        for shard in survey.shards.iter().filter(|it| it.state.is_none() && it.contents.is_some()) {
            if survey.topology()?.member(&shard.name).is_some_and(|it| it.cluster == shard.cluster)
            {
                self.join(&survey, shard).await?;
            }
        }
        self.wait_until_joined(&Vec::from_iter(survey.shards.iter().map(|shard| &*shard.name)))
            .await
    }

    /// Which shard has each slot, and at which epoch.
    pub async fn ranges(&self) -> Result<Vec<SlotRange>, Error> {
        Ok(Survey::of_nodes(&self.0).await?.topology()?.ranges.clone())
    }

    /// An empty cluster with a new name joins by itself. This waits for that, takes back a removal, and lets a
    /// restored shard take its place. With `accepts_loss`, the shard serves as empty the slots whose keys it lacks, which may be all of them.
    pub async fn add(&self, name: &str, accepts_loss: bool) -> Result<Survey, Error> {
        self.survey().await?.topology()?;
        let answers =
            |survey: &Survey| Ok(survey.shard(name).is_ok_and(|it| it.contents.is_some()));
        let what = format!(
            "{name} to answer; check its --shard and --shard-seeds, or give one of its nodes in --peers"
        );
        let survey = self.wait_until(&what, answers).await?;
        let (shard, topology) = (survey.shard(name)?, survey.topology()?);
        if let Some(other) = &shard.namesake {
            return Err(Error::Config(format!(
                "two clusters are called {name}; stop or rename that of {other}"
            )));
        }
        let is_taken = topology.active().any(|it| it.name == name && it.cluster != shard.cluster);
        if shard.state.is_none() && is_taken {
            if !accepts_loss {
                return Err(Error::Config(taken_name(name)));
            }
            self.join(&survey, shard).await?;
        } else if shard.state.is_some() && shard.current_state().is_none() {
            self.rejoin(&survey, shard).await?;
        }
        let survey = self.wait_until_joined(&[name]).await?;
        let shard = survey.shard(name)?;
        if !survey.topology()?.takes_slots(name) {
            self.set_removed(&survey, name, false).await?;
            // It has missed the changes since it was removed.
            if let Some(settings) = self.settings_for(&survey, name).await? {
                self.change(shard, Change::ReplaceSettings(settings)).await?;
            }
        }
        if accepts_loss {
            self.change(shard, Change::AcceptLoss(())).await?;
        }
        self.survey().await
    }

    /// Gives all shards the users, functions and rules of one.
    pub async fn copy_settings(&self, from: &str) -> Result<Survey, Error> {
        let survey = self.survey().await?;
        let settings = self.0.settings(from, &survey.shard(from)?.addresses()).await?;
        for member in survey.topology()?.active().filter(|member| member.name != from) {
            self.change(survey.shard(&member.name)?, Change::ReplaceSettings(settings.clone()))
                .await?;
        }
        self.survey().await
    }

    async fn join(&self, survey: &Survey, shard: &ShardView) -> Result<(), Error> {
        let settings = self.settings_for(survey, &shard.name).await?;
        self.change(shard, Change::Join(shard.joining(survey.topology()?.clone(), settings))).await
    }

    /// A restored shard may claim slots that have left it, and only their new owners know.
    async fn rejoin(&self, survey: &Survey, shard: &ShardView) -> Result<(), Error> {
        let (name, topology) = (&shard.name, survey.topology()?);
        if !topology.active().all(|it| survey.shard(&it.name).is_ok_and(|it| it.state.is_some())) {
            return Err(Error::Config(format!(
                "{name} was restored, and waits to hear from all other shards. For each that is lost for good, start an empty \
                 cluster with its name, and add that with --accept-loss"
            )));
        }
        let is_current =
            |it: &ShardView| it.current_state().is_some() && topology.is_active(&it.name);
        let settings = match survey.shards.iter().any(is_current) {
            true => self.settings_for(survey, name).await?,
            false => None,
        };
        self.change(shard, Change::Rejoin(shard.joining(topology.clone(), settings))).await
    }

    /// Those of another shard, and if possible of one that has not just been restored.
    async fn settings_for(&self, survey: &Survey, name: &str) -> Result<Option<Settings>, Error> {
        let topology = survey.topology()?;
        let others = survey
            .shards
            .iter()
            .filter(|it| it.name != name && it.state.is_some() && topology.is_active(&it.name));
        match others.min_by_key(|it| it.current_state().is_none()) {
            Some(other) => Ok(Some(self.0.settings(&other.name, &other.addresses()).await?)),
            None => Ok(None),
        }
    }

    async fn set_removed(
        &self,
        survey: &Survey,
        name: &str,
        is_removed: bool,
    ) -> Result<(), Error> {
        let mut topology = survey.topology()?.clone();
        topology.update_member(name, |member| member.is_removed = is_removed);
        for shard in survey.shards.iter().filter(|shard| shard.current_state().is_some()) {
            self.change(shard, Change::Learn(topology.clone())).await?;
        }
        Ok(())
    }

    /// Tells all shards the latest at once, so that none redirects a client twice when the command has ended.
    async fn spread(&self, survey: &Survey) -> Result<Survey, Error> {
        for shard in survey.shards.iter().filter(|shard| shard.current_state().is_some()) {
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
                let member = survey.topology.as_ref().and_then(|it| it.member(&shard.name));
                shard.answering.iter().all(|(_, node)| {
                    member.is_some_and(|it| it.nodes.contains(node))
                        && !survey.seen_as_down.contains(&node.cluster_address)
                })
            };
            Ok(shards.into_iter().all(|shard| shard.state.is_some() && is_listed(shard)))
        };
        let what = format!(
            "{} to join; see its leader's log, and check that all nodes reach each other",
            names.join(", ")
        );
        self.spread(&self.wait_until(&what, have_joined).await?).await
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
