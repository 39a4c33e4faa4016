//! Tells a follower about commits less often if the follower has no clients.
//!
//! openraft follows each commit with a separate request, which the follower answers and applies.
//! That doubles the wake-ups for each entry, and is useful only if a client is waiting on the
//! follower. Entries are never delayed, so durability and elections are unaffected.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::{Stream, StreamExt};
use openraft::raft::AppendEntriesRequest;
use tokio::time::{Instant, timeout_at};

use crate::log::types::{LogId, Types};

/// The time between commit updates. This is also the most latency that pacing adds for a follower's
/// first client, unless replication restarts meanwhile. Then the next heartbeat carries the commit.
const INTERVAL: Duration = Duration::from_millis(5);

type Request = AppendEntriesRequest<Types>;

/// The requests for one follower.
pub(super) struct Paced<S> {
    requests: S,
    has_no_clients: Arc<AtomicBool>,
    /// The commit that the follower has been told of, and when it may be told of the next.
    told: Option<LogId>,
    quiet_until: Instant,
    /// A delayed request without entries, which carries a commit that the follower has not seen.
    owed: Option<Request>,
}

impl<S: Stream<Item = Request> + Unpin> Paced<S> {
    pub(super) fn new(requests: S, has_no_clients: Arc<AtomicBool>) -> Self {
        Self { requests, has_no_clients, told: None, quiet_until: Instant::now(), owed: None }
    }

    pub(super) async fn next(&mut self) -> Option<Request> {
        loop {
            let mut request = match self.owed {
                Some(_) => {
                    let next = timeout_at(self.quiet_until, self.requests.next()).await;
                    // A newer request carries the commit too, so the delayed request is cleared
                    // either way.
                    let owed = self.owed.take();
                    next.unwrap_or(owed)?
                }
                None => self.requests.next().await?,
            };
            if request.leader_commit == self.told {
                return Some(request);
            }
            let now = Instant::now();
            if now >= self.quiet_until || !self.has_no_clients.load(Relaxed) {
                (self.told, self.quiet_until) = (request.leader_commit, now + INTERVAL);
                return Some(request);
            }
            self.owed = Some(Request {
                vote: request.vote,
                prev_log_id: request.entries.last().map(|it| it.log_id).or(request.prev_log_id),
                entries: Vec::new(),
                leader_commit: std::mem::replace(&mut request.leader_commit, self.told),
            });
            if !request.entries.is_empty() {
                return Some(request);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use openraft::EntryPayload;

    use super::*;
    use crate::log::types::{Entry, Vote};
    use crate::proto;

    /// The index before the entries, how many they are, and the index committed.
    type Shape = (u64, u64, u64);

    /// Entries 2 and 3, each followed by its commit.
    const LONE_WRITES: [Shape; 4] = [(1, 1, 1), (2, 0, 2), (2, 1, 2), (3, 0, 3)];

    fn paced(has_no_clients: bool) -> Paced<impl Stream<Item = Request> + Unpin> {
        let id = |index| LogId::from(proto::LogId { term: 1, leader: 1, index });
        let entry = |index| Entry { log_id: id(index), payload: EntryPayload::Blank };
        let requests = LONE_WRITES.map(|(before, count, committed)| Request {
            vote: Vote::new_committed(1, 1),
            prev_log_id: Some(id(before)),
            entries: (before + 1..=before + count).map(entry).collect(),
            leader_commit: Some(id(committed)),
        });
        let requests = futures::stream::iter(requests).chain(futures::stream::pending());
        Paced::new(requests, Arc::new(has_no_clients.into()))
    }

    fn shape(request: Request) -> Shape {
        let index = |id: Option<LogId>| id.unwrap().index;
        (index(request.prev_log_id), request.entries.len() as u64, index(request.leader_commit))
    }

    fn sent_at_once(paced: &mut Paced<impl Stream<Item = Request> + Unpin>) -> Vec<Shape> {
        std::iter::from_fn(|| paced.next().now_or_never().flatten()).map(shape).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_follower_with_clients_hears_of_every_commit_at_once() {
        assert_eq!(sent_at_once(&mut paced(false)), LONE_WRITES);
    }

    #[tokio::test(start_paused = true)]
    async fn one_without_gets_every_entry_at_once_and_the_last_commit_later() {
        let mut paced = paced(true);
        assert_eq!(sent_at_once(&mut paced), [(1, 1, 1), (2, 1, 1)]);
        let start = Instant::now();
        assert_eq!(paced.next().await.map(shape), Some((3, 0, 3)));
        assert_eq!(start.elapsed(), INTERVAL);
    }
}
