//! The `raftmq` program.

mod address;
mod allocator;
mod backup;
mod cli;
mod dev;
mod examples;
mod logging;
mod messages;
mod moving;
mod operate;
mod progress;
mod queues;
mod secret;
mod serve;
mod sharding;
mod signals;
mod stateful_set;
mod variables;

use std::mem::ManuallyDrop;
use std::os::unix::process::CommandExt;
use std::thread;

use anyhow::{Context, Result};

use crate::cli::Command;
use crate::logging::LogFormat;

fn main() {
    let outcome = match clean_variables() {
        Ok(()) => variables::parse().map(|cli| run(cli.command)),
        failed => Ok(failed),
    };
    let (status, error) = match outcome {
        Ok(Ok(())) => (0, None),
        Ok(Err(failure)) => (1, Some(format!("{failure:#}"))),
        Err(usage) => (2, Some(cli::describe_mistake(&usage).unwrap_or_else(|| usage.exit()))),
    };
    if let Some(error) = error {
        messages::print_error(&error);
    }
    // An ordinary exit destroys RocksDB's globals while threads still use them, which aborts the
    // process. Everything that must be durable is already on disk.
    signal_hook::low_level::exit(status)
}

fn run(command: Command) -> Result<()> {
    logging::start(match &command {
        Command::Serve(options) => options.log_format,
        _ => LogFormat::Plain,
    })?;
    // The other half of the cores is for the executor, the log and RocksDB, which have threads of
    // their own.
    let workers = thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).max(1));
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()
        .context("cannot start threads")?;
    // Dropping the runtime would wait for name lookups, which cannot be cancelled.
    let runtime = ManuallyDrop::new(runtime);
    let result = match command {
        Command::Serve(options) => {
            runtime.spawn(allocator::keep_returning_memory());
            runtime.block_on(serve::run(*options))
        }
        Command::Dev(options) => runtime.block_on(dev::run(options)),
        Command::Status(options) => runtime.block_on(operate::status(options)),
        Command::Member(options) => runtime.block_on(operate::member(options)),
        Command::TransferLeader(options) => runtime.block_on(operate::transfer_leader(options)),
        Command::Shards(command) => runtime.block_on(sharding::run(command)),
        Command::Recover(options) => runtime.block_on(operate::recover(options)),
        Command::Queues(options) => runtime.block_on(queues::run(*options)),
        Command::Backup(options) => runtime.block_on(backup::backup(options)),
        Command::Restore(options) => backup::restore(options),
        Command::Import(options) => moving::import(&options),
        Command::Export(options) => moving::export(&options),
        Command::Completions { shell } => cli::print_completions(shell),
        Command::ManualPages { directory } => cli::write_manual_pages(&directory),
    };
    match result.as_ref().err().and_then(anyhow::Error::downcast_ref) {
        Some(serve::Restart(damage)) => {
            tracing::error!("{damage}; restarting");
            start_again(Vec::new())
        }
        None => result,
    }
}

/// Executes the same command again in this process, which keeps its process id and its pipes.
fn start_again(variables: Vec<(String, String)>) -> Result<()> {
    let mut arguments = std::env::args_os();
    let program = arguments.next().context("cannot restart: the program has no name")?;
    Err(std::process::Command::new(program).args(arguments).envs(variables).exec())
        .context("cannot restart")
}

/// Drops the line breaks that an environment file saved on Windows leaves on each value. Safe Rust
/// cannot change its own environment, so the program restarts with the cleaned variables.
fn clean_variables() -> Result<()> {
    let cleaned = std::env::vars_os().filter_map(|(name, value)| {
        let (name, value) = (name.into_string().ok()?, value.into_string().ok()?);
        let clean = value.trim_end_matches(['\r', '\n']);
        (name.starts_with("RAFTMQ_") && clean != value).then(|| (name, clean.to_owned()))
    });
    let cleaned: Vec<_> = cleaned.collect();
    if cleaned.is_empty() { Ok(()) } else { start_again(cleaned) }
}
