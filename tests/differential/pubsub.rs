//! Pub/Sub. A step leaves no subscription behind, since the next may go to another node.

use crate::case::{Family, Step, words};
use crate::dice::Dice;

const NAMES: &[&str] = &["news", "n*", "", "новости"];

pub struct PubSub;

impl Family for PubSub {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let (prefix, name) = (dice.pick(&["", "P", "S"]), dice.pick(NAMES));
        let mut lines = vec![format!("{prefix}SUBSCRIBE {name}")];
        for _ in 0..dice.number(0..=3) {
            // No message reaches the subscription, which would make one reply more than commands.
            lines.push(match dice.number(0..=5) {
                0 => format!("{}PUBLISH elsewhere hello", dice.pick(&["", "S"])),
                1 => format!("PUBSUB {} {name} other", dice.pick(&["NUMSUB", "SHARDNUMSUB"])),
                2 => format!(
                    "PUBSUB {}{}",
                    dice.pick(&["CHANNELS", "SHARDCHANNELS", "NUMPAT"]),
                    dice.maybe(2, NAMES)
                ),
                3 => format!("PING{}", dice.maybe(2, NAMES)),
                4 => format!("{}UNSUBSCRIBE other", dice.pick(&["", "P", "S"])),
                _ => format!("{prefix}SUBSCRIBE {name}"),
            });
        }
        lines.push(format!("{prefix}UNSUBSCRIBE{}", dice.maybe(2, &[name])));
        Step { commands: lines.iter().map(|line| words(line)).collect(), ..Step::exact(Vec::new()) }
    }
}
