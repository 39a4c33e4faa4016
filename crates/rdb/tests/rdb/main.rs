//! The dump format: against itself, against damage, and against real servers.

#![allow(clippy::unwrap_used)]

mod damage;
mod round_trips;
mod samples;
mod servers;
