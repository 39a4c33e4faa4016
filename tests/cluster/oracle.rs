//! Real Redis as the judge of a script.

use testkit::{Client, Protocol, Redis, Value};

use crate::support::one_node;

/// Sends each line of `script` as an inline command to both servers, and compares the replies.
#[track_caller]
pub fn compare(ours: &mut Client, theirs: &mut Client, script: &str) {
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [our_reply, their_reply] = [&mut *ours, &mut *theirs].map(|client| {
            client.send_raw(format!("{line}\r\n").as_bytes());
            let reply = client.receive();
            if line.starts_with("HELLO") { without_identity(reply) } else { reply }
        });
        assert_eq!(our_reply.to_string(), their_reply.to_string(), "{line}");
    }
}

/// Blanks the parts of a reply to `HELLO` that differ from server to server.
fn without_identity(mut reply: Value) -> Value {
    let values = match &mut reply {
        Value::Map(pairs) => pairs.iter_mut().map(|(_, value)| value).collect(),
        Value::Array(items) => items.iter_mut().skip(1).step_by(2).collect(),
        _ => Vec::new(),
    };
    if let Ok([_, version, _, id, _, _, modules]) = <[_; 7]>::try_from(values) {
        (*version, *id, *modules) = (Value::Null, Value::Null, Value::Null);
    }
    reply
}

pub fn compare_in_both_protocols(script: &str) {
    let (cluster, redis) = (one_node(), Redis::start());
    for protocol in [Protocol::Resp2, Protocol::Resp3] {
        let clients = [cluster.client(0), redis.client()];
        let [mut ours, mut theirs] = clients.map(|client| client.speaking(protocol));
        compare(&mut ours, &mut theirs, script);
    }
}
