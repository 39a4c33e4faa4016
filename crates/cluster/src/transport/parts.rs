//! Sends a message's one long field ahead of it, in parts.
//!
//! tonic copies each message into a buffer to send it and to receive it, and a stream keeps those
//! buffers at their largest size. In parts, the sender makes no copy and the receiver makes one.

use bytes::Bytes;
use engine::proto::{Part, ToLeader};
use store::Format;

use super::MAX_MESSAGE_BYTES;
use crate::proto::{AppendRequest, entry};

const PART_BYTES: usize = 512 << 10;
/// A shorter field stays in its message. Ordinary batches are shorter.
const LONG_BYTES: usize = 4 << 20;

/// A message that takes no more items once it is large, so that only its last can be long.
pub(crate) trait Divisible: Default {
    fn last_content(&mut self) -> Option<&mut Bytes>;
    fn part(&mut self) -> &mut Option<Part>;
}

/// The messages to send in place of `message`.
pub(crate) fn split<M: Divisible>(mut message: M, format: Format) -> impl Iterator<Item = M> {
    let long = message.last_content().filter(|it| format.has_parts() && it.len() >= LONG_BYTES);
    let long = long.map(std::mem::take).unwrap_or_default();
    let parts = (0..long.len()).step_by(PART_BYTES).map(move |start| {
        let (mut part, data) =
            (M::default(), long.slice(start..long.len().min(start + PART_BYTES)));
        *part.part() = Some(Part { data, total_bytes: long.len() as u64 });
        part
    });
    parts.chain([message])
}

/// Returns a filter for one stream, which puts the messages together again.
pub(crate) fn joiner<M: Divisible>() -> impl FnMut(M) -> Option<M> {
    let mut long = Vec::new();
    move |mut message| {
        if let Some(Part { data, total_bytes }) = message.part().take() {
            long.reserve((total_bytes as usize).min(MAX_MESSAGE_BYTES).saturating_sub(long.len()));
            long.extend_from_slice(&data);
            return None;
        }
        if !long.is_empty() {
            *message.last_content()? = std::mem::take(&mut long).into();
        }
        Some(message)
    }
}

impl Divisible for AppendRequest {
    fn last_content(&mut self) -> Option<&mut Bytes> {
        match self.entries.last_mut()?.payload.as_mut()? {
            entry::Payload::Proposal(proposal) => Some(proposal),
            entry::Payload::Membership(_) => None,
        }
    }

    fn part(&mut self) -> &mut Option<Part> {
        &mut self.part
    }
}

impl Divisible for ToLeader {
    fn last_content(&mut self) -> Option<&mut Bytes> {
        Some(&mut self.runs.last_mut()?.commands)
    }

    fn part(&mut self) -> &mut Option<Part> {
        &mut self.part
    }
}

#[cfg(test)]
mod tests {
    use engine::proto::Run;
    use prost::Message;

    use super::*;

    #[test]
    fn a_long_field_travels_in_parts_unless_a_member_may_be_too_old() {
        let message = |len: usize| {
            let commands = Bytes::from_iter((0..len).map(|at| (at % 251) as u8));
            let runs = vec![Run::default(), Run { commands, ..Run::default() }];
            ToLeader { runs, released: vec![7], ..ToLeader::default() }
        };
        let messages = [message(LONG_BYTES + 1), message(10), message(LONG_BYTES)];
        let sent =
            |format| Vec::from_iter(messages.iter().flat_map(|it| split(it.clone(), format)));
        assert!(sent(Format::OLDEST) == messages);

        let sent = sent(Format::NEWEST);
        assert!(sent.iter().all(|part| part.encoded_len() < 2 * PART_BYTES));
        let received = sent.iter().map(|it| ToLeader::decode(&*it.encode_to_vec()).unwrap());
        assert!(received.filter_map(joiner()).eq(messages));
    }
}
