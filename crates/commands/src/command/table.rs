//! Finds the row that serves a command.

use std::hash::{Hash, Hasher};
use std::ops::Deref;

use foldhash::HashMap;
use resp::{Reply, until_nul};

use super::args::is_keyword;
use super::{Args, Categories, Command, Handler};
use crate::error::{Error, Result};

/// How much of a client's text an error repeats.
const MAX_QUOTED_BYTES: usize = 128;
/// No command's name is longer.
const MAX_HASHED_BYTES: usize = 32;

/// The commands that one module declares.
#[derive(Clone, Copy)]
pub struct Family {
    /// The heading under which Redis's manual lists them, such as `sorted-set`.
    pub name: &'static str,
    /// The ACL categories that they are all in.
    pub categories: Categories,
    /// A subcommand may stand here by itself, to join a command of an earlier family.
    pub commands: &'static [Command],
}

impl Family {
    pub const fn new(
        name: &'static str,
        categories: Categories,
        commands: &'static [Command],
    ) -> Self {
        Self { name, categories, commands }
    }
}

/// A command or a subcommand in the [`Table`]: its declaration, and what follows from its family.
pub struct Row {
    command: Command,
    pub family: &'static str,
    pub categories: Categories,
    subcommands: Vec<Row>,
}

impl Deref for Row {
    type Target = Command;

    fn deref(&self) -> &Command {
        &self.command
    }
}

impl Row {
    fn new(family: &Family, command: &Command) -> Self {
        let subcommands = match command.handler {
            Handler::Subcommands(commands) => commands,
            _ => &[],
        };
        Self {
            command: *command,
            family: family.name,
            categories: command.categories_within(family.categories),
            subcommands: subcommands.iter().map(|command| Self::new(family, command)).collect(),
        }
    }

    /// The rows that a second word picks.
    pub(crate) fn subcommands(&self) -> impl Iterator<Item = &Row> {
        self.subcommands.iter().filter(|row| row.name != self.name)
    }

    /// The rows that execute: those of its subcommands if it has any, and otherwise itself.
    fn leaves(&self) -> &[Row] {
        if self.subcommands.is_empty() { std::slice::from_ref(self) } else { &self.subcommands }
    }
}

/// All the commands. Dispatch, routing, ACL, `COMMAND` and the manual read it.
pub struct Table {
    rows: Vec<Row>,
    /// Positions in `rows`.
    by_name: HashMap<Name<'static>, usize>,
}

/// A command's name, in any letter case.
#[derive(Eq)]
struct Name<'a>(&'a [u8]);

impl PartialEq for Name<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(other.0)
    }
}

impl Hash for Name<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        const LOWER_CASE: u8 = 0x20;
        let bytes = self.0.iter().take(MAX_HASHED_BYTES);
        state.write_u64(bytes.fold(0, |hash, it| hash.rotate_left(7) ^ u64::from(it | LOWER_CASE)));
    }
}

impl Table {
    /// Panics if a name is declared twice, or if a subcommand comes before its command.
    pub(crate) fn new(families: impl IntoIterator<Item = Family>) -> Self {
        let mut table = Self { rows: Vec::new(), by_name: HashMap::default() };
        for family in families {
            family.commands.iter().for_each(|command| table.insert(Row::new(&family, command)));
        }
        table
    }

    fn insert(&mut self, row: Row) {
        assert!(self.named(row.name.as_bytes()).is_none(), "{} is declared twice", row.name);
        if let Some((parent, _)) = row.name.split_once('|') {
            let siblings = &mut self.rows[self.by_name[&Name(parent.as_bytes())]].subcommands;
            let position = siblings.iter().take_while(|it| it.name < row.name).count();
            siblings.insert(position, row);
        } else {
            self.by_name.insert(Name(row.name.as_bytes()), self.rows.len());
            self.rows.push(row);
        }
    }

    /// The commands, without their subcommands.
    pub(crate) fn top_level(&self) -> impl ExactSizeIterator<Item = &Row> {
        self.rows.iter()
    }

    /// Each command, followed by its subcommands.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().flat_map(|row| [row].into_iter().chain(row.subcommands()))
    }

    /// Every row that [`Self::lookup`] can return.
    pub fn leaves(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().flat_map(Row::leaves)
    }

    /// The top-level row called `name`, in any letter case.
    pub fn find(&self, name: &[u8]) -> Option<&Row> {
        self.by_name.get(&Name(name)).map(|position| &self.rows[*position])
    }

    /// As [`Self::find`], but `name` may be a subcommand's, as in `xgroup|create`.
    pub(crate) fn named(&self, name: &[u8]) -> Option<&Row> {
        let parent = self.find(name.split(|byte| *byte == b'|').next()?)?;
        [parent].into_iter().chain(parent.subcommands()).find(|row| is_keyword(name, row.name))
    }

    /// The row that serves a command, with its arguments, once their number has been checked.
    pub fn lookup<'a>(&self, words: &'a [&'a [u8]]) -> Result<(&Row, Args<'a>)> {
        let (row, name_words) = self.resolve(words)?;
        if !row.accepts(words.len()) {
            return Err(Error::arity(row.name));
        }
        Ok((row, Args::new(words, name_words)))
    }

    /// The row that a command's first words name, and how many words that took.
    pub fn resolve(&self, words: &[&[u8]]) -> Result<(&Row, usize)> {
        let (name, rest) = words.split_first().ok_or_else(Error::syntax)?;
        let command = self.find(name).ok_or_else(|| unknown_command(name, rest))?;
        let rows @ [_, ..] = &command.subcommands[..] else { return Ok((command, 1)) };
        let Some(word) = rest.first() else {
            return Ok((rows.iter().find(|row| row.name == command.name).unwrap_or(command), 1));
        };
        let is_named =
            |row: &&Row| row.name.split_once('|').is_some_and(|(_, it)| is_keyword(word, it));
        Ok((rows.iter().find(is_named).ok_or_else(|| unknown_subcommand(command, word))?, 2))
    }
}

fn unknown_command(name: &[u8], arguments: &[&[u8]]) -> Error {
    let name = shortened(name, MAX_QUOTED_BYTES);
    if arguments.is_empty() {
        return Error::quoting("ERR unknown command '{}'", &[name]);
    }
    let mut quoted = Vec::new();
    for argument in arguments {
        let Some(room @ 1..) = MAX_QUOTED_BYTES.checked_sub(quoted.len()) else { break };
        quoted.extend([b"'", shortened(argument, room), b"' "].concat());
    }
    Error::quoting("ERR unknown command '{}', with args beginning with: {}", &[name, &quoted])
}

fn unknown_subcommand(command: &Command, word: &[u8]) -> Error {
    Error::quoting(
        "ERR unknown subcommand '{}'. Try {} HELP.",
        &[shortened(word, MAX_QUOTED_BYTES), command.name.to_uppercase().as_bytes()],
    )
}

fn shortened(text: &[u8], max_bytes: usize) -> &[u8] {
    until_nul(&text[..text.len().min(max_bytes)])
}

/// The handler of every `HELP` subcommand: describes its siblings from their rows.
pub(super) fn help(table: &Table, args: Args, reply: &mut Reply) -> Result<()> {
    let parent =
        args.whole().first().and_then(|name| table.find(name)).ok_or_else(Error::syntax)?;
    let (name, rows) = (parent.name, &parent.subcommands);
    reply.array(1 + 2 * rows.len());
    let name = name.to_uppercase();
    reply.simple(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for row in rows {
        let word = row.name.split_once('|').map(|(_, word)| word.to_uppercase());
        let word = word.as_deref().unwrap_or("(no subcommand)");
        reply.simple(format!("{word} {}", row.syntax).trim_end());
        reply.simple(format!("    {}", row.summary));
    }
    Ok(())
}
