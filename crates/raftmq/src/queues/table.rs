//! The table that `raftmq queues` prints.

use std::io::Write;

use anyhow::Result;
use serde_json::Value;
use tabwriter::TabWriter;

/// A stream has a row for each of its groups.
pub fn table(found: &Value) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    write!(table, "DB\tQUEUE\tTYPE\tLENGTH\tSCHEDULED\t")?;
    writeln!(table, "GROUP\tCONSUMERS\tLAG\tPENDING\tOLDEST\tDEAD\tSTUCK\tLIVE")?;
    for queue in items(&found["queues"]) {
        let own = cells(queue, &["db", "name", "type", "length", "scheduled"]);
        let groups = items(&queue["groups"]);
        if groups.is_empty() {
            writeln!(table, "{own}\t-\t-\t-\t-\t{}\t-\t-\t-", age(queue))?;
        }
        for group in groups {
            let first = cells(group, &["name", "consumers", "lag", "pending"]);
            let last = cells(group, &["dead", "stuck", "live_consumers"]);
            writeln!(table, "{own}\t{first}\t{}\t{last}", age(group))?;
        }
    }
    let [queues, groups] = [&found["omitted_queues"], &found["omitted_groups"]];
    if queues != 0 || groups != 0 {
        writeln!(table, "Past --limit: {queues} queues and {groups} groups.")?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

fn cells(object: &Value, names: &[&str]) -> String {
    let cell = |name: &&str| match &object[name] {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        number => number.to_string(),
    };
    names.iter().map(cell).collect::<Vec<_>>().join("\t")
}

fn age(object: &Value) -> String {
    let Some(seconds) = object["oldest_ms"].as_u64().map(|ms| ms / 1000) else { return "-".into() };
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (hours, minutes, _) => format!("{hours}h{minutes:02}m"),
    }
}
