//! `raftmq backup` and `raftmq restore`.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use cluster::Operator;
use cluster::backup::{self, Summary};
use migrate::PartialFile;
use shards::Shards;

use crate::operate::Target;
use crate::sharding::shard_name;
use crate::{progress, signals};

/// As a file's name, it stands for the standard input or output.
const PIPE: &str = "-";
const EXTENSION: &str = "raftmq";

#[derive(Args)]
pub struct Backup {
    /// The file to write, or - for the standard output. For shards, a directory that gets a file for each
    file: PathBuf,

    /// Replace the file if it exists, once the new backup is whole
    #[arg(long)]
    overwrite: bool,

    /// Back up only this shard, to a file or to the standard output
    #[arg(long, value_name = "NAME", value_parser = shard_name)]
    only_shard: Option<String>,

    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct Restore {
    /// The backup, or - for the standard input
    file: PathBuf,

    /// The data directory of one node of the new cluster. It must be new or empty
    #[arg(long, env = "RAFTMQ_DATA_DIR", value_name = "DIR", required_unless_present = "check")]
    data_dir: Option<PathBuf>,

    /// Only check that the backup is whole
    #[arg(long)]
    check: bool,
}

pub async fn backup(options: Backup) -> Result<()> {
    let (mut operator, shards) = (options.target.operator()?, options.target.shards().await?);
    if let Some(wanted) = &options.only_shard {
        let found = shards.into_iter().find(|(name, _)| name == wanted);
        (_, operator) = found.with_context(|| format!("there is no shard called {wanted}"))?;
    } else if !shards.is_empty() {
        return tokio::select! {
            () = signals::stop_requested()? => bail!("interrupted; no backup was made"),
            saved = save_shards(shards, &options) => saved,
        };
    }
    if options.file == Path::new(PIPE) {
        ensure!(!io::stdout().is_terminal(), "a backup is binary; send it to a file or a pipe");
        let summary = fetch(&operator, io::stdout()).await?;
        return Ok(writeln!(io::stderr(), "Backed up {}.", describe(&summary))?);
    }
    let (partial, summary) = tokio::select! {
        () = signals::stop_requested()? => bail!("interrupted; no backup was made"),
        saved = save(&operator, &options.file, options.overwrite) => saved?,
    };
    partial.persist()?;
    Ok(writeln!(io::stdout(), "Backed up {}.", describe(&summary))?)
}

/// Files of different backups may lack slots that moved in between, so an earlier set is replaced whole or not
/// at all. Otherwise a shard that fails does not keep the others from being backed up.
async fn save_shards(shards: Vec<(String, Operator)>, options: &Backup) -> Result<()> {
    let (directory, mut failures) = (&options.file, Vec::new());
    ensure!(
        directory != Path::new(PIPE),
        "each shard has a backup of its own, so give a directory, or --only-shard"
    );
    fs::create_dir_all(directory).with_context(|| {
        format!("cannot use {directory:?} as the directory for the shards' backups")
    })?;
    let path_of = |name: &str| directory.join(format!("{name}.{EXTENSION}"));
    let all = Shards::new(options.target.operator()?);
    let (before, mut saved, mut replaces) = (all.ranges().await?, Vec::new(), false);
    for (name, operator) in shards {
        let path = path_of(&name);
        replaces |= path.exists();
        match save(&operator, &path, options.overwrite).await {
            Ok((partial, summary)) => saved.push((partial, (name, summary))),
            Err(error) => failures.push(format!("{name} was not backed up: {error:#}")),
        }
    }
    let failures = failures.join("; ");
    ensure!(failures.is_empty() || !replaces, "{failures}; so no file was written");
    ensure!(
        all.ranges().await? == before,
        "slots have moved meanwhile, so no file was written; take the backup again"
    );
    let (files, summaries): (_, Vec<_>) = saved.into_iter().unzip();
    PartialFile::persist_all(files)?;
    for (name, summary) in &summaries {
        writeln!(io::stdout(), "Backed up {name}: {}.", describe(summary))?;
    }
    for entry in fs::read_dir(directory)? {
        let path = entry?.path();
        let is_new = summaries.iter().any(|(name, _)| path == path_of(name));
        if path.extension().is_some_and(|it| it == EXTENSION) && !is_new {
            writeln!(
                io::stderr(),
                "{path:?} is of no present shard, so leave it out of a restore."
            )?;
        }
    }
    ensure!(failures.is_empty(), "{failures}");
    Ok(())
}

async fn save(operator: &Operator, path: &Path, overwrite: bool) -> Result<(PartialFile, Summary)> {
    let partial = PartialFile::create(path, overwrite)?;
    let summary = fetch(operator, partial.file()).await?;
    Ok((partial, summary))
}

async fn fetch(operator: &Operator, output: impl Write) -> Result<Summary> {
    let bar = progress::bytes("Backing up", None);
    let show = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
    };
    Ok(operator.backup(output, show).await?)
}

pub fn restore(options: Restore) -> Result<()> {
    let Some(data_dir) = options.data_dir.filter(|_| !options.check) else {
        let summary = backup::check(open(&options.file, "Checking")?)?;
        return Ok(writeln!(io::stdout(), "The backup is whole: {}.", describe(&summary))?);
    };
    let summary = backup::restore(open(&options.file, "Restoring")?, &data_dir)?;
    Ok(writeln!(
        io::stdout(),
        "Restored {}.\nStart one node on {data_dir:?}, and any others with empty data directories.",
        describe(&summary)
    )?)
}

fn open(path: &Path, doing: &'static str) -> Result<Box<dyn Read>> {
    if path == Path::new(PIPE) {
        ensure!(!io::stdin().is_terminal(), "- reads the backup from a pipe, and there is none");
        return Ok(Box::new(progress::piped_bytes(doing).wrap_read(io::stdin())));
    }
    let file = File::open(path).with_context(|| format!("cannot read {path:?}"))?;
    Ok(Box::new(progress::bytes(doing, Some(file.metadata()?.len())).wrap_read(file)))
}

fn describe(Summary { cluster, index, time, keys, .. }: &Summary) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(*time);
    let time = humantime::format_rfc3339_seconds(time);
    format!("{keys} keys of cluster {cluster:016x}, as of {time} (log entry {index})")
}
