//! GitLab: its API, its webhooks, and the [`Forge`](crate::Forge) that hides its quirks.

mod activity;
mod checks;
mod client;
mod convert;
mod escape;
mod forge;
mod issues;
mod limit;
mod merge;
mod notes;
mod poll;
mod pulls;
mod repos;
mod review;
mod reviews;
mod route;
mod signature;
mod text;
mod types;
mod webhook;

pub(crate) use self::client::GitLab;
