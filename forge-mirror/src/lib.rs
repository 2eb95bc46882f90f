//! The seam to a forge, its implementation for Gitea, the summons parser and comment rendering.
//!
//! [`Forge`] speaks in the types of [`model`], and [`GiteaForge`] implements it. [`Gitea`] is the plain client
//! under that; `Issue`, `Pull` and the like at this crate's root are Gitea's own objects, which it returns.
//!
//! Who may summon, and what is posted when, is the caller's business.

mod access;
mod address;
mod audience;
mod check;
mod closing;
mod command;
mod connect;
mod error;
mod forge;
mod gitea;
mod github;
mod gitlab;
mod http;
mod kind;
mod links;
mod marker;
mod merge_style;
pub mod model;
mod near_miss;
mod options;
mod prose;
pub mod render;
pub mod setup;
mod summons;

pub use access::{App, ForgeAccess};
pub use address::slash_form;
pub use audience::{Audience, without_joiners};
pub use closing::{defuse_closing_words, defuse_closing_words_on};
pub use command::{Command, commands, commands_besides};
pub use connect::connect;
pub use error::{ForgeError, WebhookError};
pub use forge::{Forge, ForgeAdmin, TextFilter};
pub use gitea::{
    GiteaForge,
    client::Gitea,
    types::{Account, Branch, Comment, Hook, Issue, Label, Pull, Repo, Review, ReviewComment, TimelineEvent},
    webhook,
};
pub use hopgate_refs::{CommitId, ForgeName, ItemKind, ItemRef, RefError, RepoId, RepoRef, Repository};
pub use kind::ForgeKind;
pub use links::linked_attachments;
pub use marker::Marker;
pub use model::{Attachment, Checks, HELD_LABEL, MergeStyle, NewPull, Permissions, User, Verdict};
pub use near_miss::{NearMiss, near_miss};
pub use options::MentionOptions;
pub use summons::{Summons, SummonsRules, defuse_requests, summonses};
