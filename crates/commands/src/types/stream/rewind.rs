//! Adjusts streams after the cluster's time has gone back.
//!
//! Deadlines and scheduled messages keep their times, as keys do in Redis. But a delivery, or a
//! timer, that is now dated in the future would wait for the clock to get there. So the leader goes
//! through all streams, a few steps at a time, and moves those back too. The progress is stored, so
//! the next leader carries on from there.

use prost::Message;
use store::layout;

use super::group::Group;
use super::header::Stream;
use crate::command::{Context, DATABASES};
use crate::error::Result;
use crate::keyspace::{self, Kind};
use crate::time::Millis;

const MAX_BYTES_AT_A_TIME: usize = 1 << 20;

#[derive(Message)]
struct Rewind {
    /// How far time went back.
    #[prost(uint64, tag = "1")]
    milliseconds: u64,
    /// The first database, stream and group that may not have been adjusted yet.
    #[prost(uint32, tag = "2")]
    db: u32,
    #[prost(bytes = "vec", tag = "3")]
    stream: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    group: Vec<u8>,
}

/// Notes that the time is about to go back from now to `time`.
pub fn begin_rewind(ctx: &mut Context, time: Millis) {
    let rewind = Rewind { milliseconds: ctx.now.since(time), ..Rewind::default() };
    ctx.txn.put(&layout::rewind(), rewind.encode_to_vec());
}

/// Takes up to `steps` of the adjustments that a rewind calls for. Returns whether more remain.
pub fn continue_rewind(ctx: &mut Context, steps: usize) -> store::Result<bool> {
    let Some(stored) = ctx.txn.get(&layout::rewind())? else { return Ok(false) };
    let mut rewind = Rewind::decode(stored).map_err(store::Error::damaged)?;
    ctx.begin_command(0);
    for _ in 0..steps {
        if rewind.db >= DATABASES.into() {
            ctx.txn.delete(&layout::rewind());
            return Ok(false);
        }
        ctx.select(rewind.db as u8);
        let name = keyspace::queue_from(ctx, Kind::Stream, &rewind.stream);
        let Some(name) = ctx.tolerate("rewind", &[], name)?.flatten() else {
            (rewind.db, rewind.stream, rewind.group) = (rewind.db + 1, Vec::new(), Vec::new());
            continue;
        };
        if name != rewind.stream {
            (rewind.stream, rewind.group) = (name.to_vec(), Vec::new());
        }
        if ctx.attempt("rewind", &name, |ctx| step(ctx, &name, &mut rewind))? != Some(true) {
            rewind.stream.push(0);
            rewind.group.clear();
        }
        if ctx.logged_bytes() >= MAX_BYTES_AT_A_TIME {
            break;
        }
    }
    ctx.txn.put(&layout::rewind(), rewind.encode_to_vec());
    Ok(true)
}

/// Adjusts one record of a group, the timers of a group, or those of the stream. Returns whether
/// the stream needs more steps.
fn step(ctx: &mut Context, name: &[u8], rewind: &mut Rewind) -> Result<bool> {
    let Some(mut stream) = Stream::open(ctx, name)? else { return Ok(false) };
    let next = stream.keys().group_names().first_from(&ctx.txn, &rewind.group)?;
    let Some(mut group) = next.map_or(Ok(None), |(name, _)| stream.group(&ctx.txn, &name))? else {
        return stream.plan_retention(ctx).map(|()| false);
    };
    if !redate_one(ctx, &mut group, rewind.milliseconds)? {
        group.restart_idle_scan(&mut ctx.txn, ctx.now);
        if group.state.alarm.is_some() {
            group.request_alarm(ctx.now);
        }
        rewind.group = [&group.name[..], &[0]].concat();
    }
    stream.save_group(ctx, &mut group).map(|()| true)
}

/// Moves back one record that was delivered in what is now the future, if there is any.
fn redate_one(ctx: &mut Context, group: &mut Group, milliseconds: u64) -> Result<bool> {
    let Some(mut record) = group.first_held_from(&ctx.txn, Millis(ctx.now.0 + 1))? else {
        return Ok(false);
    };
    record.delivery.at = Millis(record.delivery.at.0.saturating_sub(milliseconds)).min(ctx.now);
    group.assign(&mut ctx.txn, &record.ids, &record.delivery).map(|()| true)
}
