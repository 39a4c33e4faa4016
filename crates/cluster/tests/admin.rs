//! The admin API from inside a node, without the command line.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use cluster::{Config, Node};
use futures::future::try_join_all;
use testkit::{Port, Scratch};

#[test]
fn any_node_lists_the_members_and_moves_the_leadership() {
    tokio::runtime::Runtime::new().unwrap().block_on(use_three_nodes());
    testkit::wait_until_engines_end();
}

async fn use_three_nodes() {
    let (scratch, ports) = (Scratch::new("admin"), [(); 3].map(|()| Port::reserve()));
    let peers = Vec::from_iter(ports.iter().map(|port| port.address().to_string()));
    let config = |(index, address): (usize, &String)| Config {
        data_dir: scratch.join(index.to_string()),
        listen: address.clone(),
        advertise: address.clone(),
        peers: peers.clone(),
        roster: None,
        trust: Default::default(),
        request_timeout: Duration::from_secs(60),
        script_timeout: Duration::from_secs(60),
        memory_bytes: 16 << 20,
        pool_bytes: 16 << 20,
        max_log_bytes: 16 << 20,
        hold_format: false,
    };
    let nodes = try_join_all(peers.iter().enumerate().map(config).map(Node::start)).await.unwrap();
    tokio::task::block_in_place(|| {
        let is_formed = |node: &Node| node.status().ready && node.status().voters == 3;
        testkit::wait_until("all are voters", || nodes.iter().all(is_formed));
    });

    let follower = (0..3).find(|it| nodes[*it].status().leader.as_ref() != Some(&peers[*it]));
    let (cluster, address) = follower.map(|it| (nodes[it].admin().cluster(), &peers[it])).unwrap();
    assert_eq!(&cluster.transfer_leader(Some(address)).await.unwrap(), address);
    // The transfer returns once the successor has won, and before every node has heard from it.
    tokio::task::block_in_place(|| {
        let knows = |node: &Node| node.status().leader.as_ref() == Some(address);
        testkit::wait_until("all know the new leader", || nodes.iter().all(knows));
    });
    let report = cluster.report().await.unwrap();
    assert_eq!(report.leader.as_ref(), Some(address));
    assert_eq!(report.nodes.iter().filter(|node| node.voter).count(), 3);
    for node in nodes {
        node.shutdown().await;
    }
}
