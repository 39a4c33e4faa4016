//! Relays questions about clients between the nodes. The content is opaque except to the servers.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use engine::NodeId;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use tokio::time::timeout;

use crate::proto::Relayed;
use crate::raft::LEASE;
use crate::raft::handle::RaftHandle;
use crate::transport::dialer::{Dialer, Traffic};

type Responder = dyn Fn(Bytes) -> BoxFuture<'static, Bytes> + Send + Sync;

pub(crate) struct Relay {
    raft: RaftHandle,
    dialer: Arc<Dialer>,
    responder: OnceLock<Box<Responder>>,
}

impl Relay {
    pub(crate) fn new(raft: RaftHandle, dialer: Arc<Dialer>) -> Self {
        Self { raft, dialer, responder: OnceLock::new() }
    }

    pub(crate) fn respond_with<F>(&self, responder: impl Fn(Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Bytes> + Send + 'static,
    {
        self.responder.get_or_init(|| Box::new(move |question| responder(question).boxed()));
    }

    /// `None` until this node's server has started.
    pub(super) async fn answer(&self, question: Bytes) -> Option<Bytes> {
        Some(self.responder.get()?(question).await)
    }

    pub(crate) async fn ask_others(&self, question: Bytes) -> Vec<Bytes> {
        let ask = async |id: NodeId, address: &str| {
            let mut client = self.dialer.peer(id, address, Traffic::Control).ok()?;
            let asked = client.relay(Relayed { content: question.clone() });
            Some(timeout(LEASE, asked).await.ok()?.ok()?.into_inner().content)
        };
        let membership = self.raft.current().membership_config;
        let others = membership.nodes().filter(|(id, _)| **id != self.raft.id());
        let asked: Vec<_> = others.map(|(id, node)| ask(*id, &node.addr)).collect();
        join_all(asked).await.into_iter().flatten().collect()
    }
}
