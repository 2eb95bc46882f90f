//! Gitea: its API, its webhooks, and the [`Forge`](crate::Forge) that hides its quirks.

mod activity;
pub(crate) mod client;
mod convert;
mod forge;
mod merge;
mod review;
pub(crate) mod types;
pub mod webhook;

pub use self::forge::GiteaForge;
