//! Encodes and decodes a batch without making a message of each of its effects and notices. Those
//! messages would take several times the memory of the entry itself.

use bytes::{Buf, Bytes};
use prost::encoding::{
    DecodeContext, WireType, decode_key, decode_varint, encode_key, encode_varint,
    encoded_len_varint, key_len, message, skip_field,
};
use prost::{DecodeError, Message};
use store::Effect;

use crate::proto::{self, Batch, Receipts, decode};

// The numbers of the fields in `engine.proto`.
const PROPOSAL_BATCH: u32 = 2;
const BATCH_EFFECTS: u32 = 4;
const BATCH_TOUCHED: u32 = 5;
const BATCH_RECEIPTS: u32 = 6;
const BATCH_PUBLISHED: u32 = 8;
const EFFECT_KEY: u32 = 1;
const EFFECT_VALUE: u32 = 2;
const EFFECT_DELETE_UNTIL: u32 = 3;

/// A batch's touched keys, which are kept encoded, and its messages.
#[derive(Debug, Default)]
pub(crate) struct Notices {
    touched: Vec<u8>,
    /// Encoding these early would copy a long message once more.
    published: Vec<proto::Published>,
}

impl Notices {
    pub(crate) fn add_touched(&mut self, touched: commands::Touched) {
        message::encode(BATCH_TOUCHED, &proto::Touched::from(touched), &mut self.touched);
    }

    pub(crate) fn add_message(&mut self, message: commands::pubsub::Message) {
        self.published.push(message.into());
    }

    pub(crate) fn messages(&self) -> usize {
        self.published.len()
    }
}

impl Batch {
    /// The encoded proposal of this batch, with the other arguments added to it.
    pub(crate) fn into_proposal<'a>(
        self,
        receipts: &Receipts,
        notices: Notices,
        effects: impl Iterator<Item = Effect<&'a [u8]>> + Clone,
    ) -> Bytes {
        let batch = Self { published: notices.published, ..self };
        let lengths = effects.clone().map(|it| field_len(BATCH_EFFECTS, effect_len(&it)));
        let batch_len = batch.encoded_len()
            + message::encoded_len(BATCH_RECEIPTS, receipts)
            + notices.touched.len()
            + lengths.sum::<usize>();
        let mut bytes = Vec::with_capacity(field_len(PROPOSAL_BATCH, batch_len));
        begin_field(PROPOSAL_BATCH, batch_len, &mut bytes);
        batch.encode_raw(&mut bytes);
        message::encode(BATCH_RECEIPTS, receipts, &mut bytes);
        bytes.extend(notices.touched);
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

pub(crate) struct EncodedBatch(Bytes);

impl EncodedBatch {
    /// `None` for a proposal of another kind.
    pub(crate) fn of(proposal: &Bytes) -> store::Result<Option<Self>> {
        let batch = repeated(proposal, PROPOSAL_BATCH).next().transpose()?;
        Ok(batch.map(|batch| Self(proposal.slice_ref(batch))))
    }

    /// All but the effects and the notices.
    pub(crate) fn head(&self) -> store::Result<Batch> {
        let (mut batch, mut rest) = (Batch::default(), self.0.clone());
        let mut merge = || {
            while rest.has_remaining() {
                let ((number, kind), context) = (decode_key(&mut rest)?, DecodeContext::default());
                match number {
                    BATCH_EFFECTS | BATCH_TOUCHED | BATCH_PUBLISHED => {
                        skip_field(kind, number, &mut rest, context)?;
                    }
                    _ => batch.merge_field(number, kind, &mut rest, context)?,
                }
            }
            Ok::<_, DecodeError>(())
        };
        merge().map_err(store::Error::damaged)?;
        Ok(batch)
    }

    pub(crate) fn effects(&self) -> impl Iterator<Item = store::Result<Effect<&[u8]>>> + Clone {
        repeated(&self.0, BATCH_EFFECTS).map(|encoded| {
            // Every release writes the key first.
            let (mut key, mut rest) = (&b""[..], encoded?);
            while let Some(field) = next_field(&mut rest)? {
                match field {
                    (EFFECT_KEY, content) => key = content,
                    (EFFECT_VALUE, value) => return Ok(Effect::Put { key, value }),
                    (EFFECT_DELETE_UNTIL, end) => {
                        return Ok(Effect::DeleteRange { start: key, end });
                    }
                    _ => return Err(store::Error::damaged("an effect has an unknown field")),
                }
            }
            Ok(Effect::Delete { key })
        })
    }

    pub(crate) fn touched(&self) -> impl Iterator<Item = store::Result<commands::Touched>> {
        self.each::<proto::Touched, _>(BATCH_TOUCHED)
    }

    pub(crate) fn published(
        &self,
    ) -> impl Iterator<Item = store::Result<commands::pubsub::Message>> {
        self.each::<proto::Published, _>(BATCH_PUBLISHED)
    }

    fn each<M: Message + Default, T: From<M>>(
        &self,
        number: u32,
    ) -> impl Iterator<Item = store::Result<T>> {
        repeated(&self.0, number).map(|it| decode::<M>(self.0.slice_ref(it?)).map(T::from))
    }
}

/// The contents of a message's fields that have this number.
fn repeated(mut rest: &[u8], wanted: u32) -> impl Iterator<Item = store::Result<&[u8]>> + Clone {
    let fields = std::iter::from_fn(move || next_field(&mut rest).transpose());
    fields.filter_map(move |it| it.map(|(number, it)| (number == wanted).then_some(it)).transpose())
}

/// Takes the next field that has a length, and returns its number and content.
fn next_field<'a>(rest: &mut &'a [u8]) -> store::Result<Option<(u32, &'a [u8])>> {
    while !rest.is_empty() {
        let (number, kind) = decode_key(rest).map_err(store::Error::damaged)?;
        if kind == WireType::LengthDelimited {
            let len = decode_varint(rest).map_err(store::Error::damaged)?;
            let content = rest.split_off(..len as usize);
            return Ok(Some((
                number,
                content.ok_or_else(|| store::Error::damaged("a field is cut off"))?,
            )));
        }
        skip_field(kind, number, rest, DecodeContext::default()).map_err(store::Error::damaged)?;
    }
    Ok(None)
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
    use crate::proto::{Proposal, Receipt, proposal};

    #[test]
    fn the_generated_code_and_ours_decode_what_was_encoded() {
        let long = Bytes::from(vec![7; 20_000]);
        let effects = [
            Effect::DeleteRange { start: "a".into(), end: long.clone() },
            Effect::put(b"empty", ""),
            Effect::put(&long, long.clone()),
            Effect::delete(b"gone"),
        ];
        let touched = commands::Touched { db: 2, key: Some("k".into()), expired: true, author: 7 };
        let message =
            commands::pubsub::Message { sharded: true, channel: "c".into(), payload: long };
        let mut notices = Notices::default();
        notices.add_touched(touched.clone());
        notices.add_message(message.clone());
        let receipts = Receipts { receipts: vec![Receipt { node: 4, ..Receipt::default() }] };
        let head = Batch { reign: 3, rewinds: true, ..Batch::default() };
        let borrowed = effects.iter().map(Effect::borrowed);
        let encoded = head.clone().into_proposal(&receipts, notices, borrowed);
        let head = Batch { receipts: receipts.encode_to_vec().into(), ..head };

        let own = EncodedBatch::of(&encoded).unwrap().unwrap();
        assert_eq!(own.head().unwrap(), head);
        assert!(own.effects().map(Result::unwrap).eq(effects.iter().map(Effect::borrowed)));
        assert!(own.touched().map(Result::unwrap).eq([touched.clone()]));
        assert!(own.published().map(|it| it.unwrap().payload).eq([message.payload.clone()]));

        let Some(proposal::Kind::Batch(mut found)) = decode::<Proposal>(encoded).unwrap().kind
        else {
            panic!("it is no batch");
        };
        let as_effect = |proto::Effect { key, kind }| match kind {
            Some(proto::effect::Kind::Value(value)) => Effect::Put { key, value },
            Some(proto::effect::Kind::DeleteUntil(end)) => Effect::DeleteRange { start: key, end },
            None => Effect::Delete { key },
        };
        assert!(found.effects.drain(..).map(as_effect).eq(effects));
        let (touched, published) = (vec![touched.into()], vec![message.into()]);
        assert_eq!(found, Batch { touched, published, ..head });
    }
}
