//! The registers of a HyperLogLog, with Redis's hash and sizes, so that both count alike.

use std::f64::consts::LN_2;

const INDEX_BITS: u32 = 14;
pub(super) const COUNT: usize = 1 << INDEX_BITS;
/// The rank of a hash whose other bits are all zero.
const MAX_RANK: usize = (u64::BITS - INDEX_BITS + 1) as usize;
const HASH_SEED: u64 = 0xadc8_3b19;

/// Each holds the highest *rank* among its elements' hashes, which is the place of the lowest set bit.
pub(super) struct Registers(pub Vec<u8>);

impl Default for Registers {
    fn default() -> Self {
        Self(vec![0; COUNT])
    }
}

impl Registers {
    /// Returns whether a register has changed.
    pub fn add(&mut self, element: &[u8]) -> bool {
        let hash = murmur2::murmur64a(element, HASH_SEED);
        let rank = ((hash >> INDEX_BITS).trailing_zeros() + 1).min(MAX_RANK as u32) as u8;
        let register = &mut self.0[hash as usize % COUNT];
        std::mem::replace(register, rank.max(*register)) < rank
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = *other.max(own));
    }

    /// The improved estimator of Otmar Ertl's "New cardinality estimation algorithms for
    /// HyperLogLog sketches" (2017).
    pub fn estimate(&self) -> u64 {
        let (mut with_rank, count) = ([0_u32; 256], COUNT as f64);
        self.0.iter().for_each(|rank| with_rank[usize::from(*rank)] += 1);
        let share = |rank: usize| f64::from(with_rank[rank]) / count;
        let saturated = count * tau(1.0 - share(MAX_RANK));
        let ranks = with_rank[1..MAX_RANK].iter().rev();
        let sum = ranks.fold(saturated, |sum, registers| (sum + f64::from(*registers)) / 2.0);
        let estimate = count * count / (2.0 * LN_2) / (sum + count * sigma(share(0)));
        (estimate.round() as i64).cast_unsigned()
    }
}

/// The paper's correction for empty registers: x + Σ x^(2^k) · 2^(k-1), for k from 1.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let terms = std::iter::successors(Some((x * x, 1.0)), |(power, weight)| {
        Some((power * power, weight * 2.0))
    });
    x + terms.take(64).map(|(power, weight)| power * weight).sum::<f64>()
}

/// Its correction for full ones: (1 - x - Σ (1 - x^(2^-k))² · 2^-k) / 3, for k from 1.
fn tau(x: f64) -> f64 {
    let terms = std::iter::successors(Some((x.sqrt(), 0.5)), |(root, weight)| {
        Some((root.sqrt(), weight / 2.0))
    });
    (1.0 - x - terms.take(64).map(|(root, weight)| (1.0 - root).powi(2) * weight).sum::<f64>())
        / 3.0
}
