//! Writes keys to a server, so that each appears whole or not at all.
//!
//! Small keys are written many at a time, in one transaction. Any other is built under a scratch
//! name, and that transaction renames it.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};

use super::Fence;
use super::claim::{Claim, PREFIX};
use super::commands::{VARIADIC, check_size, commands, size_of};
use crate::client::{Connection, Discarded, Refused, Reply, Words, words};
use crate::findings::Findings;
use crate::part::{Expiry, Part, Sink};
use crate::rules::Rules;

/// Commands are sent, and their replies checked, once there are this many bytes of them.
const PIPELINE_BYTES: usize = 1 << 20;
const JOINED_BYTES: usize = 32 << 10;
const SMALL_KEY_BYTES: usize = 32 << 10;
/// Keys are put in place once there are this many, or once they take this much. That keeps each
/// transaction short, and limits the work that an interruption wastes.
const UNPUBLISHED_KEYS: usize = 1000;
const UNPUBLISHED_BYTES: usize = 1 << 20;

/// What all the writers to one database share.
#[derive(Clone, Copy)]
pub struct Placing<'a> {
    pub claim: &'a Claim,
    pub overwrite: bool,
    /// The target's.
    pub rules: &'a Rules,
    pub findings: &'a Findings,
}

pub struct Writer<'a> {
    pub connection: Connection,
    placing: Placing<'a>,
    drafts: Vec<Draft>,
    /// The size of all the drafts.
    bytes: usize,
    fence: Option<&'a Fence>,
    /// Commands on scratch keys that are ready to be sent, and the index of each one's draft.
    pipeline: Vec<Words>,
    owners: Vec<usize>,
    pipeline_bytes: usize,
}

/// A key that is not in place yet.
struct Draft {
    /// The source's database.
    db: u32,
    key: Vec<u8>,
    scratch: Option<Vec<u8>>,
    /// Commands that are not sent yet. The last may take more arguments.
    unsent: Vec<Words>,
    unsent_bytes: usize,
    /// Commands that need the key under its own name.
    settings: Vec<Words>,
    outcome: Result<Expiry, Refused>,
}

impl<'a> Writer<'a> {
    pub fn new(connection: Connection, placing: Placing<'a>, fence: Option<&'a Fence>) -> Self {
        let (drafts, pipeline, owners) = Default::default();
        Self { connection, placing, drafts, bytes: 0, fence, pipeline, owners, pipeline_bytes: 0 }
    }

    /// Puts in place all the keys that have ended.
    pub fn publish(&mut self) -> Result<()> {
        self.settle()?;
        let (drafts, Placing { claim, overwrite, findings, .. }) =
            (std::mem::take(&mut self.drafts), self.placing);
        self.bytes = 0;
        if drafts.is_empty() {
            return Ok(());
        }
        let scratch_names = drafts.iter().filter_map(|draft| draft.scratch.clone());
        let discard = [words!["DEL"], scratch_names.collect()].concat();
        let mut ready = Vec::new();
        for draft in drafts {
            match draft.outcome {
                Err(refused) => findings.note_failure(draft.db, &draft.key, refused),
                Ok(Expiry::Gone) => {}
                Ok(_) => ready.push(draft),
            }
        }
        let guarded = ready.iter().filter(|_| !overwrite).map(|draft| draft.key.clone());
        // For each key, how many of the transaction's commands are its own.
        let mut shares = Vec::new();
        let replies = claim.transact(
            &mut self.connection,
            self.fence,
            &guarded.collect::<Words>(),
            |exists| {
                let mut steps = Vec::new();
                shares.clear();
                for (index, draft) in ready.iter().enumerate() {
                    let before = steps.len();
                    if exists.get(index) != Some(&true) {
                        draft.put_in_place(overwrite, &mut steps);
                    }
                    shares.push(steps.len() - before);
                }
                steps.extend((discard.len() > 1).then(|| discard.clone()));
                steps
            },
        );
        // If another import has taken over, its cleanup may be over, so the scratch keys go here.
        let mut replies = replies.inspect_err(|_| _ = self.connection.call(&discard))?.into_iter();
        for (draft, share) in ready.iter().zip(shares) {
            let errors = replies.by_ref().take(share).filter_map(refusal);
            match errors.reduce(|first, _| first) {
                None if share == 0 => _ = findings.kept.fetch_add(1, Relaxed),
                None => _ = findings.copied.fetch_add(1, Relaxed),
                Some(refused) => findings.note_failure(draft.db, &draft.key, refused),
            }
        }
        Ok(())
    }

    /// Moves what the last draft has gathered to the pipeline, under a scratch name.
    fn spill(&mut self) {
        let index = self.drafts.len() - 1;
        let draft = &mut self.drafts[index];
        if draft.scratch.is_none() {
            let scratch = draft.scratch.insert(self.placing.claim.scratch_name());
            // Only a stream's commands have their key elsewhere, and it starts with a scratch name.
            draft.unsent.iter_mut().for_each(|command| command[1].clone_from(scratch));
        }
        self.pipeline.append(&mut draft.unsent);
        self.owners.resize(self.pipeline.len(), index);
        self.pipeline_bytes += std::mem::take(&mut draft.unsent_bytes);
    }

    fn settle(&mut self) -> Result<()> {
        let (commands, target) = (std::mem::take(&mut self.pipeline), &mut self.connection);
        self.pipeline_bytes = 0;
        let failures: Vec<Option<Refused>> = match self.fence.filter(|_| !commands.is_empty()) {
            Some(fence) => {
                let replies = fence.transact(target, &commands, false)?.map_err(Discarded)?;
                replies.items()?.into_iter().map(refusal).collect()
            }
            None => {
                commands.iter().for_each(|command| target.send(command));
                let replies = commands.iter().map(|_| Ok(Refused::catch(target.receive())?.err()));
                replies.collect::<Result<_>>()?
            }
        };
        for (index, failure) in self.owners.drain(..).zip(failures) {
            if let Some(refused) = failure {
                self.drafts[index].fail(refused);
            }
        }
        Ok(())
    }
}

fn refusal(reply: Reply) -> Option<Refused> {
    reply.into_error().map(|error| Refused(format!("the target says: {error}")))
}

impl Sink for Writer<'_> {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()> {
        self.drafts.push(Draft {
            db,
            key: key.to_vec(),
            scratch: None,
            unsent: Vec::new(),
            unsent_bytes: 0,
            settings: Vec::new(),
            outcome: Ok(Expiry::Gone),
        });
        Ok(())
    }

    fn add(&mut self, part: Part) -> Result<()> {
        let Some(draft) = self.drafts.last_mut() else { bail!("a part came before its key") };
        draft.outcome.clone()?;
        let is_large = check_size(&part)? > PIPELINE_BYTES;
        if draft.key.starts_with(PREFIX.as_bytes()) {
            bail!(Refused("the import needs names that begin so for itself".into()));
        }
        // Quotas and policies would act on a list or a stream that was built under its own name.
        if matches!(part, Part::Element { .. } | Part::Stream) && draft.scratch.is_none() {
            draft.scratch = Some(self.placing.claim.scratch_name());
        }
        // A transaction may not be much larger than the largest item.
        if self.pipeline_bytes > 0 && is_large {
            self.settle()?;
        }
        let Some(draft) = self.drafts.last_mut() else { return Ok(()) };
        let (key, rules) = (&draft.key, self.placing.rules);
        let (command, settings) = match part {
            Part::Policy { group, settings } => (words!["MQ.POLICY", key, group], settings),
            Part::Retention(settings) => (words!["MQ.RETENTION", key], settings),
            Part::Paused(group) => (words!["MQ.PAUSE", key, group], Default::default()),
            part => {
                for command in commands(draft.scratch.as_ref().unwrap_or(key), part) {
                    self.bytes += draft.push(command);
                }
                if draft.unsent_bytes >= SMALL_KEY_BYTES {
                    self.spill();
                }
                let is_full = self.pipeline_bytes >= PIPELINE_BYTES;
                return if is_full { self.settle() } else { Ok(()) };
            }
        };
        draft.settings.push(rules.own(key, settings).set_by(command));
        Ok(())
    }

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()> {
        let Some(draft) = self.drafts.last_mut() else { return Ok(()) };
        draft.outcome = draft.outcome.clone().and(outcome);
        if draft.scratch.is_some() {
            self.spill();
        } else if draft.unsent.is_empty() && draft.outcome.is_ok() {
            draft.outcome = Ok(Expiry::Gone);
        }
        let is_full = self.drafts.len() >= UNPUBLISHED_KEYS || self.bytes >= UNPUBLISHED_BYTES;
        if is_full { self.publish() } else { Ok(()) }
    }
}

impl Draft {
    /// Returns the command's size.
    fn push(&mut self, command: Words) -> usize {
        let size = size_of(&command);
        self.unsent_bytes += size;
        match self.unsent.last_mut() {
            Some(last)
                if last[0] == command[0]
                    && VARIADIC.contains(&&*last[0])
                    && size < JOINED_BYTES =>
            {
                last.extend(command.into_iter().skip(2));
            }
            _ => self.unsent.push(command),
        }
        size
    }

    fn fail(&mut self, refused: Refused) {
        if self.outcome.is_ok() {
            self.outcome = Err(refused);
        }
    }

    fn put_in_place(&self, overwrite: bool, steps: &mut Vec<Words>) {
        let key = &self.key;
        match &self.scratch {
            Some(scratch) => steps.push(words!["RENAME", scratch, key]),
            None => {
                steps.extend(overwrite.then(|| words!["DEL", key]));
                steps.extend_from_slice(&self.unsent);
            }
        }
        steps.extend_from_slice(&self.settings);
        if let Ok(Expiry::At(deadline)) = self.outcome {
            steps.push(words!["PEXPIREAT", key, deadline.to_string()]);
        }
    }
}
