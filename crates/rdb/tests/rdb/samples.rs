//! Random values, and ways to write and read them whole.

use std::collections::BTreeSet;
use std::io::{BufRead, Cursor};
use std::iter;

use fastrand::Rng;
use rdb::{
    Consumer, Counters, Entry, Field, Group, Idempotence, IdempotentMessage, Item, Key, Kind, Part,
    Payload, PayloadWriter, Pending, Reader, StreamId, Version, Writer,
};

/// A time in the year 2096, so that nothing expires.
pub const FUTURE: u64 = 4_000_000_000_000;

pub type Sample = (Key, Vec<Part>);

/// Numbers at the edge of each integer encoding, and strings at the edge of each length's.
fn word(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..40) {
        0..12 => {
            let edge =
                (1i128 << rng.choice([0, 4, 7, 12, 15, 23, 31, 63]).unwrap()) - rng.i128(0..2);
            (if rng.bool() { edge } else { -edge }).to_string().into_bytes()
        }
        12 => b"abc".repeat(rng.choice([21, 22, 85, 1365, 1366, 6000]).unwrap()),
        _ => iter::repeat_n((), rng.usize(..12)).map(|()| rng.u8(..)).collect(),
    }
}

fn distinct_words(rng: &mut Rng) -> BTreeSet<Vec<u8>> {
    let (count, are_numbers) = (rng.choice([1, 2, 5, 9, 150]).unwrap(), rng.u8(..4) == 0);
    let shift = rng.choice([0, 32, 48]).unwrap();
    let number = |rng: &mut Rng| (rng.i64(..) >> shift).to_string().into_bytes();
    (0..count).map(|_| if are_numbers { number(rng) } else { word(rng) }).collect()
}

/// Keys of every kind that the version holds, in the form that [`normalise`] gives.
pub fn samples(seed: u64, count: usize, version: Version) -> Vec<Sample> {
    let rng = &mut Rng::with_seed(seed);
    let kinds = [Kind::String, Kind::List, Kind::Set, Kind::SortedSet, Kind::Hash, Kind::Stream];
    let sample = |(index, kind): (usize, Kind)| {
        let parts = normalise(&kind, parts(rng, &kind, version));
        let (name, expires_at) = (format!("key{index:04}"), rng.bool().then_some(FUTURE));
        (Key { database: rng.u64(..3), name: name.into(), kind, expires_at }, parts)
    };
    kinds.into_iter().cycle().take(count).enumerate().map(sample).collect()
}

fn parts(rng: &mut Rng, kind: &Kind, version: Version) -> Vec<Part> {
    let words = distinct_words(rng).into_iter();
    let has_deadlines = version >= Version::Redis7_4 && rng.bool();
    let field = |rng: &mut Rng, name| {
        let expires_at = (has_deadlines && rng.bool()).then(|| FUTURE + rng.u64(..100_000));
        Part::Field(Field { name, value: word(rng), expires_at })
    };
    let scores = [1.0, -7.0, 0.1, 1e300, 1.5e-9, 5e15, f64::INFINITY, f64::NEG_INFINITY];
    match kind {
        Kind::String => words.map(Part::Bytes).collect(),
        Kind::List | Kind::Set => words.map(Part::Element).collect(),
        Kind::SortedSet => words
            .map(|member| Part::Scored { member, score: rng.choice(scores).unwrap() })
            .collect(),
        Kind::Hash => words.map(|name| field(rng, name)).collect(),
        _ => stream(rng, version),
    }
}

fn stream(rng: &mut Rng, version: Version) -> Vec<Part> {
    let (mut parts, mut ids, mut last_id) = (vec![], vec![], StreamId { ms: FUTURE, seq: 0 });
    for _ in 0..rng.choice([0, 1, 5, 250]).unwrap() {
        last_id = match rng.u32(..40) {
            shift @ 0..36 => StreamId { ms: last_id.ms + (1 << shift), seq: rng.u64(..1 << 62) },
            _ => StreamId { seq: last_id.seq + 1, ..last_id },
        };
        let words = match rng.bool() {
            true => vec![b"job".to_vec(), word(rng)],
            false => (0..2 * rng.u8(1..4)).map(|_| word(rng)).collect(),
        };
        parts.push(Part::Entry(Entry { id: last_id, words }));
        ids.push(last_id);
    }
    let (length, has_counters) = (ids.len() as u64, version >= Version::Redis7_0);
    let entries_added = length + if has_counters { rng.u64(..3) } else { 0 };
    let max_deleted_id = StreamId { ms: entries_added - length, seq: 0 };
    parts.push(Part::Counters(Counters { length, last_id, entries_added, max_deleted_id }));
    for group in 0..if has_counters { rng.u8(..3) } else { 0 } {
        let entries_read = rng.bool().then_some(length);
        parts.push(Part::Group(Group { name: vec![group], last_delivered: last_id, entries_read }));
        for (index, ids) in ids.chunks(2).take(rng.usize(..4)).enumerate() {
            let is_released = index == 2 && version == Version::Redis8_8;
            let (name, seen_at) = (vec![index as u8], rng.u64(..1 << 40));
            let is_active = version < Version::Redis7_2 || rng.bool();
            let (owner, active_at) =
                ((!is_released).then(|| name.clone()), is_active.then_some(seen_at));
            parts.extend((!is_released).then_some(Part::Consumer(Consumer {
                name,
                seen_at,
                active_at,
            })));
            let mut ids = ids.to_vec();
            if is_released {
                ids.reverse();
            }
            parts.extend(ids.into_iter().map(|id| {
                let delivered_at = if is_released { 0 } else { rng.u64(1..1 << 40) };
                Part::Pending(Pending {
                    id,
                    owner: owner.clone(),
                    delivered_at,
                    deliveries: rng.u64(..99),
                })
            }));
        }
    }
    if matches!(version, Version::Redis8_6 | Version::Redis8_8) && rng.bool() {
        let state = Idempotence { seconds: 500, max_messages: 20, ..Idempotence::default() };
        parts.push(Part::Idempotence(state));
        parts.extend(ids.iter().take(5).zip(0..).map(|(&id, index)| {
            let (producer, message) = (vec![index / 2], vec![index]);
            Part::IdempotentMessage(IdempotentMessage { producer, message, id })
        }));
        parts.push(Part::Idempotence(Idempotence { added: 9, duplicates: 4, ..state }));
    }
    parts
}

/// Joins the pieces of a string, and sorts what has no order.
pub fn normalise(kind: &Kind, mut parts: Vec<Part>) -> Vec<Part> {
    let name = |part: &Part| match part {
        Part::Bytes(name) | Part::Element(name) | Part::Scored { member: name, .. } => name.clone(),
        Part::Field(field) => field.name.clone(),
        other => panic!("{other:?} does not belong to a {kind:?}"),
    };
    match kind {
        Kind::String => {
            return vec![Part::Bytes(parts.iter().map(name).collect::<Vec<_>>().concat())];
        }
        Kind::Set | Kind::SortedSet | Kind::Hash => parts.sort_by_cached_key(name),
        _ => {}
    }
    parts
}

/// The oldest version that holds the parts, or Valkey's if that is asked for and needed.
fn version_for(parts: &[Part], newest: Version) -> Version {
    match parts.iter().map(Version::needed_by).max().unwrap() {
        Version::Redis7_4 if newest == Version::Valkey9 => newest,
        needed => needed,
    }
}

pub fn write_payload((key, parts): &Sample, newest: Version) -> Vec<u8> {
    let mut writer = PayloadWriter::new(&key.kind, version_for(parts, newest)).unwrap();
    parts.iter().for_each(|part| writer.part(part).unwrap());
    writer.finish().unwrap()
}

pub fn read_payload(bytes: &[u8]) -> rdb::Result<Vec<Part>> {
    let mut payload = Payload::open(bytes, 4 << 20)?;
    let parts = iter::from_fn(|| payload.next_part().transpose()).collect::<Result<_, _>>()?;
    Ok(normalise(payload.kind(), parts))
}

pub fn write_file(samples: &[Sample], newest: Version) -> Vec<u8> {
    let mut writer = Writer::new(Cursor::new(Vec::new())).unwrap();
    for (key, parts) in samples {
        writer.begin_key(key, version_for(parts, newest)).unwrap();
        parts.iter().for_each(|part| writer.part(part).unwrap());
    }
    writer.finish().unwrap().into_inner()
}

/// The keys in order of name, and the other items.
pub fn read_file(source: impl BufRead) -> rdb::Result<(Vec<Sample>, Vec<Item>)> {
    let (mut reader, mut samples, mut others) = (Reader::new(source)?, Vec::new(), Vec::new());
    while let Some(item) = reader.next_item()? {
        let parts = iter::from_fn(|| reader.next_part().transpose()).collect::<Result<_, _>>()?;
        match item {
            Item::Key(key) => samples.push((key.clone(), normalise(&key.kind, parts))),
            other => others.push(other),
        }
    }
    samples.sort_by(|one, other| one.0.name.cmp(&other.0.name));
    Ok((samples, others))
}
