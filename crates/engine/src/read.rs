//! Runs that only read, on the node that received them.

use commands::{Context, Flow, Millis, Wait};
use resp::{Reply, Requests};
use store::{Overlay, Store, Txn};

use crate::FULL_BYTES;
use crate::proto::{Answer, Run};

#[derive(Debug)]
pub enum Read {
    Done(Answer),
    /// The first command blocks.
    Wait(Box<Wait>),
}

/// Executes a run against the applied state, up to its end, a large reply, or a command that
/// blocks. It is for the caller to see that the state is recent enough.
pub fn read(store: &Store, run: &Run, time: Millis, random_seed: u64) -> store::Result<Read> {
    let state = store.state();
    let (view, mut overlay) = (state.view(), Overlay::default());
    let mut ctx = Context::new(Txn::new(&view, &mut overlay), time, random_seed);
    ctx.select(run.database());
    let mut reply = Reply::new(run.protocol());
    let mut executed = 0;
    for arguments in Requests::new(&run.commands) {
        match ctx.execute(&arguments, &mut reply)? {
            Flow::Done => executed += 1,
            Flow::Wait(wait) if executed == 0 => return Ok(Read::Wait(wait)),
            Flow::Wait(_) => break,
        }
        if reply.len() >= FULL_BYTES {
            break;
        }
    }
    Ok(Read::Done(run.answer(executed, reply)))
}
