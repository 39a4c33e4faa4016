//! `MQ.QUEUES` and `MQ.TRANSFERLEADER`, which give users on the client port what operators have on
//! the cluster port.

use cluster::QueueQuery;
use commands::queues::Order;
use commands::table::{Categories, Command, Flags};
use commands::{Args, Error};

use crate::connection::{Answered, Connection, Held};

const DEFAULT_COUNT: usize = 1000;
const MAX_COUNT: i64 = 100_000;
/// About what a queue with one group takes, as figures and in the reply.
const QUEUE_BYTES: usize = 1 << 10;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "mq.queues",
        arity: -1,
        flags: Flags::READ,
        extra_categories: Categories::STREAM.union(Categories::LIST),
        syntax: "[MATCH pattern] [SORT <IMPORTANCE | BACKLOG | AGE | LENGTH | NAME>] [COUNT count]",
        summary: "Shows the backlog and the age of each queue that the user may read, in all databases.",
        handler: local!(async queues),
        ..Command::DEFAULT
    },
    Command {
        name: "mq.transferleader",
        arity: -1,
        flags: Flags::OPERATOR,
        syntax: "[node]",
        summary: "Makes another node the leader, and returns its address.",
        handler: local!(async transfer_leader),
        ..Command::DEFAULT
    },
];

async fn queues(conn: &mut Connection, args: Args<'_>) -> Answered {
    let (query, node) = (parse_query(args)?, conn.shared.node.clone());
    node.catch_up().await?;
    let mut memory = Held::default();
    memory.grow_to(conn.account(), query.limit * QUEUE_BYTES).await;
    let found = node.admin().queues().query(query, conn.rights()?).await;
    found.map_err(failure)?.write(&mut conn.reply);
    Ok(())
}

fn parse_query(mut args: Args) -> commands::Result<QueueQuery> {
    let mut query =
        QueueQuery { pattern: b"*".into(), order: Order::default(), limit: DEFAULT_COUNT };
    while !args.is_empty() {
        if let Some(pattern) = args.option("MATCH") {
            query.pattern = pattern.to_vec();
        } else if let Some(order) = args.option("SORT") {
            let unknown =
                || Error::new(format!("ERR SORT takes one of {}", Order::NAMES.join(", ")));
            query.order = Order::parse(order).ok_or_else(unknown)?;
        } else {
            let count = args.option("COUNT").ok_or_else(Error::syntax)?;
            let count = resp::parse_integer(count).filter(|count| (1..=MAX_COUNT).contains(count));
            let out_of_range = || Error::new(format!("ERR COUNT must be from 1 to {MAX_COUNT}"));
            query.limit = count.ok_or_else(out_of_range)? as usize;
        }
    }
    Ok(query)
}

async fn transfer_leader(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    let successor = args.take_optional().map(String::from_utf8_lossy);
    args.finish()?;
    let operator = conn.shared.node.admin().cluster();
    let leader = operator.transfer_leader(successor.as_deref()).await;
    conn.reply.bulk(leader.map_err(failure)?);
    Ok(())
}

fn failure(error: cluster::Error) -> Error {
    Error::quoting("ERR {}", &[error.to_string().as_bytes()])
}
