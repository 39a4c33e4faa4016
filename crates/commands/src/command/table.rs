//! The command table. One row declares a command, and dispatch, routing, `COMMAND` and the
//! documented list all come from it. Each module keeps its own rows.

use std::sync::LazyLock;

use foldhash::HashMap;
use resp::Reply;

use crate::args::is_keyword;
use crate::connection::ConnectionCommand;
use crate::error::until_nul;
pub use crate::key_positions::Keys;
use crate::{
    Args, Context, Error, Flow, Result, acl, config, connection, databases, expiry, hash,
    introspection, keys, list, node, pubsub, scripting, set, sort, sorted_set, stream, string,
    transaction,
};

/// How much of a client's text an error repeats.
const MAX_QUOTED_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 32;

/// The rows of each family, under Redis's name for it.
pub const FAMILIES: &[(&str, &[Command])] = &[
    ("connection", connection::CONNECTION_COMMANDS),
    ("server", node::COMMANDS),
    ("server", introspection::COMMANDS),
    ("server", config::COMMANDS),
    ("server", acl::COMMANDS),
    ("server", databases::COMMANDS),
    ("generic", keys::COMMANDS),
    ("generic", expiry::COMMANDS),
    ("generic", sort::COMMANDS),
    ("scripting", scripting::COMMANDS),
    ("string", string::COMMANDS),
    ("hash", hash::COMMANDS),
    ("set", set::COMMANDS),
    ("transactions", transaction::COMMANDS),
    ("pubsub", pubsub::COMMANDS),
    ("stream", stream::COMMANDS),
    ("stream", stream::MQ_COMMANDS),
    ("list", list::COMMANDS),
    ("sorted-set", sorted_set::COMMANDS),
];

#[derive(Debug)]
pub struct Command {
    /// In lower case. A subcommand's has both words, as in `xgroup|create`.
    pub name: &'static str,
    /// The number of words, names included. A negative number is a minimum.
    pub arity: i32,
    pub flags: Flags,
    pub keys: Keys,
    /// The arguments, in the notation of Redis's manual: `key [COUNT count] <A | B> id [id ...]`.
    pub syntax: &'static str,
    pub summary: &'static str,
    pub handler: Handler,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u16 {
        /// It may change data, so the leader runs it.
        const WRITE = 1 << 0;
        /// It reads data and changes none.
        const READ = 1 << 1;
        /// It is refused when the disk is nearly full.
        const ADDS_DATA = 1 << 2;
        /// It changes no data, yet needs the leader: for its lazy writes, or for Pub/Sub.
        const ON_LEADER = 1 << 3;
        /// Redis counts it as fast.
        const FAST = 1 << 4;
        /// Redis counts it as dangerous.
        const DANGEROUS = 1 << 5;
        /// It may be used before authenticating.
        const NO_AUTH = 1 << 6;
        /// It concerns other clients than its own.
        const ADMIN = 1 << 7;
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Handler {
    Data(fn(&mut Context, Args, &mut Reply) -> Result<()>),
    Blocking(fn(&mut Context, Args, &mut Reply) -> Result<Flow>),
    /// Its reply follows from its arguments alone, so it needs no leader.
    Pure(fn(Args, &mut Reply) -> Result<()>),
    /// It concerns the connection or the node, so the server answers it.
    Connection(ConnectionCommand),
    /// The second word picks one of these rows. A row with this row's own name serves the command
    /// when it has no second word.
    Subcommands(&'static [Command]),
}

impl Command {
    pub fn runs_on_leader(&self) -> bool {
        self.flags.intersects(Flags::WRITE | Flags::ON_LEADER)
    }

    pub fn may_block(&self) -> bool {
        use ConnectionCommand::{Wait, WaitAof};
        matches!(self.handler, Handler::Blocking(_) | Handler::Connection(Wait | WaitAof))
    }

    pub(crate) fn accepts(&self, words: usize) -> bool {
        let arity = self.arity.unsigned_abs() as usize;
        if self.arity < 0 { words >= arity } else { words == arity }
    }
}

static BY_NAME: LazyLock<HashMap<&[u8], &Command>> = LazyLock::new(|| {
    let commands = FAMILIES.iter().flat_map(|(_, commands)| *commands);
    commands.map(|command| (command.name.as_bytes(), command)).collect()
});

/// The top-level row called `name`, in any letter case.
pub fn find(name: &[u8]) -> Option<&'static Command> {
    let mut buffer = [0; MAX_NAME_BYTES];
    let lower_case = buffer.get_mut(..name.len())?;
    lower_case.copy_from_slice(name);
    lower_case.make_ascii_lowercase();
    BY_NAME.get(&*lower_case).copied()
}

/// The row that serves a command, with its arguments, once their number has been checked.
pub fn lookup<'a>(words: &'a [&'a [u8]]) -> Result<(&'static Command, Args<'a>)> {
    let (command, name_words) = resolve(words)?;
    if !command.accepts(words.len()) {
        return Err(Error::arity(command.name));
    }
    Ok((command, Args::new(words, name_words)))
}

/// The row that a command's first words name, and how many words that took.
pub(crate) fn resolve(words: &[&[u8]]) -> Result<(&'static Command, usize)> {
    let (name, rest) = words.split_first().ok_or_else(Error::syntax)?;
    let command = find(name).ok_or_else(|| unknown_command(name, rest))?;
    let Handler::Subcommands(rows) = command.handler else { return Ok((command, 1)) };
    let Some(word) = rest.first() else {
        return Ok((rows.iter().find(|row| row.name == command.name).unwrap_or(command), 1));
    };
    let is_named =
        |row: &&Command| row.name.split_once('|').is_some_and(|(_, it)| is_keyword(word, it));
    Ok((rows.iter().find(is_named).ok_or_else(|| unknown_subcommand(command, word))?, 2))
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
pub(crate) fn help(args: Args, reply: &mut Reply) -> Result<()> {
    let parent = args.whole().first().and_then(|name| find(name));
    let Some(Command { name, handler: Handler::Subcommands(rows), .. }) = parent else {
        return Err(Error::syntax());
    };
    reply.array(1 + 2 * rows.len());
    let name = name.to_uppercase();
    reply.simple(format!("{name} <subcommand> [<arg> [value] [opt] ...]. Subcommands are:"));
    for row in *rows {
        let word = row.name.split_once('|').map(|(_, word)| word.to_uppercase());
        let word = word.as_deref().unwrap_or("(no subcommand)");
        reply.simple(format!("{word} {}", row.syntax).trim_end());
        reply.simple(format!("    {}", row.summary));
    }
    Ok(())
}
