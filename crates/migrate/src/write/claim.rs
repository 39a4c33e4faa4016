//! Lets one import at a time put keys in place in a database.
//!
//! A new import takes over from an earlier one, since it cannot tell a dead import from a slow one,
//! and deletes the earlier import's half-built keys. The earlier import can then finish nothing:
//! publishing or deleting a key is done in a transaction that first checks who owns the database.
//!
//! In a cluster no transaction can hold that check, so it comes just before. That still keeps every key
//! whole: until the check no half-built key has been deleted, and after it one goes at once or not at all.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail, ensure};
use commands::IMPORT_PREFIX;

use super::Fence;
use crate::client::{Connection, Discarded, Reply, Words, tag_for, words};

/// Starts with `IMPORT_PREFIX`, like every temporary key that an import keeps in the target.
const OWNER: &str = "raftmq-import-in-progress:owner";
/// How often a transaction is tried while clients change the keys that it guards.
const ATTEMPTS: usize = 100;

pub struct Claim {
    token: String,
    scratch_names: AtomicU64,
}

impl Claim {
    pub fn take(target: &mut Connection) -> Result<Self> {
        let claim = Self { token: format!("{:016x}", fastrand::u64(..)), scratch_names: 0.into() };
        if target.call(&words!["SET", OWNER, claim.token, "GET"])? != Reply::Nil {
            (0..target.master_count())
                .try_for_each(|master| claim.delete_leftovers(target, master))?;
        }
        Ok(claim)
    }

    /// A new name under which to build `key`.
    pub fn scratch_name(&self, key: &[u8], target: &Connection) -> Vec<u8> {
        let number = self.scratch_names.fetch_add(1, Ordering::Relaxed);
        let tag = if target.is_to_cluster() { tag_for(key) } else { String::new() };
        format!("{IMPORT_PREFIX}{}:{number}{tag}", self.token).into_bytes()
    }

    pub fn check(&self, target: &mut Connection) -> Result<()> {
        ensure!(
            target.call(&words!["GET", OWNER])? == Reply::Text(self.token.clone().into()),
            "another import has taken over, or the target has been flushed"
        );
        Ok(())
    }

    /// Runs `commands` as one step, unless another import has taken over, and returns their
    /// replies. `commands` is told which of the `guarded` keys exist at that step.
    pub fn transact(
        &self,
        target: &mut Connection,
        fence: Option<&Fence>,
        guarded: &[Vec<u8>],
        mut commands: impl FnMut(&[bool]) -> Vec<Words>,
    ) -> Result<Vec<Reply>> {
        let mut watch = [&words!["WATCH"], guarded].concat();
        watch.extend((!target.is_to_cluster()).then(|| OWNER.into()));
        for _ in 0..ATTEMPTS {
            if watch.len() > 1 {
                target.call(&watch)?;
            }
            self.check(target)?;
            let exists = target.exist(guarded)?.into_iter().collect::<Result<Vec<_>, _>>()?;
            let outcome = match fence {
                Some(fence) => fence.transact(target, &commands(&exists), false)?,
                None => target.transact(&commands(&exists))?,
            };
            match outcome {
                Ok(Reply::Nil) => {}
                Ok(replies) => return replies.items(),
                Err(refused) => bail!(Discarded(refused)),
            }
        }
        bail!("clients keep changing the target's keys")
    }

    pub fn release(self, target: &mut Connection) -> Result<()> {
        self.delete(target, vec![OWNER.into()])
    }

    fn delete(&self, target: &mut Connection, keys: Words) -> Result<()> {
        if target.is_to_cluster() {
            self.check(target)?;
            return Ok(target
                .call_on_each("DEL", &keys)?
                .into_iter()
                .try_for_each(|it| it.map(drop))?);
        }
        let deletion = [words!["DEL"], keys].concat();
        self.transact(target, None, &[], |_| vec![deletion.clone()]).map(drop)
    }

    fn delete_leftovers(&self, target: &mut Connection, master: usize) -> Result<()> {
        let mut cursor = b"0".to_vec();
        loop {
            let scan =
                words!["SCAN", cursor, "MATCH", format!("{IMPORT_PREFIX}*"), "COUNT", "1000"];
            let [next, keys] = target.call_master(master, &scan)?.tuple()?;
            let mut keys = keys.strings()?;
            keys.retain(|key| key != OWNER.as_bytes());
            if !keys.is_empty() {
                self.delete(target, keys)?;
            }
            cursor = next.bytes()?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }
}
