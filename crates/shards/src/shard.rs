//! One node's view of its own shard and of the others, and its answers to them.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use cluster::{Error, Node, Role, Run, Unavailable};
use commands::acl::Principal;
use commands::shard::{Change, Settings, contents, outgoing, slot_sizes};
use commands::sharding::{Kind, NodeAddress, ShardState};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prost::Message;
use resp::Value;
use tokio::time::{Instant, timeout, timeout_at};

use crate::wire::{Call, Question, Remote, Report};

/// How long a command that changes settings waits for the other shards.
const SETTINGS_WAIT: Duration = Duration::from_secs(3);
const REJOIN_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Config {
    pub name: String,
    /// The cluster addresses of some nodes of other shards.
    pub seeds: Vec<String>,
    /// This node's.
    pub cluster_address: String,
}

pub struct Shard {
    pub(crate) node: Node,
    pub(crate) config: Config,
    pub(crate) remote: Remote,
    address: NodeAddress,
    serving_since: Box<dyn Fn() -> u64 + Send + Sync>,
    /// The nodes that answered in the last round, by their advertised addresses.
    pub(crate) heard: Mutex<BTreeMap<String, Report>>,
    /// Those that were asked in that round, and are not serving.
    pub(crate) down: Mutex<BTreeSet<String>>,
    may_serve: AtomicBool,
    pub(crate) console: OnceLock<Box<Responder>>,
}

type Responder = dyn Fn(Bytes) -> BoxFuture<'static, Result<Bytes, Error>> + Send + Sync;

impl Shard {
    /// Clients reach this node at `host` and `port`.
    pub fn new(
        node: Node,
        config: Config,
        (host, port): (String, u16),
        serving_since: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Arc<Self> {
        let address = NodeAddress {
            cluster_address: config.cluster_address.clone(),
            host,
            port: port.into(),
        };
        let (remote, serving_since) = (Remote(node.admin().cluster()), Box::new(serving_since));
        let shard = Arc::new(Self {
            node,
            config,
            remote,
            address,
            serving_since,
            heard: Mutex::default(),
            down: Mutex::default(),
            may_serve: AtomicBool::new(false),
            console: OnceLock::new(),
        });
        let weak = Arc::downgrade(&shard);
        shard.node.admin().answer_shards_with(move |call| {
            let shard = weak.upgrade();
            async move {
                shard.ok_or_else(|| Error::Failed("it is stopping".into()))?.answer(call).await
            }
        });
        shard
    }

    /// As far as this node has applied the log. It is `None` until the shards have been set up.
    pub fn state(&self) -> Option<Arc<ShardState>> {
        self.node.admin().shard().borrow().clone()
    }

    pub async fn state_when(&self, is_wanted: impl Fn(&ShardState) -> bool) -> Arc<ShardState> {
        let mut states = self.node.admin().shard();
        let state = states
            .wait_for(|state| state.as_deref().is_some_and(&is_wanted))
            .await
            .ok()
            .and_then(|it| it.clone());
        match state {
            Some(state) => state,
            None => pending().await,
        }
    }

    pub(crate) fn cluster(&self) -> u64 {
        self.node.admin().cluster_id().unwrap_or(0)
    }

    /// Whether this node may serve data. A shard that was restored or recovered may not, until it has heard from
    /// all others. That takes a restart, so the answer stays true once it is.
    pub fn may_serve(&self) -> bool {
        self.may_serve.load(Relaxed)
    }

    /// Finds that out, and waits a little for it to be true.
    pub async fn wait_until_it_may_serve(&self) -> Result<bool, Unavailable> {
        let is_current = |state: &ShardState| state.cluster == self.cluster();
        if !self.state().is_some_and(|state| is_current(&state)) {
            self.node.catch_up().await?;
        }
        let may_serve = self.state().is_none()
            || timeout(REJOIN_WAIT, self.state_when(is_current)).await.is_ok();
        self.may_serve.fetch_or(may_serve, Relaxed);
        Ok(may_serve)
    }

    pub(crate) fn is_leader(&self) -> bool {
        self.node.status().role == Role::Leader
    }

    /// Makes a change in this shard, and returns its time.
    pub(crate) async fn change(&self, change: Change) -> Result<u64, Error> {
        self.execute(change.into_request().frame().clone()).await
    }

    /// Makes a change in any shard.
    pub(crate) async fn change_in(&self, shard: &str, change: Change) -> Result<(), Error> {
        if shard == self.config.name {
            return self.change(change).await.map(drop);
        }
        self.remote.change(shard, &self.addresses_of(shard), change).await
    }

    /// Those that are serving, the leader first. If none is, all that are stored.
    pub(crate) fn addresses_of(&self, shard: &str) -> Vec<String> {
        let (heard, state) = (self.heard.lock(), self.state());
        let member = state.as_ref().and_then(|state| state.topology.member(shard));
        let is_of_shard = |it: &Report| {
            it.shard == shard && member.is_none_or(|member| member.cluster == it.cluster)
        };
        let mut serving =
            Vec::from_iter(heard.iter().filter(|(_, it)| is_of_shard(it) && it.serving_since > 0));
        serving.sort_by_key(|(_, report)| !report.is_leader);
        if !serving.is_empty() {
            return serving.into_iter().map(|(address, _)| address.clone()).collect();
        }
        member.iter().flat_map(|it| &it.nodes).map(|node| node.cluster_address.clone()).collect()
    }

    /// Waits until the other shards have the changes of users, functions and rules that this node has
    /// applied. Returns those that have not taken them in time.
    pub async fn wait_for_settings(&self) -> Result<BTreeSet<String>, Error> {
        let (mut changes, deadline, mut last) =
            (self.node.admin().exchange(), Instant::now() + SETTINGS_WAIT, None);
        loop {
            let waiting = self.node.admin().inspect(|ctx| {
                let (mut waiting, mut after) = (Vec::new(), 0);
                while let letters @ [.., last] = &*outgoing(ctx, Kind::Letter, after)? {
                    waiting.extend(
                        letters
                            .iter()
                            .filter(|it| it.command.is_some())
                            .map(|it| (it.number, it.to.clone())),
                    );
                    after = last.number;
                }
                Ok(waiting)
            });
            let mut waiting = waiting.await?;
            let last = *last.get_or_insert(waiting.last().map_or(0, |(number, _)| *number));
            waiting.retain(|(number, _)| *number <= last);
            if waiting.is_empty()
                || !matches!(timeout_at(deadline, changes.changed()).await, Ok(Ok(())))
            {
                return Ok(waiting.into_iter().map(|(_, shard)| shard).collect());
            }
        }
    }

    pub(crate) fn report(&self) -> Report {
        Report {
            shard: self.config.name.clone(),
            address: self.address.clone(),
            serving_since: (self.serving_since)(),
            is_leader: self.is_leader(),
            members: self.node.admin().member_addresses(),
            seeds: self.config.seeds.clone(),
            state: self.state().as_deref().cloned(),
            contents: None,
            cluster: self.cluster(),
            down: self.down.lock().iter().cloned().collect(),
        }
    }

    async fn answer(&self, call: Bytes) -> Result<Bytes, Error> {
        let Call { shard, question } = Call::decode(call).map_err(failed)?;
        if shard.is_some_and(|shard| shard != self.config.name) {
            return Err(Error::Failed(format!("it is a node of {}", self.config.name)));
        }
        let (node, question) =
            (&self.node, question.ok_or_else(|| failed("it does not know the question"))?);
        if matches!(question, Question::FullReport(()) | Question::Settings(())) {
            node.catch_up().await.map_err(|_| failed("it cannot reach a majority"))?;
        }
        Ok(Bytes::from(match question {
            Question::Report(()) => self.report().encode_to_vec(),
            Question::FullReport(()) => {
                Report { contents: Some(node.admin().inspect(contents).await?), ..self.report() }
                    .encode_to_vec()
            }
            Question::Settings(()) => node.admin().inspect(Settings::read).await?.encode_to_vec(),
            Question::SlotSizes(from) => {
                node.admin().inspect(|ctx| slot_sizes(ctx, from)).await?.encode_to_vec()
            }
            Question::Console(question) => {
                let console = self.console.get().ok_or_else(|| failed("it is starting"))?;
                console(question).await?.encode_to_vec()
            }
            Question::Change(frame) => self.execute(frame).await.map(|_| Vec::new())?,
        }))
    }

    async fn execute(&self, commands: Bytes) -> Result<u64, Error> {
        let (protocol, workload, tracked) = Default::default();
        let (run, account) = (
            Run { db: 0, protocol, commands, on_leader: true, workload, tracked },
            self.node.pool().account(),
        );
        let outcome =
            self.node.execute(Principal::Node, run, &account, pending()).await.map_err(failed)?;
        match Value::decode(&outcome.replies) {
            Ok(Some((Value::Integer(time), _))) => Ok(time.unsigned_abs()),
            Ok(Some((Value::Error(text), _))) => Err(Error::Config(
                String::from_utf8_lossy(text.strip_prefix(b"ERR ").unwrap_or(&text)).into(),
            )),
            _ => Err(failed("the change had no reply")),
        }
    }
}

/// Why an empty cluster does not join under the name of a shard that there is already.
pub(crate) fn taken_name(name: &str) -> String {
    format!(
        "another cluster is {name}. Give this one another name, or restore {name}'s backup on it; or if that data is lost for good, \
         run raftmq shards add {name} --accept-loss"
    )
}

fn failed(cause: impl ToString) -> Error {
    Error::Failed(cause.to_string())
}
