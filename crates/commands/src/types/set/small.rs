//! A set that fits in its header.
//!
//! Its order is that of a small set in Redis, which programs come to rely on: integers ascend, and
//! from the first member that is not one, members stay in the order in which they were added.

use std::ops::Range;

use resp::parse_integer;
use store::{Result, varint};

use super::layout::{Small, missing};
use crate::types::member::Handle;

/// Every change rewrites the header, and the header travels through the log.
const MAX_BYTES: usize = 2048;

impl Small {
    pub fn is_too_large(&self) -> bool {
        self.handles.len() > MAX_BYTES
    }

    pub fn has_long_members(&self) -> bool {
        !self.iter().all(|handle| handle.is_ok_and(|handle| handle.digest().is_none()))
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Handle>> {
        self.items().map(|item| Handle::from_stored(self.handles.slice_ref(item?.1)))
    }

    pub fn position_of(&self, handle: &Handle) -> Result<Option<u64>> {
        for (position, item) in (0..).zip(self.items()) {
            if item?.1 == handle.as_stored() {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    pub fn get(&self, position: u64) -> Result<Handle> {
        Handle::from_stored(self.handles.slice_ref(self.item(position)?.1))
    }

    /// Adds a handle that is not in the set.
    pub fn insert(&mut self, handle: &Handle) -> Result<()> {
        let number = parse_integer(handle.as_stored());
        self.mixed |= number.is_none();
        let mut offset = self.handles.len();
        if !self.mixed {
            for item in self.items() {
                let (span, other) = item?;
                if parse_integer(other) > number {
                    offset = span.start;
                    break;
                }
            }
        }
        let mut item = Vec::new();
        varint::put_bytes(&mut item, handle.as_stored());
        self.splice(offset..offset, &item);
        Ok(())
    }

    pub fn remove(&mut self, position: u64) -> Result<()> {
        let (span, _) = self.item(position)?;
        self.splice(span, &[]);
        Ok(())
    }

    fn splice(&mut self, span: Range<usize>, new: &[u8]) {
        self.handles =
            [&self.handles[..span.start], new, &self.handles[span.end..]].concat().into();
    }

    fn item(&self, position: u64) -> Result<(Range<usize>, &[u8])> {
        self.items().nth(position as usize).ok_or_else(missing)?
    }

    /// Each handle, paired with the range of bytes that it and its length take.
    fn items(&self) -> impl Iterator<Item = Result<(Range<usize>, &[u8])>> {
        let (mut rest, total) = (&*self.handles, self.handles.len());
        std::iter::from_fn(move || {
            let start = total - rest.len();
            (start < total).then(|| {
                let handle = varint::take_bytes(&mut rest).inspect_err(|_| rest = &[])?;
                Ok((start..total - rest.len(), handle))
            })
        })
    }
}
