//! Keeps the list in docs/commands.md in step with the command table.

use std::fmt::Write;
use std::{env, fs};

use commands::table::missing_commands;

const MANUAL: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
const MARKER: &str =
    "<!-- The rest is generated. Run: UPDATE_GOLDENFILES=1 scripts/test --test manual -->\n";

/// The manual's headings, in its order.
#[rustfmt::skip]
const FAMILIES: &[&str] = &[
    "sorted-set", "list", "stream", "pubsub", "transactions", "set", "hash", "string", "bitmap",
    "hyperloglog", "scripting", "generic", "server", "connection", "cluster",
];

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
    let table = server::command_table();
    for row in table.leaves() {
        assert!(FAMILIES.contains(&row.family), "the manual has no heading {}", row.family);
    }
    for family in FAMILIES {
        let _ = writeln!(text, "\n### {family}\n\n| Command | What it does |\n|---|---|");
        let mut rows: Vec<_> = table.leaves().filter(|row| row.family == *family).collect();
        rows.sort_by_key(|row| row.name);
        for row in rows {
            let usage = format!("{} {}", row.name.to_uppercase().replace('|', " "), row.syntax);
            let _ = writeln!(text, "| `{}` | {} |", usage.trim().replace('|', "\\|"), row.summary);
        }
    }
    text + &missing()
}

/// A command that is missing whole stands for its subcommands.
fn missing() -> String {
    let is_listed = |name: &&str| {
        name.split_once('|').is_none_or(|(parent, _)| !missing_commands().any(|it| it == parent))
    };
    let names = missing_commands()
        .filter(is_listed)
        .map(|it| format!("`{}`", it.to_uppercase().replace('|', " ")));
    let lines = Vec::from_iter(Vec::from_iter(names).chunks(7).map(|line| line.join(", ")));
    format!(
        "\n## Missing commands\n\nraftmq lacks these commands of Redis 8.8:\n\n{}\n",
        lines.join(",\n")
    )
}
