//! Replaces all that the target has with a snapshot of the source.

use std::fs::File;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};

use super::position::{Point, Position};
use super::shared::Shared;
use super::target::{Link, Target};
use crate::client::{Discarded, Endpoint, Words, words};
use crate::read::{Contents, Dump};
use crate::transfer::{self, Options};

/// `point` is where the snapshot was taken. Returns it as it was stored.
pub fn load(shared: &Shared, file: &File, mut point: Point, may_prune: bool) -> Result<Point> {
    let contents = Dump::open(file, None).and_then(Dump::contents);
    let contents = contents.context("cannot read the source's snapshot")?;
    *shared.applied.lock() = None;
    let mut target = shared.target.lock();
    let target = match &mut *target {
        Some(target) => target,
        none => none.insert(Target::claim(&shared.node, &shared.source.address, shared.hold)?.0),
    };
    let loading = Position { source: shared.source.address.clone(), point: None };
    let position = target.persist(true, &shared.findings, |mut link, stored| {
        if !may_prune && stored.point.as_ref().is_some_and(|it| it.history != point.history) {
            refuse_a_loss(&contents, link.node)?;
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

/// A source that has restarted without its data would otherwise take the only copy with it.
fn refuse_a_loss(contents: &Contents, node: &Endpoint) -> Result<()> {
    let (offered, held) =
        (contents.names.count() as u64, transfer::sizes(node)?.values().sum::<u64>());
    ensure!(
        offered * 2 >= held,
        "the source seems to have restarted without its data: it has {offered} keys, and the target \
         {held}. To replace those all the same, run again with --prune"
    );
    Ok(())
}
