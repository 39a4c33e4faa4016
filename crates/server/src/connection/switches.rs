//! The subscriptions of a connection to the sentinel port, whose only events are `+switch-master`.

use std::collections::BTreeSet;

use bytes::Bytes;
use commands::glob;
use resp::Reply;
use tokio::sync::broadcast::Receiver;

use crate::masters::NodeAddress;
use crate::shared::Shared;

const CHANNEL: &[u8] = b"+switch-master";

pub(crate) struct Switches {
    /// By [`commands::pubsub::TopicKind`].
    pub names: [BTreeSet<Bytes>; 3],
    events: Receiver<[NodeAddress; 2]>,
}

impl Switches {
    pub fn new(shared: &Shared) -> Self {
        Self { names: Default::default(), events: shared.masters.switches.subscribe() }
    }

    /// Waits for an event, and writes it for each subscription that it matches.
    pub(super) async fn forward(this: &mut Option<Self>, shared: &Shared, reply: &mut Reply) {
        let Some(Self { names: [channels, patterns, _], events }) = this else {
            return std::future::pending().await;
        };
        let Ok([old, new]) = events.recv().await else { return };
        let name = &shared.config.sentinel_name;
        let text = format!("{name} {} {} {} {}", old.host, old.port, new.host, new.port);
        let by_channel = channels.contains(CHANNEL).then(|| vec![&b"message"[..]]);
        let matching = patterns.iter().filter(|pattern| glob::matches(pattern, CHANNEL));
        for head in by_channel.into_iter().chain(matching.map(|it| vec![b"pmessage", &it[..]])) {
            reply.push(head.len() + 2);
            head.into_iter().chain([CHANNEL, text.as_bytes()]).for_each(|word| reply.bulk(word));
        }
    }
}
