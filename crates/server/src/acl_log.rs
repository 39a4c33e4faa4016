//! The logins and commands that this node has refused lately.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use resp::Reply;

use crate::clients::Client;
use crate::meters::Counter;
use crate::process::unix_time;

/// These two are the same as in Redis.
const MAX_ENTRIES: usize = 128;
const GROUPED_WITHIN: Duration = Duration::from_secs(60);
const MAX_TEXT_BYTES: usize = 1 << 10;

/// Each reason, with the field of `INFO` that counts it.
pub(crate) const REASONS: [(&str, &str); 4] = [
    ("auth", "acl_access_denied_auth"),
    ("command", "acl_access_denied_cmd"),
    ("key", "acl_access_denied_key"),
    ("channel", "acl_access_denied_channel"),
];

#[derive(Default)]
pub(crate) struct AclLog {
    /// Newest first.
    pub entries: Mutex<VecDeque<Entry>>,
    /// For each of [`REASONS`].
    pub counts: [Counter; 4],
}

#[derive(Clone)]
pub(crate) struct Entry {
    pub count: u64,
    /// The reason, the context, the object and the user's name.
    pub what: [Vec<u8>; 4],
    pub client_info: Vec<u8>,
    /// In microseconds since 1970. The first serves as the id, as in the slow log.
    pub first_at: u64,
    pub last_at: u64,
}

impl AclLog {
    pub fn record(&self, client: &Client, reason: &str, context: &str, object: &[u8], user: &[u8]) {
        REASONS
            .iter()
            .zip(&self.counts)
            .filter(|((it, _), _)| *it == reason)
            .for_each(|(_, it)| it.add(1));
        let shortened = |text: &[u8]| text[..text.len().min(MAX_TEXT_BYTES)].to_vec();
        let what = [reason.as_bytes(), context.as_bytes(), object, user].map(shortened);
        let (now, mut line) = (unix_time().as_micros() as u64, String::new());
        client.describe(&mut line);
        let client_info = shortened(line.trim_end().as_bytes());

        let mut entries = self.entries.lock();
        let is_same = |it: &Entry| {
            it.what == what
                && Duration::from_micros(now.saturating_sub(it.last_at)) < GROUPED_WITHIN
        };
        let earlier = entries.iter().position(is_same).and_then(|place| entries.remove(place));
        let (count, first_at) = earlier.map_or((1, now), |it| (it.count + 1, it.first_at));
        entries.push_front(Entry { count, what, client_info, first_at, last_at: now });
        entries.truncate(MAX_ENTRIES);
    }
}

impl Entry {
    pub fn write(&self, reply: &mut Reply) {
        reply.map(10);
        reply.bulk("count");
        reply.integer(self.count);
        for (name, text) in ["reason", "context", "object", "username"].iter().zip(&self.what) {
            reply.bulk(name);
            reply.bulk(text);
        }
        reply.bulk("age-seconds");
        reply.double(
            unix_time().saturating_sub(Duration::from_micros(self.last_at)).as_millis() as f64
                / 1000.0,
        );
        reply.bulk("client-info");
        reply.bulk(&self.client_info);
        let times = [self.first_at, self.first_at / 1000, self.last_at / 1000];
        for (name, time) in
            ["entry-id", "timestamp-created", "timestamp-last-updated"].iter().zip(times)
        {
            reply.bulk(name);
            reply.integer(time);
        }
    }
}
