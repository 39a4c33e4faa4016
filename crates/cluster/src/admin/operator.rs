//! The client of the admin API. It gathers a view of the whole cluster, and finds the leader for
//! the requests that need one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use commands::queues::Queues;
use prost::Message;
use serde::{Deserialize, Serialize};
use store::Format;
use tonic::{Code, Response, Status};

use super::queues::QueueQuery;
use crate::error::Error;
use crate::membership::survey::Survey;
use crate::proto::{self, Description, MemberRequest, QueuesRequest, Relayed};
use crate::transport::credentials::Trust;
use crate::transport::dialer::{AdminClient, Dialer, endpoint};
use crate::transport::{MAX_MESSAGE_BYTES, call};

/// How long a change is retried while there is no leader that can make it.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_DELAY: Duration = Duration::from_millis(100);

pub struct Operator {
    dialer: Arc<Dialer>,
    addresses: BTreeSet<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ClusterReport {
    pub cluster: Option<String>,
    /// Set only if that node itself says that it leads.
    pub leader: Option<String>,
    /// The active format version.
    pub format: u32,
    pub nodes: Vec<NodeReport>,
}

/// One node's status. The fields that only the node itself knows are `None` if it did not answer.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct NodeReport {
    pub address: String,
    pub id: String,
    pub voter: bool,
    /// The role as in `INFO raft`, or `unreachable`. For a node that is not a member, it is
    /// `empty`, `removed` or `foreign`.
    pub role: String,
    pub term: Option<u64>,
    pub last_log_index: Option<u64>,
    pub applied_index: Option<u64>,
    /// How many committed entries it has yet to apply.
    pub lag: Option<u64>,
    pub disk_full: Option<bool>,
    /// The newest format version that it supports, and whether it runs with `--hold-version`.
    pub newest_format: Option<u32>,
    pub holds_version: Option<bool>,
    /// Release 0.1.0 does not report these.
    pub version: Option<String>,
    pub disk_bytes: Option<u64>,
    pub disk_free_bytes: Option<u64>,
    pub damage_found: Option<bool>,
}

impl Operator {
    /// `addresses` are the cluster ports of one or more of the nodes.
    pub fn new(addresses: Vec<String>, trust: Trust) -> Result<Self, Error> {
        addresses.iter().try_for_each(|address| endpoint(address).map(drop))?;
        Ok(Self {
            dialer: Arc::new(Dialer::new(trust)),
            addresses: addresses.into_iter().collect(),
        })
    }

    /// An operator inside a node, with that node's credentials and connections.
    pub(super) fn within(dialer: Arc<Dialer>, addresses: BTreeSet<String>) -> Self {
        Self { dialer, addresses }
    }

    pub async fn report(&self) -> Result<ClusterReport, Error> {
        let Survey { mut answers, .. } = self.survey().await?;
        let members = best_informed(&answers).membership.unwrap_or_default().members;
        let answered = |address: &String| {
            answers.iter().flat_map(|it| &it.node).any(|it| it.address == *address)
        };
        let others = members.into_iter().map(|member| member.address);
        let others = others.filter(|it| !answered(it) && !self.addresses.contains(it)).collect();
        answers.extend(Survey::take(&self.dialer, &others).await.answers);

        let view = best_informed(&answers);
        let proto::Membership { voters, mut members } = view.membership.unwrap_or_default();
        let listed = members.clone();
        for node in answers.iter().flat_map(|it| &it.node) {
            if !members.contains(node) {
                members.push(node.clone());
            }
        }
        members.sort_by(|a, b| a.address.cmp(&b.address));
        let report = |member: proto::Member| {
            let answer = answers.iter().find(|it| it.node.as_ref() == Some(&member));
            let in_cluster = answer.filter(|it| it.cluster.is_some() && it.cluster == view.cluster);
            let recent = answer.filter(|it| !it.version.is_empty());
            let role = match answer {
                None => "unreachable",
                Some(answer) if listed.contains(&member) => &answer.role,
                Some(answer) if answer.cluster.is_none() => "empty",
                Some(_) if in_cluster.is_some() => "removed",
                Some(_) => "foreign",
            };
            NodeReport {
                id: format!("{:016x}", member.id),
                voter: voters.iter().any(|voters| voters.ids.contains(&member.id)),
                address: member.address,
                role: role.to_owned(),
                term: answer.map(|it| it.term),
                last_log_index: answer.map(|it| it.last_log_index),
                applied_index: answer.map(|it| it.applied_index),
                lag: in_cluster.map(|it| view.commit_index.saturating_sub(it.applied_index)),
                disk_full: answer.map(|it| it.disk_full),
                newest_format: answer.map(|it| Format::from_field(it.newest_format).number()),
                holds_version: answer.map(|it| it.holds_format),
                version: recent.map(|it| it.version.clone()),
                disk_bytes: recent.map(|it| it.disk_bytes),
                disk_free_bytes: recent.map(|it| it.disk_free_bytes),
                damage_found: recent.map(|it| it.damage_found),
            }
        };
        Ok(ClusterReport {
            cluster: view.cluster.map(|id| format!("{id:016x}")),
            leader: view
                .leader
                .filter(|leader| Some(leader) == view.node.as_ref())
                .map(|it| it.address),
            format: Format::from_field(view.active_format).number(),
            nodes: members.into_iter().map(report).collect(),
        })
    }

    /// Removes the member that has `name` as its address or id.
    pub async fn remove_member(&self, name: &str) -> Result<(), Error> {
        let request = || MemberRequest { member: name.to_owned() };
        self.on_leader(|mut leader| {
            let request = request();
            async move { leader.remove_member(request).await }
        })
        .await
        .map(drop)
    }

    /// Moves the leadership to the member called `name`, or to any other. Returns its address.
    pub async fn transfer_leader(&self, name: Option<&str>) -> Result<String, Error> {
        let request = || MemberRequest { member: name.unwrap_or_default().to_owned() };
        Ok(self
            .on_leader(|mut leader| {
                let request = request();
                async move { leader.transfer_leader(request).await }
            })
            .await?
            .address)
    }

    /// The answer includes every write that was acknowledged before this call.
    pub async fn queues(&self, query: &QueueQuery) -> Result<Queues, Error> {
        let request = || QueuesRequest {
            limit: query.limit as u32,
            pattern: Some(query.pattern.clone().into()),
            order: query.order.name().to_owned(),
        };
        let reply = self.on_any(async |mut node| node.queues(request()).await);
        Queues::decode(reply.await?.into_inner().queues).map_err(Error::failed)
    }

    /// One for another cluster that has the same credentials. This one must not be a node's own.
    pub fn of(&self, addresses: impl IntoIterator<Item = String>) -> Self {
        Self { dialer: self.dialer.clone(), addresses: addresses.into_iter().collect() }
    }

    /// The addresses that it was given.
    pub fn addresses(&self) -> &BTreeSet<String> {
        &self.addresses
    }

    /// Asks a node of any cluster that has the same credentials. [`Error::Config`] is that node's refusal, and
    /// `None` says that it is no node of a shard.
    pub async fn ask_shard(&self, address: &str, content: Bytes) -> Result<Option<Bytes>, Error> {
        let mut client = self.dialer.admin(address)?.max_decoding_message_size(MAX_MESSAGE_BYTES);
        match client.shard(Relayed { content }).await {
            Ok(reply) => Ok(Some(reply.into_inner().content)),
            Err(status) if status.code() == Code::Unimplemented => Ok(None),
            Err(status) if status.code() == Code::FailedPrecondition => {
                Err(Error::Config(status.message().to_owned()))
            }
            Err(status) if let Some(refusal) = Survey::refusal(address, &status) => {
                Err(Error::Failed(refusal))
            }
            Err(status) => Err(Error::failed(format!("{address}: {}", status.message()))),
        }
    }

    /// Sends a request to each of the given addresses in turn, and returns the first success.
    /// Unlike the leader's advertised address, the given addresses are known to be reachable from
    /// here.
    pub(crate) async fn on_any<T>(
        &self,
        request: impl AsyncFn(AdminClient) -> Result<T, Status>,
    ) -> Result<T, Error> {
        let mut failures = Vec::new();
        for address in &self.addresses {
            let mut survey = Survey::take(&self.dialer, &[address.clone()].into()).await;
            if let Some(silent) = survey.silent.pop() {
                failures.push(format!("no answer from {silent}"));
                continue;
            }
            let client = self.dialer.admin(address)?.max_decoding_message_size(MAX_MESSAGE_BYTES);
            match request(client).await {
                Ok(reply) => return Ok(reply),
                Err(status) => failures.push(format!("{address}: {}", status.message())),
            }
        }
        Err(Error::Failed(failures.join("; ")))
    }

    async fn survey(&self) -> Result<Survey, Error> {
        let survey = Survey::take(&self.dialer, &self.addresses).await;
        if survey.answers.is_empty() {
            return Err(Error::Failed(format!("no answer from {}", survey.silent.join(", "))));
        }
        Ok(survey)
    }

    /// With an async closure, the compiler could not tell that the future is `Send`.
    async fn on_leader<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        request: impl Fn(AdminClient) -> F,
    ) -> Result<T, Error> {
        let deadline = Instant::now() + CHANGE_TIMEOUT;
        loop {
            let failure = match self.survey().await?.leader(None) {
                Some(leader) => match call(request(self.dialer.admin(&leader.address)?)).await {
                    Ok(reply) => return Ok(reply),
                    Err(status) if status.code() == Code::FailedPrecondition => {
                        return Err(Error::Config(status.message().to_owned()));
                    }
                    Err(status) => {
                        format!("the leader at {} failed: {}", leader.address, status.message())
                    }
                },
                None => "the cluster has no leader; a majority of its voters must be up".to_owned(),
            };
            if Instant::now() >= deadline {
                return Err(Error::Failed(failure));
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }
}

fn best_informed(answers: &[Description]) -> Description {
    let rank =
        |it: &&Description| (it.leader.is_some(), it.term, it.leader == it.node, it.last_log_index);
    answers.iter().max_by_key(rank).cloned().unwrap_or_default()
}
