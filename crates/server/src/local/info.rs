//! `INFO`. It has Redis's fields where they mean something here, and leaves out the rest.

use std::fmt::{Display, Write};
use std::{env, process};

use commands::table::{Command, Flags};
use commands::{Args, Import, KeyCount};

use crate::acl_log;
use crate::config::REDIS_VERSION;
use crate::connection::{Answered, Connection, Port};
use crate::process::{cpu_seconds, memory_bytes, unix_time};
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

/// The client port's sections, but for the last two, which have to be waited for.
const SECTIONS: &[(&str, Section)] = &[
    ("Server", |shared, report| server(shared, shared.mode(), shared.address.port(), report)),
    ("Clients", clients),
    ("Memory", memory),
    ("Persistence", persistence),
    ("Stats", stats),
    ("Replication", replication),
    ("CPU", cpu),
    (COMMAND_STATS, command_stats),
    ("Errorstats", error_stats),
    ("Raft", raft),
    ("Cluster", |shared, report| report.field("cluster_enabled", u8::from(shared.is_sharded()))),
];

const SENTINEL_SECTIONS: &[(&str, Section)] = &[
    ("Server", |shared, report| {
        server(shared, "sentinel", shared.sentinel_port.unwrap_or(0), report)
    }),
    ("Clients", clients),
    ("Sentinel", sentinel),
];

/// As in Redis, it is not among the default sections.
const COMMAND_STATS: &str = "Commandstats";

async fn info(conn: &mut Connection, args: Args<'_>) -> Answered {
    conn.reply.verbatim(report(&conn.shared, conn.port, args.rest()).await);
    Ok(())
}

/// The sections that `names` asks for. As in Redis, a name that is no section selects nothing.
async fn report(shared: &Shared, port: Port, names: &[&[u8]]) -> String {
    let is_named = |title: &str| names.iter().any(|it| it.eq_ignore_ascii_case(title.as_bytes()));
    let (all, default) =
        (is_named("all") || is_named("everything"), names.is_empty() || is_named("default"));
    let is_wanted = |title: &str| all || is_named(title) || (default && title != COMMAND_STATS);

    let mut report = Report::default();
    let sections = if port == Port::Client { SECTIONS } else { SENTINEL_SECTIONS };
    for (title, write) in sections.iter().filter(|(title, _)| is_wanted(title)) {
        report.begin(title);
        write(shared, &mut report);
    }
    if port == Port::Client && is_wanted("Import") {
        report.begin("Import");
        import(shared.node.admin().import().await, &mut report);
    }
    if port == Port::Client && is_wanted("Keyspace") {
        report.begin("Keyspace");
        let counts = shared.node.admin().key_counts().await.into_iter().enumerate();
        for (db, KeyCount { keys, expiring, .. }) in counts.filter(|(_, count)| count.keys > 0) {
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

fn server(shared: &Shared, mode: &str, port: u16, report: &mut Report) {
    let uptime = shared.started.elapsed().as_secs();
    report.field("redis_version", REDIS_VERSION);
    report.field("raftmq_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", mode);
    report.field("os", format_args!("{} {}", env::consts::OS, env::consts::ARCH));
    report.field("arch_bits", usize::BITS);
    report.field("process_id", process::id());
    report.field("run_id", &shared.run_id);
    report.field("tcp_port", port);
    report.field("server_time_usec", unix_time().as_micros());
    report.field("uptime_in_seconds", uptime);
    report.field("uptime_in_days", uptime / SECONDS_PER_DAY);
}

fn clients(shared: &Shared, report: &mut Report) {
    report.field("connected_clients", shared.node.connected_clients().get());
    report.field("maxclients", shared.config.max_clients);
    report.field("blocked_clients", shared.blocked_clients.get());
    report.field("tracking_clients", shared.node.tracking_figures().clients);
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
        let share = memory_bytes("VmRSS:").unwrap_or(0) as f64 / bytes.max(1) as f64;
        report.field("used_memory_peak_perc", format!("{:.2}%", share * 100.0));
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
    report.field("evicted_keys", 0);
    let tracking = shared.node.tracking_figures();
    report.field("tracking_total_keys", tracking.keys);
    report.field("tracking_total_items", tracking.items);
    report.field("tracking_total_prefixes", tracking.prefixes);
    report.field("total_error_replies", shared.meters.errors.lock().values().sum::<u64>());
    for ((_, name), count) in acl_log::REASONS.iter().zip(&shared.acl_log.counts) {
        report.field(name, count.get());
    }
}

fn persistence(_: &Shared, report: &mut Report) {
    report.field("loading", 0);
    report.field("aof_enabled", 1);
}

fn replication(shared: &Shared, report: &mut Report) {
    let others =
        shared.masters.serving().into_iter().filter(|it| it.address.run_id != shared.run_id);
    report.field("role", "master");
    report.field("connected_slaves", others.count());
    report.field("master_repl_offset", shared.node.status().applied_index);
}

fn cpu(_: &Shared, report: &mut Report) {
    if let Some([user, system]) = cpu_seconds() {
        report.field("used_cpu_sys", format_args!("{system:.6}"));
        report.field("used_cpu_user", format_args!("{user:.6}"));
    }
}

fn command_stats(shared: &Shared, report: &mut Report) {
    for (name, meters) in shared.meters.used() {
        let (calls, usec) = (meters.calls(), meters.nanos.get() / 1000);
        let (each, rejected, failed) =
            (usec as f64 / calls.max(1) as f64, meters.rejected.get(), meters.failed.get());
        report.field(
            format_args!("cmdstat_{name}"),
            format_args!("calls={calls},usec={usec},usec_per_call={each:.2},rejected_calls={rejected},failed_calls={failed}"),
        );
    }
}

fn error_stats(shared: &Shared, report: &mut Report) {
    for (code, count) in shared.meters.errors.lock().iter() {
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

fn import(import: Option<Import>, report: &mut Report) {
    report.field("import_hold", import.as_ref().map_or("none", Import::hold));
    if let Some(import) = import {
        report.field("import_hold_until", import.held_until);
        report.field("import_stale", u8::from(import.is_stale));
    }
}

fn sentinel(shared: &Shared, report: &mut Report) {
    let (name, master) = (&shared.config.sentinel_name, shared.masters.master());
    let status =
        master.map_or("odown".to_owned(), |it| format!("ok,address={}:{}", it.host, it.port));
    let sentinels = shared.masters.serving().iter().filter(|it| it.sentinel_port != 0).count();
    report.field("sentinel_masters", 1);
    report.field(
        "master0",
        format_args!("name={name},status={status},slaves=0,sentinels={sentinels}"),
    );
}

fn raft(shared: &Shared, report: &mut Report) {
    let status = shared.node.status();
    let cluster = shared.node.admin().cluster_id().map(|id| format!("{id:016x}"));
    report.field("raft_cluster", cluster.unwrap_or_default());
    report.field("raft_role", status.role);
    report.field("raft_leader", status.leader.unwrap_or_default().escape_debug());
    report.field("raft_ready", u8::from(status.ready));
    report.field("raft_term", status.term);
    report.field("raft_voters", status.voters);
    report.field("raft_commit_index", status.commit_index);
    report.field("raft_applied_index", status.applied_index);
    report.field("raft_format", status.format);
}
