//! The commands of Redis 8.8 that raftmq does not have. ACL rules may name them, so that a user can
//! be copied from Redis.

/// In lower case and in order. A subcommand's name has both words, as in `cluster|info`.
pub fn missing_commands() -> impl Iterator<Item = &'static str> {
    include_str!("missing.txt").split_ascii_whitespace()
}
