//! Copies the source's keys to the target, and then reads both sides again. Only the comparison
//! says how it went.

mod compare;
mod copy;
mod functions;
mod plan;
mod walk;

use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::copy::Copier;
use self::walk::{Gauge, Pair, Side};
use crate::client::{Connection, Endpoint};
use crate::findings::Findings;
use crate::write::claim::Claim;

pub fn import(source: &Endpoint, target: &Endpoint, overwrite: bool) -> Result<()> {
    let findings = Findings::default();
    let pairs = plan::plan(source, target, &findings)?;
    functions::carry(source, target, overwrite, &findings)
        .and_then(|()| carry(&pairs, overwrite, &findings))
        .context("the import stopped, and can be run again")?;
    findings.conclude()
}

fn bar(doing: &'static str, keys: u64) -> ProgressBar {
    let template = "{prefix} [{elapsed}] {wide_bar} {human_pos}/{human_len} keys {msg}";
    let style = ProgressStyle::with_template(template).expect("the template is well formed");
    let bar = ProgressBar::new(keys).with_style(style).with_prefix(doing);
    bar.enable_steady_tick(Duration::from_millis(200));
    bar.with_finish(ProgressFinish::AndClear)
}

fn carry(pairs: &[Pair], overwrite: bool, findings: &Findings) -> Result<()> {
    let keys = pairs.iter().map(|pair| pair.keys).sum();
    let in_each = |doing, step: &dyn Fn(&Pair, &Gauge) -> Result<()>| {
        let gauge = Gauge::new(findings.bars.add(bar(doing, keys)));
        pairs.iter().try_for_each(|pair| step(pair, &gauge))
    };
    in_each("Copying", &|pair, gauge| {
        let connect = || Connection::open(pair.target, pair.target_db);
        let claim = Claim::take(&mut connect()?)?;
        let copier = Copier { claim: &claim, overwrite, findings, drafts_begun: 0.into() };
        pair.walk(Side::Source, gauge, |worker, keys| copier.copy(worker, keys))?;
        claim.release(&mut connect()?)
    })?;
    in_each("Comparing", &|pair, gauge| {
        pair.walk(Side::Source, gauge, |worker, keys| compare::compare(worker, keys, findings))
    })?;
    in_each("Checking the target", &|pair, gauge| {
        pair.walk(Side::Target, gauge, |worker, keys| {
            compare::find_strangers(worker, keys, findings)
        })
    })
}
