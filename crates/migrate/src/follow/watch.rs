//! Shows the lag, and on Ctrl-C waits until the target has all that the source had.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{HumanBytes, HumanCount};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use super::head::{Head, Probe};
use super::position::Point;
use super::shared::Shared;
use super::target::Stale;
use crate::progress;

const TICK: Duration = Duration::from_millis(20);
const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// How often the lag is printed if there is no terminal to show it on.
const PRINT_EVERY: Duration = Duration::from_secs(10);
/// A write this soon before Ctrl-C may be from a client that is still at work.
const RECENT: Duration = Duration::from_secs(1);
const SOURCE_SILENT: &str = "The source does not answer. If it is gone for good, press Ctrl-C again, and run \
    MQ.IMPORT CLEAR on the target, which keeps what has arrived.";
const SOURCE_CUT_OFF: &str = "The source is a replica that has lost its master, whose last writes it may lack. \
    Waiting until the link is back, or the replica is promoted.";
const SOURCE_RECENT: &str = "The source was still changing just before Ctrl-C, or after it. Make sure that its \
    clients have stopped.";
const SOURCE_GONE: &str = "the source has stopped answering. The target has all that it had at Ctrl-C, but may \
    lack what clients wrote after that";

/// Returns a flag that Ctrl-C sets. A second one, or SIGTERM, ends the process and leaves the
/// import to be resumed.
pub fn catch_interrupt() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 128 + SIGINT, interrupted.clone())?;
    flag::register(SIGINT, interrupted.clone())?;
    flag::register_conditional_shutdown(SIGTERM, 128 + SIGTERM, Arc::new(AtomicBool::new(true)))?;
    Ok(interrupted)
}

/// Returns once the import is complete, or with the first of the other threads' `failures`.
pub fn watch(
    shared: &Shared,
    interrupted: &AtomicBool,
    failures: &Receiver<anyhow::Error>,
) -> Result<()> {
    let (findings, mut source) = (&shared.findings, Probe::new(&shared.source));
    let status = progress::status(&findings.bars);
    let (mut measured_at, mut printed_at) = (None::<Instant>, Instant::now());
    // When Ctrl-C was pressed, and the first head that could be read after that.
    let (mut stopped_at, mut goal) = (None::<Instant>, None::<Head>);
    let mut told = None;
    loop {
        match failures.recv_timeout(TICK) {
            Ok(error) => return Err(error),
            Err(RecvTimeoutError::Disconnected) => bail!("the import's threads have ended"),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let is_new_stop = stopped_at.is_none() && interrupted.load(Ordering::Relaxed);
        if is_new_stop {
            stopped_at = Some(Instant::now());
            findings.say("Waiting for the source's last writes. Ctrl-C again gives up for now.");
        }
        let is_at_goal = goal.as_ref().is_some_and(|goal| reached(shared, goal).is_some());
        if is_new_stop || is_at_goal || measured_at.is_none_or(|at| at.elapsed() >= MEASURE_EVERY) {
            let head = source.head()?;
            measured_at = Some(Instant::now());
            let line = describe(shared, head.as_ref());
            if !io::stderr().is_terminal() && printed_at.elapsed() >= PRINT_EVERY {
                printed_at = Instant::now();
                findings.say(&line);
            }
            status.set_message(line);
            let obstacle = head
                .as_ref()
                .map_or(Some(SOURCE_SILENT), |it| it.is_cut_off.then_some(SOURCE_CUT_OFF));
            if stopped_at.is_some()
                && goal.is_none()
                && std::mem::replace(&mut told, obstacle) != obstacle
            {
                obstacle.inspect(|text| findings.say(text));
            }
            // Where it is unknown whether clients have written since the goal, the goal moves on.
            if let Some(head) = head.filter(|it| stopped_at.is_some() && !it.is_cut_off)
                && goal.as_ref().is_none_or(|goal| !head.is_comparable(goal))
            {
                goal = Some(head);
            }
        }
        if let Some((goal, stopped_at)) = goal.as_ref().filter(|_| is_at_goal).zip(stopped_at)
            && let Some(point) = finish(shared, goal)?
        {
            drop(status);
            return conclude(shared, &point, goal, &mut source, stopped_at);
        }
    }
}

fn reached(shared: &Shared, goal: &Head) -> Option<Point> {
    shared.applied.lock().clone().filter(|point| goal.lag_of(point) == Some(0))
}

/// Ends the import if the target has reached `goal`, and returns where it ended.
fn finish(shared: &Shared, goal: &Head) -> Result<Option<Point>> {
    let Some(mut guard) = shared.target.try_lock_for(MEASURE_EVERY) else { return Ok(None) };
    let (Some(point), Some(target)) = (reached(shared, goal), guard.as_mut()) else {
        return Ok(None);
    };
    match target.release(&shared.findings) {
        // The next batch finds that too, and asks for a snapshot.
        Err(error) if error.is::<Stale>() => {
            *shared.applied.lock() = None;
            Ok(None)
        }
        outcome => {
            // Nothing more is to be applied.
            std::mem::forget(guard);
            outcome.map(|()| Some(point))
        }
    }
}

fn conclude(
    shared: &Shared,
    point: &Point,
    goal: &Head,
    source: &mut Probe,
    stopped_at: Instant,
) -> Result<()> {
    let findings = &shared.findings;
    let head = source.head()?.context(SOURCE_GONE)?;
    ensure!(
        !head.has_writes_beyond(goal, point),
        "the source is still being written to, and the target lacks its later writes. Stop its clients, \
         and run the import again with --prune"
    );
    if source.written_at.is_some_and(|at| at + RECENT > stopped_at) {
        findings.say(SOURCE_RECENT);
    }
    let problems = point.problems + findings.problems.load(Ordering::Relaxed);
    ensure!(problems == 0, "the import is incomplete: {problems} not carried");
    findings.say(&format!(
        "The target has all that the source had at Ctrl-C, {:.2} s ago. Writes applied: {}.",
        stopped_at.elapsed().as_secs_f64(),
        shared.writes.load(Ordering::Relaxed)
    ));
    Ok(())
}

fn describe(shared: &Shared, head: Option<&Head>) -> String {
    let Some(point) = shared.applied.lock().clone() else {
        return "The target does not have the whole snapshot yet.".into();
    };
    let lag = head.and_then(|head| head.lag_of(&point));
    let lag = lag.map_or("unknown".into(), |bytes| HumanBytes(bytes).to_string());
    let writes = HumanCount(shared.writes.load(Ordering::Relaxed));
    let problems = if point.problems > 0 {
        format!(" Not carried: {}.", point.problems)
    } else {
        String::new()
    };
    format!("Lag: {lag}. Writes applied: {writes}.{problems}")
}
