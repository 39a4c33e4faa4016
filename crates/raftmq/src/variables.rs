//! How the `RAFTMQ_` variables stand in for flags. The rules hold for every flag that has one.

use std::env;
use std::ffi::{OsStr, OsString};

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Args, Command, CommandFactory, FromArgMatches};

use crate::cli::Cli;

/// Reads the command line and the variables.
pub fn parse() -> Result<Cli, clap::Error> {
    Cli::from_arg_matches(&with_rules(Cli::command()).try_get_matches()?)
}

/// Some flags that the command line does not have, from their variables alone.
pub fn parse_alone<T: Args + FromArgMatches>() -> Result<T, clap::Error> {
    let command = with_rules(T::augment_args(Command::new("raftmq")));
    T::from_arg_matches(&command.try_get_matches_from(["raftmq"])?)
}

/// The value of a variable, unless it is missing or empty.
pub fn value_of(name: impl AsRef<OsStr>) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn with_rules(command: Command) -> Command {
    command.mut_subcommands(with_rules).mut_args(|flag| match flag.get_action() {
        _ if ignores_its_variable(&flag) => flag.env(None),
        ArgAction::SetTrue => flag.value_parser(BoolishValueParser::new()),
        _ => flag,
    })
}

fn ignores_its_variable(flag: &Arg) -> bool {
    let Some(name) = flag.get_env() else { return false };
    match env::var_os(name) {
        None => false,
        // An empty variable is ignored, unless it holds a secret and no `-file` form is given. An
        // empty secret is an error, so that a template that fails to fill it in leaves no port
        // open.
        Some(value) if value.is_empty() => !flag.is_hide_env_values_set() || has_file(flag, name),
        // Kubernetes sets this in every pod of a namespace that has a Service called raftmq.
        Some(value) => name == "RAFTMQ_PORT" && value.as_encoded_bytes().starts_with(b"tcp://"),
    }
}

/// Whether the `-file` form of a secret is given, as a variable or as a flag.
fn has_file(secret: &Arg, variable: &OsStr) -> bool {
    let flag = format!("--{}-file", secret.get_long().unwrap_or_default());
    value_of(format!("{}_FILE", variable.display())).is_some()
        || env::args_os().any(|word| word.to_string_lossy().split('=').next() == Some(&flag))
}
