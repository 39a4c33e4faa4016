//! Writes effects in the way that suits their size.

use std::sync::atomic::Ordering;

use tempfile::TempDir;

use super::{Store, ingest};
use crate::reclaim::Deleted;
use crate::view::HUGE_VALUE_BYTES;
use crate::{Effect, Result};

/// From this size on, a batch should be written with [`Store::write_large`].
pub const LARGE_WRITE_BYTES: usize = 16 << 20;

/// Effects that are this long on average skip the buffer, which would only copy them once more.
const LONG_EFFECT_BYTES: usize = 1 << 10;
/// A write of less is buffered whatever the length of its effects.
const SMALL_WRITE_BYTES: usize = 32 << 10;

/// What one pass over some effects finds.
#[derive(Default)]
struct Survey {
    count: usize,
    bytes: usize,
    longest_value: usize,
    deleted: Deleted,
}

impl Survey {
    fn add(&mut self, effect: Effect<&[u8]>) {
        self.count += 1;
        self.bytes += effect.size();
        self.longest_value = self.longest_value.max(effect.value_len());
        self.deleted.count(effect);
    }
}

impl Store {
    /// As [`Self::apply`], for effects that are at hand.
    pub fn write(&self, effects: impl IntoIterator<Item = Effect>) -> Result<()> {
        let effects = Vec::from_iter(effects);
        self.apply(effects.iter().map(|effect| Ok(effect.borrowed())))
    }

    /// Applies `effects` in order, atomically.
    pub fn apply<'a>(
        &self,
        effects: impl Iterator<Item = Result<Effect<&'a [u8]>>> + Clone,
    ) -> Result<()> {
        let (limit, mut survey, mut records) = (self.0.buffer_bytes, Survey::default(), Vec::new());
        for effect in effects.clone() {
            let effect = effect?;
            survey.add(effect);
            match effect {
                Effect::Put { key, value } if survey.bytes < limit => {
                    records.push((key, Some(value)))
                }
                Effect::Delete { key } if survey.bytes < limit => records.push((key, None)),
                _ => {}
            }
        }
        let is_worthwhile = survey.bytes < SMALL_WRITE_BYTES.max(survey.count * LONG_EFFECT_BYTES);
        let fits = survey.bytes < limit && survey.deleted.ranges.is_empty();
        if !fits || !is_worthwhile {
            return self.write_through(effects, survey);
        }
        self.state().buffer.add(&records, limit)?;
        self.0.deleted.lock().add(survey.deleted);
        Ok(())
    }

    /// Applies the effects of one batch atomically, in as little memory as they allow. Their range
    /// deletions must come first, and nearly all the others should be in the order of their keys.
    pub fn write_large<'a>(
        &self,
        effects: impl Iterator<Item = Result<Effect<&'a [u8]>>> + Clone,
    ) -> Result<()> {
        let mut survey = Survey::default();
        effects.clone().try_for_each(|effect| effect.map(|effect| survey.add(effect)))?;
        if survey.longest_value >= HUGE_VALUE_BYTES {
            // A compaction holds a block of each of its tables in memory, so a huge value must not be
            // in a table. A flush puts it in a blob file, and frees its memtable before the next one comes.
            self.write_through(effects, survey)?;
            return self.flush();
        }
        let (state, directory) = (self.state(), TempDir::with_prefix_in("ingest-", &self.0.root)?);
        state.buffer.drain()?;
        ingest::ingest(&state.db, &self.0.options, directory.path(), effects)?;
        self.0.deleted.lock().add(survey.deleted);
        Ok(())
    }

    fn write_through<'a>(
        &self,
        effects: impl Iterator<Item = Result<Effect<&'a [u8]>>>,
        survey: Survey,
    ) -> Result<()> {
        let state = self.state();
        if survey.longest_value >= HUGE_VALUE_BYTES {
            state.has_huge_values.store(true, Ordering::Relaxed);
        }
        state.buffer.write_through(effects, survey.bytes)?;
        self.0.deleted.lock().add(survey.deleted);
        Ok(())
    }
}
