//! Runs that only read, on the node that received them.

use bytes::Bytes;
use commands::acl::Principal;
use commands::{Context, Flow, Millis, Wait, Watchdog};
use resp::{Reply, Requests};
use store::{Overlay, Store, Txn};

use crate::apply::load_progress;
use crate::limits::{FULL_BYTES, UNCONTENDED_TURN};
use crate::proto::{Answer, Progress, Run, Watch};

#[derive(Debug)]
pub enum Read {
    Done(Answer),
    /// The first command blocks.
    Wait(Box<Wait>),
    /// The first command met a key whose expiry the log has not reached. The leader must run it.
    NeedsLeader,
}

/// Executes a run against the applied state, up to its end, a large reply, the end of its turn, or
/// a command that blocks. The caller must make sure that the state is recent enough.
pub fn read(
    store: &Store,
    run: &Run,
    time: Millis,
    random_seed: u64,
    watchdog: &Watchdog,
) -> store::Result<Read> {
    let state = store.state();
    let (view, mut overlay) = (state.view(), Overlay::default());
    let logged = Millis(load_progress(&view)?.time);
    let mut ctx = Context::new(
        commands::table::get(),
        Txn::new(&view, &mut overlay),
        time.max(logged),
        random_seed,
    );
    ctx.set_logged_time(logged);
    ctx.set_watchdog(watchdog);
    ctx.select(run.database());
    ctx.set_principal(&Principal::from_wire(&run.caller))?;
    let mut reply = Reply::new(run.protocol());
    let (mut executed, turn_ends) = (0, watchdog.now() + UNCONTENDED_TURN);
    for arguments in Requests::new(&run.commands) {
        let start = reply.len();
        let execute = if run.is_retry() { Context::retry } else { Context::execute };
        match execute(&mut ctx, &arguments, &mut reply)? {
            Flow::Done if ctx.overlay().urgent_writes() == 0 => executed += 1,
            Flow::Done if executed == 0 => return Ok(Read::NeedsLeader),
            Flow::Done => {
                reply.truncate(start);
                break;
            }
            Flow::Wait(wait) if executed == 0 => return Ok(Read::Wait(wait)),
            Flow::Wait(_) => break,
        }
        if reply.len() >= FULL_BYTES || watchdog.now() >= turn_ends {
            break;
        }
    }
    Ok(Read::Done(run.answer(executed, reply)))
}

/// Records the identity of each key in the applied state, for a later transaction to compare.
pub fn watch(store: &Store, db: u8, keys: Vec<Bytes>, time: Millis) -> store::Result<Vec<Watch>> {
    let state = store.state();
    let (view, mut overlay) = (state.view(), Overlay::default());
    let Progress { reign, sequence, time: logged, .. } = load_progress(&view)?;
    let mut ctx = Context::new(
        commands::table::get(),
        Txn::new(&view, &mut overlay),
        time.max(Millis(logged)),
        0,
    );
    ctx.select(db);
    let watch = |key: Bytes| {
        Ok(Watch {
            identity: commands::key_identity(&mut ctx, &key)?,
            db: db.into(),
            key,
            reign,
            sequence,
        })
    };
    keys.into_iter().map(watch).collect()
}
