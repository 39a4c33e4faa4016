//! What goes into an engine, and what comes out.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use commands::Millis;

use crate::ids::{LinkId, NodeId};
use crate::proto::{Hello, ToLeader, ToNode, proposal};

/// The time, on both clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// The cluster's time, which is what commands see.
    pub time: Millis,
    /// Measures timeouts, from any fixed start.
    pub monotonic: Duration,
    /// The time to go back to, if a majority of the clocks has long been behind `time`.
    pub rewind_to: Option<Millis>,
}

#[derive(Debug)]
pub enum Event {
    /// Whether this node leads and is in touch with a majority. A wrong value can delay writes, but
    /// is never unsafe.
    Leading(bool),
    /// An [`Output::Propose`] or an [`Output::Confirm`] failed, or may have.
    Failed {
        nonce: u64,
    },
    /// The outstanding [`Output::Confirm`] succeeded.
    Confirmed {
        nonce: u64,
    },
    LinkOpened(LinkId, Hello),
    LinkMessage(LinkId, ToLeader),
    LinkClosed(LinkId),
    /// The members as of the last entry applied. The receipts of any other node are released, so
    /// such a node may not open a link.
    Members(BTreeSet<NodeId>),
    DiskFull(bool),
}

#[derive(Debug)]
pub enum Output {
    /// Append this to the log, after what was proposed before. `nonce` names the attempt to reign.
    Propose {
        nonce: u64,
        proposal: Bytes,
    },
    /// Have a majority confirm that this node leads, and apply all that was committed by then.
    Confirm {
        nonce: u64,
    },
    Send(LinkId, ToNode),
    Close(LinkId),
    /// A command has kept all other writes waiting for long enough that an operator should know.
    LongCommand {
        name: &'static str,
        took: Duration,
    },
}

impl Output {
    pub(crate) fn propose(nonce: u64, kind: proposal::Kind) -> Self {
        Self::Propose { nonce, proposal: kind.into_bytes() }
    }
}
