//! What each subcommand's `--help` ends with.

pub const DEV: &str = "\
Examples:
  Three nodes, on ports 6379 to 6381:
    raftmq dev

  One node, beside a Redis that has the usual port:
    raftmq dev --nodes 1 --port 6400

  Three shards of three nodes, on ports 6379 to 6387:
    raftmq dev --shards 3";

pub const SHARDS: &str = "\
Examples:
  Once the nodes of all shards run with --shard and --shard-seeds:
    raftmq shards init --peers a1:7379 --cluster-secret-file /etc/raftmq/secret

  The shards of `raftmq dev --shards 3`:
    raftmq shards status

  Give a new shard its share of the slots:
    raftmq shards add shard-4
    raftmq shards balance

  Empty a shard, so that it can be stopped:
    raftmq shards remove shard-4

  Move some slots:
    raftmq shards move --slots 0-99,4096 --to shard-2";

pub const SERVE: &str = "\
Examples:
  A broker of one node, for clients on this machine:
    raftmq serve --data-dir data

  Node mq1 of three:
    raftmq serve --data-dir /var/lib/raftmq \\
      --listen 0.0.0.0:6379 --password-file /etc/raftmq/password \\
      --cluster-listen 0.0.0.0:7379 --cluster-secret-file /etc/raftmq/secret \\
      --advertise mq1:7379 --peers mq1:7379,mq2:7379,mq3:7379";

pub const STATUS: &str = "\
Examples:
  The cluster of `raftmq dev`:
    raftmq status

  Another, for a program to read:
    raftmq status --json --peers mq1:7379,mq2:7379 --cluster-secret-file /etc/raftmq/secret";

pub const QUEUES: &str = "\
Examples:
  The queues of `raftmq dev`:
    raftmq queues

  Watch a backlog drain:
    raftmq queues --watch --peers mq1:7379,mq2:7379 --cluster-secret-file /etc/raftmq/secret

  The oldest of one service's queues, as an ordinary user on the client port:
    raftmq queues 'orders:*' --sort age --url redis://ada@mq1:6379 --password-file password";

pub const MEMBER: &str = "\
Examples:
  Take out a node that is no longer wanted:
    raftmq member remove mq5:7379 --peers mq1:7379 --cluster-secret-file /etc/raftmq/secret";

pub const TRANSFER_LEADER: &str = "\
Examples:
  To whichever voter is furthest on:
    raftmq transfer-leader

  To mq2:
    raftmq transfer-leader mq2:7379 --peers mq1:7379 --cluster-secret-file /etc/raftmq/secret";

pub const RECOVER: &str = "\
Examples:
  On the surviving node that has the highest LOG in `raftmq status`, once it is stopped:
    raftmq recover --data-dir /var/lib/raftmq --cluster-secret-file /etc/raftmq/secret";

pub const BACKUP: &str = "\
Examples:
  To a file:
    raftmq backup orders.raftmq --peers mq1:7379,mq2:7379 --cluster-secret-file /etc/raftmq/secret

  To another machine:
    raftmq backup - | ssh vault 'cat > orders.raftmq'";

pub const RESTORE: &str = "\
Examples:
  On one node only. The others start empty, and copy from it:
    raftmq restore orders.raftmq --data-dir /var/lib/raftmq

  See that a backup is whole:
    raftmq restore --check orders.raftmq";

pub const IMPORT: &str = "\
Examples:
  Will the application work on raftmq?
    raftmq import --check redis://old-redis:6379

  Every database, into `raftmq dev`, keeping up until Ctrl-C:
    raftmq import --follow redis://old-redis:6379

  One service's keys, from a dump file:
    raftmq import dump.rdb redis://mq1:6379 --match 'bull:mail:*'

  With passwords, and TLS to the source:
    raftmq import rediss://reader@old-redis:6380 redis://mq1:6379 \\
      --source-password-file old-password --source-ca-file ca.pem \\
      --target-password-file /etc/raftmq/password

  Database 20 into database 2, in place of any keys of the same names:
    raftmq import redis://old-redis/20 redis://127.0.0.1/2 --overwrite";

pub const EXPORT: &str = "\
Examples:
  Back to the Redis that the data came from, in place of what that has:
    raftmq export redis://mq1:6379 redis://old-redis:6379 --overwrite --prune

  To a dump file:
    raftmq export redis://mq1:6379 dump.rdb --source-password-file /etc/raftmq/password";

pub const COMPLETIONS: &str = "\
Examples:
  For bash, zsh and fish:
    raftmq completions bash > ~/.local/share/bash-completion/completions/raftmq
    raftmq completions zsh > ~/.zfunc/_raftmq
    raftmq completions fish > ~/.config/fish/completions/raftmq.fish";
