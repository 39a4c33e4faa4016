//! Commands on keys of any type, and on whole databases.

pub(crate) mod databases;
pub(crate) mod dump;
pub(crate) mod expiry;
pub(crate) mod inspect;
pub(crate) mod keys;
pub(crate) mod sort;
