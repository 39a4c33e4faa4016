//! Copies the keys of one running server to another, and compares them.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};

use super::compare::{Fingerprints, compare};
use super::plan::{self, Direction, Pair};
use super::strangers::{Origin, Strangers};
use super::{Options, libraries, settings, users};
use crate::abilities::Abilities;
use crate::client::{Connection, Endpoint};
use crate::findings::Findings;
use crate::progress::Gauge;
use crate::read::{Reader, Scan};
use crate::rules::Rules;
use crate::write::{Claim, Placing, Writer};

struct Move<'a> {
    source: &'a Endpoint,
    target: &'a Endpoint,
    /// The target's.
    abilities: Abilities,
    options: Options<'a>,
    findings: &'a Findings,
}

pub fn carry(
    source: &Endpoint,
    target: &Endpoint,
    direction: Direction,
    options: Options,
    findings: &Findings,
) -> Result<()> {
    ensure!(
        source.db.is_some() || target.db.is_none(),
        "the target's URL names a database, so the source's must name one too"
    );
    plan::check_sides(source, target, direction)?;
    let pairs = plan::pairs(plan::sizes(source)?, false, target, findings)?;
    let abilities = Abilities::probe(&mut Connection::greet(target)?.0)?;
    let what = if direction == Direction::In { "import" } else { "export" };
    let run = Move { source, target, abilities, options, findings }.run(&pairs);
    run.with_context(|| format!("the {what} stopped, and can be run again"))
}

impl Move<'_> {
    fn run(&self, pairs: &[Pair]) -> Result<()> {
        let Self { source, target, options, findings, .. } = *self;
        let (origin, pattern) = (Origin::Server(source), options.pattern);
        let strangers = Strangers { origin, target, pairs, pattern, findings };
        options.prune.map(|confirm| strangers.prune(confirm)).transpose()?;

        let (from, to) = (&mut Connection::greet(source)?.0, &mut Connection::greet(target)?.0);
        let mut masters = Connection::to_each_master(target)?;
        // raftmq passes libraries and users on to its other shards, and Redis Cluster does not.
        masters.truncate(if self.abilities.is_raftmq { 1 } else { usize::MAX });
        let (mut sources, mut wanted) = (Connection::to_each_master(source)?, BTreeMap::new());
        for source in &mut sources {
            wanted.extend(libraries::read(source, findings)?);
        }
        for master in &mut masters {
            libraries::carry(wanted.clone(), master, options.overwrite, findings)?;
        }
        let rules = settings::carry_rules(from, Some(to), options.overwrite, findings)?;
        settings::name_what_stays(from, Some(to), options.users, findings)?;
        for master in masters.iter_mut().filter(|_| options.users) {
            users::carry(&mut sources, master, options.overwrite, findings)?;
        }

        let keys = pairs.iter().map(|pair| pair.source_keys).sum();
        let in_each = |doing, step: &dyn Fn(&Pair, &Gauge) -> Result<()>| {
            let gauge = Gauge::new(&findings.bars, doing, keys);
            pairs.iter().try_for_each(|pair| step(pair, &gauge))
        };
        in_each("Copying", &|pair, gauge| self.copy(pair, &rules, gauge))?;
        in_each("Comparing", &|pair, gauge| self.compare(pair, gauge))?;
        strangers.report()
    }

    fn scan(&self, pair: &Pair) -> Scan<'_> {
        let (db, keys) = (pair.source_db, pair.source_keys);
        Scan { server: self.source, db, pattern: self.options.pattern, keys }
    }

    fn copy(&self, pair: &Pair, rules: &Rules, gauge: &Gauge) -> Result<()> {
        let connect = || Connection::open(self.target, pair.target_db);
        let (claim, overwrite) = (Claim::take(&mut connect()?)?, self.options.overwrite);
        let placing = Placing { claim: &claim, overwrite, rules, findings: self.findings };
        let start = || Ok(Writer::new(connect()?, placing, None));
        self.scan(pair).run(start, |writer, reader, keys| {
            let mut wanted = keys.to_vec();
            // The writer would leave these alone too, but only after they had been read.
            if !overwrite && pair.target_keys > 0 {
                let mut exists = writer.connection.exist(keys)?.into_iter();
                wanted.retain(|_| !matches!(exists.next(), Some(Ok(true))));
                self.findings.kept.fetch_add((keys.len() - wanted.len()) as u64, Relaxed);
                gauge.add_keys(keys.len() - wanted.len());
            }
            reader.read(&wanted, &mut gauge.count(&mut self.abilities.fit(writer)))?;
            writer.publish()
        })?;
        claim.release(&mut connect()?)
    }

    fn compare(&self, pair: &Pair, gauge: &Gauge) -> Result<()> {
        let start = || Reader::open(self.target, pair.target_db);
        self.scan(pair).run(start, |target, source, keys| {
            let exact = source.abilities.exact_deadlines;
            let mut judge = |keys: &[Vec<u8>]| {
                let mut wanted = Fingerprints::default();
                source.read(keys, &mut gauge.count(&mut self.abilities.fit(&mut wanted)))?;
                let verdicts = compare(&wanted.all, exact, target)?;
                anyhow::Ok(wanted.all.into_iter().zip(verdicts))
            };
            // A key that differs gets a second chance: it may have changed between the two reads,
            // or a scan may have returned a member twice.
            let (alike, doubtful): (Vec<_>, Vec<_>) = judge(keys)?.partition(|it| it.1.is_ok());
            let doubtful: Vec<_> = doubtful.into_iter().map(|(it, _)| it.key).collect();
            let all = alike.into_iter().chain(judge(&doubtful)?);
            all.for_each(|(it, verdict)| it.report(verdict, self.findings));
            Ok(())
        })
    }
}
