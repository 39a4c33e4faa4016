//! The data types. Each has a folder with its rows, its handlers and its layout in the store.
//!
//! The files beside those folders are what several types share.

pub(crate) mod figures;
pub(crate) mod footprint;
pub(crate) mod hash;
mod lifetime;
pub(crate) mod list;
mod long_double;
mod member;
pub(crate) mod payload;
mod pop;
pub(crate) mod scan;
pub(crate) mod selection;
pub(crate) mod set;
pub(crate) mod sorted_set;
pub(crate) mod stream;
pub(crate) mod string;
