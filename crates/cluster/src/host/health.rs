//! Where any part of a node reports that it cannot go on.

use tokio::sync::watch;

use crate::error::Error;

#[derive(Clone, Debug, Default)]
pub(crate) struct Health(watch::Sender<Option<Error>>);

impl Health {
    /// Only the first error is kept, since later ones follow from it. Returns `error`.
    pub(crate) fn fail(&self, error: impl Into<Error>) -> Error {
        let error = error.into();
        self.0.send_modify(|first| {
            first.get_or_insert_with(|| error.clone());
        });
        error
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub(crate) async fn failed(&self) -> Error {
        let mut receiver = self.0.subscribe();
        loop {
            if let Some(error) = receiver.borrow_and_update().clone() {
                return error;
            }
            // The sender is `self`, so this waits for a change and cannot fail.
            receiver.changed().await.ok();
        }
    }
}
