//! What setting GitHub or GitLab up needs, and checking that: calls that a running gateway never makes.

mod app;
mod client;
mod detect;
mod token;
mod webhooks;

pub use self::{
    app::{AppSettings, Installation, app_permissions},
    client::PlainClient,
    detect::{detect_kind, hosted_kind},
    token::TokenFacts,
    webhooks::{Webhook, github_events},
};
