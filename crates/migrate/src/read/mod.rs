//! Turns keys into parts.

mod server;
mod stream;

pub use server::{Expiry, Reader};
