//! Figures about the applied state, for monitoring and backups.

use commands::{Context, DATABASES, Import, KeyCount, Millis};
use store::{Overlay, State, Txn};

/// How many keys each database holds.
pub fn key_counts(state: &State) -> store::Result<Vec<KeyCount>> {
    inspect(state, Millis::default(), |ctx| {
        (0..DATABASES).map(|db| commands::key_count(ctx, db)).collect()
    })
}

/// The live import, if there is one.
pub fn import(state: &State) -> store::Result<Option<Import>> {
    inspect(state, Millis::default(), |ctx| Import::load(ctx))
}

/// Lets `read` look at the applied state as of `now`.
pub fn inspect<T>(state: &State, now: Millis, read: impl FnOnce(&mut Context) -> T) -> T {
    let (view, mut overlay) = (state.view(), Overlay::default());
    read(&mut Context::new(commands::table::get(), Txn::new(&view, &mut overlay), now, 0))
}
