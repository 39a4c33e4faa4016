//! The longest subsequence that two strings share, by the usual table of their prefixes.

use crate::error::{Error, Result};

/// Bounds the time, and the memory at 32 MiB. The length of the shorter string then fits in a cell
/// of the table.
const MAX_CELLS: usize = 1 << 24;

/// A stretch of the subsequence that is unbroken in both strings.
#[derive(Clone, Copy, Debug)]
pub(super) struct Match {
    /// Where it begins in each.
    pub starts: [usize; 2],
    pub len: usize,
}

/// Refuses strings of these lengths, before anyone reads them, if they would take too long.
pub(super) fn check_lengths([a, b]: [usize; 2]) -> Result<()> {
    if (a + 1).saturating_mul(b + 1) > MAX_CELLS {
        return Err(Error::new("ERR the strings are too long for LCS"));
    }
    Ok(())
}

pub(super) fn table_bytes([a, b]: [usize; 2]) -> usize {
    (a + 1) * (b + 1) * size_of::<u16>()
}

/// The subsequence's stretches, last first. The lengths must have passed [`check_lengths`].
pub(super) fn longest_common(a: &[u8], b: &[u8]) -> Vec<Match> {
    let cell = |i: usize, j: usize| i * (b.len() + 1) + j;
    let mut longest = vec![0u16; cell(a.len(), b.len()) + 1];
    for (i, in_a) in a.iter().enumerate() {
        for (j, in_b) in b.iter().enumerate() {
            longest[cell(i + 1, j + 1)] = match in_a == in_b {
                true => longest[cell(i, j)] + 1,
                false => longest[cell(i, j + 1)].max(longest[cell(i + 1, j)]),
            };
        }
    }

    let (mut matches, mut i, mut j) = (Vec::new(), a.len(), b.len());
    while i > 0 && j > 0 {
        let pairs = a[..i].iter().rev().zip(b[..j].iter().rev());
        let len = pairs.take_while(|(in_a, in_b)| in_a == in_b).count();
        if len > 0 {
            (i, j) = (i - len, j - len);
            matches.push(Match { starts: [i, j], len });
        } else if longest[cell(i - 1, j)] > longest[cell(i, j - 1)] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    matches
}
