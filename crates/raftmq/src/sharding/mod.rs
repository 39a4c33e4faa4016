//! `raftmq shards`.

mod status;

use std::collections::BTreeSet;
use std::future::pending;
use std::io::{self, Write};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Subcommand;
use cluster::Node;
use commands::sharding::{SLOTS, Slot};
use shards::{Shards, describe};

use crate::examples::SHARDS;
use crate::operate::Target;
use crate::progress;

const MAX_NAME_LENGTH: usize = 63;

#[derive(Subcommand)]
pub enum Command {
    /// Make shards of the clusters that run with --shard. One of them may have keys
    #[command(after_help = SHARDS)]
    Init(Target),
    /// Show each shard's nodes, slots, keys and moves, and fail if anything is wrong
    #[command(after_help = SHARDS)]
    Status {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,

        #[command(flatten)]
        target: Target,
    },
    /// Take in an empty cluster that runs with --shard, which has no slots until some are moved, or a shard that was restored at new addresses
    #[command(after_help = SHARDS)]
    Add {
        /// The value of its --shard
        #[arg(value_parser = shard_name)]
        name: String,

        /// Serve, as empty, the slots whose keys it lacks after a restore, or after the loss of all its disks
        #[arg(long)]
        accept_loss: bool,

        #[command(flatten)]
        target: Target,
    },
    /// Move a shard's slots to the others, so that it can be stopped
    #[command(after_help = SHARDS)]
    Remove {
        /// The value of its --shard
        #[arg(value_parser = shard_name)]
        name: String,

        #[command(flatten)]
        target: Target,
    },
    /// Give all shards the same number of slots
    #[command(after_help = SHARDS)]
    Balance(Target),
    /// Give all shards the users, functions and rules of one, if status says that they differ
    #[command(after_help = SHARDS)]
    CopySettings {
        /// The shard whose settings are right
        #[arg(long, value_name = "NAME", value_parser = shard_name)]
        from: String,

        #[command(flatten)]
        target: Target,
    },
    /// Move slots to a shard, and return once they have moved
    #[command(after_help = SHARDS)]
    Move {
        /// Slots and ranges of them, such as 0-99,4096
        #[arg(long, value_name = "SLOTS", value_parser = slots)]
        slots: BTreeSet<Slot>,

        /// The shard that is to own them
        #[arg(long, value_name = "NAME", value_parser = shard_name)]
        to: String,

        #[command(flatten)]
        target: Target,
    },
}

pub async fn run(command: Command) -> Result<()> {
    let shards = |target: Target| target.operator().map(Shards::new);
    let progress = || {
        let bar = progress::count("Moving slots");
        move |done: usize, total: usize| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        }
    };
    let survey = match command {
        Command::Status { json, target } => {
            return status::show(&shards(target)?.survey().await?, json);
        }
        Command::Init(target) => shards(target)?.init().await,
        Command::Add { name, accept_loss, target } => shards(target)?.add(&name, accept_loss).await,
        Command::Remove { name, target } => shards(target)?.remove(&name, progress()).await,
        Command::Balance(target) => {
            let (survey, spared) = shards(target)?.balance(progress()).await?;
            if !spared.is_empty() {
                let spared = describe(&spared);
                writeln!(
                    io::stdout(),
                    "Slots {spared} are very large, and would pause for long, so their neighbours moved instead."
                )?;
            }
            Ok(survey)
        }
        Command::CopySettings { from, target } => shards(target)?.copy_settings(&from).await,
        Command::Move { slots, to, target } => {
            shards(target)?.move_slots(slots.into_iter().collect(), &to, progress()).await
        }
    };
    status::print_table(&survey?)
}

pub fn shard_name(text: &str) -> Result<String> {
    let (name, is_allowed) =
        (text.trim(), |it: char| it.is_ascii_alphanumeric() || "-._".contains(it));
    ensure!(
        (1..=MAX_NAME_LENGTH).contains(&name.len()) && name.chars().all(is_allowed),
        "expected up to {MAX_NAME_LENGTH} letters, digits, dashes, dots and underscores"
    );
    Ok(name.to_ascii_lowercase())
}

/// Resolves once this node has applied the state of a shard that has another name than the given one.
pub async fn name_conflict(node: &Node, given: Option<&str>) -> anyhow::Error {
    let mut states = node.admin().shard();
    let differs =
        states.wait_for(|state| state.as_ref().is_some_and(|it| given != Some(&it.name))).await;
    match differs.ok().and_then(|state| Some(state.as_ref()?.name.clone())) {
        Some(name) => anyhow!("this data is of the shard {name}, so it needs --shard {name}"),
        None => pending().await,
    }
}

fn slots(text: &str) -> Result<BTreeSet<Slot>> {
    let slot = |text: &str| {
        let slot = text.trim().parse::<Slot>().ok().filter(|slot| *slot < SLOTS);
        slot.with_context(|| format!("expected slots from 0 to {}, such as 0-99,4096", SLOTS - 1))
    };
    let mut slots = BTreeSet::new();
    for item in text.trim().trim_end_matches(',').split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last) = (slot(first)?, slot(last)?);
        ensure!(first <= last, "the range {first}-{last} runs backwards");
        slots.extend(first..=last);
    }
    Ok(slots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_read_as_people_type_them() {
        assert_eq!(slots(" 7, 1 - 3,2,16383,\n").unwrap(), [1, 2, 3, 7, 16383].into());
        for text in ["", "16384", "3-1", "-1", "1-", "a", "1,,2"] {
            assert!(slots(text).is_err(), "{text}");
        }
    }
}
