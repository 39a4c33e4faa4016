//! Appends and reads of short streams, from every node at once, checked with Porcupine.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use porcupine_rs::{Model, Operation};
use testkit::{Client, Cluster, ValueExt};

use crate::worker::{Fate, Worker, Workload, agreed_entries};

/// Each stream is used for this long, which keeps its history small enough to check.
const SECONDS_PER_KEY: u64 = 6;

#[derive(Default)]
pub struct Registers {
    calls: Mutex<BTreeMap<String, Vec<Call>>>,
    appended: AtomicUsize,
}

struct Call {
    worker: u32,
    /// The token appended, or `None` for a read of the length.
    token: Option<String>,
    fate: Fate,
    during: Range<Duration>,
}

/// A stream, as far as its length goes.
#[derive(Clone)]
struct Length;

#[derive(Clone, Debug)]
enum Op {
    /// The position is known from the stream at the end, which spares the checker most searching.
    Append {
        position: usize,
    },
    Read {
        length: usize,
    },
}

impl Model for Length {
    type State = usize;
    type Op = Op;
    type Metadata = ();

    fn init() -> usize {
        0
    }

    fn step(&state: &usize, op: &Op) -> (bool, usize) {
        match *op {
            Op::Append { position } => (position == state, state + 1),
            Op::Read { length } => (length == state, state),
        }
    }
}

impl Workload for Registers {
    fn prepare(&self, _: &mut Client) {}

    fn roles(&self) -> usize {
        2
    }

    /// Readers are apart from writers, so that they go on asking a node whose writes hang.
    fn step(&self, role: usize, worker: &mut Worker) {
        let key = format!("register{}", worker.elapsed().as_secs() / SECONDS_PER_KEY);
        let token = (role == 0).then(|| worker.token());
        let lines = match &token {
            Some(token) => vec![format!("XADD {key} * token {token}")],
            // Behind a write, even one that changes nothing, a read is the leader's to answer.
            None if worker.random.u8(..3) == 0 => {
                vec![format!("DEL {{{key}}}:nothing"), format!("XLEN {key}")]
            }
            None => vec![format!("XLEN {key}")],
        };
        let (mut fates, during) = worker.call(&lines);
        let fate = fates.pop().unwrap();
        if token.is_some() && matches!(fate, Fate::Done(_)) {
            self.appended.fetch_add(1, Relaxed);
        }
        let call = Call { worker: worker.id, token, fate, during };
        self.calls.lock().unwrap().entry(key).or_default().push(call);
        worker.pause(30);
    }

    fn successes(&self) -> usize {
        self.appended.load(Relaxed)
    }

    fn check(&self, cluster: &Cluster) -> String {
        let mut checked = 0;
        for (key, calls) in &*self.calls.lock().unwrap() {
            let entries = agreed_entries(cluster, key);
            let tokens = entries.iter().map(|entry| entry.items()[1].field("token").text());
            let positions: BTreeMap<&str, usize> = tokens.zip(0..).collect();
            assert_eq!(positions.len(), entries.len(), "{key} has an entry twice");
            let history: Vec<_> =
                calls.iter().filter_map(|call| call.operation(&positions)).collect();
            assert!(
                porcupine_rs::check_operations(&history),
                "the history of {key} is not linearizable"
            );
            checked += history.len();
        }
        format!("{checked} operations are linearizable")
    }
}

impl Call {
    /// `None` for a call that had no effect and showed nothing.
    fn operation(&self, positions: &BTreeMap<&str, usize>) -> Option<Operation<Length>> {
        let end = self.during.end.as_nanos() as i64;
        let position = self.token.as_deref().map(|token| positions.get(token).copied());
        let (op, return_time) = match (position, &self.fate) {
            (None, Fate::Done(length)) => (Op::Read { length: length.integer() as usize }, end),
            (Some(Some(position)), Fate::Done(_)) => (Op::Append { position }, end),
            (Some(Some(position)), Fate::Unknown) => (Op::Append { position }, i64::MAX),
            (Some(Some(_)), Fate::Refused) => {
                panic!("{:?} was refused, yet it is there", self.token)
            }
            (Some(None), Fate::Done(_)) => panic!("{:?} was acknowledged, then lost", self.token),
            (None | Some(None), Fate::Refused | Fate::Unknown) => return None,
        };
        let call_time = self.during.start.as_nanos() as i64;
        Some(Operation { client_id: Some(self.worker), call_time, return_time, op, metadata: None })
    }
}
