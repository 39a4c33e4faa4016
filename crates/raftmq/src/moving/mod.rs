//! The command lines of `raftmq import` and `raftmq export`.

mod access;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::Args;
use migrate::{Confirm, Options, Place};

use self::access::Credentials;

/// It holds secrets, so it is not `Debug`. The URLs are parsed later, as clap would quote a bad one.
#[derive(Args)]
pub struct Import {
    /// A Redis or Valkey, as redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE], or a dump file
    source: String,

    /// The client port of a raftmq node, in the same form
    #[arg(default_value = "redis://127.0.0.1:6379")]
    target: String,

    /// Copy nothing, but list what raftmq would refuse of the source's commands and keys
    #[arg(long, conflicts_with_all = ["follow", "overwrite", "prune", "users"])]
    check: bool,

    /// Copy, and then keep up with the source's writes until Ctrl-C
    #[arg(long, conflicts_with = "pattern")]
    follow: bool,

    /// With --follow, how long the target holds off expiry once it hears nothing of the import
    #[arg(long, value_name = "DURATION", default_value = "60s", requires = "follow")]
    #[arg(value_parser = parse_hold)]
    hold: Duration,

    #[command(flatten)]
    choices: Choices,

    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Args)]
pub struct Export {
    /// The client port of a raftmq node, as redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]
    source: String,

    /// A Redis or Valkey, in the same form, or a dump file whose name ends in .rdb
    target: String,

    #[command(flatten)]
    choices: Choices,

    #[command(flatten)]
    credentials: Credentials,
}

#[derive(Args)]
struct Choices {
    /// Only the keys whose names match this pattern, as in KEYS
    #[arg(long = "match", value_name = "PATTERN")]
    pattern: Option<String>,

    /// Replace what the target has already
    #[arg(long)]
    overwrite: bool,

    /// Delete the keys that only the target has, after asking
    #[arg(long)]
    prune: bool,

    /// With --prune, do not ask
    #[arg(long, requires = "prune")]
    yes: bool,

    /// Copy the users too, except the default one
    #[arg(long)]
    users: bool,
}

pub fn import(command: &Import) -> Result<()> {
    let Import { source, target, check, follow, hold, choices, credentials } = command;
    let source = match source.contains("://") {
        true => Place::Server(credentials.source(source)?),
        false if Path::new(source).exists() => Place::File(source.into()),
        // The word is not repeated, since it may be a mistyped URL with a password in it.
        false => bail!("the source must be {URL}, or a dump file that exists"),
    };
    let options = choices.options()?;
    if *check {
        return migrate::check(&source, options.pattern, &has_command);
    }
    let target = credentials.target(target)?;
    match source {
        Place::File(_) if *follow => bail!("--follow needs a running server, and not a file"),
        Place::Server(source) if *follow => migrate::follow(&source, &target, options, *hold),
        source => migrate::import(&source, &target, options),
    }
}

pub fn export(command: &Export) -> Result<()> {
    let Export { source, target, choices, credentials } = command;
    let target = match target.contains("://") {
        true => Place::Server(credentials.target(target)?),
        false if target.to_ascii_lowercase().ends_with(".rdb") => Place::File(target.into()),
        false => bail!("the target must be {URL}, or a file whose name ends in .rdb"),
    };
    migrate::export(&credentials.source(source)?, &target, choices.options()?)
}

const URL: &str = "redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]";

impl Choices {
    fn options(&self) -> Result<Options<'_>> {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        ensure!(
            !self.prune || self.yes || can_ask,
            "--prune asks before it deletes, but there is no terminal; add --yes"
        );
        let confirm: &Confirm = if self.yes { &|_| Ok(true) } else { &ask };
        Ok(Options {
            overwrite: self.overwrite,
            pattern: self.pattern.as_deref().map(str::as_bytes),
            prune: self.prune.then_some(confirm),
            users: self.users,
        })
    }
}

fn parse_hold(text: &str) -> Result<Duration> {
    let hold = humantime::parse_duration(text)?;
    ensure!((1..=3600).contains(&hold.as_secs()), "it must be from 1s to 1h");
    Ok(hold)
}

fn ask(question: &str) -> Result<bool> {
    Ok(dialoguer::Confirm::new()
        .with_prompt(question)
        .default(false)
        .wait_for_newline(true)
        .interact()?)
}

fn has_command(name: &[&str]) -> bool {
    let words: Vec<_> = name.iter().map(|word| word.as_bytes()).collect();
    server::command_table().resolve(&words).is_ok()
}
