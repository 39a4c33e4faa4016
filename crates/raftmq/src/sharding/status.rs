//! What `raftmq shards` prints.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use shards::{ShardView, Survey, describe};
use tabwriter::TabWriter;

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    state: &'static str,
    nodes: usize,
    answering: usize,
    keys: Option<u64>,
    slot_count: usize,
    slots: String,
    moves: Vec<Move<'a>>,
}

#[derive(Serialize)]
struct Move<'a> {
    slot_count: usize,
    to: &'a str,
}

/// Fails, after printing what it found, if anything is wrong.
pub fn show(survey: &Survey, as_json: bool) -> Result<()> {
    let problems = survey.problems();
    if as_json {
        let rows = Vec::from_iter(survey.shards.iter().map(|shard| row(survey, shard)));
        writeln!(io::stdout(), "{:#}", json!({ "shards": rows, "problems": problems }))?;
    } else {
        print_table(survey)?;
    }
    ensure!(problems.is_empty(), "{}", problems.join("; "));
    Ok(())
}

pub fn print_table(survey: &Survey) -> Result<()> {
    let mut table = TabWriter::new(io::stdout());
    writeln!(table, "SHARD\tSTATE\tNODES\tKEYS\tSLOTS\tMOVING\tRANGES")?;
    for shard in &survey.shards {
        let Row { name, state, nodes, answering, keys, slot_count, slots, moves } =
            row(survey, shard);
        let moves =
            Vec::from_iter(moves.iter().map(|it| format!("{} to {}", it.slot_count, it.to)));
        let [keys, moves, slots] =
            [keys.map(|it| it.to_string()).unwrap_or_default(), moves.join(", "), slots]
                .map(|cell| if cell.is_empty() { "-".to_owned() } else { cell });
        writeln!(
            table,
            "{name}\t{state}\t{answering}/{nodes}\t{keys}\t{slot_count}\t{moves}\t{slots}"
        )?;
    }
    Ok(table.flush()?)
}

fn row<'a>(survey: &Survey, shard: &'a ShardView) -> Row<'a> {
    let topology = survey.topology.as_ref();
    let slots = topology.map(|it| it.slots_of(&shard.name)).unwrap_or_default();
    let wanted = shard.state.iter().flat_map(|state| &state.wanted);
    let is_removed = topology.and_then(|it| it.member(&shard.name)).is_some_and(|it| it.is_removed);
    Row {
        name: &shard.name,
        state: match (&shard.contents, &shard.state) {
            _ if is_removed && slots.is_empty() => "removed",
            (Some(_), _) if is_removed => "leaving",
            (None, _) => "down",
            (_, None) => "outside",
            _ => "up",
        },
        nodes: shard.members.len(),
        answering: shard.answering.len(),
        keys: shard.contents.as_ref().map(|contents| contents.keys),
        slot_count: slots.len(),
        slots: describe(&slots),
        moves: wanted.map(|it| Move { slot_count: it.slots.len(), to: &it.peer }).collect(),
    }
}
