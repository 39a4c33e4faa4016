//! What a visit reads of all queues and all nodes: in this cluster, and in any other shards.

use bytes::Bytes;
use cluster::ClusterReport;
use commands::queues::{Census, Order, Queue, Summary};
use commands::throughput::QueueId;

use super::{Result, Visit, words};
use crate::remote::wire::{Answer, Question};
use crate::view::plot::Sample;

pub struct ShardReport {
    /// `None` for a cluster that is not a shard.
    pub shard: Option<String>,
    pub report: ClusterReport,
}

impl Visit<'_> {
    /// The summaries of the queues that the user may see, and that `wanted` chooses, by importance.
    pub async fn census(&self, wanted: impl Fn(&Summary) -> bool) -> Result<Census> {
        let mut all = vec![self.monitor().census().await?];
        if let Some(others) = &self.others {
            all.extend(others.censuses().await);
        }
        let queues = all.iter().flat_map(|census| &census.queues).filter(|it| wanted(it)).cloned();
        let mut queues = Vec::from_iter(queues.filter_map(|it| it.seen_with(&self.user.rights)));
        if all.len() > 1 {
            queues.sort_by(|a, b| Order::Importance.compare(a, b));
        }
        Ok(Census { queues, omitted: 0 })
    }

    /// What the user may see of these queues now, with all their groups.
    pub async fn measure(&self, ids: Vec<QueueId>) -> Result<Vec<Queue>> {
        let keys = Vec::from_iter(ids.iter().filter(|id| id.db == 0).map(|id| id.key.clone()));
        let mut found = self.monitor().measure(ids, usize::MAX).await?.queues;
        if let Some(others) = &self.others {
            for Answer { queues, samples, .. } in others.measure(&keys).await {
                self.remote_samples.borrow_mut().extend(queues.iter().map(Queue::id).zip(samples));
                found.extend(queues);
            }
        }
        Ok(found.into_iter().filter_map(|queue| queue.seen_with(&self.user.rights)).collect())
    }

    /// For a queue that has been measured.
    pub fn latest_sample(&self, id: &QueueId) -> Sample {
        self.remote_samples.borrow().get(id).copied().unwrap_or_else(|| self.history.latest(id))
    }

    /// The sum over the queues that the user may see, oldest first.
    pub async fn total_samples(&self) -> Vec<Sample> {
        let mut total = self.history.total(&self.user.rights);
        for (_, Answer { mut samples, .. }) in self.ask_others(Question::Samples(())).await {
            if samples.len() > total.len() {
                std::mem::swap(&mut total, &mut samples);
            }
            for (sum, sample) in total.iter_mut().rev().zip(samples.iter().rev()) {
                sum.added += sample.added;
                sum.removed += sample.removed;
                sum.backlog += sample.backlog;
            }
        }
        total
    }

    pub async fn reports(&self) -> Result<Vec<ShardReport>> {
        self.user.check(&words!["INFO"])?;
        let operator = self.node.admin().cluster();
        let (own, others) = tokio::join!(operator.report(), self.ask_others(Question::Report(())));
        let shard = self.others.as_ref().map(|others| others.state.name.clone());
        let mut all = vec![ShardReport { shard, report: own? }];
        all.extend(others.into_iter().filter_map(|(name, answer)| {
            Some(ShardReport {
                shard: Some(name),
                report: serde_json::from_str(&answer.report).ok()?,
            })
        }));
        all.sort_by_key(|it| it.shard.as_deref().map(shards::name_order));
        Ok(all)
    }

    /// The lines of `CLIENT LIST`.
    pub async fn clients(&self) -> Result<String> {
        let mut lines = self.user.clients().await?;
        lines.extend(
            self.ask_others(Question::Clients(())).await.into_iter().map(|(_, it)| it.clients),
        );
        Ok(lines)
    }

    /// The encoded entries of `SLOWLOG GET`, in no order.
    pub async fn slow_log(&self) -> Result<Vec<Bytes>> {
        let mut entries = self.user.slow_log().await?;
        entries.extend(
            self.ask_others(Question::SlowLog(()))
                .await
                .into_iter()
                .flat_map(|(_, it)| it.slow_log),
        );
        Ok(entries)
    }

    /// The shards that have not answered so far.
    pub fn silent_shards(&self) -> Vec<String> {
        self.others.iter().flat_map(|others| others.silent.borrow().clone()).collect()
    }

    pub fn nodes_of_silent_shards(&self) -> usize {
        let member = |name: &String| self.others.as_ref()?.state.topology.member(name);
        self.silent_shards().iter().filter_map(member).map(|member| member.nodes.len()).sum()
    }

    async fn ask_others(&self, question: Question) -> Vec<(String, Answer)> {
        match &self.others {
            Some(others) => others.ask_all(question).await,
            None => Vec::new(),
        }
    }
}
