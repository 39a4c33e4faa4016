//! A key that is being written to a server, and the step that puts it in place.

use std::slice;

use anyhow::Result;

use super::Fence;
use super::claim::Claim;
use super::commands::{VARIADIC, size_of};
use crate::client::{Connection, Refused, Reply, Words, words};
use crate::part::Expiry;

const JOINED_BYTES: usize = 32 << 10;

/// Whether a key was put in place. It was not if the target has one of that name, which is to stay.
pub type Placed = Result<bool, Refused>;

/// A key that is not in place yet.
pub struct Draft {
    /// The source's database.
    pub db: u32,
    pub key: Vec<u8>,
    pub scratch: Option<Vec<u8>>,
    /// Commands that are not sent yet. The last may take more arguments.
    pub unsent: Vec<Words>,
    pub unsent_bytes: usize,
    /// Commands that need the key under its own name.
    pub settings: Vec<Words>,
    pub outcome: Result<Expiry, Refused>,
}

impl Draft {
    /// Returns the command's size.
    pub fn push(&mut self, command: Words) -> usize {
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

    pub fn fail(&mut self, refused: Refused) {
        if self.outcome.is_ok() {
            self.outcome = Err(refused);
        }
    }

    /// Returns how many steps come before the settings.
    fn put_in_place(&self, overwrite: bool, steps: &mut Vec<Words>) -> usize {
        let (key, before) = (&self.key, steps.len());
        match &self.scratch {
            Some(scratch) => steps.push(words!["RENAME", scratch, key]),
            None => {
                steps.extend(overwrite.then(|| words!["DEL", key]));
                steps.extend_from_slice(&self.unsent);
            }
        }
        let placing = steps.len() - before;
        steps.extend_from_slice(&self.settings);
        if let Ok(Expiry::At(deadline)) = self.outcome {
            steps.push(words!["PEXPIREAT", key, deadline.to_string()]);
        }
        placing
    }
}

/// Puts all the drafts in place in one transaction.
pub fn place_together(
    drafts: &[Draft],
    overwrite: bool,
    claim: &Claim,
    fence: Option<&Fence>,
    target: &mut Connection,
) -> Result<Vec<Placed>> {
    let guarded =
        Words::from_iter(drafts.iter().filter(|_| !overwrite).map(|draft| draft.key.clone()));
    // For each key, how many of the transaction's commands are its own, and how many of those place it.
    let mut shares = Vec::new();
    let replies = claim.transact(target, fence, &guarded, |exists| {
        let mut steps = Vec::new();
        shares.clear();
        for (index, draft) in drafts.iter().enumerate() {
            let before = steps.len();
            let stays = exists.get(index) == Some(&true);
            let placing = if stays { 0 } else { draft.put_in_place(overwrite, &mut steps) };
            shares.push((steps.len() - before, placing));
        }
        steps
    });
    let mut replies = replies?.into_iter();
    let placed = |(share, placing)| {
        let mut first_error =
            |count| replies.by_ref().take(count).filter_map(refusal).reduce(|first, _| first);
        match (first_error(placing), first_error(share - placing)) {
            (Some(refused), _) => Err(refused),
            (_, Some(Refused(why))) => {
                Err(Refused(format!("it is in the target, but not with all its settings; {why}")))
            }
            _ => Ok(share > 0),
        }
    };
    Ok(shares.into_iter().map(placed).collect())
}

/// For a cluster, where a transaction is kept to one slot. Each draft has a scratch name, and is renamed.
pub fn place_each(
    drafts: &[Draft],
    overwrite: bool,
    claim: &Claim,
    target: &mut Connection,
) -> Result<Vec<Placed>> {
    claim.check(target)?;
    let plain = || drafts.iter().filter(|draft| draft.settings.is_empty());
    for Draft { key, scratch, outcome, .. } in plain() {
        let scratch = scratch.as_ref().unwrap_or(key);
        if let Ok(Expiry::At(deadline)) = outcome {
            target.send(&words!["PEXPIREAT", scratch, deadline.to_string()]);
        }
        target.send(&words![if overwrite { "RENAME" } else { "RENAMENX" }, scratch, key]);
    }
    let mut renames = Vec::new();
    for draft in plain() {
        let dated =
            matches!(draft.outcome, Ok(Expiry::At(_))).then(|| Refused::catch(target.receive()));
        let (dated, renamed) = (dated.transpose()?.transpose(), Refused::catch(target.receive())?);
        renames.push(dated.and(renamed).map(|reply| reply != Reply::Text(b"0".into())));
    }
    let (mut renames, mut placed) = (renames.into_iter(), Vec::new());
    for draft in drafts {
        if draft.settings.is_empty() {
            placed.extend(renames.next());
        } else {
            // Between a rename and the settings, a rule that those override would act on the key.
            target.transact_beside(&draft.key);
            placed.extend(place_together(slice::from_ref(draft), overwrite, claim, None, target)?);
        }
    }
    Ok(placed)
}

pub fn refusal(reply: Reply) -> Option<Refused> {
    reply.into_error().map(|error| Refused(format!("the target says: {error}")))
}
