//! The content of an entry, which may be in memory or only on disk.
//!
//! openraft gathers whole ranges of entries, such as all that are committed and not yet applied.
//! Since an entry holds only this handle, such a range costs little however large its content.

use std::fmt;
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;

use super::segment::Location;
use crate::error::Error;
use crate::proto::log_record::Kind;
use crate::proto::{Entry, entry};

/// An encoded `engine::proto::Proposal`. Clones share it.
#[derive(Clone)]
pub(crate) struct Proposal(Arc<Shared>);

struct Shared {
    len: usize,
    place: Mutex<Place>,
}

#[derive(Clone)]
enum Place {
    Memory(Arc<Bytes>),
    /// With the content, for as long as anything uses it. So applying an entry and sending it to
    /// each follower share one copy.
    Disk(Location, Weak<Bytes>),
}

impl Proposal {
    pub(crate) fn new(bytes: Bytes) -> Self {
        Self(Arc::new(Shared { len: bytes.len(), place: Mutex::new(Place::Memory(bytes.into())) }))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        matches!(*self.0.place.lock(), Place::Memory(_))
    }

    /// Returns the content, reading it from disk if it is no longer in memory.
    pub(crate) fn load(&self) -> Result<Bytes, Error> {
        let place = self.0.place.lock().clone();
        let content = match place {
            Place::Memory(content) => content,
            Place::Disk(location, in_use) => match in_use.upgrade() {
                Some(content) => content,
                None => {
                    let content = Arc::new(read(&location)?);
                    *self.0.place.lock() = Place::Disk(location, Arc::downgrade(&content));
                    content
                }
            },
        };
        Ok(resp::guarded(Bytes::clone(&content), content))
    }

    pub(super) fn evict(&self, written_at: Location) {
        let mut place = self.0.place.lock();
        let in_use = match &*place {
            Place::Memory(content) => Arc::downgrade(content),
            Place::Disk(_, in_use) => in_use.clone(),
        };
        *place = Place::Disk(written_at, in_use);
    }
}

fn read(location: &Location) -> Result<Bytes, Error> {
    match location.read()? {
        Some(Kind::Entry(Entry { payload: Some(entry::Payload::Proposal(bytes)), .. })) => {
            Ok(bytes)
        }
        _ => Err(location.segment.damaged("has another record in place of an entry")),
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.len())
    }
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
