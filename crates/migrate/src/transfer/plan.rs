//! Looks at both sides before anything is written, and decides which databases go where.

use anyhow::{Context, Result, bail, ensure};
use commands::DATABASES;

use super::walk::Pair;
use crate::client::{Connection, Endpoint, Refused, Reply, words};
use crate::findings::Findings;

const OLDEST_VERSION: [u32; 2] = [6, 2];

/// The databases that have keys on either side.
pub fn plan<'a>(
    source: &'a Endpoint,
    target: &'a Endpoint,
    findings: &Findings,
) -> Result<Vec<Pair<'a>>> {
    ensure!(
        source.db.is_some() || target.db.is_none(),
        "the target's URL names a database, so the source's must name one too"
    );
    ensure!(target.db < Some(DATABASES.into()), "the target has only {DATABASES} databases");
    let (mut from, hello) = Connection::greet(source)?;
    check_source(&hello)?;
    let (mut to, _) = Connection::greet(target)?;
    check_target(&mut from, &mut to)?;

    let mut pairs = Vec::new();
    for source_db in source.db.map_or(0..=u32::MAX, |db| db..=db) {
        let keys = match Refused::catch(size(&mut from, source_db))? {
            Err(Refused(error)) if source.db.is_none() && error.contains("out of range") => break,
            keys => keys.with_context(|| format!("cannot read database {source_db}"))?,
        };
        let target_db = target.db.unwrap_or(source_db);
        if target_db < DATABASES.into() {
            if keys > 0 || size(&mut to, target_db)? > 0 {
                pairs.push(Pair { source, target, source_db, target_db, keys });
            }
        } else if keys > 0 {
            findings.problem(&format!(
                "db {source_db}, with {keys} keys: raftmq has {DATABASES} databases; to put it in \
                 one of them, end both URLs with a number"
            ));
        }
    }
    Ok(pairs)
}

fn check_source(hello: &Reply) -> Result<()> {
    let version: String = hello.field("version").parse()?;
    let numbers = version.split('.').map_while(|number| number.parse::<u32>().ok());
    ensure!(numbers.ge(OLDEST_VERSION), "the source is version {version}, and 6.2 is the oldest");
    match &*hello.field("mode").parse::<String>()? {
        "cluster" => bail!("the source is one shard of a Redis Cluster, which cannot be imported"),
        "sentinel" => bail!("the source is a sentinel; name the master itself"),
        _ => Ok(()),
    }
}

/// Checks that the target is raftmq and is not the source. With the URLs swapped, an import would
/// otherwise write to the server that it should only read.
fn check_target(source: &mut Connection, target: &mut Connection) -> Result<()> {
    let info = words!["INFO", "server"];
    let about = String::from_utf8_lossy(&target.call(&info)?.bytes()?).into_owned();
    ensure!(about.contains("raftmq_version:"), "the target is not raftmq; the source comes first");
    if let (Ok(Reply::Text(other)), Some(run_id)) =
        (Refused::catch(source.call(&info))?, about.lines().find(|it| it.starts_with("run_id:")))
    {
        let is_same = String::from_utf8_lossy(&other).contains(run_id);
        ensure!(!is_same, "the source and the target are the same server");
    }
    Ok(())
}

fn size(connection: &mut Connection, db: u32) -> Result<u64> {
    connection.call(&words!["SELECT", db.to_string()])?;
    connection.call(&words!["DBSIZE"])?.parse()
}
