//! Reads every key again from both sides, and says how they differ.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use anyhow::{Result, bail};

use super::walk::{Gauge, Worker};
use crate::client::{Refused, Reply};
use crate::findings::Findings;
use crate::part::Part;
use crate::read::{Expiry, Reader};
use crate::write::claim::PREFIX;

/// How far apart two deadlines may be, if one was worked out from a time to live.
const SLACK_MS: u64 = 5000;

/// For each aspect of a key, the sum of its parts' hashes, which does not depend on their order.
#[derive(Default)]
struct Fingerprint {
    aspects: BTreeMap<&'static str, u64>,
    /// Aspects that an older source may lack. They are compared only if the source has them.
    extras: BTreeMap<&'static str, u64>,
    left_behind: Vec<&'static str>,
}

/// What one side says of a key, apart from its content.
type Outline = (Result<String, Refused>, Result<Expiry, Refused>);

pub fn compare(worker: &mut Worker, keys: &[Vec<u8>], findings: &Findings) -> Result<()> {
    let sources = outlines(&mut worker.source, keys)?;
    let targets = outlines(&mut worker.target, keys)?;
    for ((key, source), target) in keys.iter().zip(sources).zip(targets) {
        let mut verdict = Refused::catch(check(worker, key, source, target))?;
        // Retry once: the key may have expired between the two reads, or a scan may have returned a
        // member twice.
        if verdict.is_err() {
            let keys = std::slice::from_ref(key);
            let source = outlines(&mut worker.source, keys)?.remove(0);
            let target = outlines(&mut worker.target, keys)?.remove(0);
            verdict = Refused::catch(check(worker, key, source, target))?;
        }
        findings.judge(worker.db, key, verdict);
    }
    Ok(())
}

/// Reports which of the target's `keys` do not exist in the source.
pub fn find_strangers(worker: &mut Worker, keys: &[Vec<u8>], findings: &Findings) -> Result<()> {
    for (key, exists) in keys.iter().zip(worker.source.connection.call_on_each("EXISTS", keys)?) {
        if matches!(exists, Ok(Reply::Text(count)) if count == b"0") {
            findings.note_stranger(worker.db, key);
        }
    }
    Ok(())
}

fn outlines(reader: &mut Reader, keys: &[Vec<u8>]) -> Result<Vec<Outline>> {
    Ok(reader.kinds(keys)?.into_iter().zip(reader.expiries(keys)?).collect())
}

/// Fails with [`Refused`] if a key differs between the sides. Returns whether the source has the
/// key.
fn check(worker: &mut Worker, key: &[u8], source: Outline, target: Outline) -> Result<bool> {
    let ((kind, expiry), (found_kind, found_expiry)) =
        ((source.0?, source.1?), (target.0?, target.1?));
    if expiry == Expiry::Gone || kind == "none" {
        return Ok(false);
    } else if key.starts_with(PREFIX.as_bytes()) {
        bail!(Refused("the import needs names that begin so for itself".into()));
    }
    let wanted = Fingerprint::take(&mut worker.source, key, &kind, worker.gauge)?;
    if found_kind == "none" {
        bail!(Refused("it is missing from the target".into()));
    } else if found_kind != kind {
        bail!(Refused(format!("it is a {kind} in the source, and a {found_kind} in the target")));
    }
    let found = Fingerprint::take(&mut worker.target, key, &kind, worker.gauge)?;
    let mut differences = wanted.differences(&found);
    let slack = if worker.source.has_exact_deadlines { 0 } else { SLACK_MS };
    match (expiry, found_expiry) {
        (Expiry::At(one), Expiry::At(other)) if one.abs_diff(other) <= slack => {}
        (Expiry::Never, Expiry::Never) => {}
        _ => differences.push("expiry"),
    }
    if !differences.is_empty() {
        bail!(Refused(format!("the two sides differ in its {}", differences.join(", "))));
    } else if !wanted.left_behind.is_empty() {
        bail!(Refused(format!("it was copied without {}", wanted.left_behind.join(", and "))));
    }
    Ok(true)
}

impl Fingerprint {
    fn take(reader: &mut Reader, key: &[u8], kind: &str, gauge: &Gauge) -> Result<Self> {
        let mut fingerprint = Self::default();
        reader.read(key, kind, &mut |part| {
            gauge.add_part();
            fingerprint.add(&part);
            Ok(())
        })?;
        Ok(fingerprint)
    }

    fn add(&mut self, part: &Part) {
        let Self { aspects, extras, left_behind } = self;
        match part {
            Part::Text { .. } => add(aspects, "value", part),
            Part::Element { .. } => add(aspects, "elements", part),
            Part::Member(_) | Part::Scored { .. } => add(aspects, "members", part),
            Part::Field { .. } => add(aspects, "fields", part),
            Part::Stream => {}
            Part::Group { .. } => add(aspects, "groups", part),
            Part::Consumer { .. } => add(aspects, "consumers", part),
            Part::Entry { id, pending, .. } | Part::Gone { id, pending, .. } => {
                if let Part::Entry { fields, .. } = part {
                    add(aspects, "entries", (id, fields));
                }
                pending.iter().for_each(|pending| add(aspects, "pending entries", (id, pending)));
            }
            Part::LastId(_) => add(aspects, "last id", part),
            Part::EntriesAdded { count, .. } => add(extras, "entries-added", count),
            Part::MaxDeleted { id, .. } => add(extras, "max-deleted-entry-id", id),
            Part::EntriesRead { group, count, .. } => add(extras, "entries-read", (group, count)),
            Part::Idempotence { .. } => add(extras, "idempotence settings", part),
            Part::LeftBehind(what) => left_behind.push(*what),
        }
    }

    fn differences(&self, copy: &Self) -> Vec<&'static str> {
        let mut all = copy.aspects.clone();
        all.extend(&self.aspects);
        let aspects = all.into_keys().filter(|it| self.aspects.get(it) != copy.aspects.get(it));
        let extras = self.extras.iter().filter(|(it, sum)| copy.extras.get(*it) != Some(sum));
        aspects.chain(extras.map(|(it, _)| *it)).collect()
    }
}

fn add(sums: &mut BTreeMap<&'static str, u64>, aspect: &'static str, item: impl Hash) {
    let sum = sums.entry(aspect).or_default();
    *sum = sum.wrapping_add(BuildHasherDefault::<DefaultHasher>::new().hash_one(item));
}
