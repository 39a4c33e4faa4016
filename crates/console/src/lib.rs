//! The console: pages that a node renders for a browser.
//!
//! A page shows this node's own state, so it needs no majority. Whatever it reads or changes, it does
//! as the user who has signed in, through [`server::Actor`]. Every page works without its script,
//! which only fetches the same address again and submits forms in place.
//!
//! Imports point down this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `listener` | Accepts browsers, with TLS if the client port has it |
//! | `routes`, `for_shards` | Finds out who asks, and for what; answers the consoles of other shards |
//! | `show` | Turns a visit into a page, here or in the shard that has its queue |
//! | `pages`, `actions` | What `GET` shows, and what `POST` changes |
//! | `findings`, `letters`, `messages`, `settings` | What needs attention; reading dead letters, messages and settings |
//! | `visit` | One request by one user, and how it can fail |
//! | `remote` | Asks the consoles of other shards |
//! | `history`, `sessions`, `origin` | The last hour's samples; who has signed in; refusing other sites |
//! | `view` | Addresses, numbers, plots and message bodies, as HTML |

mod actions;
mod findings;
mod for_shards;
mod history;
mod letters;
mod listener;
mod messages;
mod origin;
mod pages;
mod remote;
mod routes;
mod sessions;
mod settings;
mod show;
mod view;
mod visit;

pub use listener::{Console, attach};
