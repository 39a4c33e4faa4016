//! Finds the keys that only the target has, and deletes them if asked.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use commands::IMPORT_PREFIX;
use parking_lot::Mutex;

use super::Confirm;
use super::plan::Pair;
use crate::client::{Connection, Endpoint, Words};
use crate::findings::Findings;
use crate::names::Names;
use crate::progress::Gauge;
use crate::read::Scan;

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Server(&'a Endpoint),
    File(&'a Names),
}

pub struct Strangers<'a> {
    pub origin: Origin<'a>,
    pub target: &'a Endpoint,
    pub pairs: &'a [Pair],
    pub pattern: Option<&'a [u8]>,
    pub findings: &'a Findings,
}

impl Strangers<'_> {
    pub fn report(&self) -> Result<()> {
        self.find("Checking the target", |db, _, keys| {
            keys.iter().for_each(|key| self.findings.note_stranger(db, key));
            Ok(())
        })
    }

    /// Deletes only keys that were counted in the question, and that the source still lacks.
    pub fn prune(&self, confirm: &Confirm) -> Result<()> {
        let (counted, examples) = (Mutex::new(Names::default()), self.findings.afresh());
        self.find("Checking the target", |db, _, keys| {
            for key in keys.iter().filter(|key| counted.lock().insert(db, key)) {
                examples.note_stranger(db, key);
            }
            Ok(())
        })?;
        let (counted, deleted) = (counted.into_inner(), AtomicUsize::new(0));
        if counted.count() == 0 {
            return Ok(());
        }
        let question = format!("Delete the {} keys that only the target has?", counted.count());
        ensure!(self.findings.bars.suspend(|| confirm(&question))?, "nothing was changed");
        self.find("Pruning", |db, target, mut keys| {
            keys.retain(|key| counted.contains(db, key));
            for reply in target.call_on_each("UNLINK", &keys)? {
                deleted.fetch_add(reply?.parse()?, Ordering::Relaxed);
            }
            Ok(())
        })?;
        self.findings.say(&format!("Keys pruned: {}.", deleted.into_inner()));
        Ok(())
    }

    /// `visit` gets the target's database, a connection to that, and some of its strangers.
    fn find(
        &self,
        doing: &'static str,
        visit: impl Fn(u32, &mut Connection, Words) -> Result<()> + Sync,
    ) -> Result<()> {
        let size = |pair: &Pair| pair.source_keys.max(pair.target_keys);
        let gauge = Gauge::new(&self.findings.bars, doing, self.pairs.iter().map(size).sum());
        self.pairs.iter().try_for_each(|pair| {
            let (db, keys) = (pair.target_db, size(pair));
            let start = || match self.origin {
                Origin::Server(source) => Connection::open(source, pair.source_db).map(Some),
                Origin::File(_) => Ok(None),
            };
            let scan = Scan { server: self.target, db, pattern: self.pattern, keys };
            scan.run(start, |source, target, keys| {
                let mut strangers = keys.to_vec();
                if let Some(source) = source {
                    let mut exists = source.exist(keys)?.into_iter();
                    strangers.retain(|_| matches!(exists.next(), Some(Ok(false))));
                } else if let Origin::File(names) = self.origin {
                    strangers.retain(|key| !names.contains(pair.source_db, key));
                }
                strangers.retain(|key| !key.starts_with(IMPORT_PREFIX.as_bytes()));
                gauge.add_keys(keys.len());
                visit(db, target.connection(), strangers)
            })
        })
    }
}
