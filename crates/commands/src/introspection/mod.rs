//! `COMMAND`: the table, as clients see it.

mod docs;
mod info;
mod syntax;
mod tips;

use resp::Reply;

use crate::command::args::is_keyword;
use crate::command::{Args, Command, Handler, Keys, Row, Table};
use crate::error::{Error, Result};
use crate::glob;
use crate::limits::MAX_OUTPUT_BYTES;

pub(crate) const COMMANDS: &[Command] = &[Command {
    name: "command",
    arity: -1,
    summary: "Describes the commands that this server has.",
    handler: Handler::Subcommands(SUBCOMMANDS),
    ..Command::DEFAULT
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "command",
        arity: 1,
        summary: "The same as COMMAND INFO for every command.",
        handler: Handler::Pure(info),
        ..Command::DEFAULT
    },
    Command {
        name: "command|count",
        arity: 2,
        summary: "Counts the commands.",
        handler: Handler::Pure(count),
        ..Command::DEFAULT
    },
    Command {
        name: "command|docs",
        arity: -2,
        syntax: "[command-name [command-name ...]]",
        summary: "Gives the summary and the arguments of some commands, or of all.",
        handler: Handler::Pure(docs),
        ..Command::DEFAULT
    },
    Command {
        name: "command|getkeys",
        arity: -3,
        syntax: "command [arg [arg ...]]",
        summary: "Picks out the keys of a command without running it.",
        handler: Handler::Pure(getkeys),
        ..Command::DEFAULT
    },
    Command {
        name: "command|info",
        arity: -2,
        syntax: "[command-name [command-name ...]]",
        summary: "Gives the arity, flags and key positions of some commands, or of all.",
        handler: Handler::Pure(info),
        ..Command::DEFAULT
    },
    Command {
        name: "command|list",
        arity: -2,
        syntax: "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
        summary: "Names the commands and subcommands.",
        handler: Handler::Pure(list),
        ..Command::DEFAULT
    },
    Command::help("command|help"),
];

/// The rows that the arguments name, or every command if there are no arguments.
fn chosen<'t>(table: &'t Table, args: Args) -> impl Iterator<Item = Option<&'t Row>> {
    let every = args.is_empty().then(|| table.top_level()).into_iter().flatten();
    every.map(Some).chain(args.rest().iter().map(|name| table.named(name)))
}

fn count(table: &Table, _: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(table.top_level().len());
    Ok(())
}

fn info(table: &Table, args: Args, reply: &mut Reply) -> Result<()> {
    let start = reply.len();
    let (array, mut len) = (reply.open_array(), 0);
    for row in chosen(table, args) {
        match row {
            Some(row) => info::write(row, reply),
            None => reply.null(),
        }
        len += 1;
        check_size(reply.len() - start)?;
    }
    reply.close_array(array, len);
    Ok(())
}

fn docs(table: &Table, args: Args, reply: &mut Reply) -> Result<()> {
    let start = reply.len();
    let (map, mut pairs) = (reply.open_array(), 0);
    for row in chosen(table, args).flatten() {
        docs::write(row, reply);
        pairs += 1;
        check_size(reply.len() - start)?;
    }
    reply.close_map(map, pairs);
    Ok(())
}

/// A name may be repeated any number of times.
fn check_size(reply_bytes: usize) -> Result<()> {
    if reply_bytes > MAX_OUTPUT_BYTES { Err(Error::output_too_large()) } else { Ok(()) }
}

fn list(table: &Table, args: Args, reply: &mut Reply) -> Result<()> {
    let mut rows: Vec<_> = table.rows().collect();
    match args.rest() {
        [] => {}
        [keyword, filter, value] if is_keyword(keyword, "FILTERBY") => {
            if is_keyword(filter, "PATTERN") {
                let pattern = value.to_ascii_lowercase();
                rows.retain(|row| glob::matches(&pattern, row.name.as_bytes()));
            } else if is_keyword(filter, "ACLCAT") {
                rows.retain(|row| row.categories.has_named(value));
            } else if is_keyword(filter, "MODULE") {
                rows.clear();
            } else {
                return Err(Error::syntax());
            }
        }
        _ => return Err(Error::syntax()),
    }
    reply.array(rows.len());
    for row in rows {
        reply.bulk(row.name);
    }
    Ok(())
}

fn getkeys(table: &Table, args: Args, reply: &mut Reply) -> Result<()> {
    let words = args.rest();
    let Ok((command, _)) = table.resolve(words) else {
        return Err(Error::new("ERR Invalid command specified"));
    };
    if command.keys == Keys::None {
        return Err(Error::new("ERR The command has no key arguments"));
    }
    if !command.accepts(words.len()) {
        return Err(Error::new("ERR Invalid number of arguments specified for command"));
    }
    let keys = command.keys.among(words);
    if keys.is_empty() {
        return Err(Error::new("ERR Invalid arguments specified for command"));
    }
    reply.array(keys.len());
    for key in keys {
        reply.bulk(key);
    }
    Ok(())
}
