//! Writes raftmq's keys to a dump file, and compares the file with them.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rdb::Version;

use super::compare::Fingerprints;
use super::plan::{self, Direction};
use super::{Options, libraries, settings};
use crate::abilities::Abilities;
use crate::client::{Connection, Endpoint, Refused};
use crate::findings::Findings;
use crate::partial_file::PartialFile;
use crate::progress::Gauge;
use crate::read::{Dump, Reader, Scan};
use crate::write::DumpWriter;

/// Only Redis 8.8 would load a file that had a pending entry without an owner.
const FILE: Abilities =
    Abilities { released_entries: false, is_raftmq: false, ..Abilities::RAFTMQ };

pub fn save(source: &Endpoint, path: &Path, options: Options, findings: &Findings) -> Result<()> {
    let partial = PartialFile::create(path, options.overwrite)?;
    let from = &mut Connection::greet(source)?.0;
    plan::check_raftmq(from, Direction::Out)?;
    let cannot = || format!("cannot write {path:?}");

    let mut writer = DumpWriter::new(partial.file().try_clone()?, findings)?;
    libraries::read(from, findings)?.values().try_for_each(|code| writer.file.library(code))?;
    settings::carry_rules(from, None, false, findings)?;
    settings::name_what_stays(from, None, false, findings)?;

    let sizes = plan::sizes(source)?.into_iter().filter(|(_, keys)| *keys > 0).collect::<Vec<_>>();
    let keys = sizes.iter().map(|(_, keys)| keys).sum();
    // One thread, since the file takes one key at a time.
    let scan = |db| Scan { server: source, db, pattern: options.pattern, keys: 0 };
    let (gauge, writer) = (Gauge::new(&findings.bars, "Copying", keys), Mutex::new(writer));
    for (db, _) in &sizes {
        scan(*db).run(
            || Ok(()),
            |(), reader, keys| {
                reader.read(keys, &mut gauge.count(&mut FILE.fit(&mut *writer.lock())))
            },
        )?;
    }
    drop(gauge);
    let DumpWriter { mut file, names, .. } = writer.into_inner();
    let version = file.version()?;
    let file = file.finish().with_context(cannot)?;

    compare(&file, source, &Gauge::new(&findings.bars, "Comparing", keys), findings)?;
    for (db, _) in sizes {
        scan(db).run(
            || Ok(()),
            |(), _, keys| {
                for key in keys.iter().filter(|key| !names.contains(db, key)) {
                    findings.judge(db, key, Err(Refused("it is missing from the target".into())));
                }
                Ok(())
            },
        )?;
    }
    partial.persist()?;
    findings.say(&format!("The file loads on {}.", servers(version)));
    Ok(())
}

fn compare(file: &File, source: &Endpoint, gauge: &Gauge, findings: &Findings) -> Result<()> {
    Dump::open(file, None)?.each_database(|keys| {
        let (db, mut reader) = (keys.db, Reader::open(source, keys.db)?);
        while let Some(found) = Fingerprints::of_next(keys, gauge)? {
            let keys: Vec<_> = found.all.iter().map(|it| it.key.clone()).collect();
            let mut wanted = Fingerprints::default();
            reader.read(&keys, &mut FILE.fit(&mut wanted))?;
            for (wanted, mut found) in wanted.all.into_iter().zip(found.all) {
                found.assume_default_idempotence();
                let verdict = wanted.judge(&found, true);
                if matches!(verdict, Ok(false)) {
                    findings.note_stranger(db, &found.key);
                }
                wanted.report(verdict, findings);
            }
        }
        Ok(())
    })
}

fn servers(version: Version) -> &'static str {
    match version {
        Version::Redis6_2 => "Redis 6.2 or later, and on Valkey",
        Version::Redis7_0 => "Redis 7.0 or later, and on Valkey",
        Version::Redis7_2 => "Redis 7.2 or later, and on Valkey",
        Version::Redis7_4 => "Redis 7.4 or later",
        Version::Redis8_6 => "Redis 8.6 or later",
        Version::Redis8_8 => "Redis 8.8 or later",
        Version::Valkey9 => "Valkey 9 or later",
    }
}
