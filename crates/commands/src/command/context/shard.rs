//! In a shard: keeps commands to the slots that it serves, and passes on what concerns other shards.

use bytes::Bytes;
use prost::Message;
use resp::Request;
use store::layout;

use super::Context;
use crate::command::Row;
use crate::error::{Error, Result};
use crate::sharding::{
    Envelope, Kind, Origin, OwnSlots, ShardState, Slot, common_slot, counter_key, slot_of,
};
use crate::user::PasswordHash;

/// What a context knows of the shard.
#[derive(Default)]
pub(crate) struct ShardContext {
    /// Once it has been read. The inner `None` is for a cluster that is not a shard.
    pub(crate) own_slots: Option<Option<OwnSlots>>,
    /// The slot that the current script or transaction is bound to.
    slot: Option<Slot>,
    redirected: Option<Slot>,
    /// The current command has come from another shard, and is not to be passed on again.
    pub(crate) is_relayed: bool,
}

impl Context<'_> {
    pub(crate) fn own_slots(&mut self) -> store::Result<Option<&OwnSlots>> {
        if self.shard.own_slots.is_none() {
            let stored = self.txn.get(&layout::own_slots())?.map(OwnSlots::decode);
            self.shard.own_slots = Some(stored.transpose().map_err(store::Error::damaged)?);
        }
        Ok(self.shard.own_slots.as_ref().and_then(Option::as_ref))
    }

    pub fn is_sharded(&mut self) -> store::Result<bool> {
        Ok(self.own_slots()?.is_some())
    }

    pub fn refuse_if_sharded(&mut self, command: &str) -> Result<()> {
        if self.is_sharded()? { Err(Error::not_in_cluster_mode(command)) } else { Ok(()) }
    }

    /// Whether this cluster has the key's slot, frozen or not.
    pub fn owns(&mut self, key: &[u8]) -> store::Result<bool> {
        Ok(self.own_slots()?.is_none_or(|own| own.owns(slot_of(key))))
    }

    /// Whether work that no client asks for may touch this key.
    pub(crate) fn serves(&mut self, key: &[u8]) -> store::Result<bool> {
        Ok(self.own_slots()?.is_none_or(|own| own.serves(slot_of(key))))
    }

    /// The slot of the last command or transaction, if it was not executed because that slot is not
    /// served here. Its server then sends it elsewhere, or again later.
    pub fn take_redirection(&mut self) -> Option<Slot> {
        self.shard.redirected.take()
    }

    /// Checks the keys of a command, or of all commands of a transaction.
    pub(crate) fn check_slot<'k>(
        &mut self,
        command: &str,
        keys: impl FnOnce() -> Vec<&'k [u8]>,
    ) -> Result<()> {
        if !self.is_sharded()? {
            return Ok(());
        }
        let is_nested = self.overlay().is_in_scope();
        let slot = common_slot(keys()).map_err(|error| match is_nested {
            true => Error::new(format!("ERR Command '{command}' in script attempted to access keys that don't hash to the same slot")),
            false => error,
        })?;
        let bound = self.shard.slot.filter(|_| is_nested);
        match slot
            .filter(|slot| self.shard.own_slots.iter().flatten().any(|own| !own.serves(*slot)))
        {
            None if slot.zip(bound).is_some_and(|(slot, bound)| slot != bound) => Err(Error::new(
                "ERR Script attempted to access keys that do not hash to the same slot",
            )),
            None => {
                self.shard.slot = slot.or(bound);
                Ok(())
            }
            Some(_) if is_nested => {
                Err(Error::new("ERR Script attempted to access a non local key in a cluster node"))
            }
            Some(slot) => {
                self.shard.redirected = Some(slot);
                Err(Error::new(format!("TRYAGAIN this shard does not serve slot {slot} now")))
            }
        }
    }

    pub(crate) fn shard_state(&self) -> Result<ShardState> {
        let stored = self.txn.get(&layout::shard())?.ok_or_else(Error::not_sharded)?;
        Ok(ShardState::decode(stored).map_err(store::Error::damaged)?)
    }

    /// A shard that is outside no longer hears of changes, so its users and their rights may be out of date.
    pub(super) fn check_may_change_settings(&mut self) -> Result<()> {
        match !self.shard.is_relayed && self.is_sharded()? && self.shard_state()?.is_outside() {
            true => Err(Error::outside()),
            false => Ok(()),
        }
    }

    fn next_number(&self, kind: Kind) -> Result<u64> {
        Ok(u64::decode(self.txn.get(&counter_key(kind))?.unwrap_or_default())? + 1)
    }

    /// Stores an envelope, with the next number.
    pub(crate) fn send(&mut self, kind: Kind, envelope: Envelope) -> Result<()> {
        let number = self.next_number(kind)?;
        self.txn.put(&counter_key(kind), number.encode_to_vec());
        let envelope = Envelope { number, time: self.now.0, ..envelope };
        self.txn.put(&kind.prefix().number(number), envelope.encode_to_vec());
        Ok(())
    }

    /// Has all other shards execute a command that has changed something here.
    pub(super) fn send_to_every_shard(&mut self, row: &Row, words: &[&[u8]]) -> Result<()> {
        if self.shard.is_relayed || !self.is_sharded()? {
            return Ok(());
        }
        // A password is never stored, so a rule that has one goes with its hash.
        let hashed =
            |(word, shown): (&&[u8], &[u8])| match word.split_first().filter(|_| *word != shown) {
                Some((b'>', password)) => [b"#", &*PasswordHash::of(password).0].concat(),
                Some((b'<', password)) => [b"!", &*PasswordHash::of(password).0].concat(),
                _ => word.to_vec(),
            };
        let words = Vec::from_iter(words.iter().zip(row.secrets.redact(words)).map(hashed));
        let ShardState { name: shard, cluster, .. } = self.shard_state()?;
        let origin = Origin { shard, cluster, number: self.next_number(Kind::Letter)? };
        self.pass_on(Request::new(&words).frame(), &origin)
    }

    /// Sends a change of settings to the shards that may not have it.
    pub(crate) fn pass_on(&mut self, command: &Bytes, origin: &Origin) -> Result<()> {
        let state = self.shard_state()?;
        for member in
            state.topology.active().filter(|it| it.name != state.name && it.name != origin.shard)
        {
            let envelope = Envelope {
                to: member.name.clone(),
                command: Some(command.clone()),
                origin: origin.clone(),
                ..Envelope::default()
            };
            self.send(Kind::Letter, envelope)?;
        }
        Ok(())
    }
}
