//! The messages of `proto/engine.proto`, and their methods.

mod batch;
mod convert;

pub(crate) use self::batch::{EncodedBatch, Notices};

include!(concat!(env!("OUT_DIR"), "/raftmq.engine.rs"));

impl Progress {
    pub fn active_format(&self) -> store::Format {
        store::Format::from_field(self.format)
    }
}

impl proposal::Kind {
    pub(crate) fn into_bytes(self) -> bytes::Bytes {
        prost::Message::encode_to_vec(&Proposal { kind: Some(self) }).into()
    }
}

impl Run {
    pub(crate) fn protocol(&self) -> resp::Protocol {
        if self.resp3 { resp::Protocol::Resp3 } else { resp::Protocol::Resp2 }
    }

    pub(crate) fn database(&self) -> u8 {
        u8::try_from(self.db).unwrap_or_default()
    }

    pub(crate) fn answer(&self, executed: u32, reply: resp::Reply) -> Answer {
        Answer { run: self.sequence, executed, replies: reply.into_bytes(), ..Default::default() }
    }

    /// This run, to be tried again now that its first command has blocked.
    pub fn retrying(self, wait: &commands::Wait) -> Self {
        Self { commands: wait.retry.frame().clone(), waited_ms: self.waited_ms.max(1), ..self }
    }

    pub(crate) fn is_retry(&self) -> bool {
        self.waited_ms > 0
    }

    /// The answer for when this run's first command has blocked and timed out.
    pub fn timed_out(&self) -> Answer {
        let mut reply = resp::Reply::new(self.protocol());
        reply.null_array();
        Answer { timed_out: true, ..self.answer(1, reply) }
    }
}

pub(crate) fn decode<M: prost::Message + Default>(bytes: bytes::Bytes) -> store::Result<M> {
    M::decode(bytes).map_err(store::Error::damaged)
}

impl Answer {
    /// The pops whose replies end after the first `sent` bytes.
    pub fn pops_after(&self, sent: u32) -> impl DoubleEndedIterator<Item = &Pop> {
        self.pops.iter().flat_map(|pops| &pops.pops).filter(move |pop| pop.reply_end > sent)
    }

    /// Copies the pops and the keys out of the buffer that they were decoded from, so that it can be freed.
    pub(crate) fn detach(&mut self) {
        for key in self.keys_read.iter_mut().flat_map(|it| &mut it.keys) {
            *key = bytes::Bytes::copy_from_slice(key);
        }
        for pop in self.pops.iter_mut().flat_map(|pops| &mut pops.pops) {
            pop.popped = bytes::Bytes::copy_from_slice(&pop.popped);
        }
    }

    /// The answer as if the run had ended before its first pop, so that its node resends the rest.
    pub(crate) fn without_pops(&self) -> Self {
        let Some(first) = self.pops_after(0).next() else { return self.clone() };
        Self {
            run: self.run,
            executed: first.command,
            replies: self.replies.slice(..first.reply_start as usize),
            keys_read: self.keys_read.clone(),
            interrupted: self.pops.iter().any(|pops| pops.later_writes),
            ..Self::default()
        }
    }
}
