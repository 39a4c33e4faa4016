//! Lets one import at a time put keys in place in a database.
//!
//! A new import takes over from an earlier one, since it cannot tell a dead import from a slow one,
//! and deletes the earlier import's half-built keys. The earlier import can then finish nothing:
//! publishing or deleting a key is done in a transaction that first checks who owns the database.

use anyhow::{Result, ensure};

use crate::client::{Connection, Refused, Reply, Words, words};

/// The prefix of all the temporary keys that an import keeps in the target.
pub const PREFIX: &str = "raftmq-import-in-progress:";
const OWNER: &str = "raftmq-import-in-progress:owner";

pub struct Claim {
    token: String,
}

impl Claim {
    pub fn take(target: &mut Connection) -> Result<Self> {
        let claim = Self { token: format!("{:016x}", fastrand::u64(..)) };
        if target.call(&words!["SET", OWNER, claim.token, "GET"])? != Reply::Nil {
            claim.delete_leftovers(target)?;
        }
        Ok(claim)
    }

    /// A name under which to build a key.
    pub fn scratch_name(&self, number: u64) -> Vec<u8> {
        format!("{PREFIX}{}:{number}", self.token).into_bytes()
    }

    /// Runs `commands` as one step, unless another import has taken over. Returns their replies.
    pub fn transact(&self, target: &mut Connection, commands: &[Words]) -> Result<Vec<Reply>> {
        let taken_over = "another import has taken over, or the target has been flushed";
        target.call(&words!["WATCH", OWNER])?;
        let owner = target.call(&words!["GET", OWNER])?;
        ensure!(owner == Reply::Text(self.token.clone().into_bytes()), taken_over);
        target.send(&words!["MULTI"]);
        commands.iter().for_each(|command| target.send(command));
        target.send(&words!["EXEC"]);
        for _ in 0..=commands.len() {
            // Report the error of a queued command, since `EXEC` then fails without saying why.
            Refused::catch(target.receive())?.map_err(|Refused(why)| anyhow::anyhow!(why))?;
        }
        let replies = target.receive()?;
        ensure!(replies != Reply::Nil, taken_over);
        replies.items()
    }

    pub fn release(self, target: &mut Connection) -> Result<()> {
        self.transact(target, &[words!["DEL", OWNER]]).map(drop)
    }

    fn delete_leftovers(&self, target: &mut Connection) -> Result<()> {
        let mut cursor = b"0".to_vec();
        loop {
            let scan = words!["SCAN", cursor, "MATCH", format!("{PREFIX}*"), "COUNT", "1000"];
            let [next, keys] = target.call(&scan)?.tuple()?;
            let keys = keys.strings()?.into_iter().filter(|key| key != OWNER.as_bytes());
            self.transact(target, &keys.map(|key| words!["DEL", key]).collect::<Vec<_>>())?;
            cursor = next.bytes()?;
            if cursor == b"0" {
                return Ok(());
            }
        }
    }
}
