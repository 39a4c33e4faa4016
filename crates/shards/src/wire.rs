//! The calls between shards, on the cluster port.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use cluster::{Error, Operator};
use commands::shard::{Change, Contents, Settings, SlotSizes};
use commands::sharding::{NodeAddress, SLOTS, ShardState};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use prost::{Message, Oneof};
use tokio::time::timeout;

const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an operator waits for a first answer.
const FIRST_TIMEOUT: Duration = Duration::from_secs(10);
/// A piece of a move may hold a value of 64 MiB.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Message)]
pub(crate) struct Call {
    /// The shard that it is meant for, since an address may have passed to another.
    #[prost(string, optional, tag = "1")]
    pub shard: Option<String>,
    #[prost(oneof = "Question", tags = "2, 3, 4, 5, 6, 7")]
    pub question: Option<Question>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Question {
    /// A [`Report`] from what the node has applied.
    #[prost(message, tag = "2")]
    Report(()),
    /// The same once it has caught up, and with its contents.
    #[prost(message, tag = "3")]
    FullReport(()),
    #[prost(message, tag = "4")]
    Settings(()),
    /// The frame of a [`Change`]. The answer is empty.
    #[prost(bytes = "bytes", tag = "5")]
    Change(Bytes),
    /// The [`SlotSizes`] of some keys, from this place on.
    #[prost(bytes = "vec", tag = "6")]
    SlotSizes(Vec<u8>),
    /// From one console to another. The answer is bytes too.
    #[prost(bytes = "bytes", tag = "7")]
    Console(Bytes),
}

/// What a node says of itself.
#[derive(Clone, Message)]
pub(crate) struct Report {
    #[prost(string, tag = "1")]
    pub shard: String,
    #[prost(message, required, tag = "2")]
    pub address: NodeAddress,
    /// In milliseconds since 1970, or zero while it serves no clients.
    #[prost(uint64, tag = "3")]
    pub serving_since: u64,
    #[prost(bool, tag = "4")]
    pub is_leader: bool,
    /// The cluster addresses of its shard's members, and its seeds.
    #[prost(string, repeated, tag = "5")]
    pub members: Vec<String>,
    #[prost(string, repeated, tag = "6")]
    pub seeds: Vec<String>,
    #[prost(message, optional, tag = "7")]
    pub state: Option<ShardState>,
    #[prost(message, optional, tag = "8")]
    pub contents: Option<Contents>,
    /// The id of its cluster.
    #[prost(fixed64, tag = "9")]
    pub cluster: u64,
    /// The cluster addresses of the nodes that it takes to be down.
    #[prost(string, repeated, tag = "10")]
    pub down: Vec<String>,
}

impl Report {
    /// The node with the least is to be its shard's master: a follower, so that the leader's crash is only a
    /// pause for clients, and the one that has served longest, so that it changes seldom.
    pub fn rank(&self) -> (bool, bool, u64) {
        (self.serving_since == 0, self.is_leader, self.serving_since)
    }

    /// Its state, unless that is of a shard that is outside, or was restored and has not rejoined.
    pub fn current_state(&self) -> Option<&ShardState> {
        self.state.as_ref().filter(|state| state.cluster == self.cluster && !state.is_outside())
    }

    /// The cluster addresses of all the nodes that it knows of.
    pub fn known_addresses(&self) -> impl Iterator<Item = &String> {
        let stored =
            self.state.iter().flat_map(|state| &state.topology.members).flat_map(|it| &it.nodes);
        self.members.iter().chain(&self.seeds).chain(stored.map(|node| &node.cluster_address))
    }
}

pub(crate) struct Remote(pub Operator);

impl Remote {
    pub async fn report(&self, address: &str) -> Result<Report, Error> {
        self.ask(address, None, Question::Report(()), REPORT_TIMEOUT).await
    }

    /// Whether the nodes that were given run with `--shard`, as the first to answer says.
    pub async fn has_shard_flag(&self) -> Result<bool, Error> {
        let ask = |address| self.call(address, None, Question::Report(()), FIRST_TIMEOUT);
        let mut answers = FuturesUnordered::from_iter(self.0.addresses().iter().map(|it| ask(it)));
        let mut failures = BTreeSet::new();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(report) => return Ok(report.is_some()),
                Err(error) => failures.insert(error.to_string()),
            };
        }
        Err(Error::Failed(format!("no answer from {}", Vec::from_iter(failures).join(", "))))
    }

    /// About how many bytes each slot has in a shard.
    pub async fn slot_sizes(&self, shard: &str, addresses: &[String]) -> Result<Vec<u64>, Error> {
        let (mut total, mut next) = (vec![0u64; SLOTS as usize], Some(Vec::new()));
        while let Some(place) = next {
            let part: SlotSizes =
                self.ask_any(shard, addresses, Question::SlotSizes(place)).await?;
            total.iter_mut().zip(part.bytes).for_each(|(sum, it)| *sum = sum.saturating_add(it));
            next = part.next;
        }
        Ok(total)
    }

    pub async fn full_report(&self, shard: &str, addresses: &[String]) -> Result<Report, Error> {
        self.ask_any(shard, addresses, Question::FullReport(())).await
    }

    pub async fn settings(&self, shard: &str, addresses: &[String]) -> Result<Settings, Error> {
        self.ask_any(shard, addresses, Question::Settings(())).await
    }

    /// [`Error::Config`] is the shard's refusal. After any other error, the change may have been made.
    pub async fn change(
        &self,
        shard: &str,
        addresses: &[String],
        change: Change,
    ) -> Result<(), Error> {
        self.ask_any(shard, addresses, Question::Change(change.into_request().frame().clone()))
            .await
    }

    async fn ask_any<T: Message + Default>(
        &self,
        shard: &str,
        addresses: &[String],
        question: Question,
    ) -> Result<T, Error> {
        let mut failure = "none of its nodes is known".to_owned();
        for address in addresses {
            match self.ask(address, Some(shard), question.clone(), CALL_TIMEOUT).await {
                Err(Error::Failed(cause)) => failure = cause,
                answered => return answered,
            }
        }
        Err(Error::Failed(format!("{shard} does not answer ({failure})")))
    }

    pub async fn ask<T: Message + Default>(
        &self,
        address: &str,
        shard: Option<&str>,
        question: Question,
        limit: Duration,
    ) -> Result<T, Error> {
        let failed =
            |cause: &dyn ToString| Error::Failed(format!("{address}: {}", cause.to_string()));
        let answer = self.call(address, shard, question, limit).await?;
        T::decode(answer.ok_or_else(|| failed(&"it runs without --shard"))?)
            .map_err(|it| failed(&it))
    }

    async fn call(
        &self,
        address: &str,
        shard: Option<&str>,
        question: Question,
        limit: Duration,
    ) -> Result<Option<Bytes>, Error> {
        let call = Call { shard: shard.map(str::to_owned), question: Some(question) };
        let answer = timeout(limit, self.0.ask_shard(address, call.encode_to_vec().into())).await;
        answer.map_err(|_| Error::Failed(format!("{address}: no answer")))?
    }
}
