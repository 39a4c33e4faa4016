use std::io;

/// Why a node cannot start or go on. Each prints as one line.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The operator must change a flag.
    #[error("{0}")]
    Config(String),
    /// The data cannot be trusted. At its next start the node sets the data aside and joins afresh.
    #[error("{0}")]
    Damaged(String),
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// For `map_err`: says what was being attempted.
    pub(crate) fn while_trying(what: impl std::fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Failed(format!("cannot {what}: {error}"))
    }

    pub(crate) fn failed(error: impl ToString) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Self {
        match error {
            store::Error::Damaged(_) => Self::Damaged(error.to_string()),
            _ => Self::failed(error),
        }
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::failed(error)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}
