//! Carries questions between the shards' consoles, so that any of them can show all shards.

use std::time::Duration;

use bytes::Bytes;
use cluster::Error;
use futures::FutureExt;

use crate::shard::Shard;
use crate::wire::Question;

impl Shard {
    /// Sets how this node answers [`Self::ask_console`]. Only the first call counts.
    pub fn answer_consoles_with<F>(&self, responder: impl Fn(Bytes) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<Bytes, Error>> + Send + 'static,
    {
        self.console.get_or_init(|| Box::new(move |question| responder(question).boxed()));
    }

    /// Asks the master of another shard, once, since a question may change something.
    pub async fn ask_console(
        &self,
        shard: &str,
        question: Bytes,
        limit: Duration,
    ) -> Result<Bytes, Error> {
        let nodes = self.state().map(|state| self.nodes_of(&state, shard)).unwrap_or_default();
        // One without a majority is not up, and can still say what it last knew.
        let master =
            nodes.iter().find(|it| self.heard.lock().contains_key(&it.address.cluster_address));
        let master = master.ok_or_else(|| Error::Failed("none of its nodes answers".into()))?;
        let address = &master.address.cluster_address;
        self.remote.ask(address, Some(shard), Question::Console(question), limit).await
    }
}
