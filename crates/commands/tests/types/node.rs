//! The least that can run commands: a store, an overlay and a clock.

use std::collections::VecDeque;

use bytes::Bytes;
use commands::acl::{Principal, Rights};
use commands::pubsub::Message;
use commands::queues::{Order, Queues, Readers, census, measure};
use commands::throughput::{QueueId, Throughput};
use commands::{BlockedConsumers, Context, Flow, GivenBack, Millis, Postponed, Wait, Watchdog};
use resp::{Protocol, Reply, Request, Value};
use store::{Allowance, Direction, Effect, Format, Key, Overlay, Reads, Store, Txn, layout};
use tempfile::TempDir;

pub struct Node {
    pub now: Millis,
    pub protocol: Protocol,
    pub disk_full: bool,
    pub format: Format,
    /// What the last command or sweep published.
    pub published: Vec<Message>,
    pub watchdog: Option<Watchdog>,
    pub readers: Readers,
    /// What the last command added to queues and removed from them.
    pub throughput: Vec<(Option<QueueId>, Throughput)>,
    pub blocked_consumers: BlockedConsumers,
    /// What the pops so far took, each with its reply.
    pops: Vec<(Vec<u8>, Vec<u8>)>,
    postponed: Postponed,
    store: Store,
    overlay: Overlay,
    unapplied: VecDeque<Vec<Effect>>,
    _directory: TempDir,
}

pub struct Outcome {
    pub reply: Result<Value, Box<Wait>>,
    /// Whether it wrote anything that must be durable before the reply.
    pub wrote: bool,
    pub woke_waiters: bool,
    /// Of applied state only.
    pub reads: Reads,
}

pub struct Sweep {
    /// The earliest deadline that remains.
    pub next: Option<u64>,
    pub wrote: bool,
    pub woke_waiters: bool,
    pub reads: Reads,
}

impl Node {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self {
            now: Millis(1_000_000),
            protocol: Protocol::Resp2,
            disk_full: false,
            format: Format::NEWEST,
            published: Vec::new(),
            watchdog: None,
            readers: Readers::new(),
            throughput: Vec::new(),
            blocked_consumers: BlockedConsumers::default(),
            pops: Vec::new(),
            postponed: Postponed::default(),
            store: Store::open(directory.path(), 64 << 20).unwrap(),
            overlay: Overlay::default(),
            unapplied: VecDeque::new(),
            _directory: directory,
        }
    }

    pub fn execute(&mut self, words: &[&[u8]]) -> Outcome {
        self.observe(|ctx, reply| ctx.execute(words, reply))
    }

    /// Runs a blocked command again, as a wake-up would.
    pub fn retry(&mut self, words: &[&[u8]]) -> Outcome {
        self.observe(|ctx, reply| ctx.retry(words, reply))
    }

    fn observe(
        &mut self,
        run: impl FnOnce(&mut Context, &mut Reply) -> store::Result<Flow>,
    ) -> Outcome {
        let (state, writes_before) = (self.store.state(), self.overlay.urgent_writes());
        let view = state.view();
        let mut ctx = context(Txn::new(&view, &mut self.overlay), self.now);
        ctx.set_disk_full(self.disk_full);
        ctx.set_format(self.format);
        self.watchdog.iter().for_each(|watchdog| ctx.set_watchdog(watchdog));
        let mut reply = Reply::new(self.protocol);
        let reply = match run(&mut ctx, &mut reply).unwrap() {
            Flow::Done => {
                let (value, length) = Value::decode(reply.as_bytes()).unwrap().unwrap();
                assert_eq!(length, reply.len(), "there is more than one reply");
                self.pops.extend(ctx.take_popped(0).map(|it| (it, reply.as_bytes().to_vec())));
                Ok(value)
            }
            Flow::Wait(wait) => {
                assert!(reply.is_empty(), "a blocked command replied");
                Err(wait)
            }
        };
        self.published = ctx.take_published().collect();
        self.throughput = ctx.take_throughput().collect();
        let wrote = ctx.overlay().urgent_writes() > writes_before;
        Outcome { reply, wrote, woke_waiters: !ctx.touched().is_empty(), reads: view.reads() }
    }

    /// The reply to a command that does not block.
    pub fn run(&mut self, line: &str) -> Value {
        let words: Vec<_> = line.split_whitespace().map(str::as_bytes).collect();
        self.execute(&words).reply.unwrap()
    }

    /// Processes about `limit` expired keys and due messages.
    pub fn sweep(&mut self, limit: usize) -> Sweep {
        let (state, writes_before) = (self.store.state(), self.overlay.urgent_writes());
        let view = state.view();
        let mut ctx = context(Txn::new(&view, &mut self.overlay), self.now);
        ctx.set_disk_full(self.disk_full);
        ctx.set_format(self.format);
        while commands::continue_adjusting(&mut ctx, limit.max(1)).unwrap() {}
        while commands::record_unblocked_consumer(&mut ctx, &mut self.blocked_consumers).unwrap() {}
        let next = commands::sweep(&mut ctx, limit, &self.blocked_consumers, &mut self.postponed)
            .unwrap()
            .map(|deadline| deadline.0);
        self.published = ctx.take_published().collect();
        let wrote = ctx.overlay().urgent_writes() > writes_before;
        Sweep { next, wrote, woke_waiters: !ctx.touched().is_empty(), reads: view.reads() }
    }

    /// Gives back the last pop that has not been given back, if there is one.
    pub fn give_back(&mut self) -> Option<GivenBack> {
        let ((popped, reply), state) = (self.pops.pop()?, self.store.state());
        let view = state.view();
        let mut ctx = context(Txn::new(&view, &mut self.overlay), self.now);
        ctx.set_disk_full(self.disk_full);
        ctx.set_format(self.format);
        let given_back = commands::give_back(&mut ctx, [(&popped[..], &reply[..])]).unwrap();
        self.published = ctx.take_published().collect();
        Some(given_back)
    }

    /// Sets the time back, and adjusts the streams a step at a time.
    pub fn rewind(&mut self, to: Millis) {
        let state = self.store.state();
        let view = state.view();
        commands::begin_rewind(&mut context(Txn::new(&view, &mut self.overlay), self.now), to);
        self.now = to;
        while commands::continue_adjusting(&mut context(Txn::new(&view, &mut self.overlay), to), 1)
            .unwrap()
        {}
    }

    /// The figures of up to `limit` queues, and what it took to read them from the applied state.
    pub fn queues(&mut self, limit: usize) -> (Queues, Reads) {
        self.apply();
        let state = self.store.state();
        let view = state.view();
        let mut ctx = context(Txn::new(&view, &mut self.overlay), self.now);
        let census = census(&mut ctx, b"*", &Rights::All, Order::Importance, limit).unwrap();
        let found = measure(&mut ctx, &census.ids(), limit, &self.readers).unwrap();
        (Queues { omitted_queues: census.omitted, ..found }, view.reads())
    }

    /// Does something that no single command does.
    pub fn with_context<T>(&mut self, work: impl FnOnce(&mut Context) -> T) -> T {
        let state = self.store.state();
        let view = state.view();
        let mut ctx = context(Txn::new(&view, &mut self.overlay), self.now);
        self.watchdog.iter().for_each(|watchdog| ctx.set_watchdog(watchdog));
        work(&mut ctx)
    }

    /// Runs a read of the applied state, and returns the size of its reply.
    pub fn read_within(&mut self, allowance: &Allowance, words: &[&[u8]]) -> store::Result<usize> {
        self.apply();
        let (state, mut reply) = (self.store.state(), Reply::new(self.protocol));
        let view = state.view_within(allowance).unwrap();
        let _ = context(Txn::new(&view, &mut self.overlay), self.now).execute(words, &mut reply)?;
        assert!(!reply.as_bytes().starts_with(b"-"), "{}", reply.as_bytes().escape_ascii());
        Ok(reply.len())
    }

    /// Runs commands as a transaction. Returns why it was aborted, if it was.
    pub fn transact(&mut self, commands: &[&[&[u8]]]) -> Result<(), String> {
        self.exec(&Vec::from_iter(commands.iter().map(|words| Request::new(words)))).map(drop)
    }

    /// The same, with their replies.
    pub fn exec(&mut self, requests: &[Request]) -> Result<Vec<Value>, String> {
        let frames = Vec::from_iter(requests.iter().map(|it| it.frame().clone())).concat();
        let (databases, mut reply) = (vec![0; requests.len()], Reply::new(self.protocol));
        let ends = self.with_context(|ctx| {
            commands::execute_transaction(ctx, &frames, &databases, &mut reply)
        });
        let ends = ends.map_err(|error| String::from_utf8(error.message()).unwrap())?;
        let starts = [0].into_iter().chain(ends).take(requests.len());
        let decode = |start| Value::decode(&reply.as_bytes()[start as usize..]).unwrap().unwrap().0;
        Ok(starts.map(decode).collect())
    }

    /// Every record in the store, once all batches are applied.
    pub fn dump(&mut self) -> Vec<(Bytes, Bytes)> {
        self.apply();
        let (state, all) = (self.store.state(), Key::default()..Key::default().byte(u8::MAX));
        let view = state.view();
        let txn = Txn::new(&view, &mut self.overlay);
        txn.scan(all, Direction::Forward).map(Result::unwrap).collect()
    }

    /// Changes a record behind the commands' backs, as a bug would.
    pub fn tamper(&mut self, effect: Effect) {
        self.apply();
        self.store.write([effect]).unwrap();
    }

    /// Ends the batch, and leaves it unapplied.
    pub fn seal(&mut self) -> &[Effect] {
        self.unapplied.push_back(
            self.overlay.seal().map(|effect| effect.map(Bytes::copy_from_slice)).collect(),
        );
        self.unapplied.back().unwrap()
    }

    /// Ends the batch, and applies it and all before it.
    pub fn apply(&mut self) {
        self.seal();
        while let Some(effects) = self.unapplied.pop_front() {
            self.store.write(effects).unwrap();
            self.overlay.retire();
        }
    }

    /// How many records all databases hold, apart from the names of their queues. It checks that
    /// there are just as many of those as there are queues.
    pub fn records(&mut self) -> usize {
        let state = self.store.state();
        let (view, contents) = (state.view(), Key::default().byte(b'd').prefix_range());
        let txn = Txn::new(&view, &mut self.overlay);
        let keys = txn.scan(contents, Direction::Forward).map(|record| record.unwrap().0);
        let (names, others): (Vec<_>, Vec<_>) =
            keys.partition(|key| key[layout::contents(0).len()] == b'q');
        let ctx = context(txn, self.now);
        let counts = (0..commands::DATABASES).map(|db| commands::key_count(&ctx, db).unwrap());
        assert_eq!(names.len() as u64, counts.map(|count| count.queues).sum::<u64>());
        others.len()
    }
}

pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::NullArray => &[],
        other => panic!("{other} is not an array"),
    }
}

/// A context with every command, and with the rights of the node.
fn context(txn: Txn, now: Millis) -> Context {
    let mut ctx = Context::new(server::command_table(), txn, now, 0);
    ctx.set_principal(&Principal::Node).unwrap();
    ctx
}

pub fn text(value: &Value) -> String {
    let Value::Bulk(bytes) = value else { panic!("{value} is not a string") };
    String::from_utf8(bytes.clone()).unwrap()
}
