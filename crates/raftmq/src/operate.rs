//! The subcommands for operators: `status`, `member remove`, `transfer-leader` and `recover`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use cluster::{ClusterReport, NodeReport, Operator, Recovery};
use shards::Shards;
use tabwriter::TabWriter;

use crate::address::Peers;
use crate::secret::ClusterSecret;

/// How to reach a running cluster.
#[derive(Args)]
pub struct Target {
    /// The cluster port of one or more nodes
    #[arg(long, env = "RAFTMQ_PEERS", value_name = "HOST:PORT,...")]
    #[arg(default_value = "127.0.0.1:7379")]
    peers: Peers,

    #[command(flatten)]
    secret: ClusterSecret,
}

#[derive(Args)]
pub struct Status {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    target: Target,
}

#[derive(Subcommand)]
pub enum MemberCommand {
    /// Take a node out of the cluster. It joins again, empty, if it is restarted
    #[command(after_help = crate::examples::MEMBER)]
    Remove {
        /// Its advertised address or its id, as `raftmq status` shows them
        node: String,

        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
pub struct TransferLeader {
    /// The new leader's advertised address or id [default: the voter that is furthest on]
    node: Option<String>,

    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub struct Recover {
    /// The data directory of a node that survives. The node must be stopped
    #[arg(long, env = "RAFTMQ_DATA_DIR", value_name = "DIR")]
    data_dir: PathBuf,

    /// Do not ask first
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    secret: ClusterSecret,
}

impl Target {
    pub fn operator(&self) -> Result<Operator> {
        let addresses: Vec<_> = self.peers.0.iter().map(ToString::to_string).collect();
        ensure!(!addresses.is_empty(), "--peers is empty");
        Ok(Operator::new(addresses, self.secret.read()?)?)
    }

    /// Each shard's name and operator. There are none unless the cluster is a shard.
    pub async fn shards(&self) -> Result<Vec<(String, Operator)>> {
        Ok(Shards::new(self.operator()?).each().await?)
    }
}

/// Fails, after printing what it found, if the cluster or one of its shards has no leader.
pub async fn status(options: Status) -> Result<()> {
    let shards = options.target.shards().await?;
    if !shards.is_empty() {
        return status_of_shards(shards, options.json).await;
    }
    let report = options.target.operator()?.report().await?;
    if options.json {
        writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        print_table(&report)?;
    }
    ensure!(report.leader.is_some(), "the cluster has no leader");
    Ok(())
}

async fn status_of_shards(shards: Vec<(String, Operator)>, as_json: bool) -> Result<()> {
    let (mut reports, mut leaderless) = (BTreeMap::new(), Vec::new());
    for (name, operator) in &shards {
        let report = operator.report().await.ok();
        leaderless.extend(report.as_ref().is_none_or(|it| it.leader.is_none()).then_some(&**name));
        if !as_json {
            writeln!(io::stdout(), "{}{name}", if reports.is_empty() { "" } else { "\n" })?;
            report
                .as_ref()
                .map_or_else(|| writeln!(io::stdout(), "No node answers."), print_table)?;
        }
        reports.insert(name, report);
    }
    if as_json {
        writeln!(io::stdout(), "{:#}", serde_json::json!({ "shards": reports }))?;
    }
    ensure!(leaderless.is_empty(), "there is no leader in {}", leaderless.join(", "));
    Ok(())
}

fn print_table(report: &ClusterReport) -> io::Result<()> {
    let mut table = TabWriter::new(io::stdout());
    writeln!(table, "ADDRESS\tID\tROLE\tVOTER\tTERM\tLOG\tAPPLIED\tLAG\tDISK\tFORMAT")?;
    for node in &report.nodes {
        let NodeReport { address, id, role, .. } = node;
        let [term, log, applied, lag] =
            [node.term, node.last_log_index, node.applied_index, node.lag]
                .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        let voter = if node.voter { "yes" } else { "no" };
        let disk = node.disk_full.map_or("-", |full| if full { "nearly full" } else { "ok" });
        let format = describe_format(report.format, node);
        let (address, role) = (address.escape_debug(), role.escape_debug());
        writeln!(
            table,
            "{address}\t{id}\t{role}\t{voter}\t{term}\t{log}\t{applied}\t{lag}\t{disk}\t{format}"
        )?;
    }
    table.flush()
}

/// The cluster's `active` format version, and whether a node supports that or a newer version.
fn describe_format(active: u32, node: &NodeReport) -> String {
    match node.newest_format {
        None => "-".to_owned(),
        Some(newest) if newest < active => format!("too old (reads up to {newest})"),
        Some(newest) if newest == active => active.to_string(),
        Some(newest) if node.holds_version == Some(true) => {
            format!("{active} (holds off {newest})")
        }
        Some(newest) => format!("{active} (ready for {newest})"),
    }
}

pub async fn member(MemberCommand::Remove { node, target }: MemberCommand) -> Result<()> {
    let node = node.trim();
    target.operator()?.remove_member(node).await?;
    Ok(writeln!(io::stdout(), "Removed {node}. Stop it, and take it out of the others' --peers.")?)
}

pub async fn transfer_leader(options: TransferLeader) -> Result<()> {
    let node = options.node.as_deref().map(str::trim);
    let leader = options.target.operator()?.transfer_leader(node).await?;
    Ok(writeln!(io::stdout(), "{} is the leader.", leader.escape_debug())?)
}

pub async fn recover(options: Recover) -> Result<()> {
    let recovery = Recovery::prepare(&options.data_dir, options.secret.read()?).await?;
    let Recovery { address, last_log_index, others, .. } = &recovery;
    let mut out = io::stdout();
    writeln!(
        out,
        "This makes {address} a new cluster by itself, with its log up to entry {last_log_index}."
    )?;
    writeln!(out, "Acknowledged writes that only these other members have will be LOST:")?;
    for (other, last) in others {
        let finding = match last {
            None => "no answer, so what it has is unknown".to_owned(),
            Some(last) if last > last_log_index => {
                format!("has entries up to {last}; recover that node instead, to lose less")
            }
            Some(last) => format!("has entries up to {last}"),
        };
        writeln!(out, "  {}: {finding}", other.escape_debug())?;
    }
    writeln!(out, "Messages may then be missing, or be delivered again.")?;
    if !options.yes {
        write!(out, "Type \"yes\" to go on: ")?;
        out.flush()?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer).context("cannot read the answer")?;
        ensure!(answer.trim().eq_ignore_ascii_case("yes"), "not confirmed; nothing was changed");
    }
    recovery.carry_out().await?;
    Ok(writeln!(out, "Recovered. Start this node, and the others with empty data directories.")?)
}
