//! Makes a transaction part of a live import, which stores its position with it.
//!
//! raftmq then discards the transaction if the import has been claimed anew, and lets nothing expire
//! for its commands.

use std::cell::Cell;

use anyhow::Result;

use crate::client::{Connection, Refused, Reply, Words, words};

pub struct Fence {
    pub token: u64,
    /// How many transactions have committed with the token.
    batches: Cell<u64>,
    /// What the next one stores.
    pub position: String,
}

impl Fence {
    pub fn new(token: u64, position: String) -> Self {
        Self { token, batches: Cell::new(0), position }
    }

    /// As [`Connection::transact`]. If it `is_strict`, any command that fails discards them all.
    pub fn transact(
        &self,
        target: &mut Connection,
        commands: &[Words],
        is_strict: bool,
    ) -> Result<Result<Reply, Refused>> {
        let [token, batch] = [self.token, self.batches.get() + 1].map(|it| it.to_string());
        let mut advance = words!["MQ.IMPORT", "ADVANCE", token, batch, self.position];
        advance.extend(is_strict.then(|| b"STRICT".to_vec()));
        let mut outcome = target.transact([&advance].into_iter().chain(commands))?;
        if let Ok(Reply::Array(replies)) = &mut outcome {
            replies.drain(..replies.len().min(1));
            self.batches.set(self.batches.get() + 1);
        }
        Ok(outcome)
    }
}
