//! `raftmq import`: copies a running Redis or Valkey into raftmq, as a client of both.
//!
//! [`read`] turns a key on either side into [`part`]s. [`copy`] [`write`]s the source's parts to
//! the target, and [`compare`] then reads both sides again. Only the comparison says how it went.

mod claim;
mod compare;
mod connection;
mod copy;
mod endpoint;
mod findings;
mod functions;
mod options;
mod part;
mod plan;
mod read;
mod read_stream;
mod reply;
mod walk;
mod write;

use anyhow::{Context, Result};

use self::claim::Claim;
use self::connection::Connection;
use self::copy::Copier;
use self::findings::Findings;
pub use self::options::Options;
use self::walk::{Gauge, Pair, Side};
use crate::progress;

pub fn run(options: &Options) -> Result<()> {
    let (source, target, findings) = (options.source()?, options.target()?, Findings::default());
    let pairs = plan::plan(&source, &target, &findings)?;
    functions::carry(&source, &target, options.overwrite, &findings)
        .and_then(|()| carry(&pairs, options.overwrite, &findings))
        .context("the import stopped, and can be run again")?;
    findings.conclude()
}

fn carry(pairs: &[Pair], overwrite: bool, findings: &Findings) -> Result<()> {
    let keys = pairs.iter().map(|pair| pair.keys).sum();
    let in_each = |doing, step: &dyn Fn(&Pair, &Gauge) -> Result<()>| {
        let gauge = Gauge::new(findings.bars.add(progress::keys(doing, keys)));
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
