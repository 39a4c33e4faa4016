//! Where the logs go, and in what form.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, bail};
use clap::ValueEnum;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    /// A line of text for each event
    Plain,
    /// A JSON object for each event, one a line
    Json,
}

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Whether logging has started in JSON, so that a plain line would trip up whatever reads it.
pub fn is_json() -> bool {
    IS_JSON.load(Ordering::Relaxed)
}

pub fn start(format: LogFormat) -> Result<()> {
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter()?)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    match format {
        LogFormat::Plain => logs.with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    IS_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    Ok(())
}

fn filter() -> Result<EnvFilter> {
    let wanted = std::env::var("RAFTMQ_LOG").unwrap_or_default().replace(' ', "");
    // The filter would take a misspelt level for the name of a module.
    let is_valid =
        |it: &&str| it.is_empty() || it.contains('=') || it.parse::<LevelFilter>().is_ok();
    if let Some(word) = wanted.split(',').find(|directive| !is_valid(directive)) {
        bail!("invalid RAFTMQ_LOG: {word:?} is neither a level nor module=level");
    }
    // Later directives win, so openraft stays off unless it is asked for by name.
    let filter = EnvFilter::builder().parse(format!("info,openraft=off,{wanted}"));
    filter.map_err(|error| anyhow!("invalid RAFTMQ_LOG: {error}"))
}
