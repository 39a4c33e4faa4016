//! `INFO`. It has Redis's fields where they mean something here, and leaves out the rest.

use std::fmt::{Display, Write};
use std::{env, process};

use commands::table::{Command, Flags};
use commands::{Args, KeyCount};

use crate::config::REDIS_VERSION;
use crate::connection::{Answered, Connection};
use crate::process::{memory_bytes, unix_time};
use crate::shared::Shared;

pub(super) const COMMANDS: &[Command] = &[Command {
    name: "info",
    arity: -1,
    flags: Flags::DANGEROUS,
    syntax: "[section [section ...]]",
    summary: "Reports on this node, with or without a leader.",
    handler: local!(async info),
    ..Command::DEFAULT
}];

const SECONDS_PER_DAY: u64 = 24 * 60 * 60;

type Section = fn(&Shared, &mut Report);

/// All sections but the keyspace, which comes last and has to be waited for.
const SECTIONS: &[(&str, Section)] = &[
    ("Server", server),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", |_, report| report.field("loading", 0)),
    ("Stats", stats),
    ("Replication", |_, report| report.field("role", "master")),
    ("Raft", raft),
    ("Cluster", |_, report| report.field("cluster_enabled", 0)),
];

async fn info(conn: &mut Connection, args: Args<'_>) -> Answered {
    conn.reply.verbatim(report(&conn.shared, args.rest()).await);
    Ok(())
}

/// The sections that `names` asks for. As in Redis, a name that is no section selects nothing.
async fn report(shared: &Shared, names: &[&[u8]]) -> String {
    let is_named = |title: &str| names.iter().any(|it| it.eq_ignore_ascii_case(title.as_bytes()));
    let all = names.is_empty() || ["default", "all", "everything"].into_iter().any(is_named);

    let mut report = Report::default();
    for (title, write) in SECTIONS.iter().filter(|(title, _)| all || is_named(title)) {
        report.begin(title);
        write(shared, &mut report);
    }
    if all || is_named("Keyspace") {
        report.begin("Keyspace");
        let counts = shared.node.admin().key_counts().await.into_iter().enumerate();
        for (db, KeyCount { keys, expiring }) in counts.filter(|(_, count)| count.keys > 0) {
            report.field(
                format_args!("db{db}"),
                format_args!("keys={keys},expires={expiring},avg_ttl=0"),
            );
        }
    }
    report.0
}

#[derive(Default)]
struct Report(String);

impl Report {
    fn begin(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        let _ = write!(self.0, "{gap}# {title}\r\n");
    }

    fn field(&mut self, name: impl Display, value: impl Display) {
        let _ = write!(self.0, "{name}:{value}\r\n");
    }
}

fn server(shared: &Shared, report: &mut Report) {
    let uptime = shared.started.elapsed().as_secs();
    report.field("redis_version", REDIS_VERSION);
    report.field("raftmq_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", "standalone");
    report.field("os", format_args!("{} {}", env::consts::OS, env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("process_id", process::id());
    report.field("run_id", &shared.run_id);
    report.field("tcp_port", shared.address.port());
    report.field("server_time_usec", unix_time().as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / SECONDS_PER_DAY);
}

fn clients(shared: &Shared, report: &mut Report) {
    report.field("connected_clients", shared.node.connected_clients().get());
    report.field("maxclients", shared.config.max_clients);
    report.field("blocked_clients", shared.blocked_clients.get());
    report.field("pubsub_clients", shared.clients.subscribers());
}

fn memory(_: &Shared, report: &mut Report) {
    if let Some(bytes) = memory_bytes("VmRSS:") {
        for name in ["used_memory", "used_memory_rss"] {
            report.field(name, bytes);
        }
        report.field("used_memory_human", human(bytes));
    }
    if let Some(bytes) = memory_bytes("VmHWM:") {
        report.field("used_memory_peak", bytes);
        report.field("used_memory_peak_human", human(bytes));
    }
    report.field("maxmemory", 0);
    report.field("maxmemory_policy", "noeviction");
}

fn human(bytes: u64) -> String {
    format!("{:.2}M", bytes as f64 / f64::from(1 << 20))
}

fn stats(shared: &Shared, report: &mut Report) {
    report.field("total_connections_received", shared.connections_received.get());
    report.field("total_commands_processed", shared.commands_processed.get());
    report.field("rejected_connections", shared.connections_rejected.get());
    report.field("acl_access_denied_auth", shared.logins_refused.get());
}

fn raft(shared: &Shared, report: &mut Report) {
    let status = shared.node.status();
    report.field("raft_role", status.role);
    report.field("raft_leader", status.leader.unwrap_or_default().escape_debug());
    report.field("raft_ready", u8::from(status.ready));
    report.field("raft_term", status.term);
    report.field("raft_voters", status.voters);
    report.field("raft_commit_index", status.commit_index);
    report.field("raft_applied_index", status.applied_index);
    report.field("raft_format", status.format);
}
