//! The calls between shards, on the cluster port.

use std::time::Duration;

use bytes::Bytes;
use cluster::{Error, Operator};
use commands::shard::{Change, Contents, Settings};
use commands::sharding::{NodeAddress, ShardState};
use prost::{Message, Oneof};
use tokio::time::timeout;

const REPORT_TIMEOUT: Duration = Duration::from_secs(2);
/// A piece of a move may hold a value of 64 MiB.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Message)]
pub(crate) struct Call {
    /// The shard that it is meant for, since an address may have passed to another.
    #[prost(string, optional, tag = "1")]
    pub shard: Option<String>,
    #[prost(oneof = "Question", tags = "2, 3, 4, 5")]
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
}

impl Report {
    /// The node with the least is to be its shard's master: a follower, so that the leader's crash is only a
    /// pause for clients, and the one that has served longest, so that it changes seldom.
    pub fn rank(&self) -> (bool, bool, u64) {
        (self.serving_since == 0, self.is_leader, self.serving_since)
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

    async fn ask<T: Message + Default>(
        &self,
        address: &str,
        shard: Option<&str>,
        question: Question,
        limit: Duration,
    ) -> Result<T, Error> {
        let call = Call { shard: shard.map(str::to_owned), question: Some(question) };
        let answer = timeout(limit, self.0.ask_shard(address, call.encode_to_vec().into())).await;
        let answer = answer.map_err(|_| Error::Failed(format!("{address}: no answer")))??;
        T::decode(answer).map_err(|error| Error::Failed(format!("{address}: {error}")))
    }
}
