//! Turns parts into keys.

pub mod claim;
pub mod commands;
