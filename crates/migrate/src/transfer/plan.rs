//! Looks at both sides before anything is written, and decides which databases go where.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};

use crate::abilities::Abilities;
use crate::client::{Connection, Endpoint, Refused, Reply, words};
use crate::findings::Findings;

const OLDEST_VERSION: [u32; 2] = [6, 2];

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Into raftmq.
    In,
    Out,
}

/// A database of the source, and the one of the target that it goes to.
pub struct Pair {
    pub source_db: u32,
    pub target_db: u32,
    /// About how many keys each side has there.
    pub source_keys: u64,
    pub target_keys: u64,
}

/// The databases that have keys on either side. `source` has the size of each that is to be read. If it
/// `omits_empty` ones, as a file does, those count too. One that a server does not have at all is left alone.
pub fn pairs(
    mut source: BTreeMap<u32, u64>,
    omits_empty: bool,
    target: &Endpoint,
    findings: &Findings,
) -> Result<Vec<Pair>> {
    let present = sizes(&Endpoint { db: None, ..target.clone() })?;
    let databases = match present.len() {
        1 => "database 0".to_owned(),
        count => format!("{count} databases"),
    };
    ensure!(target.db < Some(present.len() as u32), "the target has only {databases}");
    if omits_empty {
        present.keys().for_each(|db| _ = source.entry(*db).or_default());
    }
    let mut pairs = Vec::new();
    for (source_db, source_keys) in source {
        let target_db = target.db.unwrap_or(source_db);
        match present.get(&target_db) {
            Some(0) | None if source_keys == 0 => {}
            Some(&target_keys) => {
                pairs.push(Pair { source_db, target_db, source_keys, target_keys })
            }
            None => findings.problem(&format!(
                "db {source_db}, with {source_keys} keys: the target has only {databases}; to \
                 put it in another database, end both URLs with a number"
            )),
        }
    }
    Ok(pairs)
}

/// How many keys each database has, or only the one that the URL names.
pub fn sizes(server: &Endpoint) -> Result<BTreeMap<u32, u64>> {
    let (mut masters, mut sizes) = (Connection::to_each_master(server)?, BTreeMap::new());
    for db in server.db.map_or(0..=u32::MAX, |db| db..=db) {
        let size_at = |master: &mut Connection| {
            master.call(&words!["SELECT", db.to_string()])?;
            master.call(&words!["DBSIZE"])?.parse::<u64>()
        };
        let is_past_last =
            |error: &str| error.contains("out of range") || error.contains("in cluster mode");
        let size = masters.iter_mut().map(size_at).sum::<Result<u64>>();
        match Refused::catch(size)? {
            Err(Refused(error)) if server.db.is_none() && is_past_last(&error) => break,
            size => sizes.insert(db, size.with_context(|| format!("cannot read database {db}"))?),
        };
    }
    Ok(sizes)
}

/// With the URLs swapped, a move would write to the server that it should only read.
pub fn check_sides(source: &Endpoint, target: &Endpoint, direction: Direction) -> Result<()> {
    let (mut from, hello) = Connection::greet(source)?;
    check_version(&hello, source.side)?;
    let (mut to, hello) = Connection::greet(target)?;
    check_version(&hello, target.side)?;
    check_raftmq(if direction == Direction::In { &mut to } else { &mut from }, direction)?;
    let is_apart = identities(source)?.is_disjoint(&identities(target)?);
    ensure!(is_apart, "the source and the target are the same server");
    Ok(())
}

/// What tells each of its masters from any other, as far as the user may see that.
fn identities(server: &Endpoint) -> Result<BTreeSet<String>> {
    let mut found = BTreeSet::new();
    for mut master in Connection::to_each_master(server)? {
        for (section, field) in [("server", "run_id"), ("raft", "raft_cluster")] {
            let id = Refused::catch(master.info(section))?.ok().and_then(|mut it| it.remove(field));
            found.extend(id.filter(|id| !id.is_empty()));
        }
    }
    Ok(found)
}

pub fn check_raftmq(server: &mut Connection, direction: Direction) -> Result<()> {
    let side = if direction == Direction::In { "target" } else { "source" };
    let is_raftmq = Abilities::probe(server)?.is_raftmq;
    ensure!(is_raftmq, "the {side} is not raftmq; the source comes first");
    Ok(())
}

/// Returns the major and the minor version.
pub fn check_version(hello: &Reply, side: &str) -> Result<Vec<u32>> {
    let version: String = hello.field("version").parse()?;
    let numbers: Vec<u32> = version.split('.').map_while(|it| it.parse().ok()).take(2).collect();
    ensure!(
        numbers[..] >= OLDEST_VERSION[..],
        "the {side} is version {version}, and 6.2 is the oldest"
    );
    ensure!(
        hello.field("mode").bytes()? != b"sentinel",
        "the {side} is a sentinel; name the master itself"
    );
    Ok(numbers)
}
