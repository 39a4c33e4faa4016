# Three nodes on one machine, for clients on its ports 6379, 6380 and 6381.
#
#   export RAFTMQ_PASSWORD=… RAFTMQ_CLUSTER_SECRET=…
#   docker compose -f deploy/compose.yaml up --wait

name: raftmq

x-node: &node
  image: raftmq:0.2.0
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  mem_limit: 1g
  healthcheck:
    test: [CMD, raftmq, status]
    interval: 5s
    timeout: 10s
    start_period: 30s

x-environment: &environment
  RAFTMQ_PEERS: mq1:7379,mq2:7379,mq3:7379
  RAFTMQ_CLUSTER_LISTEN: 0.0.0.0:7379
  RAFTMQ_PASSWORD: ${RAFTMQ_PASSWORD:?set it to what clients must give to AUTH}
  RAFTMQ_CLUSTER_SECRET: ${RAFTMQ_CLUSTER_SECRET:?set it to what the nodes give to each other}

services:
  mq1:
    <<: *node
    # The others use the image that this one builds.
    build: ..
    environment:
      <<: *environment
      RAFTMQ_ADVERTISE: mq1:7379
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["mq1:/data"]
  mq2:
    <<: *node
    environment:
      <<: *environment
      RAFTMQ_ADVERTISE: mq2:7379
    ports: ["127.0.0.1:6380:6379"]
    volumes: ["mq2:/data"]
  mq3:
    <<: *node
    environment:
      <<: *environment
      RAFTMQ_ADVERTISE: mq3:7379
    ports: ["127.0.0.1:6381:6379"]
    volumes: ["mq3:/data"]

volumes:
  mq1:
  mq2:
  mq3:
