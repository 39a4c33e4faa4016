//! Puts the other families' steps inside transactions.

use testkit::Value;

use crate::case::{Command, Step, words};
use crate::dice::Dice;
use crate::keys::KEYS;

/// The commands that stand around a step's own.
#[derive(Clone)]
pub struct Transaction {
    /// Any watch, what may break it, and `MULTI`.
    pub before: Vec<Command>,
    /// Up to `EXEC` or `DISCARD`.
    pub after: Vec<Command>,
}

impl Transaction {
    pub fn around(step: &Step, dice: &mut Dice) -> Option<Self> {
        // The harness repeats SELECT on the other nodes, and a subscription must end in its step.
        let names = step.commands.iter().flat_map(|command| command.first());
        if names.into_iter().any(|name| name == "SELECT" || name.ends_with("SUBSCRIBE")) {
            return None;
        }
        let (key, other) = (dice.pick(KEYS), dice.pick(KEYS));
        let mut before = Vec::new();
        if dice.one_in(2) {
            before.push(format!("WATCH {key}"));
            before.push(match dice.number(0..=6) {
                0 => format!("RPUSH {other} x"),
                1 => format!("LPOP {other}"),
                2 => format!("ZADD {other} 1 x"),
                3 => format!("RENAME {other} {}", dice.pick(KEYS)),
                4 => format!("PERSIST {other}"),
                5 => format!("PEXPIREAT {other} 9000000000000"),
                _ => dice.favour(&["UNWATCH", "SWAPDB 0 1", "FLUSHDB"]).to_owned(),
            });
        }
        before.push("MULTI".to_owned());
        let extra = [
            "PING",
            "ECHO a",
            "UNWATCH",
            "MULTI",
            "WATCH k",
            "DBSIZE",
            "LLEN",
            "NOSUCH",
            "BLPOP none 0",
            "BLMOVE none none LEFT LEFT 0",
        ];
        let mut after: Vec<String> =
            (0..dice.number(0..=2)).map(|_| dice.pick(&extra).to_owned()).collect();
        after.push(if dice.one_in(10) { "DISCARD" } else { "EXEC" }.to_owned());
        let commands = |lines: Vec<String>| lines.iter().map(|line| words(line)).collect();
        Some(Self { before: commands(before), after: commands(after) })
    }

    /// Lets the step's own view reduce its replies, which are the first in that to `EXEC`.
    pub fn view(step: &Step, mut replies: Vec<Value>) -> Vec<Value> {
        if let Some(Value::Array(executed)) = replies.last_mut() {
            let own: Vec<Value> =
                executed.drain(..step.commands.len().min(executed.len())).collect();
            replies.extend((step.view)(&step.commands, own));
        }
        replies
    }
}
