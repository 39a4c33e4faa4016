//! `/metrics`. All but the [`Meters`] is read when it is asked for, and none of it needs a leader.

mod page;
mod queues;

use std::time::UNIX_EPOCH;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use cluster::{Measurements, PeerProgress, Role, Status};
use commands::GivenBack;

use self::page::Page;
use crate::meters::Meters;
use crate::process::resident_bytes;
use crate::shared::Shared;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn scrape(shared: &Shared) -> Result<impl IntoResponse + use<>, cluster::Error> {
    let mut page = Page::new(shared.config.shard.as_ref().map(|shard| &*shard.name));
    process(&mut page, shared);
    requests(&mut page, &shared.meters);
    let measured = shared.node.admin().measure().await?;
    raft(&mut page, &shared.node.status(), &measured);
    disk(&mut page, &measured);
    disk_health(&mut page, &measured);
    shards(&mut page, shared);
    let counts = shared.node.admin().key_counts().await.into_iter().enumerate();
    let counts = counts.filter(|(db, count)| *db == 0 || count.keys > 0);
    let counts = counts.map(|(db, count)| (vec![("db", db.to_string())], count.keys as f64));
    page.gauges("keys", "Keys of any type", counts);
    queues::add(&mut page, shared.node.admin().queues(), &shared.config.queue_metrics).await?;
    let text = page.into_text().map_err(|error| cluster::Error::Failed(error.to_string()))?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}

fn process(page: &mut Page, shared: &Shared) {
    let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    page.gauges("build_info", "Always 1; the label has the version", [(version, 1.0)]);
    page.gauge("uptime_seconds", "Time since the start", shared.started.elapsed().as_secs());
    let resident = resident_bytes().unwrap_or(0);
    page.gauge("resident_memory_bytes", "Memory in use, which is known on Linux only", resident);
    for (name, help, clients) in [
        ("clients", "Connected clients", shared.node.connected_clients().get()),
        ("clients_blocked", "Clients that wait in a command", shared.blocked_clients.get()),
        (
            "clients_waiting_for_memory",
            "Clients that wait for the pool",
            shared.node.pool().waiting(),
        ),
        ("client_buffers_bytes", "How much of the pool is in use", shared.node.pool().used_bytes()),
        ("clients_max", "The most clients that it takes", shared.config.max_clients),
    ] {
        page.gauge(name, help, clients as u64);
    }
    page.counter(
        "inconsistencies",
        "Times that a command or a timer met a stored record which breaks an invariant",
        commands::inconsistency::count(),
    );
    page.counter("connections", "Connections accepted", shared.connections_received.get());
    page.counter("connections_rejected", "Connections refused", shared.connections_rejected.get());
}

fn requests(page: &mut Page, meters: &Meters) {
    let counts =
        Vec::from_iter(meters.used().into_iter().map(|(name, it)| (name, it.received.get())));
    page.counters("commands", "Commands that this node's clients sent", "command", counts);
    page.add(
        "request_duration_seconds",
        "How long the cluster took to answer a command or a pipeline that did not block",
        meters.durations.clone(),
    );
    page.counters(
        "requests_failed",
        "Commands or pipelines that failed for want of a majority",
        "error",
        [("clusterdown", meters.cluster_down.get()), ("timeout", meters.timeouts.get())],
    );
}

fn raft(page: &mut Page, status: &Status, measured: &Measurements) {
    for (name, help, value) in [
        ("raft_is_leader", "Whether this node leads", u64::from(status.role == Role::Leader)),
        ("raft_has_leader", "Whether it is in touch with a leader", status.leader.is_some().into()),
        ("raft_term", "The current term", status.term),
        ("format_version", "The cluster's active format version", status.format.into()),
        ("raft_voters", "Voters in the cluster", status.voters as u64),
        ("raft_commit_index", "The last entry known to be committed", status.commit_index),
        ("raft_applied_index", "The last entry applied", status.applied_index),
    ] {
        page.gauge(name, help, value);
    }
    page.counter(
        "long_commands",
        "Commands that kept all other writes waiting for a second or more",
        measured.long_commands,
    );
    page.counter("raft_elections", "New leaders that this node has seen", measured.elections);
    page.add(
        "raft_commit_duration_seconds",
        "On the leader, the time from proposing a batch to having applied it",
        measured.commits.clone(),
    );
    let mut of_peers = |name, help, read: fn(&PeerProgress) -> u64| {
        let peers = measured.peers.iter();
        let all = peers.map(|(address, it)| (vec![("peer", address.clone())], read(it) as f64));
        page.gauges(name, help, all);
    };
    of_peers("raft_peer_up", "On the leader, whether a member answers", |it| it.in_touch.into());
    of_peers("raft_peer_lag", "On the leader, committed entries that a member lacks", |it| it.lag);
    let skews = measured.clock_skews.iter();
    page.gauges(
        "clock_skew_seconds",
        "On the leader, how far a member's clock is ahead of the cluster's time",
        skews.map(|(address, skew)| (vec![("member", address.clone())], *skew)),
    );
    let GivenBack { returned, dropped } = measured.given_back;
    page.counters(
        "undelivered_elements",
        "Popped elements that reached no client",
        "outcome",
        [("given_back", returned), ("dropped", dropped)],
    );
}

fn shards(page: &mut Page, shared: &Shared) {
    let Ok((shard, state)) = shared.sharding() else { return };
    let leaving = state.wanted.iter().map(|wanted| wanted.slots.len()).sum();
    for (name, help, value) in [
        ("shard_slots", "Slots that this shard serves", state.own_slots().len()),
        ("shard_slots_leaving", "Those that are yet to move to another", leaving),
        ("shard_slots_missing", "Slots whose keys a restore has lost", state.missing.len()),
        (
            "shard_move_failed",
            "Whether its last move was given up",
            (!state.failure.is_empty()).into(),
        ),
    ] {
        page.gauge(name, help, value as u64);
    }
    page.counter("shard_message_gaps", "Times that it has missed published messages", state.gaps);
    let others = state.topology.active().filter(|member| member.name != state.name).map(|member| {
        let up = shard.nodes_of(&state, &member.name).iter().filter(|node| node.is_up).count();
        (vec![("peer", member.name.clone())], up as f64)
    });
    page.gauges("shard_peer_nodes_up", "Nodes of another shard that answer this one", others);
}

fn disk(page: &mut Page, measured: &Measurements) {
    page.add("fsync_duration_seconds", "An fsync of the Raft log", measured.fsyncs.clone());
    for (name, help, value) in [
        ("log_bytes", "The entries in the Raft log", measured.log_bytes),
        ("state_bytes", "The data that has been flushed to disk", measured.state_bytes),
        ("disk_size_bytes", "The size of the data's file system", measured.disk_bytes),
        ("disk_free_bytes", "Its free space", measured.disk_free_bytes),
        ("disk_reserve_bytes", "With less free, adding is refused", measured.disk_reserve_bytes),
        ("damage_found", "Whether the scrub has found damage", measured.damage_found.into()),
        ("disk_full", "Whether this node's disk stops data being added", measured.disk_full.into()),
    ] {
        page.gauge(name, help, value);
    }
}

fn disk_health(page: &mut Page, measured: &Measurements) {
    let wait = [(Vec::new(), measured.disk_wait.as_secs_f64())];
    page.gauges("disk_wait_seconds", "How long a disk operation has been outstanding", wait);
    let finished = measured.scrubbed_at.and_then(|at| at.duration_since(UNIX_EPOCH).ok());
    let finished = finished.map(|at| (Vec::new(), at.as_secs() as f64));
    page.gauges("scrub_finished_seconds", "The Unix time at which a scrub last ended", finished);
}
