//! Replaces all that the target has with a snapshot of the source.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};

use super::position::{Point, Position};
use super::shared::Shared;
use super::target::{KEEP_OR_REPLACE, Link, Target, check_unused};
use crate::client::{Discarded, Words, words};
use crate::read::Dump;
use crate::transfer::{self, Options};

/// `point` is where the snapshot was taken. Returns it as it was stored.
pub fn load(shared: &Shared, file: &File, mut point: Point, may_prune: bool) -> Result<Point> {
    let contents = Dump::open(file, None).and_then(Dump::contents);
    let contents = contents.context("cannot read the source's snapshot")?;
    *shared.applied.lock() = None;
    let mut target = shared.target.lock();
    let target = match &mut *target {
        Some(target) => target,
        none => {
            none.insert(Target::claim(&shared.node, shared.source.address.as_str(), shared.hold)?.0)
        }
    };
    let loading = Position { source: shared.source.address.to_string(), point: None };
    let position = target.persist(true, &shared.findings, |mut link, stored| {
        if let Some(stored) = stored.point.as_ref().filter(|_| !may_prune) {
            check_unused(link.connection)?;
            // A source that has lost data would otherwise take the only copy with it.
            ensure!(
                stored.history == point.history,
                "the source has restarted or been replaced, and may have lost what only the target \
                 still has. It has {} keys, and the target {}. {KEEP_OR_REPLACE}",
                contents.names.count(),
                transfer::sizes(link.node)?.values().sum::<u64>()
            );
        }
        let findings = shared.findings.afresh();
        findings.say(&format!("Loading a snapshot of {} keys.", contents.names.count()));
        link.fence.position = loading.to_string();
        let mut reset = vec![words!["FLUSHALL"], words!["FUNCTION", "FLUSH"]];
        reset.extend(contents.scripts.iter().map(|script| words!["SCRIPT", "LOAD", script]));
        commit(&mut link, &reset)?;
        let options = Options { overwrite: true, ..Options::default() };
        transfer::load(file, &contents, link.node, options, Some(link.fence), &findings)?;
        findings.summarize();

        (point.db, point.problems) = (contents.stream_db, findings.problems.load(Relaxed));
        let position = Position { point: Some(point.clone()), ..loading.clone() };
        link.fence.position = position.to_string();
        commit(&mut link, &[]).map(|()| position)
    })?;
    target.position = position;
    Ok(point)
}

fn commit(link: &mut Link, commands: &[Words]) -> Result<()> {
    link.fence.transact(link.connection, commands, true)?.map_err(Discarded)?;
    Ok(())
}
