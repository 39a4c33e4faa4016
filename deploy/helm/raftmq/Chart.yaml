apiVersion: v2
name: raftmq
description: A message broker that speaks the Redis protocol and replicates with Raft
type: application
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
keywords: [queue, broker, redis, raft]
