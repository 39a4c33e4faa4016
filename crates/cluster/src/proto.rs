//! The messages and services of `proto/cluster.proto`.

include!(concat!(env!("OUT_DIR"), "/raftmq.cluster.rs"));
