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

use super::position::Point;
use super::shared::Shared;
use super::target::Stale;
use crate::client::{Connection, Lost};
use crate::progress;

const TICK: Duration = Duration::from_millis(20);
const MEASURE_EVERY: Duration = Duration::from_millis(500);
/// How often the lag is printed if there is no terminal to show it on.
const PRINT_EVERY: Duration = Duration::from_secs(10);
const SOURCE_TIMEOUT: Duration = Duration::from_secs(5);
/// What a `PING` adds to the stream of a source that is idle.
const PING_BYTES: u64 = 14;
/// The count starts again with each save, so a save has to count as a change.
const CHANGE_FIELDS: [&str; 3] = ["rdb_changes_since_last_save", "rdb_last_save_time", "rdb_saves"];
/// A write this soon before Ctrl-C may be from a client that is still at work.
const RECENT: Duration = Duration::from_secs(1);
const SOURCE_SILENT: &str = "The source does not answer. If it is gone for good, press Ctrl-C again, and run \
    MQ.IMPORT CLEAR on the target, which keeps what has arrived.";
const SOURCE_CUT_OFF: &str = "The source is a replica that has lost its master, whose last writes it may lack. \
    Waiting until the link is back, or the replica is promoted.";

/// The end of the source's stream at some moment.
#[derive(Clone)]
pub struct Head {
    history: String,
    offset: u64,
    /// The source is a replica that has lost its master, so the true end is unknown.
    is_cut_off: bool,
    /// The values of `CHANGE_FIELDS`. They differ after a client's write, and not after expiry or
    /// a published message, which are in the stream too. A replica cannot tell those apart.
    changes: Option<[Option<String>; 3]>,
}

impl Head {
    pub fn read(source: &mut Connection) -> Result<Self> {
        let mut info = source.info("default")?;
        let offset = info.get("master_repl_offset").and_then(|offset| offset.parse().ok());
        let head = info.remove("master_replid").zip(offset);
        let (history, offset) =
            head.context("the source has no replication to follow; import without --follow")?;
        let is_cut_off = info.get("master_link_status").is_some_and(|status| status == "down");
        let is_master = info.get("role").is_some_and(|role| role == "master");
        let changes = is_master.then(|| CHANGE_FIELDS.map(|field| info.remove(field)));
        let changes = changes.filter(|[count, ..]| count.is_some());
        Ok(Self { history, offset, is_cut_off, changes })
    }

    /// `None` if the point is in another history.
    fn lag_of(&self, point: &Point) -> Option<u64> {
        (self.history == point.history).then(|| self.offset.saturating_sub(point.offset))
    }
}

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
    let (findings, mut source) = (&shared.findings, Probe { shared, connection: None });
    let status = progress::status(&findings.bars);
    let (mut measured_at, mut printed_at) = (Instant::now(), Instant::now());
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
        if is_new_stop || measured_at.elapsed() >= MEASURE_EVERY {
            let head = source.head()?;
            measured_at = Instant::now();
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
            // An offset means nothing once the source has begun another history.
            if let Some(head) = head.filter(|it| stopped_at.is_some() && !it.is_cut_off)
                && goal.as_ref().is_none_or(|goal| goal.history != head.history)
            {
                goal = Some(head);
            }
        }
        if let Some((goal, stopped_at)) = goal.as_ref().zip(stopped_at)
            && let Some(point) = finish(shared, goal)?
        {
            drop(status);
            return conclude(shared, &point, goal, source.head()?, stopped_at);
        }
    }
}

/// Ends the import if the target has reached `goal`, and returns where it ended.
fn finish(shared: &Shared, goal: &Head) -> Result<Option<Point>> {
    let reached = || shared.applied.lock().clone().filter(|point| goal.lag_of(point) == Some(0));
    let Some(mut guard) = reached().and_then(|_| shared.target.try_lock_for(MEASURE_EVERY)) else {
        return Ok(None);
    };
    let (Some(point), Some(target)) = (reached(), guard.as_mut()) else { return Ok(None) };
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
    head: Option<Head>,
    stopped_at: Instant,
) -> Result<()> {
    let findings = &shared.findings;
    let ahead = head.filter(|head| head.lag_of(point).is_some_and(|lag| lag > PING_BYTES));
    ensure!(
        ahead.as_ref().is_none_or(|head| head.changes == goal.changes),
        "the source is still being written to, and the target lacks its later writes. Stop its clients, \
         and run the import again with --prune"
    );
    if ahead.is_some_and(|head| head.changes.is_none()) {
        findings
            .say("The source has gone on since. Make sure that its master's clients have stopped.");
    } else if let Some(age) =
        shared.written_at.lock().map(|at| at.elapsed()).filter(|age| *age < RECENT)
    {
        let seconds = age.as_secs_f64();
        findings.say(&format!("The source's last write came {seconds:.2} s ago. Make sure that its clients have stopped."));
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

/// A second connection to the source, since a replica's own gets no replies.
struct Probe<'a> {
    shared: &'a Shared,
    connection: Option<Connection>,
}

impl Probe<'_> {
    /// `None` while the source cannot be reached.
    fn head(&mut self) -> Result<Option<Head>> {
        let open = || Connection::greet(&self.shared.source).map(|(connection, _)| connection);
        let outcome = self.connection.take().map_or_else(open, Ok).and_then(|mut connection| {
            connection.set_read_timeout(SOURCE_TIMEOUT)?;
            let head = Head::read(&mut connection)?;
            self.connection = Some(connection);
            Ok(Some(head))
        });
        outcome.or_else(|error| error.downcast::<Lost>().map(|_| None))
    }
}
