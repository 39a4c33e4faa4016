//! Finds the keys of some slots, and carries them to another shard as the records that they are. So
//! whatever a key has goes with it: groups, pending lists, policies, schedules and deadlines.

use bytes::Bytes;
use prost::Message;
use store::{Direction, layout};

use super::deadlines::schedule;
use super::queues::register_key;
use super::{Header, destroy, stored_header};
use crate::command::Context;
use crate::error::{Error, Result};
use crate::sharding::{Slot, ranges_of, slot_of};

const PIECE_BYTES: usize = 1 << 20;
/// How many keys one step takes, and how many it passes over in a database that is not in the order of slots.
const STEP_KEYS: usize = 500;
const MAX_PASSED_KEYS: usize = 10_000;

#[derive(Clone, PartialEq, Message)]
pub struct Piece {
    #[prost(message, repeated, tag = "1")]
    parts: Vec<KeyPart>,
}

/// A key's first part has its header.
#[derive(Clone, PartialEq, Message)]
struct KeyPart {
    #[prost(bytes = "bytes", tag = "1")]
    name: Bytes,
    #[prost(bytes = "bytes", optional, tag = "2")]
    header: Option<Bytes>,
    /// The key of each record below the object's prefix, and then its value.
    #[prost(bytes = "bytes", repeated, tag = "3")]
    records: Vec<Bytes>,
}

/// Where the next piece begins: at a header, and perhaps at one of that key's records.
#[derive(Clone, Default)]
pub struct Cursor {
    header: Vec<u8>,
    record: Option<Vec<u8>>,
}

/// A key, with its place among the headers.
pub(crate) struct Found {
    place: Vec<u8>,
    pub(crate) name: Bytes,
    header: Bytes,
}

/// Some of the keys of `slots` from a place on, expired or not, and the place at which to go on.
pub(crate) fn keys_in(
    ctx: &mut Context,
    slots: &[Slot],
    from: &[u8],
) -> Result<(Vec<Found>, Option<Vec<u8>>)> {
    let database = ctx.database()?;
    let headers = layout::headers(database.id);
    let of_slot = |slot| headers.clone().number(layout::first_hash_of(slot));
    let past = |slot: Slot| {
        headers
            .clone()
            .number(layout::first_hash_of(slot) | (layout::first_hash_of(1) - 1))
            .prefix_end()
    };
    let ranges = match database.is_by_slot {
        true => ranges_of(slots).map(|run| of_slot(*run.start())..past(*run.end())).collect(),
        false => vec![headers.clone().prefix_range()],
    };
    let (mut found, mut visited, mut bytes) = (Vec::new(), 0, 0);
    for range in ranges {
        let range = range.start.max(headers.clone().tail(from))..range.end;
        for record in (!range.is_empty())
            .then(|| ctx.txn.scan(range, Direction::Forward))
            .into_iter()
            .flatten()
        {
            let (key, header) = record?;
            let place = key[headers.len()..].to_vec();
            if found.len() == STEP_KEYS || visited == MAX_PASSED_KEYS || bytes >= PIECE_BYTES {
                return Ok((found, Some(place)));
            }
            let name = key.slice(key.len().min(headers.len() + size_of::<u64>())..);
            visited += 1;
            if slots.binary_search(&slot_of(&name)).is_ok() {
                bytes += key.len() + header.len();
                found.push(Found { place, name, header });
            }
        }
    }
    Ok((found, None))
}

/// The next piece of `slots`, which must be frozen, and where the one after it begins.
pub fn read_piece(
    ctx: &mut Context,
    slots: &[Slot],
    cursor: &Cursor,
) -> Result<(Piece, Option<Cursor>)> {
    let ((keys, next), database) = (keys_in(ctx, slots, &cursor.header)?, ctx.database()?);
    let (mut piece, mut bytes, mut resumed_at) = (Piece::default(), 0, cursor.record.clone());
    for Found { place, name, header } in keys {
        let Header { object_id, has_elements, .. } = Header::decode(header.clone())?;
        let (prefix, from) = (layout::elements(database.id, object_id), resumed_at.take());
        let range =
            prefix.clone().tail(from.as_deref().unwrap_or_default())..prefix.clone().prefix_end();
        let mut part =
            KeyPart { name, header: from.is_none().then_some(header), records: Vec::new() };
        for record in
            has_elements.then(|| ctx.txn.scan(range, Direction::Forward)).into_iter().flatten()
        {
            let (key, value) = record?;
            if bytes >= PIECE_BYTES {
                piece.parts.push(part);
                return Ok((
                    piece,
                    Some(Cursor { header: place, record: Some(key[prefix.len()..].to_vec()) }),
                ));
            }
            bytes += key.len() + value.len();
            part.records.extend([key.slice(prefix.len()..), value]);
        }
        piece.parts.push(part);
    }
    Ok((piece, next.map(|header| Cursor { header, record: None })))
}

/// Stores keys of `slots`, which are not served yet. No one is told of them.
pub(crate) fn store_piece(ctx: &mut Context, slots: &[Slot], piece: Piece) -> Result<()> {
    for KeyPart { name, header, records } in piece.parts {
        let header_key = ctx.database()?.header_key(&name);
        let is_expected = slots.binary_search(&slot_of(&name)).is_ok();
        let object_id = match (header, stored_header(ctx, &header_key)?) {
            (Some(header), None) if is_expected => {
                let header = Header { object_id: ctx.next_id()?, ..Header::decode(header)? };
                let header_key = register_key(ctx, &name, header.kind)?.header_key(&name);
                ctx.txn.put(&header_key, header.encode());
                schedule(ctx, &name, &header)?;
                header.object_id
            }
            (None, Some(begun)) if is_expected => begun.object_id,
            _ => return Err(Error::new("ERR a key of the piece does not fit what the target has")),
        };
        let prefix = layout::elements(ctx.database()?.id, object_id);
        for [key, value] in records.as_chunks().0 {
            ctx.txn.put(&prefix.clone().tail(key), value.clone());
        }
    }
    Ok(())
}

/// Deletes some keys of `slots` from a place on, without notifications. Returns where to go on.
pub(crate) fn delete_some(
    ctx: &mut Context,
    slots: &[Slot],
    from: &[u8],
) -> Result<Option<Vec<u8>>> {
    let (keys, next) = keys_in(ctx, slots, from)?;
    for Found { name, header, .. } in keys {
        destroy(ctx, &name, &Header::decode(header)?)?;
    }
    Ok(next)
}
