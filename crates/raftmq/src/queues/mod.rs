//! `raftmq queues`: the reply to `MQ.QUEUES`, as a table or as JSON. It comes from the cluster port, or
//! from the client port as some user.

mod json;
mod table;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, value_parser};
use cluster::QueueQuery;
use commands::queues::Order;
use migrate::client::{Access, Connection, Endpoint, words};
use migrate::one_line;
use serde_json::Value;

use self::json::{as_json, merge, to_json};
use crate::operate::Target;
use crate::secret::password;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// Where there are very many queues, a watch rests for so many times as long as it took to get them.
const REST_FACTOR: u32 = 5;
const MAX_WATCH_INTERVAL: Duration = Duration::from_secs(10);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// It holds a secret, so it is not `Debug`.
#[derive(Args)]
pub struct Options {
    /// Show only the queues whose names match this, as in KEYS
    #[arg(default_value = "*")]
    pattern: OsString,

    /// What comes first. By importance, that is streams with groups, and then the largest backlogs
    #[arg(long, value_name = "ORDER", default_value = "importance", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(Order::NAMES).map(|it| Order::parse(it.as_bytes()).unwrap_or_default()))]
    sort: Order,

    /// Print JSON instead of a table. With --watch, one object a line
    #[arg(long)]
    json: bool,

    /// Show them again every second, until Ctrl-C
    #[arg(long)]
    watch: bool,

    /// The most queues to show, and the most groups
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    #[arg(value_parser = value_parser!(u32).range(1..=100_000))]
    limit: u32,

    /// Ask on the client port, as redis[s]://[[USER:]PASSWORD@]HOST[:PORT], instead of the cluster port
    #[arg(long, value_name = "URL")]
    url: Option<String>,

    /// A file that holds that user's password
    #[arg(long, value_name = "FILE", requires = "url")]
    password_file: Option<PathBuf>,

    /// The authorities to trust for the client port's certificate [default: the system's]
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_file: Option<PathBuf>,

    /// A certificate to show on the client port, if it asks for one
    #[arg(long, value_name = "FILE", requires_all = ["url", "key_file"])]
    cert_file: Option<PathBuf>,

    /// That certificate's private key
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,

    #[command(flatten)]
    target: Target,
}

pub async fn run(options: Options) -> Result<()> {
    // A wrong address or secret is an error at once, even when watching.
    let mut text = options.render(&options.fetch().await?)?;
    if !options.watch {
        print(&text)?;
        return Ok(());
    }
    let before = if io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
    let now = || humantime::format_rfc3339_seconds(SystemTime::now());
    let mut took = Duration::ZERO;
    while print(&if options.json { text } else { format!("{before}{}\n{text}\n", now()) })? {
        tokio::time::sleep((took * REST_FACTOR).clamp(WATCH_INTERVAL, MAX_WATCH_INTERVAL)).await;
        let started = Instant::now();
        (text, took) = match options.fetch().await.map_err(|error| one_line(&format!("{error:#}")))
        {
            Ok(found) => (options.render(&found)?, started.elapsed()),
            Err(error) if options.json => {
                (format!("{}\n", serde_json::json!({"error": error})), took)
            }
            Err(error) => (format!("{error}\n"), took),
        };
    }
    Ok(())
}

impl Options {
    async fn fetch(&self) -> Result<Value> {
        let (pattern, order, limit) =
            (self.pattern.clone().into_vec(), self.sort, self.limit as usize);
        let mut parts = Vec::new();
        if let Some(url) = &self.url {
            let command = words![
                "MQ.QUEUES",
                "MATCH",
                pattern,
                "SORT",
                order.name(),
                "COUNT",
                limit.to_string()
            ];
            for mut master in Connection::to_each_master(&self.endpoint(url)?)? {
                parts.push(to_json(master.call(&command)?)?);
            }
        } else {
            let (query, shards) =
                (QueueQuery { pattern, order, limit }, self.target.shards().await?);
            if shards.is_empty() {
                parts.push(as_json(&self.target.operator()?.queues(&query).await?)?);
            }
            for (name, operator) in shards {
                parts.push(as_json(&operator.queues(&query).await.context(name)?)?);
            }
        }
        parts
            .into_iter()
            .reduce(|all, part| merge(all, part, order, limit))
            .context("no shard is listed")
    }

    fn endpoint(&self, url: &str) -> Result<Endpoint> {
        let access = Access {
            password: password("--password", None, self.password_file.as_deref())?,
            authorities: self.ca_file.as_deref(),
            certificate_and_key: self.cert_file.as_deref().zip(self.key_file.as_deref()),
        };
        Endpoint::new("node", url, access)
    }

    fn render(&self, found: &Value) -> Result<String> {
        Ok(match (self.json, self.watch) {
            (false, _) => table::table(found)?,
            (true, false) => format!("{found:#}\n"),
            (true, true) => format!("{found}\n"),
        })
    }
}

/// Returns false if the reader has closed the pipe, as `head` does.
fn print(text: &str) -> io::Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        written => written.map(|()| true),
    }
}
