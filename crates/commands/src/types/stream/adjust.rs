//! Adjusts all streams after the cluster's time has gone back, or a rule has changed.
//!
//! Deadlines and scheduled messages keep their times, as keys do in Redis. But a delivery, or a
//! timer, that is now dated in the future would wait for the clock to get there. And a stream that
//! no command uses must still follow the rules. So the leader goes through all streams, a few steps
//! at a time. The progress is stored, so the next leader carries on from there.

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
struct Adjustment {
    /// How far time went back, which is zero if only the rules have changed.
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
    let adjustment = Adjustment { milliseconds: ctx.now.since(time), ..Adjustment::default() };
    ctx.txn.put(&layout::adjustment(), adjustment.encode_to_vec());
}

/// Notes that a rule has changed. An adjustment that is under way starts again.
pub(crate) fn begin_adjusting(ctx: &mut Context) -> Result<()> {
    let stored = ctx.txn.get(&layout::adjustment())?.unwrap_or_default();
    let Adjustment { milliseconds, .. } = Adjustment::decode(stored)?;
    ctx.txn.put(
        &layout::adjustment(),
        Adjustment { milliseconds, ..Default::default() }.encode_to_vec(),
    );
    ctx.earliest_new_deadline = Some(Millis(0));
    Ok(())
}

/// Takes up to `steps` of the adjustments that are called for. Returns whether more remain.
pub fn continue_adjusting(ctx: &mut Context, steps: usize) -> store::Result<bool> {
    ctx.begin_command(0);
    let Some(stored) = ctx.txn.get(&layout::adjustment())? else { return Ok(false) };
    let mut adjustment = Adjustment::decode(stored).map_err(store::Error::damaged)?;
    for _ in 0..steps {
        if adjustment.db >= DATABASES.into() {
            ctx.txn.delete(&layout::adjustment());
            return Ok(false);
        }
        ctx.select(adjustment.db as u8);
        let name =
            keyspace::queues_from(ctx, Kind::Stream, &adjustment.stream, 1).map(|mut it| it.pop());
        let Some(name) = ctx.tolerate("adjust", &[], name)?.flatten() else {
            (adjustment.db, adjustment.stream, adjustment.group) =
                (adjustment.db + 1, Vec::new(), Vec::new());
            continue;
        };
        if name != adjustment.stream {
            (adjustment.stream, adjustment.group) = (name.to_vec(), Vec::new());
        }
        if ctx.attempt("adjust", &name, |ctx| step(ctx, &name, &mut adjustment))? != Some(true) {
            adjustment.stream.push(0);
            adjustment.group.clear();
        }
        if ctx.logged_bytes() >= MAX_BYTES_AT_A_TIME {
            break;
        }
    }
    ctx.txn.put(&layout::adjustment(), adjustment.encode_to_vec());
    Ok(true)
}

/// Adjusts one record of a group, the timers of a group, or those of the stream. Returns whether
/// the stream needs more steps.
fn step(ctx: &mut Context, name: &[u8], adjustment: &mut Adjustment) -> Result<bool> {
    // A stream that is moving is adjusted once it is served again.
    let is_served = ctx.serves(name)?;
    let Some(mut stream) = Stream::open(ctx, name)?.filter(|_| is_served) else { return Ok(false) };
    let next = stream.keys().group_names().first_from(&ctx.txn, &adjustment.group)?;
    let Some(mut group) = next.map_or(Ok(None), |(name, _)| stream.group(&ctx.txn, &name))? else {
        return stream.plan_retention(ctx).map(|()| false);
    };
    stream.update_policy(ctx, &mut group)?;
    if adjustment.milliseconds == 0 {
        adjustment.group = [&group.name[..], &[0]].concat();
    } else if !redate_one(ctx, &mut group, adjustment.milliseconds)? {
        group.restart_idle_scan(&mut ctx.txn, ctx.now);
        if group.state.alarm.is_some() {
            group.request_alarm(ctx.now);
        }
        adjustment.group = [&group.name[..], &[0]].concat();
    }
    stream.save_group(ctx, &mut group).map(|()| true)
}

/// Moves back one record that was delivered in what is now the future, if there is any.
fn redate_one(ctx: &mut Context, group: &mut Group, milliseconds: u64) -> Result<bool> {
    let Some(mut record) = group.first_owned_from(&ctx.txn, Millis(ctx.now.0 + 1))? else {
        return Ok(false);
    };
    record.delivery.at = Millis(record.delivery.at.0.saturating_sub(milliseconds)).min(ctx.now);
    group.assign(&mut ctx.txn, &record.ids, &record.delivery).map(|()| true)
}
