//! `COMMAND`: the table, as clients see it.

mod docs;
mod info;
mod syntax;

use std::sync::LazyLock;

use foldhash::HashMap;
use resp::Reply;

use crate::args::is_keyword;
use crate::limits::MAX_OUTPUT_BYTES;
use crate::table::{self, Command, FAMILIES, Flags, Handler, Keys, help};
use crate::{Args, Error, Result, glob};

pub(crate) const COMMANDS: &[Command] = &[Command {
    name: "command",
    arity: -1,
    flags: Flags::empty(),
    keys: Keys::None,
    syntax: "",
    summary: "Describes the commands that this server has.",
    handler: Handler::Subcommands(SUBCOMMANDS),
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "command",
        arity: 1,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "The same as COMMAND INFO for every command.",
        handler: Handler::Pure(info),
    },
    Command {
        name: "command|count",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Counts the commands.",
        handler: Handler::Pure(count),
    },
    Command {
        name: "command|docs",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "[command-name [command-name ...]]",
        summary: "Gives the summary and the arguments of some commands, or of all.",
        handler: Handler::Pure(docs),
    },
    Command {
        name: "command|getkeys",
        arity: -3,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "command [arg [arg ...]]",
        summary: "Picks out the keys of a command without running it.",
        handler: Handler::Pure(getkeys),
    },
    Command {
        name: "command|info",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "[command-name [command-name ...]]",
        summary: "Gives the arity, flags and key positions of some commands, or of all.",
        handler: Handler::Pure(info),
    },
    Command {
        name: "command|list",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "[FILTERBY <MODULE module-name | ACLCAT category | PATTERN pattern>]",
        summary: "Names the commands and subcommands.",
        handler: Handler::Pure(list),
    },
    Command {
        name: "command|help",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Lists the subcommands.",
        handler: Handler::Pure(help),
    },
];

/// A command or a subcommand, and the family that it belongs to.
#[derive(Clone, Copy)]
struct Row {
    family: &'static str,
    command: &'static Command,
}

impl Row {
    fn top_level() -> impl Iterator<Item = Row> {
        let rows = |&(family, commands): &(_, &'static [Command])| {
            commands.iter().map(move |command| Row { family, command })
        };
        FAMILIES.iter().flat_map(rows)
    }

    fn all() -> impl Iterator<Item = Row> {
        Self::top_level().flat_map(|row| [row].into_iter().chain(row.subcommands()))
    }

    /// `name` may be a subcommand's, as in `xgroup|create`.
    fn named(name: &[u8]) -> Option<Row> {
        Self::all().find(|row| is_keyword(name, row.command.name))
    }

    fn subcommands(self) -> impl Iterator<Item = Row> {
        let rows = match self.command.handler {
            Handler::Subcommands(rows) => rows,
            _ => &[],
        };
        let named = rows.iter().filter(move |row| row.name != self.command.name);
        named.map(move |command| Row { command, ..self })
    }
}

/// The ACL categories of a command or a subcommand, if there is one of this name in lower case.
pub(crate) fn categories_of(name: &[u8]) -> Option<&'static [&'static str]> {
    static BY_NAME: LazyLock<HashMap<&[u8], Vec<&str>>> = LazyLock::new(|| {
        Row::all().map(|row| (row.command.name.as_bytes(), info::categories(row))).collect()
    });
    BY_NAME.get(name).map(Vec::as_slice)
}

pub(crate) fn commands_in(category: &str) -> Vec<&'static str> {
    let rows = Row::all().filter(|row| info::categories(*row).contains(&category));
    rows.map(|row| row.command.name).collect()
}

/// The rows that the arguments name, or every command if there are no arguments.
fn chosen(args: Args) -> impl Iterator<Item = Option<Row>> {
    let every = args.is_empty().then(Row::top_level).into_iter().flatten();
    every.map(Some).chain(args.rest().iter().map(|name| Row::named(name)))
}

fn count(_: Args, reply: &mut Reply) -> Result<()> {
    reply.integer(Row::top_level().count());
    Ok(())
}

fn info(args: Args, reply: &mut Reply) -> Result<()> {
    let start = reply.len();
    let (array, mut len) = (reply.open_array(), 0);
    for row in chosen(args) {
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

fn docs(args: Args, reply: &mut Reply) -> Result<()> {
    let start = reply.len();
    let (map, mut pairs) = (reply.open_array(), 0);
    for row in chosen(args).flatten() {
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

fn list(args: Args, reply: &mut Reply) -> Result<()> {
    let mut rows: Vec<_> = Row::all().collect();
    match args.rest() {
        [] => {}
        [keyword, filter, value] if is_keyword(keyword, "FILTERBY") => {
            if is_keyword(filter, "PATTERN") {
                let pattern = value.to_ascii_lowercase();
                rows.retain(|row| glob::matches(&pattern, row.command.name.as_bytes()));
            } else if is_keyword(filter, "ACLCAT") {
                rows.retain(|&row| info::categories(row).iter().any(|it| is_keyword(value, it)));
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
        reply.bulk(row.command.name);
    }
    Ok(())
}

fn getkeys(args: Args, reply: &mut Reply) -> Result<()> {
    let words = args.rest();
    let Ok((command, _)) = table::resolve(words) else {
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
