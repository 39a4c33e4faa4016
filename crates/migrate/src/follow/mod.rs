//! `raftmq import --follow`: a replica of the source that writes to raftmq.
//!
//! ```text
//! source ─PSYNC→ replica ─→ snapshot file ─→ snapshot ─┐
//!                   └─────→ spool ─────────→ apply ────┴→ target: MULTI, position, writes, EXEC
//! ```
//!
//! One thread receives, one writes, and one renews the hold on expiry. The caller's thread watches.

mod apply;
mod head;
mod outage;
mod position;
mod replica;
mod rewrite;
mod shared;
mod snapshot;
mod spool;
mod target;
mod watch;

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use self::apply::Applier;
use self::head::Head;
use self::position::Point;
use self::replica::{Replica, Session, forbidden};
use self::shared::Shared;
use self::target::{Stale, Status, Target, check_unused};
use crate::client::{Connection, Endpoint, Refused, words};
use crate::findings::Findings;
use crate::part::now;
use crate::rules::Rules;
use crate::transfer::{self, Direction, Options};

/// After this long without an importer, clients may well have begun to use the target.
const ABANDONED_AFTER_MS: u64 = 3_600_000;

/// `hold` is how long the target goes on holding off expiry without hearing from the importer.
pub fn follow(source: &Endpoint, node: &Endpoint, options: Options, hold: Duration) -> Result<()> {
    ensure!(
        source.db.is_none() && node.db.is_none(),
        "--follow moves every database, so the URLs must not name one"
    );
    transfer::check_sides(source, node, Direction::In)?;
    let ((from, hello), (to, greeting)) =
        (&mut Connection::greet(source)?, &mut Connection::greet(node)?);
    ensure!(
        !hello.is_of_cluster(),
        "--follow needs one server as its source; copy a cluster once, without it"
    );
    ensure!(
        !greeting.is_of_cluster(),
        "--follow needs a target without shards. Follow into one, and then make that the first shard; or copy once, without it"
    );
    Refused::catch(Head::read(from))?.map_err(forbidden)?;
    let version = transfer::check_version(hello, source.side)?;
    let is_redis = hello.field("server").bytes()? == b"redis";
    ensure!(
        Rules::read(to)?.0.is_empty(),
        "the target has rules, which would change the copy while it follows; set them after the move"
    );
    let shared = Arc::new(Shared {
        source: source.clone(),
        node: node.clone(),
        hold,
        counts_reads: !is_redis || !matches!(version[..], [7, ..4]),
        findings: Findings::default(),
        target: None.into(),
        applied: None.into(),
        writes: 0.into(),
    });
    let start = resume(&shared, to, options)?;
    let interrupted = watch::catch_interrupt()?;

    let ((sessions, arrivals), (failed, failures)) = (mpsc::channel(), mpsc::channel());
    let from_offset = start.as_ref().map(|point| (point.history.clone(), point.offset));
    spawn(&shared, &failed, move |shared| Replica { shared, start: from_offset, sessions }.run());
    let (may_prune, has_users) = (options.prune.is_some(), options.users);
    let overwrite = options.overwrite;
    spawn(&shared, &failed, move |shared| {
        let Ok(first) = arrivals.recv() else { return Ok(()) };
        carry_the_rest(shared, has_users, overwrite)?;
        write(shared, first, &arrivals, start, may_prune)
    });
    drop(failed);
    watch::watch(&shared, &interrupted, &failures)
}

/// Returns where an earlier importer stopped, if this one can go on from there. Otherwise a snapshot
/// will replace all that the target has, so that must be this import's own, or the user must agree.
fn resume(shared: &Shared, to: &mut Connection, options: Options) -> Result<Option<Point>> {
    let Shared { source, node, findings, .. } = shared;
    let is_own = |status: &Status| {
        status.position.as_ref().is_some_and(|position| position.source == source.address.as_str())
            && !status.is_used
            && status.held_until + ABANDONED_AFTER_MS > now()
    };
    if Status::read(to)?.as_ref().is_some_and(is_own) {
        let (target, status) = Target::claim(node, source.address.as_str(), shared.hold)?;
        *shared.target.lock() = Some(target);
        if status.is_stale {
            findings.say(EXPIRED);
        }
        return Ok(status.position.and_then(|it| it.point).filter(|_| !status.is_stale));
    }
    if options.prune.is_none() {
        check_unused(to)?;
    }
    let keys: u64 = transfer::sizes(node)?.values().sum();
    let libraries = to.call(&words!["FUNCTION", "LIST"])?.items()?.len();
    if keys > 0 || libraries > 0 {
        let what = format!("the target's {keys} keys and {libraries} function libraries");
        let Some(confirm) = options.prune else {
            bail!("--follow makes an exact copy, which would delete {what}; --prune allows that")
        };
        ensure!(confirm(&format!("Replace {what}?"))?, "nothing was changed");
    }
    Ok(None)
}

const EXPIRED: &str = "The hold has lapsed and keys have expired, so a new snapshot is needed.";

/// What no snapshot holds.
fn carry_the_rest(shared: &Shared, has_users: bool, overwrite: bool) -> Result<()> {
    let (from, _) = &mut Connection::greet(&shared.source)?;
    let (to, _) = &mut Connection::greet(&shared.node)?;
    transfer::name_what_stays(from, Some(to), has_users, &shared.findings)?;
    if has_users {
        transfer::carry_users(std::slice::from_mut(from), to, overwrite, &shared.findings)
    } else {
        Ok(())
    }
}

fn write(
    shared: &Shared,
    first: Session,
    later: &Receiver<Session>,
    mut start: Option<Point>,
    mut may_prune: bool,
) -> Result<()> {
    for Session { snapshot, offset, spool } in [first].into_iter().chain(later) {
        let history = spool.history();
        let point = match (snapshot, start.take()) {
            (Some(file), _) => {
                let point = Point { history, offset, db: 0, problems: 0 };
                snapshot::load(shared, &file, point, may_prune)?
            }
            (None, start) => {
                shared.findings.say(&format!("Resuming at offset {offset}."));
                Point { history, ..start.context("the source sent no snapshot")? }
            }
        };
        // The user has agreed to lose what the target had at the start, and no more.
        may_prune = false;
        *shared.applied.lock() = Some(point.clone());
        shared.findings.say("Following the source. Stop its clients, and then press Ctrl-C.");
        match Applier::new(shared, spool.clone(), point).run() {
            Err(error) if error.is::<Stale>() => {
                shared.findings.say(EXPIRED);
                spool.abandon();
            }
            Ok(()) => {
                shared.findings.say("The source cannot go on from there, and sends a new snapshot.")
            }
            Err(error) => return Err(error.context("the import stopped, and can be resumed")),
        }
    }
    Ok(())
}

/// The thread is not joined, since it may be waiting for a server when the import ends.
fn spawn(
    shared: &Arc<Shared>,
    failed: &Sender<anyhow::Error>,
    work: impl FnOnce(&Shared) -> Result<()> + Send + 'static,
) {
    let (shared, failed) = (shared.clone(), failed.clone());
    thread::spawn(move || {
        let outcome = thread::spawn(move || work(&shared)).join();
        if let Err(error) = outcome.unwrap_or_else(|_| Err(anyhow!("a thread panicked"))) {
            let _ = failed.send(error);
        }
    });
}
