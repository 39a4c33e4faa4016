//! Writes keys to a server, so that each appears whole or not at all.
//!
//! Small keys are written many at a time, in one transaction. Any other is built under a scratch
//! name, and that transaction renames it. In a cluster, every key is built so and renamed by itself.

use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, bail};
use commands::IMPORT_PREFIX;
use commands::printable;
use commands::sharding::slot_of;

use super::Fence;
use super::claim::Claim;
use super::commands::{check_size, commands};
use super::draft::{Draft, place_each, place_together, refusal};
use crate::client::{Connection, Discarded, Refused, Words, words};
use crate::findings::Findings;
use crate::part::{Expiry, Part, Sink};
use crate::rules::Rules;

/// Commands are sent, and their replies checked, once there are this many bytes of them.
const PIPELINE_BYTES: usize = 1 << 20;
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
        let (mut ready, mut unused) = (Vec::new(), Vec::new());
        for draft in drafts {
            match draft.outcome {
                Err(refused) => findings.note_failure(draft.db, &draft.key, refused),
                Ok(Expiry::Gone) => {}
                Ok(_) => {
                    ready.push(draft);
                    continue;
                }
            }
            unused.extend(draft.scratch);
        }
        let target = &mut self.connection;
        let placed = match target.is_to_cluster() {
            true => place_each(&ready, overwrite, claim, target),
            false => place_together(&ready, overwrite, claim, self.fence, target),
        };
        for (index, draft) in ready.into_iter().enumerate() {
            match placed.as_ref().ok().and_then(|all| all.get(index)) {
                Some(Ok(true)) => {
                    findings.copied.fetch_add(1, Relaxed);
                    continue;
                }
                Some(Ok(false)) => _ = findings.kept.fetch_add(1, Relaxed),
                Some(Err(refused)) => findings.note_failure(draft.db, &draft.key, refused.clone()),
                None => {}
            }
            unused.extend(draft.scratch);
        }
        // If another import has taken over, its cleanup may be over, so the scratch keys go even after a failure.
        let deletions = Vec::from_iter(unused.iter().map(|name| words!["DEL", name]));
        let deleted = self.execute(&deletions);
        placed.and(deleted).map(drop)
    }

    /// Moves what the last draft has gathered to the pipeline, under a scratch name.
    fn spill(&mut self) {
        let index = self.drafts.len() - 1;
        let draft = &mut self.drafts[index];
        if draft.scratch.is_none() {
            let scratch =
                draft.scratch.insert(self.placing.claim.scratch_name(&draft.key, &self.connection));
            // Only a stream's commands have their key elsewhere, and it starts with a scratch name.
            draft.unsent.iter_mut().for_each(|command| command[1].clone_from(scratch));
        }
        self.pipeline.append(&mut draft.unsent);
        self.owners.resize(self.pipeline.len(), index);
        self.pipeline_bytes += std::mem::take(&mut draft.unsent_bytes);
    }

    /// Returns each command's error, if it has one.
    fn execute(&mut self, commands: &[Words]) -> Result<Vec<Option<Refused>>> {
        let Some(fence) = self.fence.filter(|_| !commands.is_empty()) else {
            return Ok(self.connection.pipeline(commands)?.into_iter().map(Result::err).collect());
        };
        let replies = fence.transact(&mut self.connection, commands, false)?.map_err(Discarded)?;
        Ok(replies.items()?.into_iter().map(refusal).collect())
    }

    fn settle(&mut self) -> Result<()> {
        let commands = std::mem::take(&mut self.pipeline);
        self.pipeline_bytes = 0;
        let failures = self.execute(&commands)?;
        for (index, failure) in self.owners.drain(..).zip(failures) {
            if let Some(refused) = failure {
                self.drafts[index].fail(refused);
            }
        }
        Ok(())
    }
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
        if draft.key.starts_with(IMPORT_PREFIX.as_bytes()) {
            bail!(Refused("the import needs names that begin so for itself".into()));
        }
        // Quotas and policies would act on a list or a stream that was built under its own name.
        let is_queue = matches!(part, Part::Element { .. } | Part::Stream);
        if (is_queue || self.connection.is_to_cluster()) && draft.scratch.is_none() {
            draft.scratch = Some(self.placing.claim.scratch_name(&draft.key, &self.connection));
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
        if let Some(dead) = settings.dead_letter_key().filter(|it| slot_of(it) != slot_of(key))
            && self.connection.is_to_cluster()
        {
            bail!(Refused(format!(
                "its dead letters go to {}, which is in another slot",
                printable(dead)
            )));
        }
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
