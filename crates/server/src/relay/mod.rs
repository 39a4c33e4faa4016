//! Calls between the nodes' servers, so that a command such as `CLIENT KILL` covers the whole
//! cluster. They go from server to server, not through the log, and a node that does not answer in
//! time is left out.

mod messages;

use std::sync::Arc;

use bytes::Bytes;
use cluster::Invalidation;
use commands::queues::Readers;
use resp::Requests;

use self::messages::{
    AclLogEntries, Answer, ClientList, Count, Question, ScriptsKilled, SlowLogEntries,
};
pub(crate) use self::messages::{Cursors, TrafficReport};
use crate::acl_log;
use crate::clients::{Client, Filter, Unblock};
use crate::masters::{NodeAddress, NodeState};
use crate::shared::Shared;

/// Has this node answer the other nodes' questions from now on, and ask them who is reading.
pub(crate) fn serve(shared: &Arc<Shared>) {
    let weak = Arc::downgrade(shared);
    shared.node.admin().queues().find_readers_with(move || {
        let shared = weak.upgrade();
        async move {
            let Some(shared) = shared else { return Readers::new() };
            ask_all::<Readers>(&shared, &Question::Readers).await.into_iter().flatten().collect()
        }
    });
    let weak = Arc::downgrade(shared);
    shared.node.respond_with(move |frame| {
        let shared = weak.upgrade();
        async move {
            let words = Requests::new(&frame).next().unwrap_or_default();
            match (shared, Question::decode(&words)) {
                (Some(shared), Some(question)) => respond(&shared, &question).await,
                _ => Bytes::new(),
            }
        }
    });
}

/// Which nodes a command such as `CLIENT LIST` covers.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Cluster,
    /// Clients of Redis Cluster ask each node and add up the answers, so in a shard that is this node alone.
    AsClientsExpect,
}

/// Where clients can reach the other nodes.
pub(crate) async fn other_addresses(shared: &Shared) -> Vec<NodeAddress> {
    ask_others(shared, &Question::Address).await
}

/// Waits until every node has applied all the writes that have been acknowledged.
pub(crate) async fn catch_up_everywhere(shared: &Shared) {
    ask_all::<()>(shared, &Question::CatchUp).await;
}

/// The lines of `CLIENT LIST`.
pub(crate) async fn list_clients(shared: &Shared, scope: Scope, filter: Filter<'_>) -> String {
    let lists = ask(shared, scope, &Question::ListClients(filter)).await;
    lists.into_iter().map(|ClientList(lines)| lines).collect()
}

/// Closes the connections that match, except that of `caller`. Returns how many.
pub(crate) async fn kill_clients(shared: &Shared, filter: Filter<'_>, caller: &Client) -> usize {
    let own = kill_own_clients(shared, &filter, Some(caller.id)).await;
    own + total(ask_others(shared, &Question::KillClients(filter)).await)
}

/// Returns 1 if the client was blocked, and otherwise 0.
pub(crate) async fn unblock_client(shared: &Shared, id: u64, mode: Unblock) -> usize {
    total(ask_all(shared, &Question::UnblockClient(id, mode)).await)
}

/// Returns whether any script was running.
pub(crate) async fn kill_scripts(shared: &Shared) -> bool {
    ask_all(shared, &Question::KillScripts).await.into_iter().any(|ScriptsKilled(any)| any)
}

pub(crate) async fn slow_log_entries(shared: &Shared, scope: Scope) -> Vec<Bytes> {
    let logs = ask(shared, scope, &Question::ReadSlowLog).await;
    logs.into_iter().flat_map(|SlowLogEntries(entries)| entries).collect()
}

pub(crate) async fn reset_slow_logs(shared: &Shared) {
    ask::<SlowLogEntries>(shared, Scope::AsClientsExpect, &Question::ResetSlowLog).await;
}

pub(crate) async fn node_states(shared: &Shared) -> Vec<NodeState> {
    ask_all(shared, &Question::State).await
}

pub(crate) async fn acl_log_entries(shared: &Shared) -> Vec<acl_log::Entry> {
    let logs = ask(shared, Scope::AsClientsExpect, &Question::ReadAclLog).await;
    logs.into_iter().flat_map(|AclLogEntries(entries)| entries).collect()
}

pub(crate) async fn reset_acl_logs(shared: &Shared) {
    ask::<AclLogEntries>(shared, Scope::AsClientsExpect, &Question::ResetAclLog).await;
}

/// Gives invalidations to a client of another node. Returns whether there is such a client, or
/// `None` if it may be on a node that has not answered.
pub(crate) async fn invalidate(
    shared: &Shared,
    id: u64,
    invalidations: Vec<Invalidation>,
) -> Option<bool> {
    let counts = ask_others(shared, &Question::Invalidate(id, invalidations)).await;
    let all_answered = counts.len() + 1 >= shared.node.status().voters;
    Some(total(counts) > 0).filter(|found| *found || all_answered)
}

/// Each node's `MONITOR` lines since its cursor.
pub(crate) async fn traffic(shared: &Shared, cursors: &Cursors) -> Vec<TrafficReport> {
    ask(shared, Scope::AsClientsExpect, &Question::Traffic(cursors.clone())).await
}

async fn ask<A: Answer>(shared: &Shared, scope: Scope, question: &Question<'_>) -> Vec<A> {
    match scope {
        Scope::AsClientsExpect if shared.is_sharded() => {
            Vec::from_iter(A::decode(&respond(shared, question).await))
        }
        _ => ask_all(shared, question).await,
    }
}

/// Every node's answer, this one's first.
async fn ask_all<A: Answer>(shared: &Shared, question: &Question<'_>) -> Vec<A> {
    let own = A::decode(&respond(shared, question).await);
    own.into_iter().chain(ask_others(shared, question).await).collect()
}

async fn ask_others<A: Answer>(shared: &Shared, question: &Question<'_>) -> Vec<A> {
    shared.node.ask_others(question.encode()).await.iter().filter_map(A::decode).collect()
}

fn total(counts: Vec<Count>) -> usize {
    counts.into_iter().map(|Count(count)| count).sum()
}

/// This node's encoded answer.
async fn respond(shared: &Shared, question: &Question<'_>) -> Bytes {
    match question {
        Question::Address => own_address(shared).encode(),
        Question::CatchUp => {
            shared.node.catch_up().await.ok();
            ().encode()
        }
        Question::ListClients(filter) => ClientList(shared.clients.list(filter)).encode(),
        Question::KillClients(filter) => {
            Count(kill_own_clients(shared, filter, None).await).encode()
        }
        Question::UnblockClient(id, mode) => {
            Count(shared.clients.unblock(*id, *mode).into()).encode()
        }
        Question::KillScripts => ScriptsKilled(shared.node.watchdog().kill()).encode(),
        Question::ReadSlowLog => SlowLogEntries(shared.slow_log.entries()).encode(),
        Question::ResetSlowLog => {
            shared.slow_log.reset();
            SlowLogEntries(Vec::new()).encode()
        }
        Question::Readers => shared.clients.readers(shared.table).encode(),
        Question::State => {
            let since = shared.serving_since();
            let sentinel_port = shared.sentinel_port.unwrap_or(0);
            NodeState { address: own_address(shared), sentinel_port, serving_since: since }.encode()
        }
        Question::ReadAclLog => {
            AclLogEntries(shared.acl_log.entries.lock().clone().into()).encode()
        }
        Question::ResetAclLog => {
            shared.acl_log.entries.lock().clear();
            AclLogEntries(Vec::new()).encode()
        }
        Question::Invalidate(id, invalidations) => {
            Count(shared.clients.invalidate(*id, invalidations).into()).encode()
        }
        Question::Traffic(cursors) => {
            let (count, lines) = shared.traffic.since(cursors.get(&shared.run_id).copied());
            TrafficReport { run_id: shared.run_id.clone(), count, lines }.encode()
        }
    }
}

/// Returns only once the leader has dropped the killed clients' waiters. Otherwise an element that
/// is pushed right after `CLIENT KILL` could go to one of them.
async fn kill_own_clients(shared: &Shared, filter: &Filter<'_>, spared: Option<u64>) -> usize {
    let killed = shared.clients.kill(filter, spared);
    let blocked: Vec<_> = killed.iter().filter(|client| client.state.lock().blocked).collect();
    for client in &blocked {
        client.ended.cancelled().await;
    }
    if !blocked.is_empty() {
        // An error means that there is no leader, and then there is no waiter either.
        shared.node.settle().await.ok();
    }
    killed.len()
}

fn own_address(shared: &Shared) -> NodeAddress {
    let (host, port) = shared.config.advertised(shared.address);
    NodeAddress { run_id: shared.run_id.clone(), host, port }
}
