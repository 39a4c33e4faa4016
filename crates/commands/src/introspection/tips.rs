//! The tips of `COMMAND INFO` by which a client spreads a command over shards, and joins the replies.

/// Where a command goes, how its replies are joined, and the commands.
const POLICIES: &[(&str, Option<&str>, &[&str])] = &[
    (
        "all_nodes",
        Some("all_succeeded"),
        &[
            "acl|deluser",
            "acl|setuser",
            "client|setinfo",
            "client|setname",
            "config|resetstat",
            "config|set",
            "script|flush",
            "script|load",
            "slowlog|reset",
        ],
    ),
    ("all_nodes", Some("agg_sum"), &["latency|reset", "slowlog|len"]),
    ("all_nodes", Some("special"), &["latency|histogram", "latency|history", "latency|latest"]),
    ("all_nodes", None, &["slowlog|get"]),
    (
        "all_shards",
        Some("all_succeeded"),
        &[
            "flushall",
            "flushdb",
            "function|delete",
            "function|flush",
            "function|load",
            "function|restore",
            "ping",
        ],
    ),
    ("all_shards", Some("agg_logical_and"), &["script|exists"]),
    ("all_shards", Some("agg_min"), &["wait", "waitaof"]),
    ("all_shards", Some("agg_sum"), &["dbsize"]),
    ("all_shards", Some("one_succeeded"), &["function|kill", "script|kill"]),
    ("all_shards", Some("special"), &["function|stats", "info", "randomkey"]),
    ("all_shards", None, &["keys"]),
    ("multi_shard", Some("all_succeeded"), &["mset", "msetex"]),
    ("multi_shard", Some("agg_sum"), &["del", "exists", "touch", "unlink"]),
    ("multi_shard", None, &["mget"]),
    ("special", Some("special"), &["scan"]),
];

pub(super) fn tips(command: &str) -> Vec<String> {
    let Some((request, response, _)) = POLICIES.iter().find(|(.., names)| names.contains(&command))
    else {
        return Vec::new();
    };
    let response = response.map(|policy| format!("response_policy:{policy}"));
    [format!("request_policy:{request}")].into_iter().chain(response).collect()
}
