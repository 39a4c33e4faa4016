//! What the clients ask, and what must be true of the answers.

use std::collections::{BTreeMap, BTreeSet};

use engine::proto::{Answer, Run};
use resp::{Request, Value};

use crate::jobs::Jobs;

/// What a run was for.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    CreateGroup,
    Add {
        token: u64,
    },
    /// The stream's length, which no earlier answer may have shown to be greater.
    Count {
        at_least: usize,
    },
    Take {
        blocking: bool,
    },
    Push {
        token: u64,
    },
    Pop {
        blocking: bool,
    },
    /// A pipeline that cannot be run again if its pop is given back.
    PopThenPush {
        token: u64,
    },
}

#[derive(Default)]
pub struct Clients {
    tokens: u64,
    longest_shown: usize,
    added: BTreeMap<u64, Value>,
    never_sent: BTreeSet<u64>,
    taken: BTreeSet<Value>,
    /// How many takes were given up on after they had been sent.
    unknown_takes: usize,
    pub jobs: Jobs,
}

pub fn run_of(lines: &str) -> Run {
    let frame = |line: &str| Request::new(&line.split(' ').collect::<Vec<_>>()).frame().clone();
    Run { commands: lines.lines().flat_map(frame).collect(), ..Run::default() }
}

pub fn reply_of(answer: &Answer) -> Value {
    Value::decode(&answer.replies).unwrap().unwrap().0
}

pub fn items(value: &Value) -> &[Value] {
    let Value::Array(items) = value else { panic!("expected an array, got {value}") };
    items
}

impl Call {
    pub fn run(self) -> Run {
        run_of(&match self {
            Call::CreateGroup => "XGROUP CREATE s g 0 MKSTREAM".into(),
            Call::Add { token } => format!("XADD s * token {token}"),
            Call::Count { .. } => "XLEN s".into(),
            Call::Take { blocking: false } => "XREADGROUP GROUP g c COUNT 1 STREAMS s >".into(),
            Call::Take { blocking: true } => {
                "XREADGROUP GROUP g c COUNT 1 BLOCK 40 STREAMS s >".to_owned()
            }
            Call::Push { token } => format!("LPUSH jobs {token}"),
            Call::Pop { blocking: false } => "RPOP jobs 1".into(),
            Call::Pop { blocking: true } => "BRPOP jobs 0.4".into(),
            Call::PopThenPush { token } => format!("RPOP jobs 1\nLPUSH jobs {token}"),
        })
    }

    pub fn pops(self) -> bool {
        matches!(self, Call::Pop { .. } | Call::PopThenPush { .. })
    }
}

impl Clients {
    pub fn next_call(&mut self, random: &mut fastrand::Rng) -> Call {
        self.tokens += 1;
        match random.u8(..14) {
            0..3 => Call::Add { token: self.tokens },
            3..5 => Call::Count { at_least: self.longest_shown.max(self.added.len()) },
            5..7 => Call::Take { blocking: random.bool() },
            7..10 => Call::Push { token: self.tokens },
            10..13 => Call::Pop { blocking: random.bool() },
            _ => Call::PopThenPush { token: self.tokens },
        }
    }

    pub fn answered(&mut self, call: Call, answer: &Answer) {
        if call.pops() {
            self.jobs.popped(answer);
            if let Call::PopThenPush { token } = call {
                assert!(!answer.interrupted || answer.executed == 0);
                // Otherwise the run's turn ended before the push, and this client does not go on.
                if answer.interrupted || answer.executed == 2 {
                    self.jobs.pushed(token);
                }
            }
            return;
        }
        match (call, reply_of(answer)) {
            (Call::Push { token }, Value::Integer(_)) => self.jobs.pushed(token),
            (Call::CreateGroup, Value::Simple(_)) | (Call::Take { .. }, Value::NullArray) => {}
            (Call::Add { token }, id @ Value::Bulk(_)) => _ = self.added.insert(token, id),
            (Call::Count { at_least }, Value::Integer(length)) => {
                assert!(length as usize >= at_least, "a stale length");
                self.longest_shown = self.longest_shown.max(length as usize);
            }
            (Call::Take { .. }, streams @ Value::Array(_)) => {
                let entry = &items(&items(&items(&streams)[0])[1])[0];
                assert!(self.taken.insert(entry.clone()), "{entry} was delivered twice");
            }
            (call, reply) => panic!("{call:?} got {reply}"),
        }
    }

    pub fn gave_up(&mut self, call: Call, was_sent: bool) {
        match call {
            Call::Add { token } if !was_sent => _ = self.never_sent.insert(token),
            Call::Take { .. } if was_sent => self.unknown_takes += 1,
            _ => {}
        }
    }

    /// `entries` and `pending` are the stream and the size of its pending list, at the end.
    pub fn check(&self, entries: &[Value], pending: usize) {
        let mut stored = BTreeMap::new();
        for entry in entries {
            let token: u64 =
                items(&items(entry)[1])[1].to_string().trim_matches('"').parse().unwrap();
            assert_eq!(stored.insert(token, &items(entry)[0]), None, "{token} was added twice");
            assert!(!self.never_sent.contains(&token), "{token} was refused, yet it is there");
        }
        for (token, id) in &self.added {
            assert_eq!(stored.get(token), Some(&id), "{token} was acknowledged, then lost");
        }
        assert!(entries.len() >= self.longest_shown, "a length was shown that never came to be");
        assert!(
            self.taken.iter().all(|entry| entries.contains(entry)),
            "an entry was read, then lost"
        );
        let accounted = self.taken.len()..=self.taken.len() + self.unknown_takes;
        assert!(accounted.contains(&pending), "{pending} entries were taken, not {accounted:?}");
    }
}
