//! How a key is stored, as `MEMORY USAGE` and `OBJECT ENCODING` report it.

use crate::error::Result;

/// How many elements are read to guess the size of the others.
pub(crate) const SAMPLES: u64 = 5;
/// About what a record's key takes.
pub(crate) const RECORD_BYTES: u64 = 32;

pub(crate) struct Footprint {
    /// The name of Redis's encoding that is most like the key's form.
    pub(crate) encoding: &'static str,
    /// An estimate of what is stored outside the key's header.
    pub(crate) element_bytes: u64,
}

impl Footprint {
    pub(crate) fn in_header(encoding: &'static str) -> Self {
        Self { encoding, element_bytes: 0 }
    }

    /// For `len` elements, of which `sizes` gives the first ones'.
    pub(crate) fn sampled(
        encoding: &'static str,
        len: u64,
        sizes: impl Iterator<Item = Result<u64>>,
    ) -> Result<Self> {
        let sizes = sizes.take(SAMPLES as usize).collect::<Result<Vec<_>>>()?;
        let total = len.saturating_mul(sizes.iter().sum());
        Ok(Self { encoding, element_bytes: total / sizes.len().max(1) as u64 })
    }
}
