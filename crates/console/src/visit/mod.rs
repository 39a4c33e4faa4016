//! One request by one user, and how it can fail.

mod gather;

use std::cell::RefCell;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use cluster::{Node, QueueMonitor};
use commands::queues::{GroupFigures, Queue};
use commands::throughput::QueueId;
use foldhash::HashMap;
use hyper::StatusCode;
use resp::Value;
use server::{Actor, CallError};

pub use self::gather::ShardReport;
use crate::history::History;
use crate::remote::OtherShards;
use crate::remote::wire::Request;
use crate::view::plot::Sample;
use crate::view::url::Params;

/// The most groups that a stream's page shows.
pub const MAX_GROUPS: usize = 1000;

/// Makes a command's words out of anything that is bytes.
macro_rules! words {
    ($($word:expr),* $(,)?) => { [$(AsRef::<[u8]>::as_ref(&$word)),*] };
}
pub(crate) use words;

pub struct Visit<'a> {
    pub node: &'a Node,
    pub history: &'a History,
    pub user: Actor,
    pub query: Params,
    /// What a `POST` has sent.
    pub form: Params,
    pub peer: SocketAddr,
    /// `None` if there are none, or if the request has come from one of them.
    pub others: Option<OtherShards<'a>>,
    /// The latest samples of the queues that other shards have measured.
    remote_samples: RefCell<HashMap<QueueId, Sample>>,
}

/// Why a page or an action has failed, and what to do about that.
#[derive(Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub title: String,
    pub advice: String,
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(status: StatusCode, title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { status, title: title.into(), advice: advice.into() }
    }

    pub fn bad_input(title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, title, advice)
    }

    pub fn not_found(title: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, title, advice)
    }

    pub fn bad_address() -> Self {
        Self::bad_input(
            "This address is incomplete",
            "It may have been cut when it was copied. Start again from Queues.",
        )
    }
}

impl From<CallError> for Problem {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Refused(text) if text.starts_with("NOPERM") => Self::new(
                StatusCode::FORBIDDEN,
                "Your user may not do this",
                format!("{text}. Ask for the right, or sign in as another user."),
            ),
            CallError::Refused(text) if text.starts_with("TRYAGAIN") => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "This queue is moving to another shard",
                "Try again in a moment.",
            ),
            CallError::Refused(text) => {
                Self::bad_input("The broker has refused this", text.trim_start_matches("ERR "))
            }
            CallError::Unavailable(cause) => Self::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "The cluster did not answer",
                format!("{cause}. See Cluster, and try again when there is a leader."),
            ),
        }
    }
}

impl From<cluster::Error> for Problem {
    fn from(error: cluster::Error) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The node could not do this",
            format!("{error}. See Cluster."),
        )
    }
}

impl<'a> Visit<'a> {
    pub fn new(
        node: &'a Node,
        history: &'a History,
        mut user: Actor,
        request: &Request,
        peer: SocketAddr,
    ) -> Self {
        user.logs_refusals = request.form.is_some();
        let query = Params::parse(request.query.as_bytes());
        let form = Params::parse(request.form.as_deref().unwrap_or_default());
        Self {
            node,
            history,
            user,
            query,
            form,
            peer,
            others: None,
            remote_samples: RefCell::default(),
        }
    }

    pub fn monitor(&self) -> &Arc<QueueMonitor> {
        self.node.admin().queues()
    }

    pub fn now_ms(&self) -> u64 {
        self.monitor().now().0
    }

    pub fn may(&self, words: &[&[u8]]) -> bool {
        self.user.rights.allow(words)
    }

    /// The queue that the address names.
    pub fn queue_id(&self) -> Result<QueueId> {
        let db = self.query.number("db").and_then(|db| u8::try_from(db).ok());
        let id = db.filter(|db| *db < commands::DATABASES).zip(self.query.get("key"));
        let (db, key) = id.ok_or_else(Problem::bad_address)?;
        self.user.check_database(db)?;
        Ok(QueueId { db, key: Bytes::copy_from_slice(key) })
    }

    /// The queue that the address names, or `None` if there is no such key. Of its groups, it has at most
    /// `max_groups`.
    pub async fn find_queue(&self, max_groups: usize) -> Result<Option<Queue>> {
        let id = self.queue_id()?;
        let found = self.monitor().measure(vec![id.clone()], max_groups).await?.queues.pop();
        let rights = &self.user.rights;
        let is_missing = found.is_none()
            && ["list", "stream", "zset"]
                .iter()
                .any(|kind| rights.show_length(kind, id.db, &id.key));
        match found.and_then(|queue| queue.seen_with(rights)) {
            None if !is_missing => {
                Err(CallError::Refused("NOPERM No permissions to see this queue".into()).into())
            }
            found => Ok(found),
        }
    }

    pub async fn queue(&self) -> Result<Queue> {
        self.find_queue(MAX_GROUPS).await?.ok_or_else(no_such_queue)
    }

    /// The group that the address names, and its stream.
    pub async fn group(&self) -> Result<(Queue, GroupFigures)> {
        let name = self.query.get("group").ok_or_else(Problem::bad_address)?;
        self.user.check(&words!["XINFO", "GROUPS", self.queue_id()?.key])?;
        let mut queue = self.find_queue(usize::MAX).await?.ok_or_else(no_such_queue)?;
        let group = queue.groups.drain(..).find(|group| group.raw_name == name);
        let missing = || {
            Problem::not_found(
                "There is no such group",
                "It may have been destroyed. Its stream's page lists the others.",
            )
        };
        Ok((queue, group.ok_or_else(missing)?))
    }
}

fn no_such_queue() -> Problem {
    Problem::not_found(
        "There is no such queue",
        "It may have been emptied or deleted. Look for it in Queues.",
    )
}

/// Reads replies whose shape is known. Any other shape reads as empty.
pub trait ValueExt {
    fn items(&self) -> &[Value];
    fn bytes(&self) -> &[u8];
    fn number(&self) -> Option<u64>;

    fn at(&self, index: usize) -> &Value {
        self.items().get(index).unwrap_or(&Value::Null)
    }

    fn pairs(&self) -> &[[Value; 2]] {
        self.items().as_chunks().0
    }

    fn field(&self, name: &str) -> &Value {
        self.pairs()
            .iter()
            .find(|[it, _]| it.bytes() == name.as_bytes())
            .map_or(&Value::Null, |[_, value]| value)
    }

    fn text(&self) -> String {
        self.number()
            .map_or_else(|| String::from_utf8_lossy(self.bytes()).into(), |it| it.to_string())
    }
}

impl ValueExt for Value {
    fn items(&self) -> &[Value] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    fn bytes(&self) -> &[u8] {
        if let Self::Bulk(bytes) | Self::Simple(bytes) = self { bytes } else { &[] }
    }

    fn number(&self) -> Option<u64> {
        if let Self::Integer(number) = self { u64::try_from(*number).ok() } else { None }
    }
}
