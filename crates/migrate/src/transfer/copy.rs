//! Copies keys. Each is built under a scratch name, and is renamed only once it is complete.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use resp::MAX_ARGUMENT_BYTES;

use super::walk::Worker;
use crate::client::{Connection, Refused, Reply, Words, words};
use crate::findings::Findings;
use crate::part::Part;
use crate::read::Expiry;
use crate::write::claim::{Claim, PREFIX};
use crate::write::commands::{VARIADIC, commands};

/// Commands are sent, and their replies checked, once there are this many bytes of them.
const PIPELINE_BYTES: usize = 1 << 20;
const JOINED_BYTES: usize = 32 << 10;
/// Completed keys are renamed together once their total size reaches this threshold, which limits
/// the work that an interruption wastes.
const UNPUBLISHED_BYTES: usize = 4 << 20;
/// What a word takes on the wire beside its bytes, at most.
const WORD_BYTES: usize = 16;

pub struct Copier<'a> {
    pub claim: &'a Claim,
    pub overwrite: bool,
    pub findings: &'a Findings,
    pub drafts_begun: AtomicU64,
}

/// A key under its scratch name.
struct Draft {
    key: Vec<u8>,
    scratch: Vec<u8>,
    failure: Option<Refused>,
}

#[derive(Default)]
struct Drafts {
    all: Vec<Draft>,
    bytes: usize,
    /// For each command that has no reply yet, the index of its draft.
    unanswered: Vec<usize>,
    /// The last draft's latest command, which may take more arguments, and its size.
    open: Option<(Words, usize)>,
}

impl Copier<'_> {
    pub fn copy(&self, worker: &mut Worker, keys: &[Vec<u8>]) -> Result<()> {
        let kinds = worker.source.kinds(keys)?;
        let present = worker.target.connection.call_on_each("EXISTS", keys)?;
        let mut drafts = Drafts::default();
        for ((key, kind), present) in keys.iter().zip(kinds).zip(present) {
            // A key that is skipped here is reported by the comparison.
            let (Ok(kind), Ok(present)) = (kind, present) else { continue };
            if key.starts_with(PREFIX.as_bytes()) {
                continue;
            } else if present.parse::<u8>()? > 0 && !self.overwrite {
                self.findings.kept.fetch_add(1, Ordering::Relaxed);
                continue;
            }
            let scratch =
                self.claim.scratch_name(self.drafts_begun.fetch_add(1, Ordering::Relaxed));
            drafts.all.push(Draft { key: key.clone(), scratch, failure: None });
            let Worker { source, target, gauge, .. } = worker;
            let read = source.read(key, &kind, &mut |part| {
                gauge.add_part();
                drafts.add(&mut target.connection, part)
            });
            let read = Refused::catch(read)?;
            drafts.close(&mut target.connection);
            if let (Err(refused), Some(draft)) = (read, drafts.all.last_mut()) {
                draft.failure.get_or_insert(refused);
            }
            if drafts.bytes >= UNPUBLISHED_BYTES {
                self.publish(worker, std::mem::take(&mut drafts))?;
            }
        }
        self.publish(worker, drafts)
    }

    fn publish(&self, worker: &mut Worker, mut drafts: Drafts) -> Result<()> {
        if drafts.all.is_empty() {
            return Ok(());
        }
        let target = &mut worker.target.connection;
        drafts.settle(target)?;
        // Expiries are read last, which also detects a key that was deleted while being copied.
        let expiries = worker.source.expiries(drafts.all.iter().map(|draft| &draft.key))?;
        let (mut steps, mut renames, mut discard) = (Vec::new(), Vec::new(), words!["DEL"]);
        for (Draft { key, scratch, failure }, expiry) in drafts.all.into_iter().zip(expiries) {
            match failure.map_or(expiry, Err) {
                Err(refused) => self.findings.note_failure(worker.db, &key, refused),
                Ok(Expiry::Gone) => {}
                Ok(expiry) => {
                    if let Expiry::At(deadline) = expiry {
                        steps.push(words!["PEXPIREAT", scratch, deadline.to_string()]);
                    }
                    renames.push(steps.len());
                    let rename = if self.overwrite { "RENAME" } else { "RENAMENX" };
                    steps.push(words![rename, scratch, key]);
                }
            }
            discard.push(scratch);
        }
        steps.push(discard.clone());
        // If another import has taken over, its cleanup may be over, so delete the scratch keys
        // here.
        let replies =
            self.claim.transact(target, &steps).inspect_err(|_| _ = target.call(&discard))?;
        // A rename fails if its key has just expired, or if a client has just taken the name.
        let is_done =
            |step: &usize| matches!(replies.get(*step), Some(Reply::Text(it)) if it != b"0");
        let copied = renames.into_iter().filter(is_done).count();
        self.findings.copied.fetch_add(copied as u64, Ordering::Relaxed);
        Ok(())
    }
}

impl Drafts {
    /// Adds a part to the last draft. Returns an error once that draft is known to have failed.
    fn add(&mut self, target: &mut Connection, part: Part) -> Result<()> {
        let Some(draft) = self.all.last() else { return Ok(()) };
        draft.failure.clone().map_or(Ok(()), Err)?;
        for command in commands(&draft.scratch.clone(), part) {
            let size: usize = command.iter().map(|word| word.len() + WORD_BYTES).sum();
            if size > MAX_ARGUMENT_BYTES {
                let limit = MAX_ARGUMENT_BYTES >> 20;
                bail!(Refused(format!("it has an item of over {limit} MiB")));
            }
            self.bytes += size;
            match &mut self.open {
                Some((open, bytes))
                    if open[0] == command[0]
                        && VARIADIC.contains(&&*open[0])
                        && *bytes + size <= JOINED_BYTES =>
                {
                    *bytes += size;
                    open.extend(command.into_iter().skip(2));
                }
                _ => {
                    self.close(target);
                    self.open = Some((command, size));
                }
            }
        }
        if target.unsent_bytes() >= PIPELINE_BYTES { self.settle(target) } else { Ok(()) }
    }

    fn close(&mut self, target: &mut Connection) {
        if let Some((command, _)) = self.open.take() {
            target.send(&command);
            self.unanswered.push(self.all.len() - 1);
        }
    }

    fn settle(&mut self, target: &mut Connection) -> Result<()> {
        for index in self.unanswered.drain(..) {
            if let Err(refused) = Refused::catch(target.receive())? {
                self.all[index].failure.get_or_insert(refused);
            }
        }
        Ok(())
    }
}
