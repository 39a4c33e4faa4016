//! Random work on a stream with two groups, under changing settings, against plain maps that are
//! searched in full whenever time passes.

use std::collections::{BTreeMap, BTreeSet};

use commands::Millis;
use fastrand::Rng;
use resp::Value;

use super::replies::{Id, entries, id_of, string, text};
use crate::node::{Node, items};

const SEEDS: u64 = 4;
const STEPS: usize = 400;
const CONSUMERS: [&str; 2] = ["ann", "bob"];
const FATAL: u64 = i64::MAX as u64;

#[derive(Clone, Copy, Default)]
struct Policy {
    ack_wait: u64,
    max_backoff: u64,
    max_deliveries: u64,
}

#[derive(Clone, Copy)]
struct Pending {
    /// Who has it, and since when.
    held: Option<(&'static str, u64)>,
    count: u64,
}

#[derive(Default)]
struct Group {
    policy: Policy,
    cursor: Id,
    pending: BTreeMap<Id, Pending>,
    /// With how often each was delivered.
    dead: Vec<(Id, u64)>,
}

struct Model {
    node: Node,
    random: Rng,
    last: Id,
    entries: BTreeSet<Id>,
    /// The value of every entry that there ever was.
    values: BTreeMap<Id, u64>,
    /// By handle.
    scheduled: BTreeMap<Id, u64>,
    groups: [Group; 2],
    acked: bool,
    max_age: Option<u64>,
    max_len: Option<usize>,
}

#[test]
fn replies_match_a_model_and_nothing_is_left_behind() {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut model = Model::new(seed);
        for _ in 0..STEPS {
            model.change();
            match model.random.u8(..6) {
                0 => drop(model.node.seal()),
                1 => model.node.apply(),
                _ => {}
            }
            model.check();
        }
        model.drain();
    }
}

impl Group {
    fn release(&mut self, id: Id, count: u64) {
        let Some(Pending { count: deliveries, .. }) = self.pending.remove(&id) else { return };
        if count >= self.policy.max_deliveries {
            self.dead.push((id, deliveries));
        } else {
            self.pending.insert(id, Pending { held: None, count });
        }
    }

    fn time_out(&mut self, now: u64) {
        let Policy { ack_wait, max_backoff, max_deliveries } = self.policy;
        for (id, Pending { held, count }) in self.pending.clone() {
            let wait = (1..count).fold(ack_wait, |wait, _| (wait * 2).min(max_backoff));
            if held.map_or(count >= max_deliveries, |(_, since)| since + wait <= now) {
                self.release(id, count);
            }
        }
    }
}

impl Model {
    fn new(seed: u64) -> Self {
        let mut model = Self {
            node: Node::new(),
            random: Rng::with_seed(seed),
            last: (0, 0),
            entries: BTreeSet::new(),
            values: BTreeMap::new(),
            scheduled: BTreeMap::new(),
            groups: Default::default(),
            acked: false,
            max_age: None,
            max_len: None,
        };
        for g in 0..2 {
            model.node.run(&format!("XGROUP CREATE s g{g} 0 MKSTREAM"));
            model.set_policy(g);
        }
        model
    }

    fn change(&mut self) {
        let g = self.random.usize(..2);
        match self.random.usize(..40) {
            0..5 => self.append(),
            5..8 => self.schedule(),
            8 => self.cancel(),
            9..18 => self.read(g),
            18..23 => self.acknowledge(g),
            23..25 => self.release(g),
            25..28 => self.claim(g),
            28 => self.replay(g),
            29 => self.set_policy(g),
            30 => self.set_retention(),
            31 => self.move_about(),
            32 => self.move_cursor(g),
            33..38 => self.pass(0..150),
            _ => self.let_retention_act(),
        }
    }

    fn note_append(&mut self, value: u64) {
        self.last = (self.last.0, self.last.1 + 1).max((self.node.now.0, 0));
        self.entries.insert(self.last);
        self.values.insert(self.last, value);
    }

    fn append(&mut self) {
        let most = if self.random.u8(..15) == 0 { 300 } else { 12 };
        for _ in 0..self.random.usize(1..most) {
            let value = self.random.u64(..);
            self.note_append(value);
            assert_eq!(id_of(&self.node.run(&format!("XADD s * n {value}"))), self.last);
        }
    }

    fn schedule(&mut self) {
        for _ in 0..self.random.usize(1..8) {
            let (delay, value) = (self.random.u64(..600), self.random.u64(..));
            let handle = id_of(&self.node.run(&format!("MQ.SCHEDULE s IN {delay} n {value}")));
            assert_eq!(handle.0, self.node.now.0 + delay);
            assert_eq!(self.scheduled.insert(handle, value), None);
        }
    }

    fn cancel(&mut self) {
        let Some(&handle) = self.random.choice(self.scheduled.keys()) else { return };
        self.scheduled.remove(&handle);
        for expected in [1, 0] {
            let reply = self.node.run(&format!("MQ.CANCEL s {}", text(&[handle])));
            assert_eq!(reply, Value::Integer(expected));
        }
    }

    /// Released entries come first, though in an order that the model does not know.
    fn read(&mut self, g: usize) {
        let (group, now) = (&mut self.groups[g], self.node.now.0);
        let consumer = self.random.choice(CONSUMERS).unwrap();
        // A last delivery may have to go alone, which the other model checks.
        let is_last =
            |it: &Pending| it.held.is_none() && it.count + 1 >= group.policy.max_deliveries;
        let count = if group.pending.values().any(is_last) {
            1
        } else {
            self.random.choice([1, 7, 400]).unwrap()
        };
        let no_ack = if self.random.u8(..8) == 0 { "NOACK" } else { "" };
        let line = format!("XREADGROUP GROUP g{g} {consumer} COUNT {count} {no_ack} STREAMS s >");
        let reply = self.node.run(&line);
        let got = items(&reply).first().map(|it| entries(&items(it)[1])).unwrap_or_default();
        assert!(got.iter().all(|(id, value)| self.values[id] == *value));

        let released = group.pending.values().filter(|it| it.held.is_none()).count().min(count);
        let (again, new) = got.split_at(released);
        for (id, _) in again {
            let Pending { held: None, count } = group.pending.remove(id).unwrap() else {
                panic!("{id:?} was not released");
            };
            if no_ack.is_empty() {
                group
                    .pending
                    .insert(*id, Pending { held: Some((consumer, now)), count: count + 1 });
            }
        }
        let unread = self.entries.range((group.cursor.0, group.cursor.1 + 1)..);
        assert!(unread.take(count - released).eq(new.iter().map(|(id, _)| id)));
        for &(id, _) in new {
            group.cursor = id;
            if no_ack.is_empty() {
                group.pending.insert(id, Pending { held: Some((consumer, now)), count: 1 });
            }
        }
    }

    /// At least one id, so that commands are well-formed.
    fn some_pending(&mut self, g: usize) -> Vec<Id> {
        let share = self.random.choice([2, 30, 95]).unwrap();
        let ids = self.groups[g].pending.keys().copied().filter(|_| self.random.u8(..100) < share);
        ids.chain([(1, 1)]).collect()
    }

    fn acknowledge(&mut self, g: usize) {
        let ids = self.some_pending(g);
        let count = ids.iter().filter_map(|id| self.groups[g].pending.remove(id)).count();
        let reply = self.node.run(&format!("XACK s g{g} {}", text(&ids)));
        assert_eq!(reply, Value::Integer(count as i64));
    }

    fn release(&mut self, g: usize) {
        let ids = self.some_pending(g);
        let mode = self.random.choice(["SILENT", "FAIL", "FATAL"]).unwrap();
        self.node.run(&format!("XNACK s g{g} {mode} IDS {} {}", ids.len(), text(&ids)));
        for id in ids {
            let count = self.groups[g].pending.get(&id).map_or(0, |pending| pending.count);
            let count = match mode {
                "SILENT" => count.saturating_sub(1),
                "FAIL" => count,
                _ => FATAL,
            };
            self.groups[g].release(id, count);
        }
    }

    fn claim(&mut self, g: usize) {
        let (ids, consumer) = (self.some_pending(g), self.random.choice(CONSUMERS).unwrap());
        let idle = self.random.choice([0, 0, 90, 400]).unwrap();
        self.node.run(&format!("XCLAIM s g{g} {consumer} 0 {} IDLE {idle} JUSTID", text(&ids)));
        let held = Some((consumer, self.node.now.0 - idle));
        for id in ids {
            self.groups[g].pending.entry(id).and_modify(|pending| pending.held = held);
        }
    }

    fn replay(&mut self, g: usize) {
        let group = &mut self.groups[g];
        if !group.dead.is_empty() {
            let reply = self.node.run(&format!("MQ.REPLAY dead s g{g} COUNT 10000"));
            assert_eq!(items(&reply)[1], Value::Integer(group.dead.len() as i64));
            let fresh = Pending { held: None, count: 0 };
            group.pending.extend(group.dead.drain(..).map(|(id, _)| (id, fresh)));
        }
    }

    fn move_cursor(&mut self, g: usize) {
        self.groups[g].cursor = self.random.choice(&self.entries).copied().unwrap_or(self.last);
        self.node.run(&format!("XGROUP SETID s g{g} {}", text(&[self.groups[g].cursor])));
    }

    fn move_about(&mut self) {
        for line in ["COPY s t DB 1", "DEL s", "SWAPDB 0 1", "RENAME t s", "MOVE s 1", "SWAPDB 0 1"]
        {
            assert!(!matches!(self.node.run(line), Value::Error(_) | Value::Integer(0)), "{line}");
        }
    }

    fn set_policy(&mut self, g: usize) {
        let ack_wait = self.random.u64(50..300);
        let (max_backoff, max_deliveries) =
            (ack_wait * self.random.u64(1..7), self.random.u64(1..7));
        self.groups[g].policy = Policy { ack_wait, max_backoff, max_deliveries };
        self.node.run(&format!(
            "MQ.POLICY s g{g} ACKWAIT {ack_wait} BACKOFF {max_backoff} MAXDELIVER {max_deliveries} \
             DEADLETTER dead"
        ));
        self.pass(0..1);
    }

    fn set_retention(&mut self) {
        self.acked = self.random.u8(..3) == 0;
        self.max_age = self.random.bool().then(|| self.random.u64(1..2000));
        self.max_len = self.random.bool().then(|| self.random.usize(..60));
        let mut line = "MQ.RETENTION s CLEAR ALL".to_owned();
        line.extend(self.acked.then_some(" ACKED"));
        line.extend(self.max_age.map(|age| format!(" MAXAGE {age}")));
        line.extend(self.max_len.map(|len| format!(" MAXLEN {len}")));
        self.node.run(&line);
    }

    fn pass(&mut self, ms: std::ops::Range<u64>) {
        let now = self.node.now.0 + self.random.u64(ms);
        self.node.now = Millis(now);
        while self.node.sweep(self.random.usize(1..300)).next.is_some_and(|next| next < now) {}
        while let Some(due) = self.scheduled.first_entry().filter(|first| first.key().0 <= now) {
            let value = due.remove();
            self.note_append(value);
        }
        self.groups.iter_mut().for_each(|group| group.time_out(now));

        // Retention takes its time, so all that is certain is what it must not have removed.
        let left: BTreeSet<Id> =
            entries(&self.node.run("XRANGE s - +")).into_iter().map(|(id, _)| id).collect();
        for id in self.entries.difference(&left) {
            assert!(self.may_go(*id, left.len() + 1), "{id:?} was removed");
        }
        assert!(left.is_subset(&self.entries));
        self.entries = left;
    }

    fn may_go(&self, id: Id, length: usize) -> bool {
        let is_old = self.max_age.is_some_and(|age| id.0 + age < self.node.now.0);
        self.groups.iter().all(|group| id <= group.cursor && !group.pending.contains_key(&id))
            && (self.acked || is_old || self.max_len.is_some_and(|max| length > max))
    }

    /// What may go now has gone a moment later.
    fn let_retention_act(&mut self) {
        let free: Vec<Id> = self.entries.iter().copied().filter(|id| self.may_go(*id, 0)).collect();
        let length = self.entries.len();
        let over = self.entries.iter().copied().filter(|id| self.may_go(*id, length));
        let over: Vec<Id> = over.take(length.saturating_sub(self.max_len.unwrap_or(0))).collect();
        self.pass(250..251);
        assert!(free.iter().all(|id| !self.entries.contains(id)), "an entry was kept");
        let is_short = self.max_len.is_none_or(|max| self.entries.len() <= max);
        assert!(is_short || over.iter().all(|id| !self.entries.contains(id)), "it is too long");
    }

    fn check(&mut self) {
        assert_eq!(self.node.run("XLEN s"), Value::Integer(self.entries.len() as i64));
        let scheduled = entries(&self.node.run("MQ.SCHEDULED s"));
        assert_eq!(scheduled, Vec::from_iter(self.scheduled.clone()));

        let g = self.random.usize(..2);
        let listed = self.node.run(&format!("XPENDING s g{g} - + 100000"));
        let listed = items(&listed).iter().map(items).map(|row| {
            (id_of(&row[0]), string(&row[1]), row[3].to_string().parse::<u64>().unwrap())
        });
        let expected = self.groups[g]
            .pending
            .iter()
            .map(|(id, pending)| (*id, pending.held.map_or("", |(owner, _)| owner), pending.count));
        assert_eq!(Vec::from_iter(listed), Vec::from_iter(expected));

        if self.random.u8(..10) == 0 {
            self.check_dead_letters(g);
        }
    }

    fn check_dead_letters(&mut self, g: usize) {
        let mut dead = Vec::new();
        for letter in items(&self.node.run("XRANGE dead - +")) {
            let words = items(&items(letter)[1]);
            let id = id_of(&words[5]);
            assert_eq!((words.len(), string(&words[1])), (14, &*self.values[&id].to_string()));
            if string(&words[7]) == format!("g{g}") {
                dead.push((id, string(&words[9]).parse().unwrap()));
            }
        }
        dead.sort_unstable();
        self.groups[g].dead.sort_unstable();
        assert_eq!(dead, self.groups[g].dead);
    }

    /// Once all is acknowledged there is no timer, and no more records than new groups have.
    fn drain(&mut self) {
        self.pass(1000..1001);
        self.node.run("MQ.RETENTION s ACKED");
        self.acked = true;
        for g in 0..2 {
            let ids = Vec::from_iter(std::mem::take(&mut self.groups[g].pending).into_keys());
            self.node.run(&format!("XACK s g{g} 1-1 {}", text(&ids)));
            self.node.run(&format!("XGROUP SETID s g{g} $"));
            self.groups[g].cursor = self.last;
            for name in CONSUMERS {
                self.node.run(&format!("XGROUP DELCONSUMER s g{g} {name}"));
            }
        }
        self.pass(5000..5001);
        self.node.run("DEL dead");
        assert_eq!((self.entries.len(), self.node.sweep(1).next), (0, None));
        // The header, the groups' names, and each one's state and dead-letter key.
        assert_eq!(self.node.records(), 2 + 2 * 2);
    }
}
