//! What the nodes' servers ask each other, so that a command covers the whole cluster.
//!
//! A question is a client's own command where there is one. The others have names that no command
//! has.

use bytes::Bytes;
use commands::connection::ConnectionCommand;
use commands::table::{self, Handler};
use resp::Requests;

use crate::clients::Order;
use crate::monitor::Traffic;
use crate::shared::Shared;

/// Asks where clients can reach a node.
pub(crate) const ADDRESS: &str = "node|address";
/// Asks for a node's recent commands.
pub(crate) const TRAFFIC: &str = "node|traffic";
/// Has a node catch up with the leader before it answers.
pub(crate) const CATCH_UP: &str = "node|catch-up";

/// This node's answer. A question that it does not know gets an empty one.
pub(crate) async fn respond(shared: &Shared, frame: &[u8]) -> Bytes {
    let words = Requests::new(frame).next().unwrap_or_default();
    match &words[..] {
        [name] if *name == ADDRESS.as_bytes() => crate::sentinel::introduce(shared),
        [name, cursors @ ..] if *name == TRAFFIC.as_bytes() => Traffic::report(shared, cursors),
        [name] if *name == CATCH_UP.as_bytes() => {
            shared.node.catch_up().await.ok();
            Bytes::new()
        }
        words => match table::lookup(words).map(|(command, args)| (command.handler, args)) {
            Ok((Handler::Connection(ConnectionCommand::SlowLog(what)), _)) => {
                shared.slow_log.report(what)
            }
            Ok((Handler::Connection(ConnectionCommand::ScriptKill), _)) => {
                Bytes::from(if shared.node.watchdog().kill() { "killed" } else { "" })
            }
            Ok((Handler::Connection(command), args)) => match Order::parse(command, args) {
                Ok(order) => order.carry_out(shared, None).await.into(),
                Err(_) => Bytes::new(),
            },
            _ => Bytes::new(),
        },
    }
}

/// Every node's answer, this one's first.
pub(crate) async fn ask_all(shared: &Shared, question: &Bytes) -> Vec<Bytes> {
    let mut answers = vec![respond(shared, question).await];
    answers.extend(shared.node.ask_others(question.clone()).await);
    answers
}
