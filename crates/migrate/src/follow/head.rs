//! Where the source's stream ends, and whether clients still add to it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::position::Point;
use crate::client::{Connection, Endpoint, Lost};

const SOURCE_TIMEOUT: Duration = Duration::from_secs(5);
/// What a `PING` adds to the stream of a source that is idle.
const PING_BYTES: u64 = 14;

/// The end of the source's stream at some moment.
#[derive(Clone)]
pub struct Head {
    history: String,
    offset: u64,
    /// The source is a replica that has lost its master, so the true end is unknown.
    pub is_cut_off: bool,
    /// `None` for a replica, which cannot tell clients' writes from the rest.
    changes: Option<Changes>,
}

#[derive(Clone, PartialEq)]
struct Changes {
    /// Rises with clients' writes, and not with expiry or published messages, which are in the stream too.
    count: String,
    /// The count starts again whenever this changes.
    last_save: [Option<String>; 2],
}

impl Head {
    pub fn read(source: &mut Connection) -> Result<Self> {
        let mut info = source.info("default")?;
        let offset = info.get("master_repl_offset").and_then(|offset| offset.parse().ok());
        let head = info.remove("master_replid").zip(offset);
        let (history, offset) =
            head.context("the source has no replication to follow; import without --follow")?;
        let is_cut_off = info.get("master_link_status").is_some_and(|status| status == "down");
        let is_master = info.get("role").is_some_and(|role| role == "master");
        let last_save = ["rdb_last_save_time", "rdb_saves"].map(|field| info.remove(field));
        let count = info.remove("rdb_changes_since_last_save").filter(|_| is_master);
        let changes = count.map(|count| Changes { count, last_save });
        Ok(Self { history, offset, is_cut_off, changes })
    }

    /// `None` if the point is in another history.
    pub fn lag_of(&self, point: &Point) -> Option<u64> {
        (self.history == point.history).then(|| self.offset.saturating_sub(point.offset))
    }

    /// Offsets and counts mean nothing across a new history or a save.
    pub fn is_comparable(&self, earlier: &Self) -> bool {
        let [save, earlier_save] =
            [self, earlier].map(|head| head.changes.as_ref().map(|it| &it.last_save));
        self.history == earlier.history && save == earlier_save
    }

    /// Whether clients have written since `earlier`, and `point` is not that far.
    pub fn has_writes_beyond(&self, earlier: &Self, point: &Point) -> bool {
        self.changes != earlier.changes && self.lag_of(point).is_none_or(|lag| lag > PING_BYTES)
    }

    fn may_have_writes_since(&self, earlier: &Self) -> bool {
        self.offset > earlier.offset.saturating_add(PING_BYTES)
            && (self.changes.is_none() || self.changes != earlier.changes)
    }
}

/// A second connection to the source, since a replica's own gets no replies.
pub struct Probe<'a> {
    source: &'a Endpoint,
    connection: Option<Connection>,
    last: Option<Head>,
    /// When a head last showed what may be clients' writes.
    pub written_at: Option<Instant>,
}

impl<'a> Probe<'a> {
    pub fn new(source: &'a Endpoint) -> Self {
        Self { source, connection: None, last: None, written_at: None }
    }

    /// `None` while the source cannot be reached.
    pub fn head(&mut self) -> Result<Option<Head>> {
        let open = || Connection::greet(self.source).map(|(connection, _)| connection);
        let outcome = self.connection.take().map_or_else(open, Ok).and_then(|mut connection| {
            connection.set_read_timeout(SOURCE_TIMEOUT)?;
            let head = Head::read(&mut connection)?;
            self.connection = Some(connection);
            if self.last.replace(head.clone()).is_some_and(|it| head.may_have_writes_since(&it)) {
                self.written_at = Some(Instant::now());
            }
            Ok(Some(head))
        });
        outcome.or_else(|error| error.downcast::<Lost>().map(|_| None))
    }
}
