//! A subscriber that stays connected gets every message once, in the one order.
//!
//! Each message is also added to a stream in the same transaction, which tells the true order.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use testkit::{Client, Cluster, Value, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed_entries};

#[derive(Default)]
pub struct Broadcast {
    /// Across shards there is one order only for a shard channel.
    is_sharded: bool,
    /// When each acknowledged message was published.
    published: Mutex<BTreeMap<String, Range<Duration>>>,
    sessions: Mutex<Vec<Session>>,
}

/// One subscription.
struct Session {
    subscribing: Range<Duration>,
    received: Vec<String>,
    /// When it began to unsubscribe, if that was confirmed.
    left: Option<Duration>,
}

impl Broadcast {
    pub fn new(is_sharded: bool) -> Self {
        Self { is_sharded, ..Self::default() }
    }
}

impl Workload for Broadcast {
    fn prepare(&self, _: &mut Client) {}

    fn roles(&self) -> usize {
        2
    }

    fn step(&self, role: usize, worker: &mut Worker) {
        let prefix = if self.is_sharded { "S" } else { "" };
        if role == 0 {
            let token = worker.token();
            let both =
                [format!("{prefix}PUBLISH news {token}"), format!("XADD news * token {token}")];
            if let (Fate::Done(_), during) = worker.transact(&both) {
                self.published.lock().unwrap().insert(token, during);
            }
        } else if let Some(mut session) = listen(worker, prefix) {
            // What seemed to confirm that it has left may have been the news of a move.
            session.left.take_if(|_| self.is_sharded);
            self.sessions.lock().unwrap().push(session);
        }
        worker.pause(80);
    }

    fn successes(&self) -> usize {
        self.published.lock().unwrap().len()
    }

    fn check(&self, cluster: &Cluster) -> String {
        let (published, sessions) = (self.published.lock().unwrap(), self.sessions.lock().unwrap());
        let entries = agreed_entries(cluster, "news");
        let order: Vec<&str> =
            entries.iter().map(|it| it.items()[1].field("token").text()).collect();
        let places: BTreeMap<&str, usize> = order.iter().copied().zip(0..).collect();
        assert_eq!(places.len(), order.len(), "a message was published twice");

        for Session { subscribing, received, left } in sessions.iter() {
            let first = received.first().map_or(0, |token| places[token.as_str()]);
            let got = first..first + received.len();
            assert!(
                order.get(got.clone()).is_some_and(|it| it == received),
                "a gap, a repeat or a swap"
            );
            for (token, during) in published.iter() {
                let place = places[token.as_str()];
                let is_due = during.start > subscribing.end
                    && (place < got.end || left.is_some_and(|left| during.end < left));
                assert!(!is_due || got.contains(&place), "a subscriber missed {token}");
                assert!(
                    during.end > subscribing.start || !got.contains(&place),
                    "{token} is from before"
                );
            }
        }
        let received: usize = sessions.iter().map(|session| session.received.len()).sum();
        format!(
            "{} messages, received {received} times by {} subscribers",
            order.len(),
            sessions.len()
        )
    }
}

/// Subscribes for a while, or until the connection ends.
fn listen(worker: &mut Worker, prefix: &str) -> Option<Session> {
    let (mut client, began) = (worker.connect()?, worker.elapsed());
    let reply = client.try_run(&format!("{prefix}SUBSCRIBE news")).ok()?;
    worker.follow(&reply);
    let Value::Array(_) = reply else { return None };
    let mut session =
        Session { subscribing: began..worker.elapsed(), received: Vec::new(), left: None };
    let stay = Duration::from_millis(worker.random.u64(..6000));
    let mut leaving = None;
    loop {
        if leaving.is_none() && worker.elapsed() > began + stay {
            leaving = Some(worker.elapsed());
            client.try_send_raw(format!("{prefix}UNSUBSCRIBE\r\n").as_bytes()).ok();
        }
        client.set_timeout(Duration::from_millis(if leaving.is_some() { 5000 } else { 100 }));
        match client.try_receive() {
            Ok(push) if push.items()[0].text().ends_with("message") => {
                worker.answered.fetch_add(1, Relaxed);
                session.received.push(push.items()[2].text().to_owned());
            }
            Ok(_) => return Some(Session { left: leaving, ..session }),
            Err(error) if error.kind() == ErrorKind::WouldBlock && leaving.is_none() => {}
            Err(_) => return Some(session),
        }
    }
}
