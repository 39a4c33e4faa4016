//! Every node asks every other how it is. A shard's leader also stores what is new in the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::slice::from_ref;
use std::time::Duration;

use cluster::Error;
use commands::shard::{Change, Join};
use commands::sharding::{ShardState, Topology};
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use crate::shard::{Config, Shard, taken_name};
use crate::wire::Report;

const INTERVAL: Duration = Duration::from_millis(500);

pub(super) async fn gossip(shard: &Shard) {
    let mut complaint = None;
    loop {
        let own = shard.report();
        let mut addresses = BTreeSet::from_iter(own.known_addresses().cloned());
        // This finds the nodes that are in no shard's state yet.
        addresses.extend(shard.heard.lock().values().flat_map(|report| report.members.clone()));
        addresses.remove(&own.address.cluster_address);
        let reports = join_all(addresses.iter().map(|address| shard.remote.report(address))).await;
        let reports = reports.into_iter().flatten().chain([shard.report()]);
        let heard = BTreeMap::from_iter(
            reports.map(|report| (report.address.cluster_address.clone(), report)),
        );
        shard.heard.lock().clone_from(&heard);
        addresses.insert(own.address.cluster_address);
        addresses
            .retain(|address| heard.get(address).is_none_or(|report| report.serving_since == 0));
        *shard.down.lock() = addresses;
        if shard.is_leader() {
            let refusal = match learn(shard, &heard).await {
                Err(Error::Config(refusal)) => Some(refusal),
                _ => None,
            };
            if let Some(cause) = refusal.as_ref().filter(|_| refusal != complaint) {
                tracing::warn!(cause, "cannot join the other shards");
            }
            complaint = refusal;
        }
        sleep(INTERVAL).await;
    }
}

type Heard = BTreeMap<String, Report>;

async fn learn(shard: &Shard, heard: &Heard) -> Result<(), Error> {
    let (name, cluster) = (&shard.config.name, shard.cluster());
    let Some(state) = shard.state() else { return join(shard, heard).await };
    let mut topology = merged(&state, heard);
    if state.cluster != cluster {
        check_all_heard(name, cluster, &topology, heard)?;
        check_in_place(shard, &topology)?;
        let settings = match current_shards(shard, &topology, heard).next() {
            Some((address, other)) => {
                Some(shard.remote.settings(&other.name, from_ref(address)).await?)
            }
            None => None,
        };
        shard
            .change(Change::Rejoin(Join { name: name.clone(), topology, settings, cluster }))
            .await?;
        tracing::info!(shard = name, "rejoined the other shards");
        return Ok(());
    }
    let is_replaced = topology.member(name).is_some_and(|member| member.cluster != cluster);
    topology.update_member(name, |member| {
        if is_replaced {
            return;
        }
        let stored = std::mem::take(&mut member.nodes);
        for address in shard.node.admin().member_addresses() {
            let said = heard.get(&address).map(|report| &report.address);
            member.nodes.extend(
                said.or(stored.iter().find(|node| node.cluster_address == address)).cloned(),
            );
        }
        member.nodes.sort();
        member.nodes.dedup();
        member.nodes.sort_by_key(|node| {
            heard.get(&node.cluster_address).map_or((true, true, 0), Report::rank)
        });
    });
    if topology != state.topology {
        shard.change(Change::Learn(topology.clone())).await?;
    }
    if is_replaced {
        return Err(Error::Config(format!(
            "another cluster has become {name}, so this one serves nothing"
        )));
    }
    // Nodes ask only those that they know of, so a new shard has to tell them of itself.
    for (address, other) in current_shards(shard, &topology, heard) {
        if other.topology.member(name).is_none_or(|member| member.cluster != cluster) {
            let told = shard.remote.change(
                &other.name,
                from_ref(address),
                Change::Learn(topology.clone()),
            );
            timeout(INTERVAL, told).await.ok();
        }
    }
    Ok(())
}

async fn join(shard: &Shard, heard: &Heard) -> Result<(), Error> {
    let Config { name, seeds, .. } = &shard.config;
    let mut states = heard.values().filter_map(|report| report.state.as_ref());
    let Some(topology) = states.find(|state| state.name != *name).map(|state| merged(state, heard))
    else {
        let is_alone = !seeds.is_empty() && heard.values().all(|report| report.shard == *name);
        return if is_alone {
            Err(Error::Config("no other shard answers at --shard-seeds".into()))
        } else {
            Ok(())
        };
    };
    let cluster = shard.cluster();
    if topology.active().any(|member| member.name == *name && member.cluster != cluster) {
        return Err(Error::Config(taken_name(name)));
    }
    let Some((address, other)) = current_shards(shard, &topology, heard).next() else {
        return Ok(());
    };
    let settings = Some(shard.remote.settings(&other.name, from_ref(address)).await?);
    shard.change(Change::Join(Join { name: name.clone(), topology, settings, cluster })).await?;
    tracing::info!(shard = name, "joined the other shards");
    Ok(())
}

fn merged(state: &ShardState, heard: &Heard) -> Topology {
    let mut topology = state.topology.clone();
    heard
        .values()
        .flat_map(|report| &report.state)
        .for_each(|other| topology.merge(&other.topology));
    topology
}

/// The leaders of the other shards that take part, each with its address.
fn current_shards<'h>(
    shard: &Shard,
    topology: &Topology,
    heard: &'h Heard,
) -> std::vec::IntoIter<(&'h String, &'h ShardState)> {
    let leaders = heard.iter().filter(|(_, it)| it.is_leader && it.shard != shard.config.name);
    let states = leaders.filter_map(|(address, report)| Some((address, report.current_state()?)));
    Vec::from_iter(states.filter(|(_, state)| state.topology.id == topology.id)).into_iter()
}

/// A restored shard may claim slots that have left it, and only their new owners know.
fn check_all_heard(
    name: &str,
    cluster: u64,
    topology: &Topology,
    heard: &Heard,
) -> Result<(), Error> {
    if let Some((address, _)) =
        heard.iter().find(|(_, it)| it.shard == name && it.state.is_some() && it.cluster != cluster)
    {
        return Err(Error::Config(format!(
            "this shard was restored, and the earlier {name} still runs at {address}"
        )));
    }
    let is_heard = |name: &str| {
        heard.values().any(|it| it.shard == name && it.is_leader && it.state.is_some())
    };
    match topology.active().find(|member| !is_heard(&member.name)) {
        Some(silent) => Err(Error::Config(format!(
            "this shard was restored, and serves nothing until {} answers",
            silent.name
        ))),
        None => Ok(()),
    }
}

/// Silence does not prove that the earlier shard is gone, and this one may be a drill. Having one of its
/// addresses does.
fn check_in_place(shard: &Shard, topology: &Topology) -> Result<(), Error> {
    let (name, own) = (&shard.config.name, shard.node.admin().member_addresses());
    let mut earlier = topology.member(name).into_iter().flat_map(|member| &member.nodes);
    if earlier.any(|node| own.contains(&node.cluster_address)) {
        return Ok(());
    }
    Err(Error::Config(format!(
        "this shard was restored at new addresses. If the earlier {name} is gone for good, run raftmq shards add {name} --peers {}",
        shard.config.cluster_address
    )))
}
