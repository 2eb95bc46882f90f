//! Gitea's API, call by call and in Gitea's own types.

mod actions;
mod attachments;
mod http;
mod issues;
mod pulls;
mod repos;
mod setup;

pub use self::http::Gitea;
pub(super) use self::pulls::{MergeOrder, Status};
