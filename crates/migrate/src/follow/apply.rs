//! Applies the source's stream to the target, in order, a batch at a time.

use std::collections::HashSet;
use std::io::{BufReader, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use anyhow::{Context, Result, bail};
use commands::{DATABASES, printable};
use resp::MAX_ARGUMENT_BYTES;

use super::position::Point;
use super::rewrite::{Loss, Meaning, rewrite};
use super::shared::Shared;
use super::spool::{Spool, SpoolReader};
use crate::client::{Allowance, Refused, Reply, Words, words};
use crate::write::size_of;

const BATCH_BYTES: usize = 512 << 10;
/// A transaction of the source is applied as one, unless it is larger than this.
const TRANSACTION_BYTES: usize = 32 << 20;
/// A longer command is read to its end, but not kept.
const MAX_COMMAND_BYTES: usize = 256 << 20;
const MAX_NAMED_PROBLEMS: usize = 1000;

/// One command of the source.
struct Step {
    commands: Vec<Words>,
    /// Why it cannot be carried, if that is known before it is tried.
    problem: Option<String>,
    /// Where the stream is after it.
    db: u32,
    offset: u64,
}

pub struct Applier<'a> {
    shared: &'a Shared,
    spool: Arc<Spool>,
    input: BufReader<SpoolReader>,
    /// Where the target is.
    point: Point,
    /// The database that the reader has selected.
    db: u32,
    named: HashSet<String>,
    /// Commands that the target lacks, which are not worth trying again.
    unknown: HashSet<Vec<u8>>,
}

impl<'a> Applier<'a> {
    pub fn new(shared: &'a Shared, spool: Arc<Spool>, point: Point) -> Self {
        let reader = SpoolReader { spool: spool.clone(), offset: point.offset };
        let (input, db) = (BufReader::with_capacity(BATCH_BYTES, reader), point.db);
        Self { shared, spool, input, point, db, named: HashSet::new(), unknown: HashSet::new() }
    }

    /// Returns once the spool is abandoned.
    pub fn run(mut self) -> Result<()> {
        while let Some(batch) = self.next_batch()? {
            self.apply(&batch)?;
        }
        Ok(())
    }

    /// Waits for one command, and takes those that have arrived behind it.
    fn next_batch(&mut self) -> Result<Option<Vec<Step>>> {
        let (mut batch, mut bytes, mut is_in_transaction) = (Vec::new(), 0, false);
        loop {
            let mut allowance = Allowance { limit: MAX_COMMAND_BYTES, used: 0 };
            let command = match Reply::read(&mut self.input, &mut allowance) {
                _ if self.spool.is_abandoned() => return Ok(None),
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
                command => command.map_err(Into::into).and_then(Reply::strings),
            };
            let command = command.context("the source's stream cannot be read")?;
            let (mut commands, mut problem) = (Vec::new(), None);
            if allowance.is_exceeded() || size_of(&command) > MAX_ARGUMENT_BYTES {
                let (what, limit) = (describe(self.db, &command), MAX_ARGUMENT_BYTES >> 20);
                problem = Some(format!("{what}: it is over {limit} MiB"));
            } else {
                let (meaning, loss) = rewrite(command, self.db, self.shared.counts_reads);
                problem = loss.map(|loss| self.explain(loss)).or(problem);
                match meaning {
                    Meaning::Commands(rewritten) => commands = rewritten,
                    Meaning::Select(db) => self.db = db,
                    Meaning::Begin | Meaning::End => is_in_transaction = meaning == Meaning::Begin,
                }
            }
            if let Some(command) = commands.first().filter(|it| self.unknown.contains(&it[0])) {
                problem =
                    Some(format!("{}: raftmq lacks that command", describe(self.db, command)));
                commands.clear();
            }
            let offset = self.input.get_ref().offset - self.input.buffer().len() as u64;
            batch.push(Step { commands, problem, db: self.db, offset });
            bytes += allowance.used;
            let is_complete = match is_in_transaction {
                true => bytes >= TRANSACTION_BYTES,
                false => bytes >= BATCH_BYTES || offset == self.spool.end(),
            };
            if is_complete {
                return Ok(Some(batch));
            }
        }
    }

    fn explain(&self, loss: Loss) -> String {
        match loss {
            Loss::FarDatabase => {
                format!("a write to db {}: raftmq has {DATABASES} databases", self.db)
            }
            Loss::RandomScript => "a script that calls math.random, which gives other numbers in \
                raftmq; set the source's lua-replicate-commands to yes"
                .into(),
        }
    }

    /// A batch that is refused is halved, until the command that is at fault stands alone.
    fn apply(&mut self, steps: &[Step]) -> Result<()> {
        let Err(refused) = self.commit(steps)? else { return Ok(()) };
        let [step] = steps else {
            let (first, second) = steps.split_at(steps.len() / 2);
            self.apply(first)?;
            return self.apply(second);
        };
        let Some(command) = step.commands.last() else { bail!(refused.0) };
        let why = if refused.is_unknown_command() {
            self.unknown.insert(command[0].clone());
            "raftmq lacks that command".into()
        } else if ["OOM ", "NOPERM "].iter().any(|code| refused.0.contains(code)) {
            // These can be mended, and the import then goes on from here.
            bail!(refused.0)
        } else {
            refused.0
        };
        let problem = Some(format!("{}: {why}", describe(step.db, command)));
        self.apply(&[Step { commands: Vec::new(), problem, ..*step }])
    }

    fn commit(&mut self, steps: &[Step]) -> Result<Result<(), Refused>> {
        let (mut commands, mut selected, mut point) = (Vec::new(), None, self.point.clone());
        for step in steps {
            if !step.commands.is_empty()
                && step.db < DATABASES.into()
                && selected.replace(step.db) != Some(step.db)
            {
                commands.push(words!["SELECT", step.db.to_string()]);
            }
            commands.extend_from_slice(&step.commands);
            if let Some(problem) = &step.problem {
                point.problems += 1;
                if self.named.len() < MAX_NAMED_PROBLEMS && self.named.insert(problem.clone()) {
                    self.shared.findings.say(&format!("Not carried: {problem}"));
                }
            }
            (point.db, point.offset) = (step.db, step.offset);
        }
        point.history = self.spool.history();
        let outcome = self.shared.commit(&commands, point.clone())?;
        if outcome.is_ok() {
            let writes = steps.iter().filter(|step| !step.commands.is_empty()).count();
            self.shared.writes.fetch_add(writes as u64, Ordering::Relaxed);
            self.point = point;
        }
        Ok(outcome)
    }
}

/// Only its name and its first argument, which is mostly its key. The rest may be private.
fn describe(db: u32, command: &[Vec<u8>]) -> String {
    let [name, key] = [0, 1].map(|at| command.get(at).map_or(&[][..], Vec::as_slice));
    format!("db {db} command {} {}", printable(&name.to_ascii_uppercase()), printable(key))
}
