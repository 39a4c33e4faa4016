//! Runs that only read, on the node that received them.

use bytes::Bytes;
use commands::acl::Principal;
use commands::{Context, Flow, Millis, Wait, Watchdog};
use resp::{Reply, Requests};
use store::{Allowance, Overlay, Store, Txn};

use crate::apply::load_progress;
use crate::changes::Position;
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

/// Executes a run against the applied state, up to its end, a large reply, the end of its turn or
/// its allowance, or a command that blocks. The caller must make sure that the state is recent enough.
///
/// It fails for its allowance only if the first command does.
pub fn read(
    store: &Store,
    run: &Run,
    time: Millis,
    random_seed: u64,
    watchdog: &Watchdog,
    allowance: &Allowance,
) -> store::Result<Read> {
    let state = store.state();
    let (view, mut overlay) = (state.view_within(allowance)?, Overlay::default());
    let progress = load_progress(&view)?;
    let (logged, position) = (Millis(progress.time), Position::of(&progress));
    let mut ctx = Context::new(
        commands::table::get(),
        Txn::new(&view, &mut overlay),
        time.max(logged),
        random_seed,
    );
    ctx.set_logged_time(logged);
    ctx.set_watchdog(watchdog);
    ctx.select(run.database());
    ctx.set_tracking(run.tracks_reads, 0);
    ctx.set_principal(&Principal::from_wire(&run.caller))?;
    let mut reply = Reply::new(run.protocol());
    let (mut executed, turn_ends) = (0, watchdog.now() + UNCONTENDED_TURN);
    for arguments in Requests::new(&run.commands) {
        let start = reply.len();
        let execute = if run.is_retry() { Context::retry } else { Context::execute };
        let instead = match execute(&mut ctx, &arguments, &mut reply) {
            Ok(Flow::Done) if let redirected @ Some(_) = ctx.take_redirection() => {
                let replies = Bytes::copy_from_slice(&reply.as_bytes()[start..]);
                Some(Ok(Read::Done(Answer {
                    redirected,
                    replies,
                    ..run.answer(1, Reply::new(run.protocol()))
                })))
            }
            Ok(Flow::Done) => (ctx.overlay().urgent_writes() > 0).then_some(Ok(Read::NeedsLeader)),
            Ok(Flow::Wait(wait)) => Some(Ok(Read::Wait(wait))),
            Err(error @ (store::Error::NoMemory { .. } | store::Error::WouldWait)) => {
                Some(Err(error))
            }
            Err(error) => return Err(error),
        };
        match instead {
            None => executed += 1,
            Some(instead) if executed == 0 => return instead,
            // The command will be the first of the next run.
            Some(_) => {
                reply.truncate(start);
                break;
            }
        }
        if reply.len() >= FULL_BYTES || watchdog.now() >= turn_ends {
            break;
        }
    }
    Ok(Read::Done(Answer {
        keys_read: position.keys_read(&mut ctx),
        ..run.answer(executed, reply)
    }))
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
