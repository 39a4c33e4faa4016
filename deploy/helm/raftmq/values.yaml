# 3 pods survive the loss of one, and 5 of two. Changing this is all that a resize takes.
replicaCount: 3
# How many shards of that many pods, for clients of Redis Cluster. With 0 it is a plain cluster.
# Empty a shard with `raftmq shards remove` before you lower this.
shards: 0

nameOverride: ""
fullnameOverride: ""

image:
  repository: raftmq
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# What is not given here is generated at the install, and kept by every upgrade.
auth:
  # What clients give to AUTH. Quote it, or YAML takes 012345 for the number 5349.
  password: ""
  # A Secret that holds the password instead, and its key there.
  existingSecret: ""
  existingSecretPasswordKey: password
  # A Secret that holds what the nodes give to each other, and its key there.
  existingClusterSecret: ""
  existingClusterSecretKey: cluster-secret

tls:
  # A Secret with tls.crt and tls.key. With one, the client port speaks only TLS.
  clientSecret: ""
  # A Secret with ca.crt. With one, a client must show a certificate from that authority.
  clientAuthoritySecret: ""
  # A Secret with tls.crt, tls.key and ca.crt, for mutual TLS between the nodes.
  clusterSecret: ""

persistence:
  size: 20Gi
  # The default storage class, if empty.
  storageClass: ""

# RocksDB's cache, indexes and write buffers, which is `--memory`.
memoryMiB: 192
# The memory that all clients share for large requests and replies (`--client-buffers`).
clientBuffersMiB: 256
# Unless either is set here, the memory request is memoryMiB + 320 MiB. The limit is the two values
# above, 352 MiB for the node's own work, and 224 MiB for connections and the kernel's buffers.
resources:
  requests:
    cpu: 250m

# plain or json.
logFormat: plain
# Any other flag, as its variable: [{name: RAFTMQ_REQUEST_TIMEOUT, value: 10s}]
extraEnv: []

service:
  type: ClusterIP
  port: 6379
  annotations: {}
# Opens port 26379 as a sentinel, for Sentinel clients inside Kubernetes.
sentinel:
  enabled: false
# Serves the console on port 8379, behind a Service of its own.
console:
  enabled: false
  serviceType: ClusterIP
clusterDomain: cluster.local
# "[::]" where pods have only IPv6 addresses.
listenHost: 0.0.0.0

# With `required`, no two pods share a machine, and a pod waits if none is free.
podAntiAffinity: preferred
# With `DoNotSchedule`, a pod likewise waits rather than leave the zones uneven.
zoneSpread: ScheduleAnyway
nodeAffinity: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}
podLabels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]

# A stopping pod may wait 40 s for the others, and then needs 3 s and the request timeout.
terminationGracePeriodSeconds: 60

podDisruptionBudget:
  enabled: true

# Opens the cluster port only to the cluster's own pods.
networkPolicy:
  enabled: false
  # Who may reach the client and sentinel ports, the HTTP port and the console, as NetworkPolicy
  # peers. Anyone, if empty.
  clientsFrom: []
  metricsFrom: []
  consoleFrom: []

# Needs the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
