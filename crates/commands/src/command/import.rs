//! The record of a live import, and its *hold*: while that is on, the sweep deletes no key or field,
//! since the source may have extended its life in a command that has yet to arrive.

use prost::Message;
use store::layout;

use super::Context;
use crate::printable::printable;
use crate::time::Millis;

#[derive(Clone, PartialEq, Message)]
pub struct Import {
    #[prost(bytes = "vec", tag = "1")]
    pub importer: Vec<u8>,
    /// How far it has come, in the importer's own terms.
    #[prost(bytes = "vec", tag = "2")]
    pub position: Vec<u8>,
    /// That of the latest claim, or zero if none is valid.
    #[prost(uint64, tag = "3")]
    pub token: u64,
    /// How many batches have been applied with that token.
    #[prost(uint64, tag = "4")]
    pub batch: u64,
    #[prost(uint64, tag = "5")]
    pub hold_ms: u64,
    #[prost(uint64, tag = "6")]
    pub held_until: u64,
    /// The sweep has found the hold to be over. It stays so, even if the time goes back.
    #[prost(bool, tag = "7")]
    pub has_lapsed: bool,
    /// Something has expired since, so the data may lack what the source has at `position`.
    #[prost(bool, tag = "8")]
    pub is_stale: bool,
    /// What the position was when another client last changed a key.
    #[prost(bytes = "vec", tag = "9")]
    pub written_at: Vec<u8>,
}

impl Import {
    /// A record that cannot be read counts as none, or nothing could ever expire.
    pub fn load(ctx: &Context) -> store::Result<Option<Self>> {
        let Some(stored) = ctx.txn.get(&layout::import())? else { return Ok(None) };
        ctx.tolerate("mq.import", &[], Self::decode(stored).map_err(store::Error::inconsistent))
    }

    pub(crate) fn exists(ctx: &Context) -> store::Result<bool> {
        Ok(ctx.txn.get(&layout::import())?.is_some())
    }

    /// The state of the hold, as clients are told it.
    pub fn hold(&self) -> &'static str {
        if self.has_lapsed { "lapsed" } else { "on" }
    }

    /// Saves it, with a hold that begins now.
    pub(crate) fn renew(&mut self, ctx: &mut Context) {
        (self.held_until, self.has_lapsed) = (ctx.now.0.saturating_add(self.hold_ms), false);
        self.save(ctx);
        ctx.has_noted_write = false;
        ctx.sweep_by(Millis(self.held_until));
    }

    pub(crate) fn clear(ctx: &mut Context) {
        ctx.txn.delete(&layout::import());
        ctx.sweep_by(Millis(0));
    }

    /// The last millisecond of the hold, if that is on. The sweep calls this, and so ends a hold that
    /// was not renewed.
    pub(crate) fn check_hold(&mut self, ctx: &mut Context) -> Option<Millis> {
        if !self.has_lapsed && self.held_until < ctx.now.0 {
            let importer = printable(&self.importer);
            tracing::warn!(%importer, "an import's hold has lapsed, so keys expire again");
            self.has_lapsed = true;
            self.save(ctx);
        }
        (!self.has_lapsed).then_some(Millis(self.held_until))
    }

    /// The sweep calls this when it has deleted a key or a field.
    pub(crate) fn note_expiry(&mut self, ctx: &mut Context) {
        if self.token != 0 {
            (self.token, self.is_stale) = (0, true);
            self.save(ctx);
        }
    }

    /// A client that is not the importer has changed a key.
    pub(super) fn note_write(ctx: &mut Context) -> store::Result<()> {
        if let Some(mut import) = Self::load(ctx)?.filter(|it| it.written_at != it.position) {
            import.written_at = import.position.clone();
            import.save(ctx);
        }
        ctx.has_noted_write = true;
        Ok(())
    }

    fn save(&self, ctx: &mut Context) {
        ctx.txn.put(&layout::import(), self.encode_to_vec());
    }
}
