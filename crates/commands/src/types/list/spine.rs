//! The row of parts in a list's header.
//!
//! Its heights rise from a chunk at each end to a peak, which is one part or two:
//!
//! ```text
//!                 page
//!           page        page
//!     page                    page
//! chunk                          chunk
//! ```
//!
//! So a push or a pop finds its chunk in the header. The page beside that chunk changes only when
//! the chunk fills or empties, and each higher page only when the one below it fills or empties, as
//! digits carry in a counter. This is the idea of a finger tree.

use store::Txn;

use super::end::End;
use super::layout::Part;
use super::records::Records;
use crate::error::Result;

/// Gives a spine its shape again, after parts were added to it or taken from it.
pub(super) fn restore(records: &mut Records, txn: &mut Txn, spine: &mut Vec<Part>) -> Result<()> {
    for end in [End::Left, End::Right] {
        while end.outermost(spine).is_some_and(|part| !part.is_chunk()) {
            peel(records, txn, spine, end)?;
        }
    }
    let is_dip = |row: &[Part]| row[1].height <= row[0].height.min(row[2].height);
    while let Some(before) = spine.windows(3).position(is_dip) {
        raise(records, txn, spine, before + 1)?;
    }
    Ok(())
}

/// Moves the outermost part of the page at `end` onto the spine.
pub(super) fn peel(
    records: &Records,
    txn: &mut Txn,
    spine: &mut Vec<Part>,
    end: End,
) -> Result<()> {
    let Some(mut page) = end.pop(spine) else { return Ok(()) };
    let mut parts = records.read_page(txn, &page)?;
    let outermost = end
        .pop(&mut parts)
        .ok_or_else(|| store::Error::inconsistent("a page of a list is empty"))?;
    records.write_page(txn, &mut page, parts);
    if page.len > 0 {
        end.push(spine, page);
    }
    end.push(spine, outermost);
    Ok(())
}

/// Moves the part at `index`, which has two neighbours, into one of them or else into a new page.
fn raise(records: &mut Records, txn: &mut Txn, spine: &mut Vec<Part>, index: usize) -> Result<()> {
    let part = spine.remove(index);
    let (index, side) = if spine[index - 1].can_take(&part) {
        (index - 1, End::Right)
    } else if spine[index].can_take(&part) {
        (index, End::Left)
    } else {
        spine.insert(index, records.new_part(part.height + 1));
        (index, End::Left)
    };
    let mut parts = records.read_page(txn, &spine[index])?;
    side.push(&mut parts, part);
    records.write_page(txn, &mut spine[index], parts);
    Ok(())
}
