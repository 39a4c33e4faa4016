//! Keeps the list in docs/commands.md in step with the command table.

use std::fmt::Write;
use std::{env, fs};

use commands::table::{Command, FAMILIES, Handler};

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
const MARKER: &str =
    "<!-- The rest is generated. Run: UPDATE_GOLDENFILES=1 scripts/test --test manual -->\n";

#[test]
fn the_manual_lists_the_table() {
    let manual = fs::read_to_string(MANUAL).unwrap();
    let (prose, list) = manual.split_once(MARKER).unwrap();
    if env::var_os("UPDATE_GOLDENFILES").is_some() {
        fs::write(MANUAL, [prose, MARKER, &generate()].concat()).unwrap();
    } else {
        assert!(list == generate(), "docs/commands.md is out of date:\n{MARKER}");
    }
}

fn generate() -> String {
    let mut text = String::new();
    for family in FAMILIES.chunk_by(|(a, _), (b, _)| a == b).rev() {
        if family.iter().all(|(_, commands)| commands.is_empty()) {
            continue;
        }
        let _ = writeln!(text, "\n### {}\n\n| Command | What it does |\n|---|---|", family[0].0);
        let commands = family.iter().flat_map(|(_, commands)| *commands);
        let mut rows: Vec<_> = commands.flat_map(leaves).collect();
        rows.sort_by_key(|row| row.name);
        for row in rows {
            let usage = format!("{} {}", row.name.to_uppercase().replace('|', " "), row.syntax);
            let _ = writeln!(text, "| `{}` | {} |", usage.trim().replace('|', "\\|"), row.summary);
        }
    }
    text
}

fn leaves(command: &Command) -> &[Command] {
    match command.handler {
        Handler::Subcommands(rows) => rows,
        _ => std::slice::from_ref(command),
    }
}
