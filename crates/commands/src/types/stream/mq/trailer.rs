//! What `DUMP` puts after a stream's value, since Redis's format has no place for it.
//!
//! Users keep payloads, so these messages are a data format. As with `COPY`, a stream takes only
//! its own settings along, and the rules go by its new name.

use prost::{Message, Oneof};
use store::Txn;

use crate::command::{Context, check_effects};
use crate::error::{Error, Result};
use crate::queue_rules::{Setting, Settings};
use crate::sharding::slot_of;
use crate::types::payload::{Dump, Parts, bad_data, require};
use crate::types::stream::chunk::{self, Entry};
use crate::types::stream::group::Group;
use crate::types::stream::header::Stream;
use crate::types::stream::id::StreamId;

/// Decoded settings take many times their length.
const MAX_SETTINGS_BYTES: usize = 4 << 20;
/// A cluster never counts this far, so a handle below it leaves enough ids.
const MAX_HANDLE_SEQ: u64 = 1 << 62;

#[derive(Message)]
struct Item {
    #[prost(oneof = "Extra", tags = "1, 2, 3, 4")]
    extra: Option<Extra>,
}

#[derive(Oneof)]
enum Extra {
    /// Encoded settings.
    #[prost(bytes, tag = "1")]
    Retention(Vec<u8>),
    #[prost(message, tag = "2")]
    Policy(DumpedPolicy),
    #[prost(message, tag = "3")]
    Replayed(DumpedEntry),
    #[prost(message, tag = "4")]
    Scheduled(DumpedEntry),
}

#[derive(Message)]
struct DumpedPolicy {
    #[prost(bytes = "vec", tag = "1")]
    group: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    settings: Vec<u8>,
    #[prost(bool, tag = "3")]
    is_paused: bool,
    #[prost(uint64, tag = "4")]
    dead_letters: u64,
}

#[derive(Message)]
struct DumpedEntry {
    /// Empty for a scheduled message, whose id is its handle.
    #[prost(bytes = "vec", tag = "1")]
    group: Vec<u8>,
    #[prost(message, required, tag = "2")]
    id: StreamId,
    #[prost(bytes = "vec", tag = "3")]
    body: Vec<u8>,
}

impl DumpedEntry {
    fn new(group: &[u8], Entry { id, body }: Entry) -> Self {
        Self { group: group.to_vec(), id, body: body.into() }
    }
}

impl Stream<'_> {
    /// Adds nothing for a stream that uses only what Redis has.
    pub fn dump_trailer(&self, txn: &Txn, groups: &[Group], dump: &mut Dump) -> Result<()> {
        let mut add = |extra: Extra| dump.add_to_trailer(txn, &Item { extra: Some(extra) });
        let retention = self.own_retention();
        if !retention.is_empty() {
            add(Extra::Retention(retention.encode_to_vec()))?;
        }
        for group in groups {
            let settings = group.own_settings(txn)?.encode_to_vec();
            let (is_paused, dead_letters) = (group.state.is_paused, group.state.dead_letters);
            if !settings.is_empty() || is_paused || dead_letters > 0 {
                let group = group.name.to_vec();
                add(Extra::Policy(DumpedPolicy { group, settings, is_paused, dead_letters }))?;
            }
            for id in group.unfinished(txn, StreamId::ALL).take_while(|_| group.state.replayed > 0)
            {
                if let Some(entry) = group.replayed_entry(txn, id?)? {
                    add(Extra::Replayed(DumpedEntry::new(&group.name, entry)))?;
                }
            }
        }
        let mut scheduled = self.scheduled(txn, StreamId::ALL);
        scheduled.try_for_each(|message| add(Extra::Scheduled(DumpedEntry::new(b"", message?))))
    }

    /// The caller must save the stream.
    pub fn restore_trailer(&mut self, ctx: &mut Context, parts: Parts) -> Result<()> {
        for item in parts.trailer::<Item>() {
            if !ctx.format.has_queue_controls() {
                return Err(Error::needs_upgrade("restoring settings or scheduled messages needs"));
            }
            check_effects(&ctx.txn)?;
            match item?.extra.ok_or_else(bad_data)? {
                Extra::Retention(it) => {
                    self.set_retention(ctx, &decode_settings(&it, Setting::OF_RETENTION)?)?
                }
                Extra::Policy(it) => self.restore_policy(ctx, it)?,
                Extra::Replayed(it) => self.restore_replayed(&mut ctx.txn, it)?,
                Extra::Scheduled(it) => self.restore_scheduled(ctx, it)?,
            }
        }
        Ok(())
    }

    fn restore_policy(&mut self, ctx: &mut Context, dumped: DumpedPolicy) -> Result<()> {
        let mut group = self.group(&ctx.txn, &dumped.group)?.ok_or_else(bad_data)?;
        let own = decode_settings(&dumped.settings, Setting::OF_POLICY)?;
        // The policy writes to a key that `RESTORE` does not name.
        if let Some(key) = own.name(Setting::DEAD_LETTER) {
            let words = [b"MQ.POLICY", self.name, &group.name, b"DEADLETTER", key];
            ctx.rights.check(ctx.table.resolve(&words)?.0, &words).map_err(|it| it.error())?;
            if ctx.is_sharded()? && slot_of(key) != slot_of(self.name) {
                let template = "CROSSSLOT the payload's DEADLETTER '{}' is in another slot";
                return Err(Error::quoting(template, &[key]));
            }
        }
        require(i64::try_from(dumped.dead_letters).is_ok())?;
        (group.state.is_paused, group.state.dead_letters) = (dumped.is_paused, dumped.dead_letters);
        self.set_policy(ctx, &mut group, &own)?;
        self.save_group(ctx, &mut group)
    }

    fn restore_replayed(&self, txn: &mut Txn, dumped: DumpedEntry) -> Result<()> {
        let DumpedEntry { group, id, body } = dumped;
        let mut group = self.group(txn, &group)?.ok_or_else(bad_data)?;
        require(chunk::is_body(&body) && group.is_unfinished(txn, id)?)?;
        require(group.replayed_entry(txn, id)?.is_none())?;
        group.keep_replayed(txn, &Entry { id, body: body.into() });
        group.save(txn);
        Ok(())
    }

    fn restore_scheduled(&mut self, ctx: &mut Context, dumped: DumpedEntry) -> Result<()> {
        let DumpedEntry { id: handle, body, .. } = dumped;
        require(i64::try_from(handle.ms).is_ok() && handle.seq <= MAX_HANDLE_SEQ)?;
        require(chunk::is_body(&body) && !self.is_scheduled(&ctx.txn, handle)?)?;
        ctx.skip_ids_through(handle.seq)?;
        self.store_scheduled(ctx, handle, body)
    }
}

fn decode_settings(bytes: &[u8], known: &[Setting]) -> Result<Settings> {
    require(bytes.len() <= MAX_SETTINGS_BYTES)?;
    Settings::decode(bytes).ok().filter(|it| it.are_among(known)).ok_or_else(bad_data)
}
