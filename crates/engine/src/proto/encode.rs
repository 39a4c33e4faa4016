//! Encodes a batch's effects straight from the overlay. Making a message of each first would take
//! several times the memory of the entry itself.

use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};
use store::Effect;

use super::Batch;

// The numbers of the fields in `engine.proto`.
const PROPOSAL_BATCH: u32 = 2;
const BATCH_EFFECTS: u32 = 4;
const EFFECT_KEY: u32 = 1;
const EFFECT_VALUE: u32 = 2;
const EFFECT_DELETE_UNTIL: u32 = 3;

impl Batch {
    /// The encoded proposal of this batch, with `effects` added to it.
    pub(crate) fn into_proposal<'a>(
        self,
        effects: impl Iterator<Item = Effect<&'a [u8]>> + Clone,
    ) -> Bytes {
        let lengths = effects.clone().map(|it| field_len(BATCH_EFFECTS, effect_len(&it)));
        let batch_len = self.encoded_len() + lengths.sum::<usize>();
        let mut bytes = Vec::with_capacity(field_len(PROPOSAL_BATCH, batch_len));
        begin_field(PROPOSAL_BATCH, batch_len, &mut bytes);
        self.encode_raw(&mut bytes);
        for effect in effects {
            begin_field(BATCH_EFFECTS, effect_len(&effect), &mut bytes);
            for (number, content) in fields(&effect) {
                begin_field(number, content.len(), &mut bytes);
                bytes.extend_from_slice(content);
            }
        }
        bytes.into()
    }
}

fn fields<'a>(effect: &Effect<&'a [u8]>) -> impl Iterator<Item = (u32, &'a [u8])> {
    let (key, operand) = match *effect {
        Effect::Put { key, value } => (key, Some((EFFECT_VALUE, value))),
        Effect::DeleteRange { start, end } => (start, Some((EFFECT_DELETE_UNTIL, end))),
        Effect::Delete { key } => (key, None),
    };
    std::iter::once((EFFECT_KEY, key)).chain(operand)
}

fn effect_len(effect: &Effect<&[u8]>) -> usize {
    fields(effect).map(|(number, content)| field_len(number, content.len())).sum()
}

fn field_len(number: u32, content_len: usize) -> usize {
    key_len(number) + encoded_len_varint(content_len as u64) + content_len
}

fn begin_field(number: u32, content_len: usize, bytes: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, bytes);
    encode_varint(content_len as u64, bytes);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::{self, Proposal, decode, proposal};

    #[test]
    fn the_generated_code_decodes_the_same_batch_and_effects() {
        let long = Bytes::from(vec![7; 20_000]);
        let effects = [
            Effect::DeleteRange { start: "a".into(), end: long.clone() },
            Effect::put(b"empty", ""),
            Effect::put(&long, long.clone()),
            Effect::delete(b"gone"),
        ];
        let batch = Batch { reign: 3, receipts: "r".into(), rewinds: true, ..Batch::default() };
        let encoded = batch.clone().into_proposal(effects.iter().map(|it| it.map(|bytes| bytes)));

        let Some(proposal::Kind::Batch(mut found)) = decode::<Proposal>(encoded).unwrap().kind
        else {
            panic!("it is no batch");
        };
        let decode = |encoded| Effect::from(decode::<proto::Effect>(encoded).unwrap());
        assert_eq!(Vec::from_iter(found.effects.drain(..).map(decode)), effects);
        assert_eq!(found, batch);
    }
}
