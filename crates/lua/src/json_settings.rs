//! The settings of the `cjson` library.

use crate::limits::MAX_DEPTH;

/// A script may change them, and they are reset when it ends.
#[derive(Clone, Copy)]
pub(crate) struct JsonSettings {
    pub mark_arrays: bool,
    pub decode_invalid_numbers: bool,
    pub decode_depth: usize,
    pub encode_invalid_numbers: bool,
    pub invalid_numbers_as_null: bool,
    pub encode_depth: usize,
    /// It can be set and read back, but has no effect.
    pub keep_buffer: bool,
    pub precision: usize,
    /// An array is too sparse if it is longer than `sparse_safe`, and than `sparse_ratio` times
    /// the number of its items. It is then an object, or an error.
    pub sparse_as_object: bool,
    pub sparse_ratio: usize,
    pub sparse_safe: usize,
}

impl Default for JsonSettings {
    fn default() -> Self {
        Self {
            mark_arrays: false,
            decode_invalid_numbers: true,
            decode_depth: MAX_DEPTH,
            encode_invalid_numbers: false,
            invalid_numbers_as_null: false,
            encode_depth: MAX_DEPTH,
            keep_buffer: true,
            precision: 14,
            sparse_as_object: false,
            sparse_ratio: 2,
            sparse_safe: 10,
        }
    }
}
