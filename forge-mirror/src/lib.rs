//! Gitea client, webhook verification, summons parser and comment rendering.
//!
//! This crate knows Gitea and Markdown. Who may summon, and what is posted when, is its caller's business.

mod client;
mod closing;
mod command;
mod error;
mod links;
mod marker;
mod merge_style;
mod prose;
pub mod render;
mod summons;
mod types;
pub mod webhook;

pub use client::{Gitea, HELD_LABEL, NewPull, Verdict};
pub use closing::defuse_closing_words;
pub use command::{Command, commands};
pub use error::ForgeError;
pub use links::linked_attachments;
pub use marker::Marker;
pub use merge_style::MergeStyle;
pub use summons::{Summons, SummonsRules, summonses};
pub use types::{
    Account, Attachment, Branch, Checks, Comment, Hook, Issue, Label, Permissions, Pull, Repo, Review,
    ReviewComment, TimelineEvent, User,
};
