//! Starts nodes that serve `/metrics`, and reads that page.

use std::collections::BTreeMap;

use testkit::{Cluster, Port, http_get, wait_for};

use crate::support::BINARY;

pub fn watched(size: usize, flags: &[&str]) -> (Cluster, Vec<Port>) {
    let mut cluster = Cluster::new(BINARY, size);
    let ports: Vec<_> = (0..size).map(|_| Port::reserve()).collect();
    for (node, port) in cluster.nodes.iter_mut().zip(&ports) {
        node.flags.push(format!("--http-listen={}", port.address()));
        node.flags.extend(flags.iter().map(ToString::to_string));
    }
    cluster.start_all();
    (cluster, ports)
}

/// Each series, as it is written less the prefix `raftmq_`, with its value.
#[track_caller]
pub fn scrape(port: &Port) -> BTreeMap<String, f64> {
    let reply = http_get(port.address(), "/metrics").unwrap();
    assert_eq!(reply.status, 200, "{}", reply.body);
    let mut all = BTreeMap::new();
    for line in reply.body.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.strip_prefix("raftmq_").unwrap().rsplit_once(' ').unwrap();
        assert!(all.insert(series.to_owned(), value.parse().unwrap()).is_none(), "{line} twice");
    }
    all
}

pub fn scrape_when(port: &Port, series: &str, value: f64) -> BTreeMap<String, f64> {
    wait_for(series, || Some(scrape(port)).filter(|all| all.get(series) == Some(&value)))
}
