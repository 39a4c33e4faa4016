//! What a command is: how it is declared, how it is found, and the [`Context`] in which it runs.
//!
//! These belong together because a declaration holds a handler, which takes a context, and a
//! context runs commands by looking up their declarations. No actual command is named here.

mod access;
pub(crate) mod args;
mod categories;
mod compound;
mod context;
mod declaration;
mod events;
mod import;
mod key_positions;
mod missing;
mod rights;
mod secrets;
mod table;
mod wait;

pub use self::access::Access;
pub use self::args::Args;
pub use self::categories::Categories;
pub(crate) use self::compound::Compound;
pub use self::context::{Context, DATABASES, Touched};
pub(crate) use self::context::{Database, Popped, Source, check_effects, check_sizes};
pub use self::declaration::{Command, DataHandler, Flags, Handler};
pub(crate) use self::events::Events;
pub use self::import::Import;
pub use self::key_positions::Keys;
pub use self::missing::missing_commands;
pub use self::rights::{Denial, Rights};
pub use self::secrets::Secrets;
pub use self::table::{Family, Row, Table};
pub use self::wait::{ConsumerName, Flow, Wait, parse_timeout_ms};
