//! `ACL`. A step makes a user from random rules, asks what it may do, and deletes it.

use crate::case::{Family, Step, words};
use crate::dice::Dice;

const RULES: &str = "on off nopass resetpass >a >b <a reset clearselectors allkeys resetkeys ~* \
    ~a* ~b %R~a* %W~a* %R~* %W~b %RW~[ab] allchannels resetchannels &a* &b &* +@all +@all -@all \
    +@read -@write +@slow -@slow +@list -@dangerous +@pubsub +@connection -@keyspace +@stream +get \
    -get +set -lmove +xgroup -xgroup +xgroup|create -xgroup|destroy +select|1 -select +client|id \
    (+@all (+@read (~* ~a*) %W~*) &b) (+set) +nonsense";

const COMMANDS: &[&str] = &[
    "GET a1",
    "GET b",
    "SET b v",
    "SET a1 v GET",
    "MSET a1 v c v",
    "EXISTS b c",
    "LMOVE a1 b LEFT LEFT",
    "BLPOP a1 b 0",
    "ZUNIONSTORE b 2 a1 c",
    "SORT a1 STORE b",
    "XGROUP CREATE b g $",
    "XGROUP DESTROY a1 g",
    "XREADGROUP GROUP g c STREAMS a1 b > >",
    "EVAL 1 2 a1 b",
    "PUBLISH a1 m",
    "SSUBSCRIBE b a1",
    "PSUBSCRIBE a*",
    "SELECT 1",
    "SELECT 2",
    "CLIENT ID",
    "FLUSHALL",
];

pub struct Users;

impl Family for Users {
    fn step(&mut self, dice: &mut Dice) -> Step {
        let rules: Vec<&str> = RULES.split(' ').collect();
        let mut lines = Vec::new();
        for _ in 0..3 {
            let chosen: Vec<_> = (0..dice.number(1..=5)).map(|_| dice.pick(&rules)).collect();
            lines.push(format!("ACL SETUSER u {}", chosen.join(" ")));
        }
        lines.extend((0..8).map(|_| format!("ACL DRYRUN u {}", dice.pick(COMMANDS))));
        lines.extend(["ACL GETUSER u", "ACL LIST", "ACL DELUSER u"].map(str::to_owned));
        Step { commands: lines.iter().map(|line| words(line)).collect(), ..Step::exact(Vec::new()) }
    }
}
