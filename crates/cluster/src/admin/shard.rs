//! What the code for shards needs of a node: its state, and calls to and from the nodes of other clusters.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use commands::Context;
use commands::sharding::ShardState;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::watch;

use super::Admin;
use crate::error::Error;

pub(super) type Responder =
    OnceLock<Box<dyn Fn(Bytes) -> BoxFuture<'static, Result<Bytes, Error>> + Send + Sync>>;

impl Admin {
    /// As far as this node has applied the log. It is `None` until the cluster is a shard.
    pub fn shard(&self) -> watch::Receiver<Option<Arc<ShardState>>> {
        self.instruments.applied.shard()
    }

    /// Signals when something is added for other shards, or has been taken by them.
    pub fn exchange(&self) -> watch::Receiver<()> {
        self.instruments.applied.exchange()
    }

    /// Sets how this node answers [`Operator::ask_shard`](super::Operator::ask_shard). Only the first call counts.
    pub fn answer_shards_with<F>(&self, responder: impl Fn(Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Bytes, Error>> + Send + 'static,
    {
        self.shard_responder.get_or_init(|| Box::new(move |question| responder(question).boxed()));
    }

    /// `None` if this is no node of a shard.
    pub(crate) async fn answer_shard(&self, question: Bytes) -> Result<Option<Bytes>, Error> {
        match self.shard_responder.get() {
            Some(responder) => responder(question).await.map(Some),
            None if self.shard().borrow().is_some() => Err(Error::failed("it is starting")),
            None => Ok(None),
        }
    }

    /// `None` until this node is in a cluster.
    pub fn cluster_id(&self) -> Option<u64> {
        self.dialer.cluster()
    }

    /// The advertised addresses of this cluster's members.
    pub fn member_addresses(&self) -> Vec<String> {
        self.probes
            .raft
            .current()
            .membership_config
            .nodes()
            .map(|(_, node)| node.addr.clone())
            .collect()
    }

    /// Reads this node's state, as far as it has applied the log.
    pub async fn inspect<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Context) -> commands::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        self.queues.inspect(read).await
    }
}
