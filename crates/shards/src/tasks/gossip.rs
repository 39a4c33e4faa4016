//! Every node asks every other how it is. A shard's leader also stores what is new in the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cluster::Error;
use commands::shard::{Change, Join};
use commands::sharding::Topology;
use futures::future::join_all;
use tokio::time::sleep;

use crate::shard::Shard;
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

async fn learn(shard: &Shard, heard: &BTreeMap<String, Report>) -> Result<(), Error> {
    let (name, mut others) =
        (&shard.config.name, heard.values().filter_map(|report| report.state.as_ref()));
    let cluster = shard.cluster();
    let Some(state) = shard.state() else {
        // A node with this shard's name and a state is a member that is further on, or another cluster's.
        let Some(first) = others.find(|state| state.name != *name) else { return Ok(()) };
        let mut topology = first.topology.clone();
        others.for_each(|other| topology.merge(&other.topology));
        let settings =
            Some(shard.remote.settings(&first.name, &shard.addresses_of(&first.name)).await?);
        shard
            .change(Change::Join(Join { name: name.clone(), topology, settings, cluster }))
            .await?;
        tracing::info!(shard = name, "joined the other shards");
        return Ok(());
    };
    let mut topology = state.topology.clone();
    others.for_each(|other| topology.merge(&other.topology));
    if state.cluster != cluster {
        check_all_heard(name, cluster, &topology, heard)?;
        let rejoin = Join { name: name.clone(), topology, settings: None, cluster };
        shard.change(Change::Rejoin(rejoin)).await?;
        tracing::info!(shard = name, "rejoined the other shards");
        return Ok(());
    }
    topology.update_member(name, |member| {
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
        shard.change(Change::Learn(topology)).await?;
    }
    Ok(())
}

/// A restored shard may claim slots that have left it, and only their new owners know.
fn check_all_heard(
    name: &str,
    cluster: u64,
    topology: &Topology,
    heard: &BTreeMap<String, Report>,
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
