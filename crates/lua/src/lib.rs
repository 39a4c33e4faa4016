//! Runs Lua scripts as Redis does: in a sandbox, with Redis's libraries, and within limits on time
//! and memory. It knows no command. A [`Host`] serves a script's `redis.call`.
//!
//! Imports point down this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `interpreter` | Compiles and runs scripts and functions, in the sandbox that `sandbox.lua` sets up |
//! | `libraries` | `redis`, `cjson`, `cmsgpack`, `struct`, `bit` and string patterns |
//! | `convert` | Converts between Lua values and RESP, for calls and for the script's result |
//! | `native` | Exposes Rust functions to Lua |
//! | `exceptions` | Gives Lua errors the texts that they have in Redis |
//! | `session`, `json_settings` | The state of the script that is running |
//! | `host` | What a script needs from its caller |
//! | `watchdog` | The timeout, `SCRIPT KILL`, and the limit on logging |
//! | `script` | A script's digest and flags, and a library's name |
//! | `error`, `limits` | Why a script is refused or stopped |

mod convert;
mod error;
mod exceptions;
mod host;
mod interpreter;
mod json_settings;
mod libraries;
pub mod limits;
mod native;
mod script;
mod session;
mod watchdog;

pub use error::Error;
pub use host::{Host, PermissionCheck};
pub use interpreter::{Compiled, Functions, Inputs, Interpreter};
pub use script::{Digest, ScriptFlags, split_library};
pub use watchdog::{Abandonment, Attempt, ScriptGuard, Suspension, Watchdog};
