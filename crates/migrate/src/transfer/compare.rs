//! Reduces each key to a fingerprint, and says how the two sides differ.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, Hash};

use anyhow::{Context, Result};
use foldhash::quality::FixedState;
use xxhash_rust::xxh3::Xxh3;

use crate::abilities::{DEFAULT_IDEMPOTENCE, STAND_IN_OWNER};
use crate::client::Refused;
use crate::findings::Findings;
use crate::part::{Expiry, Part, Sink, now};
use crate::progress::Gauge;
use crate::read::{DatabaseKeys, Reader};

/// How far apart two deadlines may be, if one was worked out from a time to live.
const SLACK_MS: u64 = 5000;
const IDEMPOTENCE: &str = "idempotence settings";
const EXPIRING_FIELDS: &str = "expiring fields";

/// For each aspect of a key, the sum of its parts' hashes, which does not depend on their order.
pub struct Fingerprint {
    db: u32,
    pub key: Vec<u8>,
    /// `None` if the key has no part.
    kind: Option<&'static str>,
    outcome: Result<Expiry, Refused>,
    aspects: BTreeMap<&'static str, u64>,
    /// Aspects that the source may lack. They are compared only if it has them.
    extras: BTreeMap<&'static str, u64>,
    first_field_deadline: Option<u64>,
    pub left_behind: BTreeSet<&'static str>,
}

#[derive(Default)]
pub struct Fingerprints {
    pub all: Vec<Fingerprint>,
    /// The last key's, if that is a string. Each reader cuts a string in its own way.
    text: Xxh3,
}

/// Whether the source has the key, or else how the two sides differ.
pub type Verdict = Result<bool, Refused>;

/// Reads from `target` the keys that `wanted` describes, and judges each.
pub fn compare(wanted: &[Fingerprint], exact: bool, target: &mut Reader) -> Result<Vec<Verdict>> {
    let exact = exact && target.abilities.exact_deadlines;
    // Assuming the types saves a command for each key that is alike.
    let kind = |it: &Fingerprint| Ok(it.kind.unwrap_or("none").to_owned());
    let keys: Vec<_> = wanted.iter().map(|it| (&*it.key, kind(it))).collect();
    let mut found = Fingerprints::default();
    target.read_as(&keys, &mut found)?;
    let mut verdicts: Vec<_> =
        wanted.iter().zip(&found.all).map(|(wanted, found)| wanted.judge(found, exact)).collect();

    let doubtful = wanted.iter().zip(&mut verdicts).filter(|(_, verdict)| verdict.is_err());
    let (doubtful, mut found) = (doubtful.collect::<Vec<_>>(), Fingerprints::default());
    target.read(&doubtful.iter().map(|(it, _)| it.key.clone()).collect::<Vec<_>>(), &mut found)?;
    for ((wanted, verdict), found) in doubtful.into_iter().zip(&found.all) {
        *verdict = wanted.judge(found, exact);
    }
    Ok(verdicts)
}

impl Fingerprint {
    fn kind(&self) -> Option<&'static str> {
        self.kind.filter(|_| !matches!(self.outcome, Ok(Expiry::Gone)))
    }

    pub fn report(self, mut verdict: Verdict, findings: &Findings) {
        if matches!(verdict, Ok(true)) && !self.left_behind.is_empty() {
            let what = Vec::from_iter(self.left_behind).join(", and ");
            verdict = Err(Refused(format!("it was copied without {what}")));
        }
        findings.judge(self.db, &self.key, verdict);
    }

    /// A dump leaves out the settings of `XCFGSET` if they are the usual ones.
    pub fn assume_default_idempotence(&mut self) {
        if !self.extras.contains_key(IDEMPOTENCE) {
            let (seconds, size) = DEFAULT_IDEMPOTENCE;
            self.add(&Part::Idempotence { seconds, size });
        }
    }

    pub fn judge(&self, found: &Self, exact: bool) -> Verdict {
        let expiry = self.outcome.clone()?;
        let Some(kind) = self.kind() else { return Ok(false) };
        let found_expiry = found.outcome.clone()?;
        // The target goes by another clock.
        let (now, slack) = (now() + SLACK_MS, if exact { 0 } else { SLACK_MS });
        // Fields that have begun to expire are not the same from one moment to the next.
        let is_losing_fields = self.first_field_deadline.is_some_and(|deadline| deadline <= now);
        let counts = |aspect: &&str| !(is_losing_fields && *aspect == EXPIRING_FIELDS);
        let Some(found_kind) = found.kind() else {
            let has_expired = matches!(expiry, Expiry::At(deadline) if deadline <= now)
                || !self.aspects.keys().any(counts);
            let missing = || Refused("it is missing from the target".into());
            return has_expired.then_some(false).ok_or_else(missing);
        };
        if found_kind != kind {
            let kinds = format!("it is a {kind} in the source, and a {found_kind} in the target");
            return Err(Refused(kinds));
        }

        let all: BTreeSet<_> = self.aspects.keys().chain(found.aspects.keys()).copied().collect();
        let aspects = all.into_iter().filter(|it| self.aspects.get(it) != found.aspects.get(it));
        let extras = self.extras.iter().filter(|(it, sum)| found.extras.get(*it) != Some(sum));
        let mut differences: Vec<_> =
            aspects.filter(counts).chain(extras.map(|it| *it.0)).collect();
        match (expiry, found_expiry) {
            (Expiry::At(one), Expiry::At(other)) if one.abs_diff(other) <= slack => {}
            (Expiry::Never, Expiry::Never) => {}
            _ => differences.push("expiry"),
        }
        match differences.is_empty() {
            true => Ok(true),
            false => {
                Err(Refused(format!("the two sides differ in its {}", differences.join(", "))))
            }
        }
    }

    fn add(&mut self, part: &Part) {
        let Self { aspects, extras, left_behind, first_field_deadline, .. } = self;
        match part {
            Part::Text { .. } | Part::Stream | Part::Idempotent { .. } => {}
            Part::Element { .. } => add(aspects, "elements", part),
            Part::Member(_) | Part::Scored { .. } => add(aspects, "members", part),
            Part::Field { deadline: None, .. } => add(aspects, "fields", part),
            Part::Field { deadline: Some(deadline), .. } => {
                *first_field_deadline =
                    Some(first_field_deadline.unwrap_or(u64::MAX).min(*deadline));
                add(aspects, EXPIRING_FIELDS, part);
            }
            Part::Group { .. } => add(aspects, "groups", part),
            Part::Consumer { name, .. } if name == STAND_IN_OWNER => {}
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
            Part::Idempotence { .. } => add(extras, IDEMPOTENCE, part),
            Part::Policy { .. } | Part::Paused(_) => add(extras, "policies", part),
            Part::Retention(_) => add(extras, "retention", part),
            Part::LeftBehind(what) => _ = left_behind.insert(what),
        }
    }
}

impl Fingerprints {
    /// Of the next of a file's keys, if any are left.
    pub fn of_next(keys: &mut DatabaseKeys, gauge: &Gauge) -> Result<Option<Self>> {
        const AT_A_TIME: usize = 1000;
        let mut some = Self::default();
        while some.all.len() < AT_A_TIME && keys.read_next(&mut gauge.count(&mut some))? {}
        Ok(Some(some).filter(|it| !it.all.is_empty()))
    }
}

impl Sink for Fingerprints {
    fn begin(&mut self, db: u32, key: &[u8]) -> Result<()> {
        self.all.push(Fingerprint {
            db,
            key: key.to_vec(),
            kind: None,
            outcome: Ok(Expiry::Gone),
            aspects: BTreeMap::new(),
            extras: BTreeMap::new(),
            first_field_deadline: None,
            left_behind: BTreeSet::new(),
        });
        Ok(())
    }

    fn add(&mut self, part: Part) -> Result<()> {
        let last = self.all.last_mut().context("a part came before its key")?;
        last.kind = last.kind.or(part.kind());
        if let Part::Text { offset, bytes } = &part {
            if *offset == 0 {
                self.text.reset();
            }
            self.text.update(bytes);
            last.aspects.insert("value", self.text.digest());
        }
        last.add(&part);
        Ok(())
    }

    fn end(&mut self, outcome: Result<Expiry, Refused>) -> Result<()> {
        self.all.last_mut().context("a key ended before it began")?.outcome = outcome;
        Ok(())
    }
}

fn add(sums: &mut BTreeMap<&'static str, u64>, aspect: &'static str, item: impl Hash) {
    let sum = sums.entry(aspect).or_default();
    *sum = sum.wrapping_add(FixedState::default().hash_one(item));
}
