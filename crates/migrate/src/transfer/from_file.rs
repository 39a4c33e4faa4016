//! Copies the keys of a dump file or a snapshot to raftmq, and compares them.

use std::fs::File;

use anyhow::{Result, ensure};

use super::compare::{Fingerprints, compare};
use super::plan;
use super::strangers::{Origin, Strangers};
use super::{Options, libraries};
use crate::client::{Connection, Endpoint, Refused};
use crate::findings::Findings;
use crate::part::IDEMPOTENT_IDS;
use crate::progress::Gauge;
use crate::read::{Contents, Dump, Reader};
use crate::rules::Rules;
use crate::write::{Claim, Fence, Placing, Writer};

/// There is a `fence` if the source's later writes will come too.
pub fn load(
    file: &File,
    contents: &Contents,
    target: &Endpoint,
    options: Options,
    fence: Option<&Fence>,
    findings: &Findings,
) -> Result<()> {
    ensure!(
        target.db.is_none() || contents.sizes.len() <= 1,
        "the target's URL names a database, but the file has {} databases with keys",
        contents.sizes.len()
    );
    let pairs = plan::pairs(contents.sizes.clone(), target.db.is_none(), target, findings)?;
    let (origin, pattern) = (Origin::File(&contents.names), options.pattern);
    let strangers = Strangers { origin, target, pairs: &pairs, pattern, findings };
    options.prune.map(|confirm| strangers.prune(confirm)).transpose()?;

    let to = &mut Connection::greet(target)?.0;
    libraries::carry(libraries::by_name(&contents.libraries), to, options.overwrite, findings)?;
    for module in &contents.modules {
        findings.left_behind(&format!("what the module {module} keeps outside its keys"));
    }
    let rules = Refused::catch(Rules::read(to))?.unwrap_or_default();

    let pair_of = |db| pairs.iter().find(|pair| pair.source_db == db);
    let keys = contents.names.count() as u64;
    let gauge = Gauge::new(&findings.bars, "Copying", keys);
    Dump::open(file, pattern)?.each_database(|keys| {
        let Some(pair) = pair_of(keys.db) else { return Ok(()) };
        let mut connection = Connection::open(target, pair.target_db)?;
        let (claim, overwrite) = (Claim::take(&mut connection)?, options.overwrite);
        let placing = Placing { claim: &claim, overwrite, rules: &rules, findings };
        let mut writer = Writer::new(connection, placing, fence);
        while keys.read_next(&mut gauge.count(&mut writer))? {}
        writer.publish()?;
        let mut connection = writer.connection;
        claim.release(&mut connection)
    })?;
    drop(gauge);

    let gauge = Gauge::new(&findings.bars, "Comparing", keys);
    Dump::open(file, pattern)?.each_database(|keys| {
        let Some(pair) = pair_of(keys.db) else { return Ok(()) };
        let mut target = Reader::open(target, pair.target_db)?;
        while let Some(wanted) = Fingerprints::of_next(keys, &gauge)? {
            let verdicts = compare(&wanted.all, true, &mut target)?;
            for (mut key, verdict) in wanted.all.into_iter().zip(verdicts) {
                // A source in use may always have some, and these will have expired by the move.
                if fence.is_some() && key.left_behind.remove(IDEMPOTENT_IDS) {
                    findings.left_behind(
                        "the idempotent ids of some messages from before the snapshot",
                    );
                }
                key.report(verdict, findings);
            }
        }
        Ok(())
    })?;
    drop(gauge);
    strangers.report()
}
