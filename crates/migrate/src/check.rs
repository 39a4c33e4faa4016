//! `raftmq import --check`: what raftmq would refuse of what a source holds and is asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, ensure};
use commands::DATABASES;

use crate::abilities::knows;
use crate::client::{Connection, Endpoint, Refused, Reply, words};
use crate::findings::{Findings, name};
use crate::part::{Expiry, IDEMPOTENT_IDS, Part, Sink};
use crate::progress::Gauge;
use crate::read::{Dump, Scan};
use crate::transfer::{Place, check_version, name_what_stays, open, sizes};
use crate::write::check_size;

const NAMED_KEYS: u64 = 100;

/// `has_command` says whether raftmq has a command, given its name and any subcommand's.
pub fn check(
    source: &Place,
    pattern: Option<&[u8]>,
    has_command: &dyn Fn(&[&str]) -> bool,
) -> Result<()> {
    let report = Report::default();
    match source {
        Place::Server(source) => check_server(source, pattern, has_command, &report)?,
        Place::File(path) => {
            let (file, contents) = open(path, pattern)?;
            report.note("a dump file does not say which commands its clients use");
            contents.sizes.iter().for_each(|(db, keys)| report.check_database(*db, *keys));
            let (mut dump, mut sink) = (Dump::open(&file, pattern)?, Keys::new(&report));
            while let Some((_, key)) = dump.next_key()? {
                dump.read(&key, &mut sink)?;
            }
        }
    }
    let [keys, unfit, others] = [&report.keys, &report.unfit_keys, &report.findings.problems];
    let [keys, unfit, others] = [keys, unfit, others].map(|count| count.load(Relaxed));
    report
        .findings
        .say(&format!("Keys checked: {keys}. Keys that cannot be carried whole: {unfit}."));
    ensure!(unfit + others == 0, "raftmq would refuse {} of these", unfit + others);
    report.findings.say("Nothing was found that raftmq would refuse.");
    Ok(())
}

#[derive(Default)]
struct Report {
    findings: Findings,
    keys: AtomicU64,
    unfit_keys: AtomicU64,
}

impl Report {
    fn refuse(&self, what: &str) {
        self.findings.problems.fetch_add(1, Relaxed);
        self.findings.say(&format!("Refused: {what}"));
    }

    fn note(&self, what: &str) {
        self.findings.say(&format!("Note: {what}"));
    }

    fn check_database(&self, db: u32, keys: u64) {
        if db >= DATABASES.into() {
            self.refuse(&format!("db {db}, with {keys} keys: raftmq has {DATABASES} databases"));
        }
    }
}

fn check_server(
    source: &Endpoint,
    pattern: Option<&[u8]>,
    has_command: &dyn Fn(&[&str]) -> bool,
    report: &Report,
) -> Result<()> {
    let (mut connection, hello) = Connection::greet(source)?;
    check_version(&hello, source.side)?;
    if let Err(why) = Refused::catch(check_commands(source, &mut connection, has_command, report))?
    {
        report.refuse(&format!("the commands in use could not be checked: {why}"));
    }
    check_settings(&mut connection, report)?;
    name_what_stays(&mut connection, None, false, &report.findings)?;

    let sizes = sizes(source)?;
    let gauge = Gauge::new(&report.findings.bars, "Checking", sizes.values().sum());
    for (db, keys) in sizes.into_iter().filter(|(_, keys)| *keys > 0) {
        // A database that the URL names can go to another number.
        if source.db.is_none() {
            report.check_database(db, keys);
        }
        Scan { server: source, db, pattern, keys }.run(
            || Ok(Keys::new(report)),
            |sink, reader, keys| reader.read(keys, &mut gauge.count(sink)),
        )?;
    }
    Ok(())
}

fn check_commands(
    endpoint: &Endpoint,
    source: &mut Connection,
    has_command: &dyn Fn(&[&str]) -> bool,
    report: &Report,
) -> Result<()> {
    let (mut used, mut administrative) = (BTreeMap::<String, u64>::new(), Vec::new());
    for mut master in Connection::to_each_master(endpoint)? {
        for (field, statistics) in master.info("commandstats")? {
            let calls =
                statistics.split(',').find_map(|it| it.strip_prefix("calls=")?.parse().ok());
            if let (Some(name), Some(calls @ 1u64..)) = (field.strip_prefix("cmdstat_"), calls) {
                *used.entry(name.to_owned()).or_default() += calls;
            }
        }
    }
    for (name, calls) in &used {
        if name == "config|set" {
            report.note("CONFIG SET is used, and raftmq's changes only notify-keyspace-events");
        } else if has_command(&name.split('|').collect::<Vec<_>>()) {
        } else if is_administrative(source, name)? {
            administrative.push(spelled(name));
        } else {
            report
                .refuse(&format!("the command {}, which was called {calls} times", spelled(name)));
        }
    }
    if !administrative.is_empty() {
        let names = administrative.join(", ");
        report.note(&format!("raftmq lacks these commands for operators and replicas: {names}"));
    }
    let uptime = source.info("server")?.get("uptime_in_seconds").and_then(|it| it.parse().ok());
    let uptime = indicatif::HumanDuration(Duration::from_secs(uptime.unwrap_or(0)));
    report.findings.say(&format!(
        "Commands checked: {}, from the statistics of at most the last {uptime}.",
        used.len()
    ));
    Ok(())
}

fn is_administrative(source: &mut Connection, name: &str) -> Result<bool> {
    let reply = Refused::catch(source.call(&words!["COMMAND", "INFO", name]))?;
    let flags = || reply.ok()?.items().ok()?.pop()?.items().ok()?.into_iter().nth(2)?.items().ok();
    Ok(flags().is_some_and(|flags| flags.contains(&Reply::Text(b"admin".into()))))
}

fn spelled(name: &str) -> String {
    name.to_uppercase().replace('|', " ")
}

fn check_settings(source: &mut Connection, report: &Report) -> Result<()> {
    let memory = Refused::catch(source.info("memory"))?.unwrap_or_default();
    if let Some(policy) = memory.get("maxmemory_policy").filter(|it| *it != "noeviction")
        && memory.get("maxmemory").is_some_and(|limit| limit != "0")
    {
        report.note(&format!("the source evicts keys by {policy}, and raftmq never evicts any"));
    }
    if let Some(seconds) = source.setting("timeout")?.filter(|seconds| seconds != "0") {
        report.note(&format!(
            "the source closes clients that idle for {seconds} s, and raftmq does not"
        ));
    }
    if !knows(source, "PSYNC")? {
        report.note("the source has no PSYNC, so --follow cannot be used");
    } else if let Ok(user) = Refused::catch(source.call(&words!["ACL", "WHOAMI"]))?
        && let Ok(verdict) = Refused::catch(source.call(&words![
            "ACL",
            "DRYRUN",
            user.bytes()?,
            "PSYNC",
            "?",
            "-1"
        ]))?
        && verdict.bytes()? != b"OK"
    {
        report.note("this user may not run PSYNC, which --follow needs");
    }
    Ok(())
}

/// Reports each key that the import would not carry whole.
struct Keys<'a> {
    report: &'a Report,
    db: u32,
    key: Vec<u8>,
    lacks: BTreeSet<&'static str>,
}

impl<'a> Keys<'a> {
    fn new(report: &'a Report) -> Self {
        Self { report, db: 0, key: Vec::new(), lacks: BTreeSet::new() }
    }
}

impl Sink for Keys<'_> {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()> {
        (self.db, self.key) = (db, key.to_vec());
        Ok(())
    }

    fn add(&mut self, part: Part) -> Result<()> {
        match part {
            Part::LeftBehind(IDEMPOTENT_IDS) => {
                self.report.findings.left_behind("the ids of recent idempotent messages");
            }
            Part::LeftBehind(what) => _ = self.lacks.insert(what),
            part => _ = check_size(&part)?,
        }
        Ok(())
    }

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()> {
        self.report.keys.fetch_add(1, Relaxed);
        let lacks = Vec::from_iter(std::mem::take(&mut self.lacks)).join(", and ");
        let why = match outcome {
            Err(Refused(why)) => why,
            Ok(_) if lacks.is_empty() => return Ok(()),
            Ok(_) => format!("it would be copied without {lacks}"),
        };
        if self.report.unfit_keys.fetch_add(1, Relaxed) < NAMED_KEYS {
            self.report.findings.say(&format!("Refused: {}: {why}", name(self.db, &self.key)));
        }
        Ok(())
    }
}
