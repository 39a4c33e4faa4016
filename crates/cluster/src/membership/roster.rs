//! The nodes that a cluster is meant to have, according to an orchestrator such as Kubernetes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::error::Error;

/// How long a reading is cached, to protect the source from loops that ask many times a second.
const REUSE_FOR: Duration = Duration::from_secs(1);

type Reading = Result<BTreeSet<String>, Error>;

/// The nodes' advertised addresses. An empty roster means that the whole cluster is being stopped,
/// and that its membership must not change.
#[derive(Clone)]
pub struct Roster {
    source: Arc<dyn Fn() -> BoxFuture<'static, Reading> + Send + Sync>,
    last: Arc<Mutex<Option<(Instant, Reading)>>>,
}

impl Roster {
    /// `source` must return current data, not a cached copy, and must do so within a few seconds.
    pub fn new<F>(source: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Reading> + Send + 'static,
    {
        Self { source: Arc::new(move || source().boxed()), last: Arc::default() }
    }

    /// Reads the source, bypassing the cache. Only such a reading may justify removing a node.
    pub(crate) async fn fresh(&self) -> Reading {
        let reading = (self.source)().await;
        *self.last.lock() = Some((Instant::now(), reading.clone()));
        reading
    }

    pub(crate) async fn recent(&self) -> Reading {
        let last = self.last.lock().clone();
        match last {
            Some((at, reading)) if at.elapsed() < REUSE_FOR => reading,
            _ => self.fresh().await,
        }
    }
}
