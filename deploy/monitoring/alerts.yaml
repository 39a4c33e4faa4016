# Prometheus rules for raftmq, which expect its scrape job's name to contain "raftmq".
# The thresholds for queues are starting points: set them by what your consumers should manage.
groups:
  - name: raftmq-cluster
    rules:
      - alert: RaftmqNodeDown
        expr: up{job=~".*raftmq.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: RaftmqNoLeader
        expr: raftmq_raft_has_leader == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is in touch with no leader, so it cannot serve its clients."
      - alert: RaftmqRequestsFailing
        expr: increase(raftmq_requests_failed_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The cluster did not answer clients of {{ $labels.instance }} in time."
      - alert: RaftmqMemberOutOfTouch
        expr: min by (job, namespace, peer) (raftmq_raft_peer_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The leader cannot reach {{ $labels.peer }}, so the cluster can bear one failure fewer."
      - alert: RaftmqMemberLagging
        expr: max by (job, namespace, peer) (raftmq_raft_peer_lag and raftmq_raft_peer_up == 1) > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.peer }} is {{ $value }} entries behind the leader."
      - alert: RaftmqFrequentElections
        expr: increase(raftmq_raft_elections_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps seeing new leaders. Check the network and the disks."
      - alert: RaftmqClockSkew
        expr: max by (job, namespace, member) (abs(raftmq_clock_skew_seconds)) > 2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.member }} is {{ $value | humanizeDuration }} off the cluster's time."
      - alert: RaftmqUndeliveredElementsDropped
        expr: max by (job, namespace) (increase(raftmq_undelivered_elements_total{outcome="dropped"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Popped elements reached no client, and their keys had changed too much to take them back."
      - alert: RaftmqSlowFsync
        expr: histogram_quantile(0.99, rate(raftmq_fsync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One fsync in a hundred takes {{ $value | humanizeDuration }} on {{ $labels.instance }}."
      - alert: RaftmqSlowCommits
        expr: histogram_quantile(0.99, rate(raftmq_raft_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One batch in a hundred takes {{ $value | humanizeDuration }} to commit."
      - alert: RaftmqDiskFilling
        expr: >-
          (raftmq_disk_free_bytes - raftmq_disk_reserve_bytes)
          / (raftmq_disk_size_bytes - raftmq_disk_reserve_bytes) < 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its usable disk left."
      - alert: RaftmqDiskFull
        expr: raftmq_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is nearly full, so the cluster refuses to add data."
      - alert: RaftmqDamageFound
        expr: raftmq_damage_found == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has damaged data, and cannot heal until the others are a majority without it."
      - alert: RaftmqInconsistentRecord
        expr: increase(raftmq_inconsistencies_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Commands or timers on {{ $labels.instance }} fail on an inconsistent record. Its log names the key."
      - alert: RaftmqTooManyClients
        expr: raftmq_clients / raftmq_clients_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is close to --max-clients."

  - name: raftmq-shards
    rules:
      - alert: RaftmqShardUnreachable
        expr: max by (job, namespace, shard, peer) (raftmq_shard_peer_nodes_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No node of {{ $labels.shard }} can reach {{ $labels.peer }}, so published messages and settings do not arrive there."
      - alert: RaftmqSlotsMissing
        expr: max by (job, namespace, shard) (raftmq_shard_slots_missing) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.shard }} was restored without {{ $value }} of its slots, and refuses their commands."
      - alert: RaftmqMoveFailed
        expr: max by (job, namespace, shard) (raftmq_shard_move_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.shard }} has given up a move of slots. raftmq shards status has the cause."

  # Every node reports the queues, and one that is cut off reports old figures. So these rules go by
  # the leader's, and drop its name so that an election does not reset them.
  - name: raftmq-queues
    rules:
      - alert: RaftmqGroupHasNoReader
        expr: >-
          max by (job, namespace, db, queue, group)
          ((raftmq_group_lag > 0 and raftmq_group_live_consumers == 0 and raftmq_group_paused == 0
            unless raftmq_group_oldest_waiting_seconds < 60) and on (job, instance) raftmq_raft_is_leader == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Nobody reads {{ $labels.queue }} for group {{ $labels.group }}, and {{ $value }} entries wait."
      - alert: RaftmqGroupWaitingTooLong
        expr: >-
          max by (job, namespace, db, queue, group)
          (raftmq_group_oldest_waiting_seconds and on (job, instance) raftmq_raft_is_leader == 1) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An entry of {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for group {{ $labels.group }}."
      - alert: RaftmqListWaitingTooLong
        expr: >-
          max by (job, namespace, db, queue)
          (raftmq_queue_oldest_waiting_seconds and on (job, instance) raftmq_raft_is_leader == 1) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "An element of {{ $labels.queue }} has waited {{ $value | humanizeDuration }}."
      - alert: RaftmqGroupLagging
        expr: >-
          max by (job, namespace, db, queue, group)
          (raftmq_group_lag and on (job, instance) raftmq_raft_is_leader == 1) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has {{ $value }} entries of {{ $labels.queue }} yet to read."
      - alert: RaftmqPendingTooLong
        expr: >-
          max by (job, namespace, db, queue, group)
          (raftmq_group_oldest_pending_seconds and on (job, instance) raftmq_raft_is_leader == 1) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has held an entry of {{ $labels.queue }} for {{ $value | humanizeDuration }}."
      - alert: RaftmqMessageKeepsFailing
        expr: >-
          max by (job, namespace, db, queue, group)
          (raftmq_group_first_pending_deliveries and on (job, instance) raftmq_raft_is_leader == 1) >= 25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has been given one entry of {{ $labels.queue }} {{ $value }} times."
      - alert: RaftmqDeadLetters
        expr: >-
          max by (job, namespace, db, queue, group)
          (increase(raftmq_group_dead_letters_total[15m]) and on (job, instance) raftmq_raft_is_leader == 1) > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} has given up on entries of {{ $labels.queue }}."
      - alert: RaftmqDeadLettersStuck
        expr: >-
          max by (job, namespace, db, queue, group)
          (raftmq_group_stuck and on (job, instance) raftmq_raft_is_leader == 1) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The DEADLETTER key of group {{ $labels.group }} on {{ $labels.queue }} cannot take {{ $value }} entries."
      - alert: RaftmqScheduleOverdue
        expr: >-
          max by (job, namespace, db, queue)
          (raftmq_queue_overdue_seconds and on (job, instance) raftmq_raft_is_leader == 1) > 10
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Scheduled messages of {{ $labels.queue }} are {{ $value | humanizeDuration }} late."
      - alert: RaftmqListBacklog
        expr: >-
          max by (job, namespace, db, queue)
          (raftmq_queue_length{type="list"} and on (job, instance) raftmq_raft_is_leader == 1) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} holds {{ $value }} elements."
      - alert: RaftmqQueuesNotWatched
        expr: max by (job, namespace) (raftmq_backlogs_omitted + raftmq_groups_omitted) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} backlogs and groups are past --max-queue-metrics, so no alert covers them."
