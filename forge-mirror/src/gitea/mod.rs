//! Gitea: its API, its webhooks, and the [`Forge`](crate::Forge) that hides its quirks.

mod activity;
mod checks;
pub(crate) mod client;
mod convert;
mod forge;
mod merge;
mod review;
mod signals;
pub(crate) mod types;
pub mod webhook;

pub use self::forge::GiteaForge;
