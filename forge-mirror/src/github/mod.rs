//! GitHub, on github.com and Enterprise Server, as an App or with a token.
//!
//! From the bottom: [`server`] sends one request inside the [`limits`], [`app`] gets an App's tokens, [`client`] signs
//! calls and pages through lists, and the other files are one part of the API each.

mod accounts;
mod activity;
mod app;
mod checks;
mod client;
mod edits;
mod etags;
mod forge;
mod graphql;
mod hooks;
mod issues;
mod limits;
mod merge;
mod pulls;
mod repos;
mod reviews;
mod server;
mod types;
mod webhook;

pub(crate) use self::{
    app::sign,
    client::GitHub,
    hooks::{MIRROR_EVENTS, TRIGGER_EVENTS},
    server::api_of,
};
