//! `raftmq queues`: the figures that `/metrics` has of each queue, as a table.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use clap::{Args, value_parser};
use commands::queues::{GroupFigures, Queue, Queues};
use tabwriter::TabWriter;

use crate::operate::Target;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Args)]
pub struct Options {
    /// Show them again every second, until Ctrl-C
    #[arg(long)]
    watch: bool,

    /// The most queues to show, and the most groups
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    limit: u32,

    #[command(flatten)]
    target: Target,
}

pub async fn run(options: Options) -> Result<()> {
    let operator = options.target.operator()?;
    // A wrong address or secret is an error at once, even when watching.
    let mut text = table(&operator.queues(options.limit).await?)?;
    if !options.watch {
        print(&text)?;
        return Ok(());
    }
    let before = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    let now = || humantime::format_rfc3339_seconds(SystemTime::now());
    while print(&format!("{before}{}\n{text}\n", now()))? {
        tokio::time::sleep(WATCH_INTERVAL).await;
        text = match operator.queues(options.limit).await {
            Ok(found) => table(&found)?,
            Err(error) => format!("{}\n", crate::messages::one_line(&error.to_string())),
        };
    }
    Ok(())
}

/// Returns false if the reader has closed the pipe, as `head` does.
fn print(text: &str) -> io::Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}

/// A stream has a row for each of its groups.
fn table(found: &Queues) -> Result<String> {
    let mut table = TabWriter::new(Vec::new());
    write!(table, "DB\tQUEUE\tTYPE\tLENGTH\tSCHEDULED\t")?;
    writeln!(table, "GROUP\tCONSUMERS\tLAG\tPENDING\tOLDEST\tDEAD\tSTUCK")?;
    for Queue { db, name, kind, length, groups, scheduled, .. } in &found.queues {
        let scheduled = if kind == "stream" { scheduled.to_string() } else { "-".into() };
        let queue = format!("{db}\t{name}\t{kind}\t{length}\t{scheduled}");
        if groups.is_empty() {
            writeln!(table, "{queue}\t-\t-\t-\t-\t-\t-\t-")?;
        }
        for GroupFigures {
            name,
            consumers,
            lag,
            pending,
            oldest_pending_ms,
            dead_letters,
            stuck,
            ..
        } in groups
        {
            let oldest = if *pending > 0 { age(oldest_pending_ms / 1000) } else { "-".into() };
            write!(table, "{queue}\t{name}\t{consumers}\t{lag}\t{pending}\t{oldest}\t")?;
            writeln!(table, "{dead_letters}\t{stuck}")?;
        }
    }
    let Queues { omitted_queues, omitted_groups, .. } = found;
    if omitted_queues + omitted_groups > 0 {
        writeln!(table, "Past --limit: {omitted_queues} queues and {omitted_groups} groups.")?;
    }
    Ok(String::from_utf8(table.into_inner()?)?)
}

fn age(seconds: u64) -> String {
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (hours, minutes, _) => format!("{hours}h{minutes:02}m"),
    }
}
