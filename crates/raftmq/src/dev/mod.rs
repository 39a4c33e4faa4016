//! `raftmq dev`: a cluster on loopback, each node a child process that can be killed by itself.

mod layout;
mod node;

use std::io::{self, Write};
use std::pin::pin;

use anyhow::{Result, bail};
use cluster::Operator;
use futures::future::{join_all, select_all, try_join_all};
use shards::Shards;

use self::layout::Layout;
use self::node::Node;
use crate::cli::Dev;
use crate::secret::ClusterSecret;
use crate::{signals, variables};

pub async fn run(options: Dev) -> Result<()> {
    let stop = pin!(signals::stop_requested()?);
    let layout = Layout::claim(&options)?;
    let mut nodes: Vec<_> =
        layout.nodes.iter().map(|config| Node::spawn(config, &layout)).collect::<Result<_>>()?;
    let result = tokio::select! {
        result = supervise(&mut nodes, &layout, &options) => result,
        () = stop => Ok(()),
    };
    join_all(nodes.into_iter().map(Node::stop)).await;
    result
}

/// Returns only when the cluster fails to start, or no node is left.
async fn supervise(nodes: &mut Vec<Node<'_>>, layout: &Layout, options: &Dev) -> Result<()> {
    try_join_all(nodes.iter_mut().map(Node::ready)).await?;
    if options.shards.is_some() {
        let operator = Operator::new(
            layout.addresses(|_| true),
            variables::parse_alone::<ClusterSecret>()?.read()?,
        )?;
        Shards::new(operator).init().await?;
    }
    say(&welcome(nodes, options));
    loop {
        let (ending, index, _) =
            select_all(nodes.iter_mut().map(|node| Box::pin(node.ended()))).await;
        let shard = &nodes.remove(index).config.shard;
        if nodes.is_empty() {
            bail!("{ending}; no node is left");
        }
        let peers = nodes.iter().filter(|node| node.config.shard == *shard);
        say(&if peers.count() > usize::from(options.nodes / 2) {
            format!("{ending}. The others carry on.")
        } else {
            format!("{ending}. Without a majority, commands fail until you restart the cluster.")
        });
    }
}

fn welcome(nodes: &[Node], options: &Dev) -> String {
    let mut lines =
        vec![format!("raftmq is ready. Data and logs are in {:?}.\n", options.data_dir)];
    lines.extend(nodes.iter().map(|node| format!("  {node}")));
    let has_password =
        ["RAFTMQ_PASSWORD", "RAFTMQ_PASSWORD_FILE"].map(variables::value_of) != [None, None];
    let auth = if has_password { "--askpass " } else { "" };
    let tls = variables::value_of("RAFTMQ_TLS_CERT_FILE").map_or("", |_| "--tls --cacert ca.crt ");
    let flags = format!("{tls}{auth}{}", options.shards.map_or("", |_| "-c "));
    let (first, last) = (options.port, usize::from(options.port) + nodes.len() - 1);
    lines.push(format!(
        "\nTry:\n\n  redis-cli {flags}-p {first} XADD orders '*' item book\n  \
         redis-cli {flags}-p {last} XRANGE orders - +\n\nCtrl-C stops the cluster."
    ));
    lines.join("\n")
}

/// Ignores write errors, since the cluster is still useful when no one reads the output.
fn say(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}
