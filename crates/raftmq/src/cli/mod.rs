//! The command line. Each visible flag of `serve` and `dev` also has a `RAFTMQ_` variable.

mod node;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

pub use self::node::{Dev, Serve};
use crate::operate::{MemberCommand, Recover, Status, TransferLeader};
use crate::{backup, examples, moving, queues, sharding};

/// A message broker that speaks the Redis protocol and replicates with Raft.
#[derive(Parser)]
#[command(name = "raftmq", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a whole cluster on this machine, to try it or to develop against
    #[command(after_help = examples::DEV)]
    Dev(Dev),
    /// Run one node
    #[command(after_help = examples::SERVE)]
    Serve(Box<Serve>),
    /// Show the nodes of a cluster, their roles and their lag
    #[command(after_help = examples::STATUS)]
    Status(Status),
    /// Show each queue's length and age, and each group's consumers, lag and dead letters
    #[command(after_help = examples::QUEUES)]
    Queues(Box<queues::Options>),
    /// Change which nodes are in a cluster
    #[command(subcommand, after_help = examples::MEMBER)]
    Member(MemberCommand),
    /// Make another node the leader
    #[command(after_help = examples::TRANSFER_LEADER)]
    TransferLeader(TransferLeader),
    /// Join clusters into shards of one keyspace, and move slots between them
    #[command(subcommand, after_help = examples::SHARDS)]
    Shards(sharding::Command),
    /// Make one stopped node a new cluster, when a majority is gone for good
    #[command(after_help = examples::RECOVER)]
    Recover(Recover),
    /// Copy a running cluster's data to a file
    #[command(after_help = examples::BACKUP)]
    Backup(backup::Backup),
    /// Make the first node of a new cluster from a backup
    #[command(after_help = examples::RESTORE)]
    Restore(backup::Restore),
    /// Copy the keys of a Redis, a Valkey or a dump file into raftmq
    #[command(after_help = examples::IMPORT)]
    Import(Box<moving::Import>),
    /// Copy the keys of raftmq to a Redis, a Valkey or a dump file
    #[command(after_help = examples::EXPORT)]
    Export(Box<moving::Export>),
    /// Print the script that completes raftmq's commands and flags in a shell
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        #[arg(ignore_case = true)]
        shell: Shell,
    },
    /// For packages: write a manual page for each command into a directory
    #[command(hide = true)]
    ManualPages { directory: PathBuf },
}

pub fn print_completions(shell: Shell) -> Result<()> {
    // The script is buffered because the generator panics if it writes to a closed standard output.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "raftmq", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

pub fn write_manual_pages(directory: &Path) -> Result<()> {
    clap_mangen::generate_to(Cli::command(), directory)
        .with_context(|| format!("cannot write to {directory:?}"))
}

/// What is wrong with the command line, in one line. `None` if it only asks for help.
pub fn describe_mistake(error: &clap::Error) -> Option<String> {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return None;
    }
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    let cause = cause.map(str::trim).collect::<Vec<_>>().join(" ");
    // The argument that the error quotes may be a URL with a password.
    let cause = match (cause.split_once("://"), cause.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) => format!("{scheme}://…@{host}"),
        _ => cause,
    };
    let similar =
        match (error.get(ContextKind::SuggestedArg), error.get(ContextKind::SuggestedSubcommand)) {
            (Some(ContextValue::String(flag)), _) => Some(flag),
            // The most similar comes last.
            (_, Some(ContextValue::Strings(subcommands))) => subcommands.last(),
            _ => None,
        };
    Some(match similar {
        Some(similar) => format!("{cause} (did you mean '{similar}'?)"),
        None => format!("{cause} (see --help)"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_of_a_node_has_its_variable_and_is_documented() {
        let manual = include_str!("../../../../docs/configuration.md");
        let cli = Cli::command();
        let flags = ["dev", "serve"]
            .into_iter()
            .flat_map(|name| cli.find_subcommand(name).unwrap().get_arguments());
        for flag in flags.filter(|flag| !flag.is_hide_set()) {
            let name = flag.get_long().unwrap();
            let variable = format!("RAFTMQ_{}", name.to_uppercase().replace('-', "_"));
            assert_eq!(flag.get_env(), Some(variable.as_ref()));
            assert!(manual.contains(&format!("| `--{name}`")), "--{name} is not documented");
        }
    }

    #[test]
    fn the_package_s_settings_file_names_only_variables_that_exist() {
        let (cli, settings) =
            (Cli::command(), include_str!("../../../../deploy/debian/raftmq.env"));
        let flags = cli.find_subcommand("serve").unwrap().get_arguments();
        let known =
            Vec::from_iter(flags.filter_map(|flag| flag.get_env()?.to_str()).chain(["RAFTMQ_LOG"]));
        let words = settings.split(|it: char| !it.is_ascii_uppercase() && it != '_');
        words
            .filter(|it| it.starts_with("RAFTMQ_"))
            .for_each(|it| assert!(known.contains(&it), "{it}"));
    }

    #[test]
    fn every_subcommand_has_examples_that_parse() {
        for command in Cli::command().get_subcommands().filter(|it| !it.is_hide_set()) {
            let (name, help) = (command.get_name(), command.get_after_help());
            let help = help.map(ToString::to_string).unwrap_or_default().replace("\\\n", "");
            let lines = help.lines().map(str::trim).filter(|line| line.starts_with("raftmq "));
            let lines: Vec<_> = lines.collect();
            assert!(lines.iter().any(|line| line.contains(name)), "{name} has no example");
            for line in lines {
                let words = line.split_whitespace().take_while(|word| !["|", ">"].contains(word));
                assert!(Cli::try_parse_from(words).is_ok(), "{line}");
            }
        }
    }
}
