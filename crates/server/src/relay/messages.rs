//! The questions and answers that servers exchange, and their encoding.
//!
//! Released nodes use these same bytes, so they must not change. A question is a RESP request: the
//! client's command where there is one, and otherwise a name that no command has. A node gives an
//! empty answer to a question that it does not know.

use std::collections::BTreeMap;

use bytes::Bytes;
use cluster::Invalidation;
use commands::Args;
use commands::queues::{ReaderId, Readers};
use resp::{Request, Requests};

use crate::acl_log;
use crate::clients::{Filter, Unblock};
use crate::masters::{NodeAddress, NodeState};

/// How many of each node's `MONITOR` lines a client has seen, by the node's run id.
pub(crate) type Cursors = BTreeMap<String, usize>;

/// Each variant names the type of its answer.
pub(super) enum Question<'a> {
    /// [`NodeAddress`].
    Address,
    /// `()`, once the node has applied every acknowledged write.
    CatchUp,
    /// [`ClientList`].
    ListClients(Filter<'a>),
    /// [`Count`].
    KillClients(Filter<'a>),
    /// [`Count`].
    UnblockClient(u64, Unblock),
    /// [`ScriptsKilled`].
    KillScripts,
    /// [`SlowLogEntries`].
    ReadSlowLog,
    /// [`SlowLogEntries`], of which there are none.
    ResetSlowLog,
    /// [`TrafficReport`].
    Traffic(Cursors),
    /// [`NodeState`].
    State,
    /// [`AclLogEntries`].
    ReadAclLog,
    /// [`AclLogEntries`], of which there are none.
    ResetAclLog,
    /// [`Count`], which is 1 if the client with this id is there.
    Invalidate(u64, Vec<Invalidation>),
    /// [`Readers`].
    Readers,
}

impl<'a> Question<'a> {
    pub fn encode(&self) -> Bytes {
        let with_filter = |subcommand: &[u8], filter: &Filter| {
            frame(&[&[b"CLIENT", subcommand], filter.arguments].concat())
        };
        match self {
            Self::Address => frame(&["node|address"]),
            Self::CatchUp => frame(&["node|catch-up"]),
            Self::ListClients(filter) => with_filter(b"LIST", filter),
            Self::KillClients(filter) => with_filter(b"KILL", filter),
            Self::UnblockClient(id, mode) => {
                let mode = if *mode == Unblock::Error { "ERROR" } else { "TIMEOUT" };
                frame(&["CLIENT", "UNBLOCK", &id.cast_signed().to_string(), mode])
            }
            Self::KillScripts => frame(&["SCRIPT", "KILL"]),
            Self::ReadSlowLog => frame(&["SLOWLOG", "GET"]),
            Self::ResetSlowLog => frame(&["SLOWLOG", "RESET"]),
            Self::State => frame(&["node|state"]),
            Self::Readers => frame(&["node|readers"]),
            Self::ReadAclLog => frame(&["ACL", "LOG"]),
            Self::ResetAclLog => frame(&["ACL", "LOG", "RESET"]),
            Self::Invalidate(id, invalidations) => {
                let head = ["node|invalidate".into(), id.to_string().into()];
                let encode = |it: &Invalidation| match it {
                    Invalidation::Keys(keys) => frame(keys),
                    _ => Bytes::new(),
                };
                frame(&Vec::from_iter(head.into_iter().chain(invalidations.iter().map(encode))))
            }
            Self::Traffic(cursors) => {
                let cursors = cursors.iter().flat_map(|(id, seen)| [id.clone(), seen.to_string()]);
                frame(&Vec::from_iter(["node|traffic".to_owned()].into_iter().chain(cursors)))
            }
        }
    }

    pub fn decode(words: &'a [&'a [u8]]) -> Option<Self> {
        let name: Vec<_> = words.iter().take(2).map(|word| word.to_ascii_lowercase()).collect();
        let args = Args::new(words, 2);
        Some(match name.iter().map(Vec::as_slice).collect::<Vec<_>>()[..] {
            [b"node|address"] => Self::Address,
            [b"node|catch-up"] => Self::CatchUp,
            [b"client", b"list"] => Self::ListClients(Filter::for_list(args).ok()?),
            // With no arguments, the filter would match every client.
            [b"client", b"kill"] if !args.is_empty() => {
                Self::KillClients(Filter::for_kill(args).ok()?)
            }
            [b"client", b"unblock"] => {
                let (id, mode) = Unblock::parse(args).ok()?;
                Self::UnblockClient(id, mode)
            }
            [b"script", b"kill"] => Self::KillScripts,
            [b"slowlog", b"get" | b"len"] => Self::ReadSlowLog,
            [b"slowlog", b"reset"] => Self::ResetSlowLog,
            [b"node|state"] => Self::State,
            [b"node|readers"] => Self::Readers,
            [b"acl", b"log"] if args.is_empty() => Self::ReadAclLog,
            [b"acl", b"log"] => Self::ResetAclLog,
            [b"node|invalidate", id] => {
                let decode = |word: &&[u8]| match Requests::new(word).next() {
                    Some(keys) => {
                        Invalidation::Keys(keys.into_iter().map(Bytes::copy_from_slice).collect())
                    }
                    None => Invalidation::Everything,
                };
                Self::Invalidate(number(id)?, args.rest().iter().map(decode).collect())
            }
            [b"node|traffic", ..] => {
                let cursors = words[1..].as_chunks().0.iter();
                Self::Traffic(
                    cursors.filter_map(|[id, seen]| Some((text(id), number(seen)?))).collect(),
                )
            }
            _ => return None,
        })
    }
}

pub(super) trait Answer: Sized {
    fn encode(&self) -> Bytes;

    /// `None` if the bytes are not such an answer.
    fn decode(bytes: &Bytes) -> Option<Self>;
}

impl Answer for () {
    fn encode(&self) -> Bytes {
        Bytes::new()
    }

    fn decode(_: &Bytes) -> Option<Self> {
        Some(())
    }
}

impl Answer for NodeAddress {
    fn encode(&self) -> Bytes {
        frame(&[&self.run_id, &self.host, &self.port.to_string()])
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        let [run_id, host, port] = Requests::new(bytes).next()?[..] else { return None };
        Some(Self { run_id: text(run_id), host: text(host), port: number(port)? })
    }
}

impl Answer for NodeState {
    fn encode(&self) -> Bytes {
        let [port, since] =
            [self.sentinel_port.into(), self.serving_since].map(|it| it.to_string().into());
        frame(&[self.address.encode(), port, since])
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        let [address, port, since] = Requests::new(bytes).next()?[..] else { return None };
        let address = NodeAddress::decode(&bytes.slice_ref(address))?;
        Some(Self { address, sentinel_port: number(port)?, serving_since: number(since)? })
    }
}

impl Answer for Readers {
    fn encode(&self) -> Bytes {
        self.iter().flat_map(|reader| reader.0.to_be_bytes()).collect()
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        Some(bytes.as_chunks().0.iter().map(|id| ReaderId(u128::from_be_bytes(*id))).collect())
    }
}

pub(super) struct AclLogEntries(pub Vec<acl_log::Entry>);

impl Answer for AclLogEntries {
    fn encode(&self) -> Bytes {
        let words =
            |acl_log::Entry { count, what, client_info, first_at, last_at }: &acl_log::Entry| {
                let numbers = [count, first_at, last_at].map(|it| it.to_string().into_bytes());
                [&numbers[..], what, std::slice::from_ref(client_info)].concat()
            };
        frame(&Vec::from_iter(self.0.iter().flat_map(words)))
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        let entry = |[count, first_at, last_at, what @ .., client_info]: &[&[u8]; 8]| {
            let (count, first_at, last_at) = (number(count)?, number(first_at)?, number(last_at)?);
            let (what, client_info) = (what.map(Vec::from), client_info.to_vec());
            Some(acl_log::Entry { count, what, client_info, first_at, last_at })
        };
        Requests::new(bytes)
            .next()?
            .as_chunks()
            .0
            .iter()
            .map(entry)
            .collect::<Option<_>>()
            .map(Self)
    }
}

/// A node's lines of `CLIENT LIST`.
pub(super) struct ClientList(pub String);

impl Answer for ClientList {
    fn encode(&self) -> Bytes {
        self.0.clone().into()
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        Some(Self(text(bytes)))
    }
}

/// How many clients were killed or unblocked. Released nodes expect that many newlines.
pub(super) struct Count(pub usize);

impl Answer for Count {
    fn encode(&self) -> Bytes {
        vec![b'\n'; self.0].into()
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        bytes.iter().all(|byte| *byte == b'\n').then_some(Self(bytes.len()))
    }
}

/// Whether any script was running.
pub(super) struct ScriptsKilled(pub bool);

impl Answer for ScriptsKilled {
    fn encode(&self) -> Bytes {
        Bytes::from(if self.0 { "killed" } else { "" })
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        Some(Self(!bytes.is_empty()))
    }
}

/// Each is encoded as in the reply to `SLOWLOG GET`.
pub(super) struct SlowLogEntries(pub Vec<Bytes>);

impl Answer for SlowLogEntries {
    fn encode(&self) -> Bytes {
        frame(&self.0)
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        Some(Self(Requests::new(bytes).flatten().map(|entry| bytes.slice_ref(entry)).collect()))
    }
}

/// A node's `MONITOR` lines since the asker's cursor.
pub(crate) struct TrafficReport {
    pub run_id: String,
    /// How many lines the node has recorded in all, which is the next cursor.
    pub count: usize,
    pub lines: Vec<Bytes>,
}

impl Answer for TrafficReport {
    fn encode(&self) -> Bytes {
        let head = [self.run_id.clone().into(), self.count.to_string().into()];
        frame(&[&head, &self.lines[..]].concat())
    }

    fn decode(bytes: &Bytes) -> Option<Self> {
        let words = Requests::new(bytes).next()?;
        let [run_id, count, lines @ ..] = &words[..] else { return None };
        let lines = lines.iter().map(|line| bytes.slice_ref(line)).collect();
        Some(Self { run_id: text(run_id), count: number(count)?, lines })
    }
}

fn frame(words: &[impl AsRef<[u8]>]) -> Bytes {
    Request::new(words).frame().clone()
}

fn text(word: &[u8]) -> String {
    String::from_utf8_lossy(word).into_owned()
}

fn number<T: TryFrom<i64>>(word: &[u8]) -> Option<T> {
    resp::parse_integer(word)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(line: &str) -> Bytes {
        frame(&line.split(' ').collect::<Vec<_>>())
    }

    fn reencoded(line: &str) -> Option<Bytes> {
        let words: Vec<_> = line.split(' ').map(str::as_bytes).collect();
        Question::decode(&words).map(|question| question.encode())
    }

    #[test]
    fn questions_keep_the_bytes_that_released_nodes_use() {
        let lines = "node|address, node|catch-up, node|traffic, node|traffic a 1 b 20, CLIENT LIST, \
            CLIENT LIST ID 1 2, CLIENT KILL USER ann, CLIENT UNBLOCK 7 ERROR, SCRIPT KILL, \
            SLOWLOG GET, SLOWLOG RESET";
        for line in lines.split(", ") {
            assert_eq!(reencoded(line), Some(request(line)), "{line}");
        }
    }

    #[test]
    fn a_released_node_may_pass_on_its_clients_own_spelling() {
        assert_eq!(reencoded("client Unblock 7"), Some(request("CLIENT UNBLOCK 7 TIMEOUT")));
        assert_eq!(reencoded("slowlog len"), Some(request("SLOWLOG GET")));
        assert_eq!(reencoded("slowlog get 5"), Some(request("SLOWLOG GET")));
        assert_eq!((reencoded("CLIENT KILL"), reencoded("node|later")), (None, None));
    }

    #[test]
    fn answers_keep_the_bytes_that_released_nodes_use() {
        fn check<A: Answer>(answer: A, bytes: impl Into<Bytes>) {
            let bytes = bytes.into();
            assert_eq!(answer.encode(), bytes);
            assert_eq!(A::decode(&bytes).unwrap().encode(), bytes);
        }
        check(Count(2), "\n\n");
        assert!(Count::decode(&"killed".into()).is_none());
        check(ScriptsKilled(true), "killed");
        check(ScriptsKilled(false), "");
        check(SlowLogEntries(vec!["a".into(), "b".into()]), request("a b"));
        check(NodeAddress { run_id: "r".into(), host: "h".into(), port: 1 }, request("r h 1"));
        check(
            TrafficReport { run_id: "r".into(), count: 9, lines: vec!["x".into()] },
            request("r 9 x"),
        );
    }
}
