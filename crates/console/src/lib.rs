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
//! | `routes` | Finds out who asks, and for what |
//! | `pages`, `actions` | What `GET` shows, and what `POST` changes |
//! | `findings`, `letters`, `messages`, `settings` | What needs attention; reading dead letters, messages and settings |
//! | `visit` | One request by one user, and how it can fail |
//! | `history`, `sessions`, `origin` | The last hour's samples; who has signed in; refusing other sites |
//! | `view` | Addresses, numbers, plots and message bodies, as HTML |

mod actions;
mod findings;
mod history;
mod letters;
mod listener;
mod messages;
mod origin;
mod pages;
mod routes;
mod sessions;
mod settings;
mod view;
mod visit;

pub use listener::Console;
