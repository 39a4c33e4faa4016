//! `raftmq dev`: a cluster on loopback, each node a child process that can be killed by itself.

mod layout;
mod node;

use std::io::{self, Write};
use std::pin::pin;

use anyhow::{Result, bail};
use futures::future::{join_all, select_all, try_join_all};

use self::layout::Layout;
use self::node::Node;
use crate::cli::Dev;
use crate::{signals, variables};

pub async fn run(options: Dev) -> Result<()> {
    let stop = pin!(signals::stop_requested()?);
    let layout = Layout::claim(&options)?;
    let mut nodes: Vec<_> =
        layout.nodes.iter().map(|config| Node::spawn(config, &layout)).collect::<Result<_>>()?;
    let result = tokio::select! {
        result = supervise(&mut nodes, &options) => result,
        () = stop => Ok(()),
    };
    join_all(nodes.into_iter().map(Node::stop)).await;
    result
}

/// Returns only when the cluster fails to start, or no node is left.
async fn supervise(nodes: &mut Vec<Node<'_>>, options: &Dev) -> Result<()> {
    try_join_all(nodes.iter_mut().map(Node::ready)).await?;
    say(&welcome(nodes, options));
    loop {
        let (ending, index, _) =
            select_all(nodes.iter_mut().map(|node| Box::pin(node.ended()))).await;
        nodes.remove(index);
        if nodes.is_empty() {
            bail!("{ending}; no node is left");
        }
        say(&if nodes.len() > usize::from(options.nodes / 2) {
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
    let (first, last) = (options.port, options.port + options.nodes - 1);
    lines.push(format!(
        "\nTry:\n\n  redis-cli {auth}-p {first} XADD orders '*' item book\n  \
         redis-cli {auth}-p {last} XRANGE orders - +\n\nCtrl-C stops the cluster."
    ));
    lines.join("\n")
}

/// Ignores write errors, since the cluster is still useful when no one reads the output.
fn say(text: &str) {
    let _ = writeln!(io::stdout(), "{text}");
}
