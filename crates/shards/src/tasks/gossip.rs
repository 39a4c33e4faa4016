//! Every node asks every other how it is. A shard's leader also stores what is new in the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use cluster::Error;
use commands::shard::{Change, Join};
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
    let Some(state) = shard.state() else {
        // A node with this shard's name and a state is a member that is further on, or another cluster's.
        let Some(first) = others.find(|state| state.name != *name) else { return Ok(()) };
        let mut topology = first.topology.clone();
        others.for_each(|other| topology.merge(&other.topology));
        let settings =
            Some(shard.remote.settings(&first.name, &shard.addresses_of(&first.name)).await?);
        shard.change(Change::Join(Join { name: name.clone(), topology, settings })).await?;
        tracing::info!(shard = name, "joined the other shards");
        return Ok(());
    };
    let mut topology = state.topology.clone();
    others.for_each(|other| topology.merge(&other.topology));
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
    });
    if topology != state.topology {
        shard.change(Change::Learn(topology)).await?;
    }
    Ok(())
}
