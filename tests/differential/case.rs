//! A case: the commands that one seed stands for.

use std::fmt;

use testkit::{Protocol, Value};

use crate::dice::Dice;
use crate::notifications;
use crate::transactions::Transaction;

pub const STEPS: usize = 250;

pub type Command = Vec<String>;

/// Makes random steps for one family of commands.
pub trait Family {
    /// Steps may be invalid, but their outcome must not depend on how fast they run.
    fn step(&mut self, dice: &mut Dice) -> Step;
}

/// Commands that are shrunk and compared as one.
#[derive(Clone)]
pub struct Step {
    pub commands: Vec<Command>,
    /// Reduces their replies to what both servers must agree on.
    pub view: fn(&[Command], Vec<Value>) -> Vec<Value>,
}

/// A step as it is sent.
#[derive(Clone)]
pub struct Turn {
    step: Step,
    transaction: Option<Transaction>,
    /// Whether the replies so far are read before the next step is sent.
    pub ends_pipeline: bool,
}

impl Turn {
    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        let before = self.transaction.iter().flat_map(|it| &it.before);
        before.chain(&self.step.commands).chain(self.transaction.iter().flat_map(|it| &it.after))
    }

    pub fn view(&self, replies: Vec<Value>) -> Vec<Value> {
        match self.transaction {
            Some(_) => Transaction::view(&self.step, replies),
            None => (self.step.view)(&self.step.commands, replies),
        }
    }
}

impl Step {
    /// One command, whose replies must be identical.
    pub fn exact(command: Command) -> Self {
        Self { commands: vec![command], view: |_, replies| replies }
    }
}

/// Splits a line at single spaces, so that two in a row enclose an empty word.
pub fn words(line: &str) -> Command {
    line.split(' ').map(str::to_owned).collect()
}

#[derive(Clone)]
pub struct Case {
    pub protocol: Protocol,
    /// The value of `notify-keyspace-events`.
    pub events: &'static str,
    pub steps: Vec<Turn>,
}

impl Case {
    pub fn generate(seed: u64, mut families: Vec<(u32, Box<dyn Family>)>) -> Self {
        let mut dice = Dice::new(seed);
        let protocol = dice.pick(&[Protocol::Resp2, Protocol::Resp3]);
        let events = dice.pick(notifications::SETTINGS);
        let pipeline_length = dice.pick(&[2, 8, 40]);
        let steps = (0..STEPS).map(|_| {
            let index = dice.weighted(families.iter().map(|(weight, _)| *weight));
            let step = families[index].1.step(&mut dice);
            let transaction =
                dice.one_in(8).then(|| Transaction::around(&step, &mut dice)).flatten();
            Turn { step, transaction, ends_pipeline: dice.one_in(pipeline_length) }
        });
        Self { protocol, events, steps: steps.collect() }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "In {:?}, with a blank line after each pipeline:", self.protocol)?;
        writeln!(f, "  CONFIG SET notify-keyspace-events {:?}", self.events)?;
        for step in &self.steps {
            for command in step.commands() {
                let quoted = command.iter().map(|word| match word.escape_debug().to_string() {
                    plain if plain == *word && !plain.is_empty() && !plain.contains(' ') => plain,
                    escaped => format!("\"{escaped}\""),
                });
                writeln!(f, "  {}", quoted.collect::<Vec<_>>().join(" "))?;
            }
            if step.ends_pipeline {
                writeln!(f)?;
            }
        }
        Ok(())
    }
}

/// With all its lists in order, for replies whose order is not specified.
pub fn sorted(mut reply: Value) -> Value {
    match &mut reply {
        Value::Array(items) | Value::Set(items) => {
            *items = items.drain(..).map(sorted).collect();
            items.sort();
        }
        Value::Map(pairs) => pairs.sort(),
        _ => {}
    }
    reply
}
