//! Asks the consoles of other shards, on the cluster port.
//!
//! A page about one queue is made by the shard that has it. A page about all queues is made here, from what
//! each shard says. A shard that does not answer is left out, and the page says so.

pub mod wire;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cluster::Error;
use commands::queues::{Census, Summary};
use commands::sharding::{Route, ShardState, slot_of};
use futures::future::join_all;
use parking_lot::Mutex;
use prost::Message;
use shards::Shard;
use tokio::time::timeout;

use self::wire::{Answer, Call, Question, RenderedPage, Request};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// An action may replay a great many dead letters.
const ACTION_TIMEOUT: Duration = Duration::from_secs(600);
const MOVE_WAIT: Duration = Duration::from_secs(3);
/// A census of more queues than this is reused, for so many times as long as it took to get.
const MAX_FRESH_QUEUES: usize = 2000;
const REUSE_FACTOR: u32 = 100;
const MAX_REUSE: Duration = Duration::from_secs(30);

/// Each other shard's last large census, with the time until which it may be reused.
#[derive(Default)]
pub struct Censuses(Mutex<BTreeMap<String, (Arc<Census>, Instant)>>);

/// The other shards, for the length of one visit.
pub struct OtherShards<'a> {
    shard: &'a Shard,
    pub state: Arc<ShardState>,
    censuses: &'a Censuses,
    user: Vec<u8>,
    peer: SocketAddr,
    /// Those that have not answered, and are not asked again.
    pub silent: RefCell<BTreeSet<String>>,
}

impl<'a> OtherShards<'a> {
    /// `None` until the shards have been set up.
    pub fn new(
        shard: &'a Shard,
        censuses: &'a Censuses,
        user: &[u8],
        peer: SocketAddr,
    ) -> Option<Self> {
        let (state, user) = (shard.state()?, user.to_vec());
        Some(Self { shard, state, censuses, user, peer, silent: RefCell::default() })
    }

    /// The other shard that has a key. If its slot is moving, this waits a little for that to end.
    pub async fn owner_of(&self, key: &[u8]) -> Option<String> {
        let settled = self.shard.state_when(|state| state.route(slot_of(key)) != Route::Undecided);
        match timeout(MOVE_WAIT, settled).await.ok()?.route(slot_of(key)) {
            Route::Shard(owner) => Some(owner.to_owned()),
            _ => None,
        }
    }

    pub async fn page(&self, shard: &str, request: Request) -> Result<RenderedPage, Error> {
        let limit = if request.form.is_some() { ACTION_TIMEOUT } else { ANSWER_TIMEOUT };
        Ok(self.call(shard, Question::Page(request), limit).await?.page)
    }

    /// The answers of those that give one, with their names.
    pub async fn ask_all(&self, question: Question) -> Vec<(String, Answer)> {
        let ask =
            async |name: &str| Some((name.to_owned(), self.ask(name, question.clone()).await?));
        join_all(self.names().map(ask)).await.into_iter().flatten().collect()
    }

    /// Asks each for the figures of those of `keys` that it has.
    pub async fn measure(&self, keys: &[Bytes]) -> Vec<Answer> {
        let ask = async |name: &str| {
            let is_its_own = |key: &&Bytes| self.state.topology.claim(slot_of(key)).0 == name;
            let keys = Some(Vec::from_iter(keys.iter().filter(is_its_own).cloned()));
            self.ask(name, Question::Queues(wire::Keys { keys: keys.filter(|it| !it.is_empty())? }))
                .await
        };
        join_all(self.names().map(ask)).await.into_iter().flatten().collect()
    }

    pub async fn censuses(&self) -> Vec<Arc<Census>> {
        self.censuses.0.lock().retain(|_, (_, until)| Instant::now() < *until);
        let get = async |name: &str| {
            if let Some((census, _)) = self.censuses.0.lock().get(name) {
                return Some(census.clone());
            }
            let started = Instant::now();
            let queues = self.ask(name, Question::Census(())).await?.census.into_iter();
            let census =
                Arc::new(Census { queues: queues.map(Summary::from).collect(), omitted: 0 });
            if census.queues.len() > MAX_FRESH_QUEUES {
                let until = started + MAX_REUSE.min(started.elapsed() * REUSE_FACTOR);
                self.censuses.0.lock().insert(name.to_owned(), (census.clone(), until));
            }
            Some(census)
        };
        join_all(self.names().map(get)).await.into_iter().flatten().collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.state.topology.active().map(|member| &*member.name).filter(|it| *it != self.state.name)
    }

    async fn ask(&self, shard: &str, question: Question) -> Option<Answer> {
        if self.silent.borrow().contains(shard) {
            return None;
        }
        let answer = self.call(shard, question, ANSWER_TIMEOUT).await.ok();
        self.silent.borrow_mut().extend(answer.is_none().then(|| shard.to_owned()));
        answer
    }

    async fn call(
        &self,
        shard: &str,
        question: Question,
        limit: Duration,
    ) -> Result<Answer, Error> {
        let call =
            Call { user: self.user.clone(), peer: self.peer.to_string(), question: Some(question) };
        let answer = self.shard.ask_console(shard, call.encode_to_vec().into(), limit).await?;
        Answer::decode(answer).map_err(|error| Error::Failed(error.to_string()))
    }
}
